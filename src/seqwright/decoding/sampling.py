"""Texts drawn at random from a decoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.decoding.decoder import Decoder, Hypothesis, Sampling, TextSearch, constrain


def sample_texts(
    decoder: Decoder, sources: Sequence[Sequences], boundary: int, search: TextSearch, seeds: Sequence[int], count: int
) -> list[list[Hypothesis]]:
    """`count` independent texts for each example, by falling rank. Its draws depend only on its own one of `seeds`."""
    assert search.sampling
    limits = search.limits(sources)
    randoms = [np.random.default_rng([search.sampling.seed, seed, draw]) for seed in seeds for draw in range(count)]
    rows = torch.arange(len(randoms), device=limits.device)  # those that have not ended
    prefixes = torch.full((len(rows), 1), boundary, device=limits.device)
    totals, covered = limits.new_zeros(len(rows), dtype=torch.float32), limits.new_zeros(len(rows), 1)
    state = tuple(tensor.repeat_interleave(count, 0) for tensor in decoder.start(sources))
    found: list[list[Hypothesis]] = [[] for _ in seeds]

    while len(rows):
        log_probabilities, attention, state = decoder.step(prefixes[:, -1], state)
        length = prefixes.shape[1]
        allowed = constrain(log_probabilities, boundary, length > search.min_length, limits[rows // count] < length)
        tokens = _draw(allowed, search.sampling, totals.new_tensor([randoms[row].random() for row in rows.tolist()]))
        totals, covered = totals + log_probabilities.gather(1, tokens)[:, 0], covered + attention
        ends = tokens[:, 0] == boundary
        ranks = totals / search.divisor(length) + search.for_coverage(covered)
        for row, *parts in zip(*(each[ends].tolist() for each in (rows, prefixes[:, 1:], totals, ranks)), strict=True):
            found[row // count].append(Hypothesis(*parts))
        rows, prefixes, totals, covered = (
            each[~ends] for each in (rows, torch.cat([prefixes, tokens], 1), totals, covered)
        )
        state = tuple(tensor[~ends] for tensor in state) if ends.any() else state
    return [sorted(own, key=lambda each: -each.rank) for own in found]


def _draw(log_probabilities: Tensor, sampling: Sampling, uniform: Tensor) -> Tensor:
    """A token for each row, (rows, 1), from a `uniform` number in [0, 1)."""
    if sampling.top_k and sampling.top_k < log_probabilities.shape[1]:
        least = log_probabilities.topk(sampling.top_k).values[:, -1:]
        log_probabilities = log_probabilities.masked_fill(log_probabilities < least, -torch.inf)
    relative = log_probabilities - log_probabilities.amax(1, keepdim=True)
    cumulative = (relative.double() / sampling.temperature).exp().cumsum(1)
    # The first token whose sum reaches a point in (0, total] has a share of its own.
    return torch.searchsorted(cumulative, (1 - uniform[:, None]).clamp(min=1e-12) * cumulative[:, -1:])
