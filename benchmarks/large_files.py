"""CPU time and peak memory of whole commands on large generated files, starting with an empty cache.

    python benchmarks/large_files.py rows 20000000     # sequences of 100 rows with a class each
    python benchmarks/large_files.py long 20000000     # a forecast of one series with a row each minute
    python benchmarks/large_files.py series 30000      # a forecast of so many daily series of five years
    python benchmarks/large_files.py segments 100000   # of a second each, 500 in each recording of an hour

Only `series` trains for the default budget, and the others for 20 steps. It takes about 6 GB of temporary disk space.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import soundfile

CHUNK = 1_000_000  # rows
DAYS = 1826
RATE, SEGMENTS_AN_HOUR = 16_000, 500
FORECAST = {"type": "values", "horizon": 28, "quantiles": [0.1, 0.5, 0.9]}
BRIEFLY = {"steps": 20}

random = np.random.default_rng(0)


def chunks(rows: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + CHUNK, rows)) for start in range(0, rows, CHUNK))


def write_csv(parts: Iterator[dict[str, np.ndarray]]) -> None:
    tables = map(pa.table, parts)
    first = next(tables)
    with pyarrow.csv.CSVWriter("data.csv", first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def rows(count: int) -> dict[str, Any]:
    def part(row: np.ndarray) -> dict[str, np.ndarray]:
        label = row // 100 % 3
        return {"id": row // 100, **{name: random.normal(label).round(3) for name in "abc"}, "label": label}

    write_csv(map(part, chunks(count)))
    return {
        "data": {"train": "data.csv", "group_by": "id"},
        "inputs": {"x": {"type": "series", "columns": list("abc")}},
        "output": {"type": "classes", "column": "label"},
        "train": BRIEFLY,
    }


def long(count: int) -> dict[str, Any]:
    def part(row: np.ndarray) -> dict[str, np.ndarray]:
        times = np.datetime64("1985-01-01T00:00:00") + 60 * row
        return {"time": times, "y": random.normal(50 + 10 * np.sin(row * np.pi / 30)).round(2)}

    write_csv(map(part, chunks(count)))
    return {
        "data": {"train": "data.csv", "time": "time", "test_rows": 10_000},
        "inputs": {"x": {"type": "series", "columns": ["y"]}},
        "output": FORECAST,
        "train": BRIEFLY,
    }


def series(count: int) -> dict[str, Any]:
    def part(row: np.ndarray) -> dict[str, np.ndarray]:
        id, day = np.divmod(row, DAYS)
        shape = (1 + 0.3 * np.sin(day * 2 * np.pi / 7 + id)) * (1 + 0.2 * np.sin(day / 58 + id))
        return {"id": id, "date": np.datetime64("2019-01-01") + day, "y": random.poisson(levels[id] * shape)}

    levels = random.lognormal(4, 1.5, count)
    write_csv(map(part, chunks(count * DAYS)))
    return {
        "data": {"train": "data.csv", "group_by": "id", "time": "date"},
        "inputs": {"x": {"type": "series", "columns": ["y"]}},
        "output": FORECAST,
    }


def segments(count: int) -> dict[str, Any]:
    """The recordings are links to one file of noise, from which each has its own stretches."""
    soundfile.write("hour.flac", random.integers(-3000, 3000, 3600 * RATE, np.int16), RATE)
    with Path("data.jsonl").open("w", encoding="utf-8") as manifest:
        for number in range(count):
            recording, place = divmod(number, SEGMENTS_AN_HOUR)
            if not place:
                os.link("hour.flac", f"{recording}.flac")
            cut = {"audio_filepath": f"{recording}.flac", "offset": 7 * place + recording / 40, "duration": 1}
            print(json.dumps(cut | {"text": " ".join(random.choice(["one", "two", "six", "ten"], 2))}), file=manifest)
    return {
        "data": {"train": "data.jsonl"},
        "inputs": {"x": {"type": "audio", "column": "audio_filepath"}},
        "output": {"type": "transcript", "column": "text"},
    }


KINDS = {
    "rows": (rows, ["check config.yaml", "train config.yaml", "evaluate runs/config data.csv"]),
    "long": (long, ["check config.yaml", "train config.yaml", "evaluate runs/config"]),
    "series": (series, ["train config.yaml", "predict runs/config data.csv"]),
    "segments": (segments, ["check config.yaml"]),
}


def generate(folder: str, kind: str, count: int) -> None:
    os.chdir(folder)
    Path("config.yaml").write_text(json.dumps(KINDS[kind][0](count)), encoding="utf-8")


def measure(folder: str, command: str) -> str:
    environment, started = os.environ | {"SEQWRIGHT_CACHE": str(Path(folder, "cache"))}, time.monotonic()
    arguments = [sys.executable, "-m", "seqwright", *command.split()]
    process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"`{command}` failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.monotonic() - started:.0f} | {usage.ru_utime + usage.ru_stime:.0f} | {peak / 1e9:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, as a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(generate, (folder, args.kind, args.count))
        print("| Command | Seconds | CPU seconds | Peak GB |\n|---|---:|---:|---:|")
        for command in KINDS[args.kind][1]:
            print(f"| {command} | {measure(folder, command)} |", flush=True)


if __name__ == "__main__":
    main()
