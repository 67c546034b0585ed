"""The toy data is one hidden sequence of symbols, shown as each type of input and asked for as each type of output."""

import itertools

import numpy as np
import soundfile

INPUTS = ("audio", "text", "series")
OUTPUTS = ("values", "classes", "transcript", "text")
PAIRINGS = list(itertools.product(INPUTS, OUTPUTS))

RATE = 8000
SYMBOLS = ("a", "b", "c", "d")
WORDS = ("one", "two", "three", "four")

_INPUT_SETTINGS = {
    "audio": {"features": {"filters": 12}, "layers": [{"conv": {"channels": 32, "kernel": 5, "stride": 3}}, "relu"]},
    "text": {"tokenizer": "space", "embedding": 16, "layers": [{"conv": {"channels": 32}}, "relu"]},
    "series": {"layers": [{"conv": {"channels": 32, "stride": 2}}, "batch_norm", "relu"]},
}
_OUTPUT_SETTINGS = {
    "values": {"per": "sequence"},
    "classes": {},
    "transcript": {"tokenizer": "space"},
    "text": {"tokenizer": "space", "decoder": {"depth": 1, "heads": 2, "dropout": 0.05}, "search": {"beam": 2}},
}


class Toy:
    def __init__(self, folder):
        self.folder = folder
        self.examples = {}  # by split and input type, as `predict` takes them
        random = np.random.default_rng(0)
        for split, count in (("train", 160), ("dev", 24), ("test", 24)):
            # No symbol follows itself, so that even one step for each is enough for CTC.
            sequences = [np.cumsum(random.integers(1, 4, random.integers(2, 6))) % 4 for _ in range(count)]
            self._write(split, [(sequence + random.integers(4)) % 4 for sequence in sequences], random)

    def path(self, split, role):
        return self.folder / f"{split}.{role}"

    def files(self, split, input_type, output_type):
        return {"x": self.path(split, f"{input_type}-in"), "output": self.path(split, f"{output_type}-out")}

    def config(self, input_type, output_type, run_dir, **train):
        data = {split: self.files(split, input_type, output_type) for split in ("train", "dev", "test")}
        reads_table = input_type == "series" or output_type == "values"
        encoder = [*_INPUT_SETTINGS[input_type]["layers"], {"gru": {"size": 16, "bidirectional": True}}]
        return {
            "run_dir": run_dir,
            "data": data | ({"group_by": "id"} if reads_table else {}),
            "inputs": {"x": {"type": input_type, **_INPUT_SETTINGS[input_type], "layers": encoder}},
            "output": {"type": output_type, **_OUTPUT_SETTINGS[output_type]},
            "train": {"steps": 300 if output_type == "text" else 150, "batch_size": 16, "learning_rate": 0.01}
            | {"evaluate_every": 50, **train},
        }

    def _write(self, split, sequences, random):
        ids = [f"{split}{index}" for index in range(len(sequences))]
        series = [np.eye(4)[np.repeat(each, 4)] + random.normal(0, 0.1, (4 * len(each), 4)) for each in sequences]
        series = [(10 * rows + 100).round(2) for rows in series]
        texts = [" ".join(SYMBOLS[symbol] for symbol in each) for each in sequences]
        recordings = [self.folder / f"{name}.wav" for name in ids]
        for path, each in zip(recordings, sequences, strict=True):
            frequencies = np.repeat(400 + 700 * each, RATE // 12)
            tone = 0.3 * np.sin(2 * np.pi * np.cumsum(frequencies) / RATE)
            soundfile.write(path, tone + random.normal(0, 0.01, len(tone)), RATE)
        self.examples[split] = {"audio": recordings, "text": texts, "series": series}

        rows = [f"{name},{','.join(map(str, row))}" for name, each in zip(ids, series, strict=True) for row in each]
        lines = {
            "audio-in": [f"{name} {name}.wav 0" for name in ids],
            "text-in": texts,
            "series-in": ["id,p,q,r,s", *rows],
            "values-out": ["id,mean", *(f"{n},{50 + 10 * s.mean()}" for n, s in zip(ids, sequences, strict=True))],
            "classes-out": [WORDS[each[0]] for each in sequences],
            "transcript-out": [" ".join(WORDS[symbol] for symbol in each) for each in sequences],
            "text-out": [" ".join(WORDS[symbol] for symbol in each[::-1]) for each in sequences],
        }
        for role, content in lines.items():
            write_lines(self.path(split, role), content)


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_tracks(path, count=30, seed=0):
    """Write a small table: `y` follows from `a` and `b` at each row, and `label` from the track."""
    random, lines = np.random.default_rng(seed), ["id,a,b,y,label"]
    for track in range(count):
        for a, b in random.normal(track % 2, 1, (random.integers(3, 9), 2)):
            lines.append(f"t{track},{a:.3f},{b:.3f},{a * b:.3f},{'odd' if track % 2 else 'even'}")
    return write_lines(path, lines)


TRACKS_CONFIG = """\
data:
  train: train.csv
  group_by: id
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - conv: {channels: 8, kernel: 3, padding: causal}  # small
      - relu
output:
  type: values
  columns: [y]
  per: step
train:
  epochs: 2
"""
