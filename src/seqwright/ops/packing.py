"""The real steps of a padded batch as the rows of a matrix, in the order of torch's `PackedSequence`.

Torch's own packing copies a slice for each distinct length, forwards and backwards. Here it is one indexing.
"""

import numpy as np
import torch
from torch import Tensor


class Packing:
    """Rows go by time step, and within a step from the longest example down."""

    def __init__(self, lengths: Tensor, padded: Tensor) -> None:
        self._shape = padded.shape[:2]
        unsorted = lengths.cpu().numpy().astype(np.int64)
        order = np.argsort(-unsorted, kind="stable")
        self.lengths = unsorted[order]
        """(batch,), from the longest down."""
        times = np.arange(self.lengths[0])[:, None]
        real = times < self.lengths
        self.counts = real.sum(1)
        """The number of rows of each time step that has any."""
        self._positions, self._order, self._inverse = (
            torch.from_numpy(indices).to(padded.device)
            for indices in ((order * padded.shape[1] + times)[real], order, order.argsort())
        )

    def pack(self, padded: Tensor) -> Tensor:
        """(batch, time, channels) to (rows, channels)."""
        return padded.flatten(0, 1).index_select(0, self._positions)

    def unpack(self, rows: Tensor) -> Tensor:
        """(rows, channels) to (batch, time, channels), with zeros as padding."""
        padded = rows.new_zeros(self._shape.numel(), rows.shape[1]).index_add_(0, self._positions, rows)
        return padded.view(*self._shape, rows.shape[1])

    def sort(self, by_example: Tensor) -> Tensor:
        """Put the examples, which are the first axis, in the order of `lengths`."""
        return by_example.index_select(0, self._order)

    def unsort(self, by_example: Tensor) -> Tensor:
        return by_example.index_select(0, self._inverse)
