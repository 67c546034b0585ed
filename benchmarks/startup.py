"""Whole commands on the series demo, beside `python -c "import torch"`.

Each is a new process, and its CPU time counts, user and system. They take turns, after a first round that fills the
caches of bytecode, kernels and prepared data. "Without extras" hides pandas and SciPy, which seqwright does not
install, but which Arrow and numba import wherever they find them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import harness


def cpu_seconds(arguments: list[str], environment: dict[str, str]) -> float:
    before = os.times()
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=harness.ROUNDS)
    parser.add_argument(
        "--demo", type=Path, help="a folder that `seqwright demo series` has filled (default: a new one)"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        usual = os.environ | {"SEQWRIGHT_CACHE": f"{folder}/cache"}
        usual.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in ("pandas", "scipy"):
            Path(folder, f"{name}.py").write_text("raise ImportError")
        plain = usual | {"PYTHONPATH": os.pathsep.join(filter(None, [folder, usual.get("PYTHONPATH")]))}
        demo = args.demo or Path(folder, "demo")
        if not args.demo:
            cpu_seconds(["-m", "seqwright", "demo", "series", str(demo)], usual)
        predict = ["-m", "seqwright", "predict", f"{demo}/runs/series", f"{demo}/test.csv"]
        check = ["-m", "seqwright", "check", f"{demo}/series.yaml"]
        works = {
            "import torch": (["-c", "import torch"], usual),
            "predict": (predict, usual),
            "predict, without extras": (predict, plain),
            "check, the second time": (check, usual),
            "check, the second time, without extras": (check, plain),
        }
        _, *rounds = ([cpu_seconds(*work) for work in works.values()] for _ in range(1 + args.rounds))
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Command", "Seconds", "Ratio"), harness.row("---", "---:", "---:"), sep="\n")
    for index, name in enumerate(works):
        seconds = statistics.median(each[index] for each in rounds)
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        print(harness.row(name, f"{seconds:.2f}", f"{ratio:.2f}x"))


if __name__ == "__main__":
    main()
