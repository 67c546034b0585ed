"""Process-wide tuning of the C allocator."""

import ctypes
import platform

# Parameters of mallopt(3), from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Make the allocator reuse large freed buffers, for the rest of the process.

    glibc hands each large buffer back to the system when it is freed, so a training loop pays for the same page
    faults at every step. After this call the process stays at its peak size instead. Without glibc it does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)  # take large buffers from the heap too,
    libc.mallopt(_M_TRIM_THRESHOLD, -1)  # and never shrink the heap
