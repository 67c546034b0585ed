"""This module holds a padded batch of sequences with their lengths, which every layer takes and gives."""

from dataclasses import dataclass, replace
from typing import Self, cast

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from seqwright.ops.devices import upload
from seqwright.ops.lengths import within

# The CPU's copies of lengths on a GPU. Most layers hand on the very tensor that they got, and none changes it.
_HOST_LENGTHS = WeakTensorKeyDictionary()


@dataclass(frozen=True)
class Sequences:
    values: Tensor  # (batch, time, *features), zero past each length
    lengths: Tensor  # (batch,), int64
    state: tuple[Tensor, ...] = ()  # what the last recurrent layer held at each example's end

    def real(self) -> Tensor:
        """Return a (batch, time) mask that is false in the padding."""
        return within(self.lengths, self.values)

    def host_lengths(self) -> Tensor:
        """Return the lengths on the CPU. To read from a GPU is to wait for all its work, so that is done only once."""
        if self.lengths.is_cpu or self.lengths.is_meta:
            return self.lengths
        if self.lengths not in _HOST_LENGTHS:
            _HOST_LENGTHS[self.lengths] = self.lengths.cpu()
        return cast(Tensor, _HOST_LENGTHS[self.lengths])

    def real_rows(self) -> Tensor:
        """Return where the real steps are in `values.flatten(0, 1)`."""
        real = torch.arange(self.values.shape[1], device="cpu") < self.host_lengths()[:, None]
        return upload(real.flatten().nonzero()[:, 0], self.values.device)

    def mask(self) -> Tensor:
        """`real`, with an axis of one for each feature axis."""
        return self.real()[(..., *[None] * (self.values.ndim - 2))]

    def with_values(self, values: Tensor) -> Self:
        """Replace the values by some whose padding is still zero."""
        return replace(self, values=values)

    def with_masked(self, values: Tensor, lengths: Tensor | None = None) -> Self:
        """Replace the values, and set their padding to zero again."""
        result = replace(self, values=values, lengths=self.lengths if lengths is None else lengths)
        return result.with_values(values * result.mask().to(values.dtype))

    def take(self, rows: Tensor) -> Self:
        """Return these examples, as wide as before."""
        return type(self)(self.values[rows], self.lengths[rows], tuple(part[rows] for part in self.state))

    def to(self, device: torch.device) -> Self:
        moved = type(self)(upload(self.values, device), upload(self.lengths, device))
        if not moved.lengths.is_cpu:
            _HOST_LENGTHS[moved.lengths] = self.host_lengths()
        return moved
