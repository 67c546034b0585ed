"""Training speed in several one-thread processes against one, on the same steps of a config. The two take turns."""

import argparse
import signal
import tempfile
import time
from contextlib import suppress
from unittest.mock import patch

import harness
import torch

import seqwright
from seqwright.training.health_warnings import Monitor

WARM_UP_STEPS = 10


def examples_per_second(config: str, processes: int, steps: int) -> float:
    """The run is stopped as by Ctrl-C after its timed steps, so it never evaluates."""
    marks, report = [], Monitor.on_step_end

    def report_and_mark(monitor, trainer, step):
        report(monitor, trainer, step)
        marks.append((time.perf_counter(), step.update.examples))
        if len(marks) == WARM_UP_STEPS + steps:
            signal.raise_signal(signal.SIGINT)

    torch.set_num_threads(processes)  # they divide the threads among them
    with tempfile.TemporaryDirectory() as run_dir, patch.object(Monitor, "on_step_end", report_and_mark):
        overrides = [f"run_dir={run_dir}", f"train.evaluate_every={WARM_UP_STEPS + steps + 1}"]
        with suppress(KeyboardInterrupt):
            seqwright.train(config, overrides=overrides, devices=processes, quiet=True)
    if len(marks) < WARM_UP_STEPS + steps:
        raise SystemExit(f"the run ended after {len(marks)} steps")
    return sum(examples for _, examples in marks[WARM_UP_STEPS:]) / (marks[-1][0] - marks[WARM_UP_STEPS - 1][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Round", "1 process, examples/s", f"{args.processes} processes", "Ratio"))
    print(harness.row("---", *["---:"] * 3))
    for number in range(1, args.rounds + 1):
        one, several = (examples_per_second(args.config, count, args.steps) for count in (1, args.processes))
        print(harness.row(str(number), f"{one:,.0f}", f"{several:,.0f}", f"{several / one:.2f}"), flush=True)


if __name__ == "__main__":
    main()
