"""This module turns a decoder's attention into an alignment of its tokens with the source's."""

import numpy as np

from seqwright.data import Array

_DIAGONAL = 2.0  # how fast a link loses weight with the distance between its relative positions
_SHARPNESS, _ROUNDS = 3, 5
_UNTRANSLATED = 0.05  # lets a step of the source stay without a token


def attention_links(attention: Array) -> Array:
    """Return, for `attention` (tokens, steps), the share of each token that translates each step.

    A decoder looks at a noun already while it writes the article, and rests on a few steps when it needs none. So the
    tokens are made to compete for the steps, by Sinkhorn's balancing.
    """
    if not attention.size:
        return attention
    rows, columns = ((np.arange(size) + 0.5) / size for size in attention.shape)
    links = ((attention + 1e-4) * np.exp(-_DIAGONAL * np.abs(rows[:, None] - columns))) ** _SHARPNESS
    for _ in range(_ROUNDS):
        links /= links.sum(1, keepdims=True)
        links /= links.sum(0) + _UNTRANSLATED
    return np.asarray(links / links.sum(1, keepdims=True))
