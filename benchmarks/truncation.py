"""The peak memory of `check` and a step of training, with and without truncated backpropagation, as sequences grow."""

import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np

SEQUENCES, SEGMENT = 4, 100
TRAINING = """
import sys, seqwright, torch
from seqwright.checks.memory import peak_memory

seqwright.train({
    "data": {"train": "train.csv", "dev": "dev.csv", "group_by": "id"},
    "inputs": {"x": {"type": "series", "columns": ["a"], "layers": [{"lstm": 128}]}},
    "output": {"type": "values", "columns": ["y"], "per": "step"},
    "train": {"steps": 1, "batch_size": 4, "truncated_bptt": int(sys.argv[1]) or None},
    "run_dir": f"run{sys.argv[1]}",
}, quiet=True)
print(peak_memory(torch.device("cpu")))
"""


def write_table(path: Path, sequences: int, rows: int) -> None:
    values = np.random.default_rng(sequences).normal(size=sequences * rows)
    table = np.c_[np.arange(sequences).repeat(rows), values, np.roll(values, 3)]
    np.savetxt(path, table, ["%d", "%.3f", "%.3f"], ",", header="id,a,y", comments="")


def megabytes(folder: str, segment: int) -> str:
    done = subprocess.run([sys.executable, "-c", TRAINING, str(segment)], cwd=folder, capture_output=True, check=True)
    return f"{int(done.stdout) / 1e6:,.0f}"


if __name__ == "__main__":
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Rows", "Truncated, MB", "Whole, MB"), harness.row("---:", "---:", "---:"), sep="\n")
    for rows in (3_000, 30_000):
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "train.csv"), SEQUENCES, rows)
            write_table(Path(folder, "dev.csv"), 1, rows)
            print(harness.row(f"{rows:,}", megabytes(folder, SEGMENT), megabytes(folder, 0)), flush=True)
