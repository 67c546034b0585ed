"""This module avoids page faults, which can cost more than the work that is done in fresh memory."""

import ctypes
import mmap
import os
import platform
import sys

import torch
from torch import Tensor

_HUGE_PAGE = 2 << 20  # bytes

# Parameters of mallopt(3), from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4

# oneDNN, and torch's wrapper of it, each keep the kernels of 1,024 shapes. Batches of many lengths scatter those over
# the heap, where they split the freed buffers. The limits are read at the first convolution.
_KERNEL_CACHES, _KERNELS_KEPT = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), 64
_FEW_LENGTHS = 50  # whose kernels all stay in the caches, which saves up to a quarter of a small step


def keep_freed_memory(lengths: int = 1) -> None:
    """Make the allocator reuse large freed buffers, for the rest of the process.

    glibc hands each large buffer back to the system when it is freed, so a training loop pays for the same page
    faults at every step. After this call the process stays at its peak size instead. Without glibc it does nothing.
    `lengths` is how many different ones the batches may have.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    for name in _KERNEL_CACHES if lengths > _FEW_LENGTHS else ():
        os.environ.setdefault(name, str(_KERNELS_KEPT))
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)  # take large buffers from the heap too,
    libc.mallopt(_M_TRIM_THRESHOLD, -1)  # and never shrink the heap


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
