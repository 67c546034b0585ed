"""The clips of a list joined into one long recording, transcribed at once and as the separate clips.

    long_recording.py MODEL LIST [--minutes 60] [--gap SECONDS]

The clips repeat in a new order until the length is reached. Memory is the peak of the whole `seqwright predict`.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein


def predict(model: Path, data: Path) -> list[dict]:
    command = [sys.executable, "-m", "seqwright", "predict", str(model), str(data), "--json", "--words"]
    return list(map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()))


def join(clips: list[Path], path: Path, seconds: float, gap: float) -> list[tuple[int, float, float]]:
    """Each clip that was written: its index, start and end."""
    random, rate, spans = np.random.default_rng(0), soundfile.info(clips[0]).samplerate, []
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as joined:
        while joined.frames < seconds * rate:
            for index in random.permutation(len(clips)):
                start = joined.frames / rate
                joined.write(soundfile.read(clips[index])[0])
                spans.append((index, start, joined.frames / rate))
                joined.write(np.zeros(round(gap * rate)))
    return spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("list", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--gap", type=float, default=0, help="digital silence between the clips")
    args = parser.parse_args()
    lines = [line.split() for line in args.list.read_text(encoding="utf-8").splitlines()]

    with tempfile.TemporaryDirectory() as folder:
        spans = join(
            [args.list.parent / line[1] for line in lines], Path(folder, "long.wav"), 60 * args.minutes, args.gap
        )
        started = time.monotonic()
        [long] = predict(args.model, Path(folder, "long.wav"))
        seconds, memory = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    separate = [
        Levenshtein.distance(line[3:], each["value"].split())
        for line, each in zip(lines, predict(args.model, args.list), strict=True)
    ]

    said = [(word, start, end) for index, start, end in spans for word in lines[index][3:]]
    edits = Levenshtein.opcodes([word for word, *_ in said], long["value"].split())
    right = [
        (said[block.src_start + offset], long["words"][block.dest_start + offset])
        for block in edits
        if block.tag == "equal"
        for offset in range(block.src_end - block.src_start)
    ]
    inside = np.mean([start <= word["start"] and word["end"] <= end for (_, start, end), word in right])
    print(f"{spans[-1][2] / 60:.1f} minutes in {seconds:.0f} s and {memory:.2f} GB")
    joined, apart = len(edits.as_editops()), sum(separate[index] for index, *_ in spans)
    print(f"WER {100 * joined / len(said):.2f}, and {100 * apart / len(said):.2f} as separate clips")
    print(f"{inside:.1%} of the right words are timed inside their own clip")


if __name__ == "__main__":
    main()
