"""Timing, peak memory and tables, shared by the benchmarks.

A benchmark is a list of cases, each a piece of work done by seqwright and by its peer:

    args = harness.parser(__doc__).parse_args()
    harness.report([harness.Case("name", ours, peer)], args.threads)
"""

import argparse
import math
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]

ROUNDS = 5
SHORTEST_ROUND = 0.05  # seconds; quicker work is repeated until a round lasts this long


@dataclass(frozen=True)
class Case:
    name: str
    ours: Work
    peer: Work
    release: Work = lambda: None  # frees what ours keeps between calls, so that its peak memory counts that too


def parser(description: str | None, parts: Sequence[str] = ()) -> argparse.ArgumentParser:
    """The flags that all benchmarks take: `--threads`, and `--parts` where there are several."""
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="thread counts (default: 1 2)")
    if parts:
        result.add_argument("--parts", nargs="+", choices=parts, default=list(parts), help="default: all")
    return result


def median_seconds(*works: Work, rounds: int = ROUNDS) -> list[float]:
    """The median time of each work after a warm-up. They take turns, so that a change of load hits all alike."""
    repeats = [_warm_up(work) for work in works]
    times = [[seconds(work, count) for work, count in zip(works, repeats, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def peak_bytes(work: Work) -> int:
    """The most memory that one call holds in tensors at once, beyond what was held before it."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start and stop
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def report(cases: Iterable[Case], threads: Sequence[int]) -> None:
    """Print a Markdown table, with a row for each case and thread count as soon as it is measured."""
    print(f"\n{hardware()}\n")
    print(row("Work", "Threads", "Ours, ms", "Peer, ms", "Speed-up", "Ours, MB", "Peer, MB"))
    print(row("---", *["---:"] * 6))
    for case in cases:
        megabytes: list[str] = []
        for count in threads:
            torch.set_num_threads(count)
            ours, peer = median_seconds(case.ours, case.peer)
            if not megabytes:
                case.release()
                megabytes = [f"{peak_bytes(work) / 1e6:.1f}" for work in (case.ours, case.peer)]
            cells = [str(count), _milliseconds(ours), _milliseconds(peer), f"{peer / ours:.2f}x", *megabytes]
            print(row(case.name, *cells), flush=True)


def row(name: str, *cells: str) -> str:
    return "| " + " | ".join([name.ljust(52), *(cell.rjust(8) for cell in cells)]) + " |"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}"


def _warm_up(work: Work) -> int:
    """Run the work until it is warm, and return how many calls make a round."""
    taken = seconds(work)
    if taken < 1:  # the first call may have been mostly set-up
        taken = seconds(work)
    return math.ceil(SHORTEST_ROUND / taken)


def seconds(work: Work, repeats: int = 1) -> float:
    # On one thread CPU time equals wall time, except that it leaves out other processes' turns on the core.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    for _ in range(repeats):
        work()
    return max(clock() - start, 1e-9) / repeats


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"
