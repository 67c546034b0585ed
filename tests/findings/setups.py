"""Each function writes the data of a small set-up that has no findings, and returns the text of its config."""

from pathlib import Path

import numpy as np
import soundfile

import seqwright
from tests.toys import TRACKS_CONFIG, write_lines, write_tracks

SPEECH_CONFIG = """\
data: {train: train.lst}
inputs:
  speech:
    type: audio
    layers:
      - conv: {channels: 8, stride: 2}
output: {type: transcript}
"""
SPELLED_OUTPUT = """\
output:
  type: transcript
  criterion: asg
  tokenizer: {type: lexicon, tokens: tokens.txt, surround: "|"}
  lexicon: lexicon.txt
  language_model: lm.arpa
"""
TEXT_CONFIG = """\
data:
  train: {source: train.src, output: train.tgt}
  dev: {source: dev.src, output: dev.tgt}
inputs:
  source:
    type: text
    tokenizer: space
    layers: [{gru: 8}]
output:
  type: text
  decoder: {size: 8, depth: 1}
"""
CLASSES_CONFIG = """\
data: {train: train.csv, dev: dev.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{linear: 4}]}
output: {type: classes, column: label, per: sequence}
"""
SERIES_CONFIG = """\
data: {train: train.csv, time: day, window: 4}
inputs:
  history: {type: series, columns: [load], layers: [{linear: 4}]}
output: {type: values, columns: [load], horizon: 2}
"""
RECORDS_CONFIG = """\
data:
  train: {shapes: train.records, output: train.labels}
inputs:
  shapes: {type: series, layers: [{linear: 4}]}
output: {type: classes, per: sequence}
"""
FLAGS = """\
--train=train.lst
--valid=dev.lst
--arch=net.arch
--tokens=tokens.txt
--lexicon=lexicon.txt
--criterion=ctc
--mfsc
--iter=5000
"""
MODULE = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, in_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels, 4)

    def forward(self, values, lengths):
        return self.linear(values)
"""


def tracks():
    write_tracks(Path("train.csv"))
    return TRACKS_CONFIG


def classes():
    write_tracks(Path("train.csv"))
    write_tracks(Path("dev.csv"), 4, seed=1)
    return CLASSES_CONFIG


def speech():
    for index in range(20):
        soundfile.write(f"{index}.wav", np.random.default_rng(index).normal(0, 0.1, 4000), 8000)
    write_lines(Path("train.lst"), [f"u{index} {index}.wav 500 {'yes' if index % 2 else 'no'}" for index in range(20)])
    return SPEECH_CONFIG


def spelled():
    write_lines(Path("tokens.txt"), "|yesno")
    write_lines(Path("lexicon.txt"), ["yes y e s |", "no n o |"])
    write_lines(
        Path("lm.arpa"), ["\\data\\", "ngram 1=4", "\\1-grams:", "-1 <s>", "-1 </s>", "-1 yes", "-1 no", "\\end\\"]
    )
    return speech().replace("output: {type: transcript}\n", SPELLED_OUTPUT)


def arch():
    write_lines(Path("net.arch"), ["V -1 1 NFEAT 0", "C NFEAT 8 3 2 -1", "R", "RO 2 0 3 1", "L 8 NLABEL"])
    return speech().replace("conv: {channels: 8, stride: 2}", "dropout\n      - arch: net.arch")


def text():
    for split, indices in (("train", range(120)), ("dev", range(120, 230))):
        write_lines(Path(f"{split}.src"), [f"w{index % 17} w{index % 19}" for index in indices])
        write_lines(Path(f"{split}.tgt"), [f"v{index % 19} v{index % 17}" for index in indices])
    return TEXT_CONFIG


def pairs():
    """Write parallel texts whose lengths are related."""
    random = np.random.default_rng(0)
    for split, count in (("train", 200), ("dev", 30)):
        lengths = random.integers(3, 20, count)
        for side, letter in (("src", "w"), ("tgt", "v")):
            texts = (" ".join(f"{letter}{word}" for word in random.integers(17, size=size)) for size in lengths)
            write_lines(Path(f"{split}.{side}"), texts)
    return TEXT_CONFIG


def pairs_of_one_vocabulary():
    return pairs().replace("    tokenizer: space\n", "") + "  tokenizer: space\n  share_embedding_with: [source]\n"


def series():
    days, loads = np.datetime64("2024-01-01") + np.arange(100), np.random.default_rng(0).integers(100, size=100)
    write_lines(Path("train.csv"), ["day,load", *(f"{day},{load}" for day, load in zip(days, loads, strict=True))])
    return SERIES_CONFIG


def records():
    seqwright.write_records("train.records", np.random.default_rng(0).normal(size=(20, 3, 2)))
    write_lines(Path("train.labels"), ["round", "square"] * 10)
    return RECORDS_CONFIG


def labelled():
    """Write sequences in one table, and their labels in another."""
    write_tracks(Path("train.csv"))
    write_lines(Path("labels.csv"), ["id,label", *(f"t{track},{'ab'[track % 2]}" for track in range(30))])
    files = "train: {track: train.csv, output: labels.csv}"
    return CLASSES_CONFIG.replace("train: train.csv, dev: dev.csv", files)


def flags():
    spelled()
    arch()
    for index in range(2):
        soundfile.write(f"dev{index}.wav", np.random.default_rng(99 + index).normal(0, 0.1, 4000), 8000)
    write_lines(Path("dev.lst"), ["d0 dev0.wav 500 no", "d1 dev1.wav 500 yes"])
    return FLAGS + "--samplerate=8000\n"


def learning():
    """Set up a run of a few steps that beats its baseline."""
    config = classes()
    write_tracks(Path("dev.csv"), 16, seed=1)
    return config + "train:\n  steps: 12\n  learning_rate: 0.05\n"


def module():
    Path("net.py").write_text(MODULE)
    return learning().replace("{linear: 4}", "{module: net.py:Net}")
