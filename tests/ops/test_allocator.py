import ctypes
import os
import platform
import subprocess
import sys

import pytest

from seqwright.ops import allocator

# The setting cannot be undone, so it is tried in a process of its own. That runs the file alone, to start quickly.
BYTES_RETURNED_ON_FREE = """
import mmap, pathlib, runpy, sys

def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

if sys.argv[2] == "keep":
    runpy.run_path(sys.argv[1])["keep_freed_memory"]()
buffer = b"x" * 100_000_000
before = resident()
del buffer
print(before - resident())
"""


def bytes_returned_on_free(mode):
    return int(subprocess.check_output([sys.executable, "-c", BYTES_RETURNED_ON_FREE, allocator.__file__, mode]))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_large_freed_buffers_stay_in_the_process():
    assert bytes_returned_on_free("default") > 90_000_000
    assert bytes_returned_on_free("keep") < 1_000_000


SHAPE_AFTER_MANY_OTHERS = """
import sys, torch
from seqwright.ops.allocator import keep_freed_memory

keep_freed_memory(int(sys.argv[1]))
for frames in (*range(10, 110), 109, 10):
    torch.conv1d(torch.zeros(2, 4, frames), torch.zeros(4, 4, 5))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or platform.machine() != "x86_64", reason="needs glibc, oneDNN")
@pytest.mark.parametrize(("lengths", "oldest_kept"), [(20, True), (500, False)])
def test_old_kernels_are_dropped_if_lengths_are_many(lengths, oldest_kept):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE_CAPACITY")}
    command = [sys.executable, "-c", SHAPE_AFTER_MANY_OTHERS, str(lengths)]
    log = subprocess.check_output(command, env=environment | {"ONEDNN_VERBOSE": "2"}, text=True)
    kept = ["cache_hit" in line for line in log.splitlines() if "create:" in line and ",convolution," in line]
    assert kept[-2:] == [True, oldest_kept]


def test_does_nothing_without_glibc(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: pytest.fail("loaded the C library"))
    allocator.keep_freed_memory()
