"""Kernels run on the threads that torch already has.

Torch's OpenMP workers spin for a while after each operator, so a second pool would compete with them for the very
cores it needs. Work is handed to those same workers instead, and numba's own pool is never started.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import torch

Result = TypeVar("Result")

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

# Waking a worker takes tens of microseconds, so a smaller share than this is not worth handing over.
_LEAST_SHARE_NANOSECONDS = 100_000


class _Thread(threading.local):
    has_job = False  # while it has, the other threads have theirs, so it hands nothing on


_thread = _Thread()


def thread_count(nanoseconds: float) -> int:
    """Return how many of torch's threads to use for work that would take about this long on one."""
    shares = int(nanoseconds / _LEAST_SHARE_NANOSECONDS)
    return 1 if shares <= 1 or _thread.has_job else min(torch.get_num_threads(), shares)


def for_ranges(work: Callable[[int, int], object], count: int, nanoseconds: float) -> None:
    """Call `work(start, stop)` on ranges that together cover `range(count)`, one for each thread worth using."""
    if (parts := min(count, thread_count(nanoseconds))) == 1:
        work(0, count)
        return
    bounds = [count * part // parts for part in range(parts + 1)]
    map_jobs([functools.partial(work, start, stop) for start, stop in pairwise(bounds)], nanoseconds)


def map_jobs(jobs: Sequence[Callable[[], Result]], nanoseconds: float) -> list[Result]:
    """Return the results of jobs that release the GIL, and that would take about this long in all on one thread."""
    threads = min(len(jobs), thread_count(nanoseconds))
    if threads <= 1:
        return [job() for job in jobs]
    if (parallel := _openmp_parallel()) is None:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(_run, jobs))

    pending = iter(list(enumerate(jobs)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain(_: object) -> None:
        try:
            for index, job in pending:
                results[index] = _run(job)
        except BaseException as error:  # it cannot cross the C frames that called us
            errors.append(error)

    # Asking for fewer threads than torch does would make OpenMP end the others, only to start them again.
    parallel(_Callback(drain), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(jobs))]


def _run(job: Callable[[], Result]) -> Result:
    _thread.has_job = True
    try:
        return job()
    finally:
        _thread.has_job = False


@functools.cache
def _openmp_parallel() -> Callable[..., None] | None:
    """Return what `#pragma omp parallel` compiles to, in the OpenMP runtime that torch is linked with, if any."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    parallel.argtypes = [_Callback, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel
