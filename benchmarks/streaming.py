"""The clips of a list joined into one long recording, which is fed to a stream in pieces, and aligned to its text.

    streaming.py MODEL LIST [--minutes 60] [--parts stream align]

The clips repeat in a new order until the length is reached. Times are CPU time, on one thread.
"""

import argparse
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
import psutil
import soundfile
import torch
from long_recording import join

import seqwright


def stream(model: seqwright.Model, path: Path) -> None:
    info, seconds, megabytes = soundfile.info(path), [], []
    model.stream().feed(np.zeros(info.samplerate))  # loads the kernels
    live = model.stream(sample_rate=info.samplerate)
    for number, piece in enumerate(soundfile.blocks(path, info.samplerate // 10, dtype="float32"), 1):
        started = time.process_time()
        live.feed(piece)
        seconds.append(time.process_time() - started)
        if number % (round(info.duration) * 10 // 6) == 0:
            megabytes.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    whole, [offline] = live.finish(), model.predict([path])
    sixths = " ".join(f"{1000 * each.mean():.1f}" for each in np.array_split(seconds, 6))
    print(f"{info.duration / 60:.1f} minutes in pieces of 100 ms: {sum(seconds) / info.duration:.3f} of real time")
    tail, most = 1000 * np.quantile(seconds, [0.99, 1])
    print(f"ms a piece in each sixth: {sixths}; 99% {tail:.1f}, most {most:.0f}")
    print(f"MB after each sixth: {' '.join(megabytes)}; the text equals `predict`'s: {whole.value == offline.value}")


def align(model: seqwright.Model, path: Path, said: list[tuple[str, float, float]]) -> None:
    started = time.process_time()
    words = model.align(path, " ".join(word for word, *_ in said)).words
    inside = [start <= word.start < word.end <= end for word, (_, start, end) in zip(words, said, strict=True)]
    seconds = time.process_time() - started
    print(f"aligned {len(words):,} words in {seconds:.1f} s; {np.mean(inside):.2%} lie wholly inside their own clip")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("list", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--parts", nargs="+", choices=["stream", "align"], default=["stream", "align"])
    args = parser.parse_args()
    torch.set_num_threads(1)
    model, lines = seqwright.load(args.model), [line.split() for line in args.list.read_text("utf-8").splitlines()]

    print(harness.hardware())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.wav")
        spans = join([args.list.parent / line[1] for line in lines], path, 60 * args.minutes, gap=0)
        if "stream" in args.parts:
            stream(model, path)
        if "align" in args.parts:
            align(model, path, [(word, start, end) for index, start, end in spans for word in lines[index][3:]])


if __name__ == "__main__":
    main()
