"""The forecast of `check` beside a real run of each config, which is stopped after two minutes.

    python benchmarks/forecast.py recipes/*/*.yaml

`check` is timed the second time, with its data cached but not its dry run. A step's time leaves the evaluations out.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path


def check(config: Path, settings: list[str]) -> tuple[dict[str, float], float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "seqwright", "check", config, "--json", *settings]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report["forecast"], time.monotonic() - started


def train(config: Path, settings: list[str], seconds: float) -> int:
    """Gives the peak of its resident memory, in bytes."""
    command = [sys.executable, "-m", "seqwright", "train", config, *settings]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + seconds
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.2)
    _, process.returncode, usage = ended
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def seconds_per_step(log: Path) -> float:
    """A record of training has the speed since the record before it, which may be an evaluation's."""
    records = [{"step": 0}, *map(json.loads, log.read_text(encoding="utf-8").splitlines())]
    spans = [
        (after["step"] - before["step"], after["train"]) for before, after in pairwise(records) if "train" in after
    ]
    facts = json.loads(log.with_name("report.json").read_text(encoding="utf-8"))
    examples_per_step = facts["examples"]["training"] * records[-1]["epoch"] / records[-1]["step"]
    seconds = sum(steps * examples_per_step / train["examples_per_second"] for steps, train in spans)
    return seconds / sum(steps for steps, _ in spans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=120)
    args = parser.parse_args()
    print(
        "| Config | `check`, s | ms a step, forecast | measured | MB, forecast | measured |\n|---" + "|---:" * 5 + "|"
    )
    for config in args.configs:
        with tempfile.TemporaryDirectory() as run_dir:
            settings = [f"--set=run_dir={run_dir}"]
            check(config, [*settings, "--set=train.seed=1"])  # another dry run, of the same data
            forecast, took = check(config, settings)
            peak = train(config, settings, took + args.seconds)
            step = seconds_per_step(Path(run_dir, "metrics.jsonl"))
        times = f"{1e3 * forecast['seconds_per_step']:.3g} | {1e3 * step:.3g}"
        memory = f"{forecast['peak_memory'] / 1e6:,.0f} | {peak / 1e6:,.0f}"
        print(f"| {config.parent.name}/{config.stem} | {took:.1f} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
