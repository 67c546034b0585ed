"""What the searches over free text share: the decoder that they drive, their settings, and their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from seqwright.data import Sequences
from seqwright.settings import Count, NonNegative, Positive, Role, Settings, Whole, invalid

# Batch-first tensors, so that a search can reorder them without knowing what they are.
DecoderState = tuple[Tensor, ...]


class Decoder(Protocol):
    def start(self, sources: Sequence[Sequences]) -> DecoderState: ...

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """After `tokens` (batch,): log-probabilities (batch, vocabulary), attention (batch, source), the new state.

        The attention is to the first source. A part of the state that no step changes is handed back as it is.
        """


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    score: float  # the log-probability of the tokens and of the end
    rank: float  # with the penalties


class Sampling(Settings):
    """Draws texts at random. What is drawn depends on the seed and the example, not on its batch or position."""

    default_role = Role.SEARCH

    top_k: Count | None = None
    """Draws only from so many of the likeliest tokens. By default, from all."""
    temperature: Positive = 1.0
    """Divides the log-probabilities: below 1, the likeliest tokens gain."""
    seed: Whole = 0
    """Another seed gives other draws."""


class TextSearch(Settings):
    default_role = Role.SEARCH

    beam: Annotated[Count, Field(le=1000)] = 4
    """The hypotheses that are kept after each token; 1 is greedy. It widens to `--n-best`."""
    sampling: Sampling | None = None
    """Draws texts in place of the beam search; `--n-best` gives several draws."""
    length_penalty: NonNegative = 1.0
    """Texts are ranked by their log-probability over their length to this power. The length counts the end."""
    length_form: Literal["power", "gnmt"] = "power"
    """With `gnmt`, `(5 + length) / 6` stands for the length in that."""
    coverage_penalty: NonNegative = 0.0
    """This times the sum, over the first source's steps, of `log(min(attention received, 1))` is added to the rank."""
    min_length: Whole = 0
    """The fewest tokens of a text."""
    length_allowance: Annotated[Count, Field(le=1_000_000)] = 50
    """A text ends, at the latest, after so many tokens plus those of `length_ratio`."""
    length_ratio: Annotated[NonNegative, Field(le=1000)] = 2.0
    """The tokens that a text may have besides, for each step of its longest source."""
    longest_source: Count = 1024
    """`predict` cuts a source of more tokens into sentences and joins the answers, with a warning."""

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.min_length > self.length_allowance:
            message = f"a text cannot have at least {self.min_length} tokens and end after {self.length_allowance}"
            raise invalid(message, "lower `min_length`, or raise `length_allowance`", key=("min_length",))
        return self

    def limits(self, sources: Sequence[Sequences]) -> Tensor:
        """The most tokens of each example's text."""
        longest = torch.stack([source.lengths for source in sources]).amax(0)
        return self.length_allowance + (self.length_ratio * longest).long()

    def divisor(self, length: int) -> float:
        """Of the log-probability of `length` tokens, the end included. `gnmt` is that of Wu et al. (2016)."""
        return float(((5 + length) / 6 if self.length_form == "gnmt" else length) ** min(self.length_penalty, 50))

    def for_coverage(self, attention: Tensor) -> Tensor:
        """What the `attention` (rows, source), summed over a text's steps, adds to its rank. Padding gets none."""
        return self.coverage_penalty * torch.where(attention > 0, attention, 1).clamp(max=1).log().sum(1)


def constrain(log_probabilities: Tensor, boundary: int, may_end: bool, must_end: Tensor) -> Tensor:
    """Rule out the end, or in the rows that `must_end` all else. What remains keeps its true value."""
    if may_end and not must_end.any():
        return log_probabilities
    is_end = torch.arange(log_probabilities.shape[1], device=must_end.device) == boundary
    return log_probabilities.masked_fill(must_end[:, None] & ~is_end if may_end else is_end, -torch.inf)
