"""These linear maps arrange their weights once, for many products on a CPU. They take arrays, and have no gradient.

A BLAS call arranges the weights anew each time, which for a few rows takes longer than to multiply by them. Here the
result of a row depends neither on the other rows nor on the number of threads.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from seqwright.ops.allocator import allocate
from seqwright.ops.dispatch import array_of
from seqwright.ops.parallel_for import for_ranges, thread_count

Floats = NDArray[np.float32]

_LARGEST_INT8 = 127
_NANOSECONDS_PER_PRODUCT, _NANOSECONDS_PER_BYTE = 0.02, 0.05


class PackedLinear:
    """A `PackedLinear` is `F.linear` with a copy of the `weight`, whose rows are each rounded to 8 bits if `int8`."""

    def __init__(self, weight: Tensor, bias: Tensor | None, int8: bool = False) -> None:
        from seqwright.ops.cpu_kernels.linear import float_product, int8_product
        from seqwright.ops.cpu_kernels.simd import FLOAT_LANES

        weight, (self.outputs, inputs) = weight.detach(), weight.shape
        spare = -self.outputs % FLOAT_LANES
        self.width = self.outputs + spare  # the outputs, in whole vectors
        bias = F.pad(weight.new_zeros(self.outputs) if bias is None else bias, (0, spare))
        self._kernel: Any = int8_product if int8 else float_product
        if int8:
            scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-30) / _LARGEST_INT8
            rounded = weight.new_zeros(self.width, inputs + inputs % 2, dtype=torch.int8)
            rounded[: self.outputs, :inputs] = (weight / scales[:, None]).round_()
            pairs = rounded.view(torch.int16).unflatten(0, (-1, FLOAT_LANES)).mT
            self._arrays = [array_of(pairs).view(np.int8), array_of(F.pad(scales, (0, spare))), array_of(bias)]
        else:
            panels, whole = allocate(self.width // FLOAT_LANES, inputs, FLOAT_LANES), self.outputs // FLOAT_LANES
            panels[:whole] = weight[: whole * FLOAT_LANES].unflatten(0, (whole, FLOAT_LANES)).mT
            panels[whole:] = F.pad(weight[whole * FLOAT_LANES :].T, (0, spare)) if spare else 0
            self._arrays = [panels.numpy(), array_of(bias)]

    @classmethod
    def side_by_side(cls, maps: Sequence[Self]) -> Self:
        """Join maps of one precision and the same inputs, whose outputs fill whole vectors."""
        joined = copy.copy(maps[0])
        if len(maps) > 1:
            joined._arrays = list(map(np.concatenate, zip(*(each._arrays for each in maps), strict=True)))
            joined.outputs = joined.width = sum(each.width for each in maps)
        return joined

    def __call__(self, values: Floats) -> Floats:
        """Map `values` (rows, inputs), which must be contiguous."""
        out = np.empty((len(values), self.width), np.float32)
        self.into(out, values)
        return out if self.width == self.outputs else out[:, : self.outputs].copy()

    def into(self, out: Floats, values: Floats, adds: bool = False) -> None:
        """Write the result to a contiguous `out` (rows, width), or add it."""
        panels, nanoseconds = len(self._arrays[0]), self.nanoseconds(len(values))
        if thread_count(nanoseconds) == 1:
            self._kernel(values, *self._arrays, adds, out, 0, panels)
        elif len(values) > panels:  # threads share out one factor, and each reads all of the other

            def on_rows(start: int, stop: int) -> None:
                self._kernel(values[start:stop], *self._arrays, adds, out[start:stop], 0, panels)

            for_ranges(on_rows, len(values), nanoseconds)
        else:
            for_ranges(partial(self._kernel, values, *self._arrays, adds, out), panels, nanoseconds)

    def nanoseconds(self, rows: int) -> float:
        """Return about how long so many `rows` take on one thread."""
        panels = self._arrays[0]
        return rows * panels.size * _NANOSECONDS_PER_PRODUCT + panels.nbytes * _NANOSECONDS_PER_BYTE
