"""Batched beam search over any decoder that can take one step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from seqwright.data import Sequences

# Batch-first tensors, so that a search can reorder them without knowing what they are.
DecoderState = tuple[Tensor, ...]


class Decoder(Protocol):
    def start(self, sources: Sequence[Sequences]) -> DecoderState: ...

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """After `tokens` (batch,): log-probabilities (batch, vocabulary), attention (batch, source), the new state."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    score: float


def beam_search(
    decoder: Decoder, sources: Sequence[Sequences], boundary: int, width: int, limits: Tensor, length_penalty: float
) -> list[list[Hypothesis]]:
    """Up to `width` hypotheses for each example, best first. No example affects another.

    `boundary` starts and ends a text, which holds at most the example's `limits` tokens. A score is the
    log-probability of the tokens and the end, divided by their count to the power of `length_penalty`.
    """
    device = limits.device
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    examples = torch.arange(len(limits), device=device)  # those still being searched
    totals = torch.zeros(len(limits), 1, device=device)  # (examples, beams)
    prefixes = torch.full((len(limits), 1), boundary, device=device)  # (examples * beams, length)
    state = decoder.start(sources)

    while len(examples):
        log_probabilities, _, state = decoder.step(prefixes[:, -1], state)
        length, beams = prefixes.shape[1], totals.shape[1]
        at_limit = limits[examples] < length
        candidates, tokens, parents = _candidates(log_probabilities, totals, boundary, width, at_limit)
        parents += beams * torch.arange(len(examples), device=device)[:, None]
        divisor = length**length_penalty

        ends = tokens == boundary
        for row, rank in (ends & candidates.isfinite())[:, :width].nonzero().tolist():
            best = finished[int(examples[row])]
            best.append(Hypothesis(prefixes[parents[row, rank], 1:].tolist(), float(candidates[row, rank]) / divisor))
            best[:] = sorted(best, key=lambda hypothesis: -hypothesis.score)[:width]

        totals, ranks = candidates.masked_fill(ends, -torch.inf).topk(min(width, candidates.shape[1]))
        # An example is done when its best open hypothesis, scored as it stands, would not enter its full list.
        to_beat = [
            best[-1].score if len(best := finished[index]) == width else -torch.inf for index in examples.tolist()
        ]
        goes_on = totals[:, 0] / divisor > torch.tensor(to_beat, device=device)
        examples, totals = examples[goes_on], totals[goes_on]
        parents, tokens = (chosen.gather(1, ranks)[goes_on].flatten() for chosen in (parents, tokens))
        prefixes = torch.cat([prefixes[parents], tokens[:, None]], 1)
        state = tuple(tensor.index_select(0, parents) for tensor in state)
    return finished


def _candidates(
    log_probabilities: Tensor, totals: Tensor, boundary: int, width: int, must_end: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each example's best continuations, sorted: their totals, tokens and beams, each (examples, candidates).

    Each beam ends in one way, so twice the width always leaves enough that go on.
    """
    vocabulary = log_probabilities.shape[1]
    extended = totals[:, :, None] + log_probabilities.view(*totals.shape, vocabulary)
    if must_end.any():
        goes_on = torch.arange(vocabulary, device=totals.device) != boundary
        extended.masked_fill_(must_end[:, None, None] & goes_on, -torch.inf)
    candidates, indices = extended.flatten(1).topk(min(2 * width, extended[0].numel()))
    return candidates, indices % vocabulary, indices // vocabulary
