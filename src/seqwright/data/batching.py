"""Which examples share a batch: a pure function of their lengths, the seed and the epoch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from seqwright.data.examples import Indices

# Sorting by length saves padding, but would put the same examples together in every epoch.
_LENGTH_JITTER = 0.25


@dataclass(frozen=True)
class Batcher:
    """Batches of at most `size` examples or, given `costs`, of at most `size` padded steps."""

    steps: Sequence[Indices]  # (examples,) for each field
    size: int
    costs: Indices | None = None  # (examples,), the steps that count toward `size`

    @cached_property
    def lengths(self) -> Indices:
        """Each example's steps in all fields."""
        return reduce(np.add, self.steps)

    def __len__(self) -> int:
        """The number of batches, which is the same in every epoch."""
        return len(self.longest_first())

    def longest_first(self) -> list[Indices]:
        return self._cut(self._sorted(np.zeros(len(self.lengths))))

    def shuffled(self, seed: int, epoch: int) -> list[Indices]:
        random = np.random.default_rng([seed, epoch])
        batches = self._cut(self._sorted(random.random(len(self.lengths))))
        return [batches[index] for index in random.permutation(len(batches))]

    def _sorted(self, noise: NDArray[np.float64]) -> Indices:
        if self.costs is None:
            return np.argsort(-self.lengths * (1 + _LENGTH_JITTER * noise), kind="stable")
        # Field by field, as each is padded on its own. The noise only breaks ties, which keeps the number of batches.
        return np.lexsort((noise, *(-steps for steps in self.steps), -self.costs))

    def _cut(self, order: Indices) -> list[Indices]:
        if self.costs is None:
            # Even sizes: a last batch of one would be a noisy update.
            return np.array_split(order, -(-len(order) // self.size)) if len(order) else []
        batches, start = [], 0
        while start < len(order):
            count = max(1, self.size // max(1, int(self.costs[order[start]])))
            batches.append(order[start : start + count])
            start += count
        return batches
