"""Each thread keeps memory for the tiled convolution, as touching fresh pages can cost as much as the arithmetic."""

import ctypes
import math
import mmap
import sys
import threading

import torch
from torch import Tensor

_CACHE_LINE = 16  # elements
_HUGE_PAGE = 2 << 20  # bytes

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


def allocate(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor. Like NumPy, ask Linux to back a large one with huge pages: far fewer
    faults.
    """
    tensor = torch.empty(shape, dtype=torch.float32, device="cpu")
    if sys.platform == "linux" and tensor.nbytes >= 2 * _HUGE_PAGE:
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(tensor.data_ptr() + skipped), ctypes.c_size_t(tensor.nbytes - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)  # only a hint, so failure does not matter
    return tensor
