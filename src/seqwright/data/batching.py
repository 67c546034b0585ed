"""This module says which examples share a batch, as a pure function of their lengths, the seed and the epoch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.lazy import Chosen, Spans, narrowed
from seqwright.data.memmap import Array

# Sorting by length saves padding, but would put the same examples together in every epoch.
_LENGTH_JITTER = 0.25


@dataclass(frozen=True)
class Corpus:
    """A `Corpus` is a run of examples, from which each epoch draws a fixed number."""

    first: int
    size: int
    draws: int

    @classmethod
    def weighted(cls, sizes: Sequence[int], weights: Sequence[float]) -> list[Self]:
        """Make corpora whose draws go as weight times size, and come to about as many as those in use hold."""
        used = [size * (weight > 0) for size, weight in zip(sizes, weights, strict=True)]
        shares = np.array(weights) / max(weights) * sizes
        parts = zip(np.cumsum([0, *sizes]).tolist(), used, shares.tolist(), strict=False)
        return [
            cls(first, size, max(1, round(sum(used) * share / shares.sum()))) for first, size, share in parts if size
        ]

    def drawn(self, costs: Array, random: np.random.Generator | None) -> Array:
        """Draw at even steps through the examples by falling cost, from a random start.

        So all have the same chance, their counts differ by one at most, and no draw costs more than without `random`.
        """
        members = np.arange(self.size) if random is None else random.permutation(self.size)
        members = members[np.argsort(-costs[self.first :][members], kind="stable")]
        offset = 0 if random is None else random.integers(self.size)
        return narrowed(self.first + members[(np.arange(self.draws) * self.size + offset) // self.draws])


@dataclass(frozen=True)
class Batcher:
    """A `Batcher` makes batches of at most `size` examples or, given `costs`, of at most `size` padded steps.

    An epoch holds each example once or, given `corpora`, what is drawn from those.
    """

    steps: Sequence[Array]  # (examples,) for each field; they may be narrowed
    size: int
    costs: Array | None = None  # (examples,), the steps that count toward `size`
    corpora: Sequence[Corpus] = ()

    @cached_property
    def lengths(self) -> Array:
        """Return each example's steps in all fields, narrowed."""
        total = np.zeros(len(self.steps[0]), np.int64)
        for steps in self.steps:
            total += steps
        return narrowed(total)

    def __len__(self) -> int:
        """Return the number of batches, which is the same in every epoch."""
        return len(self._bounds) - 1

    def longest_first(self) -> Sequence[Indices]:
        return self._cut(self._sorted(None))

    def shuffled(self, seed: int, epoch: int) -> Sequence[Indices]:
        random = np.random.default_rng([seed, epoch])
        batches = self._cut(self._sorted(random))
        return Chosen(batches, random.permutation(len(batches)))

    def _drawn(self, random: np.random.Generator | None) -> Array:
        if not self.corpora:
            return narrowed(np.arange(len(self.steps[0])))
        costs = self.lengths if self.costs is None else self.costs
        return np.concatenate([corpus.drawn(costs, random) for corpus in self.corpora])

    def _sorted(self, random: np.random.Generator | None) -> Array:
        examples = self._drawn(random)
        if self.costs is None:
            return examples[np.argsort(self._keys(examples, random), kind="stable")]
        if random is not None:
            random.shuffle(examples)  # this only breaks ties
        # Field by field, as each is padded on its own.
        return examples[np.lexsort([-steps[examples] for steps in (*self.steps, self.costs)])]

    def _keys(self, examples: Array, random: np.random.Generator | None) -> Array:
        if random is None:
            return -self.lengths[examples]
        keys = random.random(len(examples))  # changed in place, as there may be a window for each of very many rows
        keys *= _LENGTH_JITTER
        keys += 1
        keys *= -self.lengths[examples]
        return keys

    def _cut(self, order: Array) -> Sequence[Indices]:
        return Spans(lambda start, stop: order[start:stop].astype(np.int64), self._bounds[1:], ahead=0)

    @cached_property
    def _bounds(self) -> Indices:
        """Return where the sorted examples are cut: for the costliest draw, so that the cuts serve every epoch."""
        if self.costs is None:
            total = sum(corpus.draws for corpus in self.corpora) or len(self.steps[0])
            batches = -(-total // self.size)
            # Even sizes: a last batch of one would be a noisy update.
            size, larger = divmod(total, batches or 1)
            return size * np.arange(batches + 1) + np.minimum(np.arange(batches + 1), larger)
        costs, bounds = np.sort(self.costs[self._drawn(None)])[::-1], [0]
        while bounds[-1] < len(costs):
            bounds.append(min(len(costs), bounds[-1] + max(1, self.size // max(1, int(costs[bounds[-1]])))))
        return np.array(bounds)
