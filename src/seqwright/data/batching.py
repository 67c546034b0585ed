"""Which examples share a batch: a pure function of their lengths, the seed and the epoch."""

from dataclasses import dataclass

import numpy as np

from seqwright.data.examples import Indices

# Sorting by length saves padding, but would put the same examples together in every epoch.
_LENGTH_JITTER = 0.25


@dataclass(frozen=True)
class Batcher:
    """Batches of at most `size` examples or, given `costs`, of at most `size` padded steps."""

    lengths: Indices  # (examples,), what to sort by
    size: int
    costs: Indices | None = None  # (examples,), the steps that count toward `size`

    def __len__(self) -> int:
        """The number of batches, which is the same in every epoch."""
        return len(self.longest_first())

    def longest_first(self) -> list[Indices]:
        return self._cut(self._sorted(self.lengths.astype(np.float64)))

    def shuffled(self, seed: int, epoch: int) -> list[Indices]:
        random = np.random.default_rng([seed, epoch])
        noise = random.random(len(self.lengths))
        # Under a budget of steps the noise only breaks ties, which keeps the number of batches.
        keys = self.lengths * (1 + _LENGTH_JITTER * noise) if self.costs is None else self.lengths + noise
        batches = self._cut(self._sorted(keys))
        return [batches[index] for index in random.permutation(len(batches))]

    def _sorted(self, keys: np.typing.NDArray[np.float64]) -> Indices:
        return np.lexsort((-keys,) if self.costs is None else (-keys, -self.costs))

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
