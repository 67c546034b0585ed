"""Estimating, parsing and loading a generated n-gram model, by the clock, each load in a fresh process.

If the `kenlm` package is installed, it parses the same file.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

from seqwright.decoding import estimate_ngrams

SENTENCE_WORDS = 20
OURS = (
    "from pathlib import Path; from seqwright.findings import Findings; from seqwright.decoding import read_arpa",
    "model = read_arpa(Path(sys.argv[1]), Findings())",
)
KENLM = "import kenlm", "kenlm.Model(sys.argv[1])"
# The peak is read from /proc, since `getrusage` would give the parent's if that is higher.
TIMED = """
import re, sys, time
{0}
start = time.perf_counter()
{1}
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_model(path: Path, words: int, vocabulary: int, order: int) -> None:
    """From words drawn independently by Zipf's law, which repeats fewer n-grams than real text does."""
    weights = 1 / np.arange(1, vocabulary + 1)
    ids = np.random.default_rng(0).choice(
        vocabulary, (words // SENTENCE_WORDS, SENTENCE_WORDS), p=weights / weights.sum()
    )
    sentences = np.array([f"w{index}" for index in range(vocabulary)], object)[ids].tolist()
    start = time.perf_counter()
    model = estimate_ngrams(sentences, order)
    print(
        harness.row(
            f"Estimate {sum(model.counts):,} n-grams from {words:,} words", f"{time.perf_counter() - start:.3f}", ""
        )
    )
    model.write_arpa(path)


def time_process(name: str, program: tuple[str, str], path: Path) -> None:
    environment = os.environ | {"SEQWRIGHT_CACHE": str(path.parent)}
    command = [sys.executable, "-c", TIMED.format(*program), str(path)]
    seconds, kilobytes = subprocess.run(command, env=environment, capture_output=True, check=True).stdout.split()
    print(harness.row(name, f"{float(seconds):.3f}", f"{int(kilobytes) / 1e3:.0f}"), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=4_000_000, help="the default gives 10 million n-grams")
    parser.add_argument("--vocabulary", type=int, default=200_000)
    parser.add_argument("--order", type=int, default=4)
    args = parser.parse_args()
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Work", "Seconds", "Process MB"), harness.row("---", "---:", "---:"), sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        arpa = Path(folder, "model.arpa")
        write_model(arpa, args.words, args.vocabulary, args.order)
        time_process(f"Parse {arpa.stat().st_size / 1e6:.0f} MB of ARPA, and cache it", OURS, arpa)
        time_process("Load from the cache", OURS, arpa)
        time_process("The same, and score a sentence", (OURS[0], f"{OURS[1]}; model.scores(['w1', 'w2'])"), arpa)
        if importlib.util.find_spec("kenlm"):
            time_process("KenLM parses the same file", KENLM, arpa)
