"""Makes a trainer work in timed rounds, at the word of `translation.py`. It runs in the peer's Python too."""

import json
import os
import resource
import sys
import time

WARM_UP_STEPS = 5
STEPS_PER_ROUND = 10


class Rounds:
    """After each round, writes its figures on standard output and waits for a line on standard input."""

    def __init__(self, threads: int) -> None:
        if hasattr(os, "sched_setaffinity"):  # holds the threads that read data to the same cores as well
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
        # On one thread CPU time equals wall time, except that it leaves out other processes' turns on the core.
        self._clock = time.process_time if threads == 1 else time.perf_counter
        self._steps_left, self._tokens, self._started = WARM_UP_STEPS, 0, self._clock()

    def after_step(self, tokens: int) -> None:
        """`tokens` are the step's targets: the pieces and each sentence's end, without padding."""
        self._tokens += tokens
        self._steps_left -= 1
        if self._steps_left:
            return
        speed = self._tokens / (self._clock() - self._started)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(json.dumps({"tokens_per_second": speed, "peak_bytes": peak}), flush=True)
        if not sys.stdin.readline():
            sys.exit()
        self._steps_left, self._tokens, self._started = STEPS_PER_ROUND, 0, self._clock()
