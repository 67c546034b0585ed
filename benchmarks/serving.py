"""`seqwright serve` under load, from clients on loopback that each send one example and wait for its answer.

    serving.py MODEL DATA [--clients 1 16] [--rounds 3] [--requests N]
    serving.py MODEL DATA --soak 20000

DATA is lines of text, or a table of sequences. The peers are `predict` on the whole file, with the model already loaded
and as a command; and `predict` on 16 lines at a time, which is all that 16 clients give a server.
With `--soak`, a tenth of the requests are malformed, oversized or dropped halfway, and the server's memory is followed.
"""

import argparse
import asyncio
import csv
import json
import logging
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, groupby, islice
from pathlib import Path

import harness
import numpy as np
import psutil

import seqwright

Case = tuple[bytes, object]  # a request's body, and the value that `predict` gives


@contextmanager
def server(model: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "seqwright", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(found[1] for line in process.stderr if (found := re.search(r"serving .*:(\d+)$", line)))
            yield int(port), psutil.Process(process.pid)
        finally:
            process.terminate()
        logged = process.stderr.read()
    print(f"the server logged {len(logged.splitlines())} further lines, and exited with {process.returncode}")


def examples_in(path: Path, group_by: list[str], columns: list[str] | None) -> list[object]:
    lines = path.read_text(encoding="utf-8").splitlines()
    if not group_by:
        return lines
    groups = groupby(csv.DictReader(lines), lambda row: [row[name] for name in group_by])
    return [[[float(row[name]) for name in columns] if columns else row for row in rows] for _, rows in groups]


def head(length: int) -> bytes:
    return f"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


async def exchange(connection: tuple[asyncio.StreamReader, asyncio.StreamWriter], message: bytes) -> tuple[int, dict]:
    reader, writer = connection
    writer.write(message)
    headers = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
    return int(headers.split()[1]), json.loads(body)


async def misbehave(port: int, body: bytes, chance: random.Random) -> str:
    """Send one bad request on a connection of its own, and say what came of it."""
    connection, half = await asyncio.open_connection("127.0.0.1", port), body[: len(body) // 2]
    wrong, many = json.dumps({"examples": [chance.choice([7, None, [[]], {}])]}), json.dumps({"examples": [""] * 999})
    kind, message = chance.choice(
        [
            ("malformed", head(len(half)) + half),
            ("malformed", head(len(wrong)) + wrong.encode()),
            ("oversized", head(2**30) + body),
            ("oversized", head(len(many)) + many.encode()),
            ("dropped", head(len(body)) + half),
            ("dropped", head(len(body)) + body),  # before its answer
        ]
    )
    if kind == "dropped":
        connection[1].write(message)
    else:
        kind += f" {(await exchange(connection, message))[0]}"
    connection[1].close()
    return kind


async def load(port: int, cases: Iterator[Case], clients: int, bad: float = 0) -> tuple[list[float], Counter[str]]:
    """Return the seconds that each sound request took, and a count of the outcomes."""
    seconds, outcomes, chance = [], Counter[str](), random.Random(0)

    async def client() -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for body, expected in cases:
            if chance.random() < bad:
                outcomes[await misbehave(port, body, chance)] += 1
                continue
            started = time.perf_counter()
            status, content = await exchange(connection, head(len(body)) + body)
            seconds.append(time.perf_counter() - started)
            value = content["predictions"][0]["value"] if status == 200 else None
            is_right = status == 200 and (value == expected if isinstance(value, str) else np.allclose(value, expected))
            outcomes["right" if is_right else f"wrong {status}"] += 1
        connection[1].close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds, outcomes


def soak(port: int, process: psutil.Process, cases: list[Case], requests: int) -> None:
    total, endless, megabytes = Counter[str](), cycle(cases), []
    for _ in range(10):
        total += asyncio.run(load(port, islice(endless, requests // 10), 16, bad=0.1))[1]
        megabytes.append(f"{process.memory_info().rss / 1e6:.0f}")
    print(f"{dict(sorted(total.items()))}\nMB after each tenth: {' '.join(megabytes)}")


def show_other_peers(model: seqwright.Model, args: argparse.Namespace, texts: list[object]) -> None:
    started, command = time.perf_counter(), [sys.executable, "-m", "seqwright", "predict", args.model, args.data]
    subprocess.run(command, check=True, capture_output=True)
    print(f"as a command, with its start: {len(texts) / (time.perf_counter() - started):.0f} a second")
    started, size = time.perf_counter(), 16
    for start in range(0, len(texts), size):
        model.predict(texts[start : start + size])
    print(f"{size} at a time: {len(texts) / (time.perf_counter() - started):.0f} a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=1000, help="of a round; a single client sends a quarter")
    parser.add_argument("--soak", type=int, help="so many requests, from 16 clients")
    parser.add_argument("--arrays", action="store_true", help="send rows as lists of numbers, and not as objects")
    args = parser.parse_args()
    logging.getLogger("seqwright").setLevel(logging.ERROR)
    model = seqwright.load(args.model)
    columns = next(iter(model.spec.architecture.inputs.values())).columns_read() if args.arrays else None
    examples = examples_in(args.data, model.spec.data.group_columns, columns)
    bodies = [json.dumps({"examples": [each]}).encode() for each in examples]
    cases = list(zip(bodies, (each.value for each in model.predict_file(args.data)), strict=True))

    print(harness.hardware())
    with server(args.model) as (port, process):
        if args.soak:
            soak(port, process, cases, args.soak)
            return
        rates = {name: [] for name in ("file", *args.clients)}
        times, outcomes = {clients: [] for clients in args.clients}, Counter[str]()
        for _ in range(args.rounds):  # they take turns, so that a change of load hits all alike
            started = time.perf_counter()
            rates["file"].append(len(model.predict_file(args.data)) / (time.perf_counter() - started))
            for clients in args.clients:
                sent = islice(cycle(cases), 0, args.requests, 4 if clients == 1 else 1)
                started = time.perf_counter()
                seconds, own = asyncio.run(load(port, sent, clients))
                rates[clients].append(len(seconds) / (time.perf_counter() - started))
                times[clients] += seconds
                outcomes += own
        on_file = statistics.median(rates["file"])
        print(f"`predict` on the file: {on_file:.0f} examples a second; outcomes: {dict(outcomes)}")
        if isinstance(examples[0], str):
            show_other_peers(model, args, examples)
        for clients, seconds in times.items():
            rate, (median, tail) = statistics.median(rates[clients]), 1000 * np.quantile(seconds, [0.5, 0.99])
            print(
                f"{clients} clients: {rate:.1f} a second, {rate / on_file:.0%} of that; "
                f"median {median:.1f} ms, 99% {tail:.1f} ms"
            )


if __name__ == "__main__":
    main()
