"""Several step decoders with one vocabulary can be searched as one."""

import math
from collections.abc import Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.decoding.autoregressive import DecoderState, StepDecoder


def mean_of_probabilities(log_probabilities: Sequence[Tensor]) -> Tensor:
    """Return the logarithm of their mean."""
    return torch.stack(list(log_probabilities)).logsumexp(0) - math.log(len(log_probabilities))


class EnsembleStepper:
    """An `EnsembleStepper` averages its members' probabilities for one batch, which each has encoded for itself.

    Its state is theirs, one after another. Its attention is the first member's.
    """

    def __init__(self, members: Sequence[tuple[StepDecoder, Sequence[Sequences]]]) -> None:
        self._decoders = [decoder for decoder, _ in members]
        self._starts = [decoder.start(sources) for decoder, sources in members]

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return tuple(chain.from_iterable(self._starts))

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        parts, members = iter(state), zip(self._decoders, self._starts, strict=True)
        steps = [decoder.step(tokens, tuple(islice(parts, len(start)))) for decoder, start in members]
        scores, attention, states = zip(*steps, strict=True)
        return mean_of_probabilities(scores), attention[0], tuple(chain.from_iterable(states))
