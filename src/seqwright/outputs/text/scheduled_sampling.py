"""Scheduled sampling lets a decoder read some of its own tokens in training (Bengio et al., 2015)."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator

from seqwright.data import Sequences
from seqwright.decoding import StepDecoder
from seqwright.settings import NonNegative, Role, Settings, invalid


class ScheduledSampling(Settings):
    """In training, the decoder reads a token that it has drawn itself in place of some of the true ones. That takes a
    further pass, token by token.
    """

    default_role = Role.TRAINING

    teacher_forcing: Annotated[NonNegative, Field(le=1)] = 0.9
    """The share of true tokens: throughout, or at first with a `linear` decay."""
    decay: Literal["none", "linear", "exponential", "inverse_sigmoid"] = "none"
    """At step `s`, that share is less `k * s`; or it is `k ** s`; or `k / (k + exp(s / k))`."""
    k: NonNegative = 0.0
    """The constant of that decay."""

    @model_validator(mode="after")
    def _decay_has_its_constant(self) -> Self:
        if self.decay == "inverse_sigmoid" and not self.k:
            raise invalid("`inverse_sigmoid` needs a `k` above 0", "set one, such as 1000", key=("k",))
        return self

    def true_share(self, step: int) -> float:
        match self.decay:
            case "none":
                return self.teacher_forcing
            case "linear":
                return max(self.teacher_forcing - self.k * step, 0)
            case "exponential":
                return float(min(self.k, 1) ** step)
            case "inverse_sigmoid":
                return self.k / (self.k + math.exp(min(step / self.k, 700)))

    @torch.no_grad()
    def mixed(
        self, decoder: StepDecoder, start: int, sources: Sequence[Sequences], targets: Sequences, step: int
    ) -> Sequences:
        """Return the `targets`, with some tokens drawn from what the decoder makes of the mixture before them."""
        is_true = torch.rand(targets.values.shape, device=targets.values.device) < self.true_share(step)
        tokens, state, mixed = torch.full_like(targets.lengths, start), decoder.start(sources), targets.values.clone()
        for place in range(mixed.shape[1]):
            scores, _, state = decoder.step(tokens, state)
            drawn = (scores - torch.empty_like(scores).exponential_().log()).argmax(1)  # by Gumbel's trick
            tokens = mixed[:, place] = torch.where(is_true[:, place], mixed[:, place], drawn)
        return targets.with_masked(mixed)
