"""Estimating, parsing and loading a generated n-gram model, in CPU time, each load in a fresh process.

If KenLM's `build_binary` and `query` are on the path, they parse the same file and build binaries of it, whose scores
of 1,000 sentences are compared with ours.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

from seqwright.decoding import estimate_ngrams, read_ngrams
from seqwright.findings import Findings

SENTENCE_WORDS = 20
BINARIES = {"probing": ["probing"], "quantized trie": ["-q", "8", "-a", "255", "trie"]}
# The libraries and kernels, which any search needs, come first. The peak is read from /proc, since `getrusage` would
# give the parent's if that is higher.
TIMED = r"""
import re, sys, time
from pathlib import Path
from seqwright.decoding import estimate_ngrams, read_ngrams
from seqwright.decoding.ngrams import arpa
from seqwright.findings import Findings

def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

estimate_ngrams([["a"]], 2).scores([])
before, start = peak(), time.process_time()
read_ngrams(Path(sys.argv[1]), Findings())
print(time.process_time() - start, peak() - before, peak())
"""


def sentences(words: int, vocabulary: int, seed: int) -> list[list[str]]:
    """Draw words independently by Zipf's law, which repeats fewer n-grams than real text does."""
    weights = 1 / np.arange(1, vocabulary + 1)
    shape = words // SENTENCE_WORDS, SENTENCE_WORDS
    ids = np.random.default_rng(seed).choice(vocabulary, shape, p=weights / weights.sum())
    return np.array([f"w{index}" for index in range(vocabulary)], object)[ids].tolist()


def write_model(path: Path, text: list[list[str]], order: int) -> None:
    start = time.process_time()
    model = estimate_ngrams(text, order)
    print(harness.row(f"Estimate {sum(model.counts):,} n-grams", f"{time.process_time() - start:.3f}", "", ""))
    model.write_arpa(path)


def time_process(name: str, path: Path) -> None:
    environment = os.environ | {"SEQWRIGHT_CACHE": str(path.parent)}
    command = [sys.executable, "-c", TIMED, str(path)]
    seconds, *kilobytes = subprocess.run(command, env=environment, capture_output=True, check=True).stdout.split()
    print(harness.row(name, f"{float(seconds):.3f}", *(f"{int(each) / 1e3:.0f}" for each in kilobytes)), flush=True)


def query(path: Path, text: list[list[str]]) -> subprocess.CompletedProcess[str]:
    lines = "".join(f"{' '.join(words)}\n" for words in text)
    command = ["timeout", "1h", "query", path]  # as a child of ours, it would report our peak memory as its own
    return subprocess.run(command, input=lines, text=True, capture_output=True, check=True)


def compare_with_kenlm(arpa: Path, text: list[list[str]]) -> None:
    usage = query(arpa, []).stderr
    seconds, kilobytes = (float(re.search(rf"{name}:\s*([\d.]+)", usage)[1]) for name in ("CPU", "RSSMax"))
    print(harness.row("KenLM parses the same file", f"{seconds:.3f}", *[f"{kilobytes / 1e3:.0f}"] * 2))
    for name, arguments in BINARIES.items():
        binary = arpa.with_suffix(".bin")
        subprocess.run(["build_binary", "-S", "1G", *arguments, arpa, binary], capture_output=True, check=True)
        model = read_ngrams(binary, Findings())
        theirs = np.float64(re.findall(r"Total: (\S+)", query(binary, text).stdout))
        error = np.abs(theirs - [sum(model.scores(words)) for words in text]).max()
        time_process(f"Load its {name}, {binary.stat().st_size / 1e6:.0f} MB (off by at most {error:.0e})", binary)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=4_000_000, help="the default gives 10 million n-grams")
    parser.add_argument("--vocabulary", type=int, default=200_000)
    parser.add_argument("--order", type=int, default=4)
    args = parser.parse_args()
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Work", "Seconds", "MB added", "Process MB"), harness.row("---", *["---:"] * 3), sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        arpa = Path(folder, "model.arpa")
        write_model(arpa, sentences(args.words, args.vocabulary, 0), args.order)
        time_process(f"Parse {arpa.stat().st_size / 1e6:.0f} MB of ARPA, and cache it", arpa)
        time_process("Load from the cache", arpa)
        if shutil.which("build_binary") and shutil.which("query"):
            training = sentences(500 * SENTENCE_WORDS, args.vocabulary, 0)
            compare_with_kenlm(arpa, training + sentences(500 * SENTENCE_WORDS, args.vocabulary, 1))
