"""This module steps a decoder through given texts, for the score and the attention of each token."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from seqwright.data import Array, Sequences
from seqwright.decoding.autoregressive import SpecialIds, StepDecoder, primed


@dataclass(frozen=True)
class Trace:
    """A `Trace` is what a decoder has made of one text."""

    scores: Array  # (tokens + 1,): the log-probability of each token, and of the end
    attention: Array  # (tokens, steps of the first source)


def trace_texts(
    decoder: StepDecoder,
    special: SpecialIds,
    sources: Sequence[Sequences],
    rows: Sequence[int],
    texts: Sequence[list[int]],
) -> list[Trace]:
    """Step through each of the `texts`, given that one of the `rows` of `sources`."""
    if not texts:
        return []
    steps, lengths = max(map(len, texts)) + 1, sources[0].lengths
    tokens = lengths.new_tensor([[special.prompt[-1], *text, *[special.end] * (steps - len(text))] for text in texts])
    state = tuple(tensor[list(rows)] for tensor in primed(decoder, sources, special))
    scores, weights = [], []
    for step in range(steps):
        log_probabilities, attention, state = decoder.step(tokens[:, step], state)
        scores.append(log_probabilities.gather(1, tokens[:, step + 1, None])[:, 0])
        weights.append(attention)
    by_text = (torch.stack(each, 1).float().cpu().numpy() for each in (scores, weights))
    return [
        Trace(own[: len(text) + 1].copy(), attention[: len(text), :length].copy())
        for own, attention, text, length in zip(*by_text, texts, lengths[list(rows)].tolist(), strict=True)
    ]
