"""Each thread keeps memory for the tiled convolution, as touching fresh pages can cost as much as the arithmetic."""

import math
import threading

import torch
from torch import Tensor

from seqwright.ops.allocator import allocate

_CACHE_LINE = 16  # elements

_local = threading.local()


class Buffer:
    """A `Buffer` is uninitialised memory that takes any shape that fits."""

    def __init__(self, memory: Tensor) -> None:
        self._memory = memory

    def shaped(self, *shape: int) -> Tensor:
        return self._memory[: math.prod(shape)].view(shape)


def borrow(*sizes: int) -> list[Buffer]:
    """Return disjoint buffers of so many elements, which are the caller's until its thread borrows again."""
    aligned = [math.ceil(size / _CACHE_LINE) * _CACHE_LINE for size in sizes]
    total = sum(aligned)
    if held_bytes() < total * torch.float32.itemsize:
        release()
        with torch.inference_mode(False):  # or training could not write to it later
            _local.memory = allocate(total)
    return [Buffer(part) for part in _local.memory[:total].split(aligned)]


def held_bytes() -> int:
    """Return the size of this thread's workspace."""
    memory: Tensor | None = getattr(_local, "memory", None)
    return 0 if memory is None else memory.nbytes


def release() -> None:
    """Free this thread's workspace."""
    _local.memory = None
