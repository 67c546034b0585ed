"""This module holds a padded batch of sequences with their lengths, which every layer takes and gives."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from seqwright.ops.lengths import within


@dataclass(frozen=True)
class Sequences:
    values: Tensor  # (batch, time, *features), zero past each length
    lengths: Tensor  # (batch,), int64
    state: tuple[Tensor, ...] = ()  # what the last recurrent layer held at each example's end

    def real(self) -> Tensor:
        """Return a (batch, time) mask that is false in the padding."""
        return within(self.lengths, self.values)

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

    def to(self, device: torch.device) -> Self:
        return type(self)(self.values.to(device), self.lengths.to(device))
