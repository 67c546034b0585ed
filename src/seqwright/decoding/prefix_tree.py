"""A prefix tree in flat arrays. It holds a lexicon's spellings, and a language model's n-grams."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from seqwright.decoding.kernels.layout import Array


@dataclass(frozen=True)
class PrefixTree:
    """Node 0 is the root. The others follow by depth, then by parent, then by symbol, so siblings lie together."""

    symbols: Array  # (nodes,) int32: what leads to each node from its parent
    parents: Array  # (nodes,) int32
    sizes: list[int]  # the number of nodes at each depth from 1

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def children(self) -> Array:
        """(nodes + 1,): a node's children run from its entry to the next."""
        return 1 + offsets(self.parents[1:], len(self))


def levels(sizes: list[int]) -> list[slice]:
    """The nodes at each depth from 1."""
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([1, *sizes]).tolist())]


def offsets(groups: Array, count: int) -> Array:
    """(count + 1,) int32: where each of `count` groups begins, and the last ends, once members are sorted by group."""
    result = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(groups, minlength=count), out=result[1:])
    return result


def prefix_tree(symbols: Array, starts: Array, lengths: Array, depth: int = 0) -> tuple[PrefixTree, Array]:
    """The tree of the sequences `symbols[start : start + length]`, and the node at which each ends.

    It has at least `depth` levels, of which the last may be empty.
    """
    alphabet = np.int64(symbols.max()) + 1
    ends = np.zeros(len(starts), np.int32)
    unfinished = np.arange(len(starts), dtype=np.int32)
    edges = [np.zeros(1, np.int64)]  # for each level, parent * alphabet + symbol
    for position in range(max(depth, int(lengths.max()))):
        unfinished = unfinished[lengths[unfinished] > position]
        keys = ends[unfinished] * alphabet + symbols[starts[unfinished] + position]
        order = keys.argsort()
        keys, unfinished = keys[order], unfinished[order]
        is_new = np.ones(len(keys), bool)
        is_new[1:] = keys[1:] != keys[:-1]
        ends[unfinished] = is_new.cumsum(dtype=np.int32) + (sum(map(len, edges)) - 1)
        edges.append(keys[is_new])
    joined = np.concatenate(edges)
    sizes = [len(level) for level in edges[1:]]
    return PrefixTree((joined % alphabet).astype(np.int32), (joined // alphabet).astype(np.int32), sizes), ends
