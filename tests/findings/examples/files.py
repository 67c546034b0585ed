"""These examples have files that cannot be read or written."""

from unittest import mock

from tests.findings.edits import append, both, content, line, swap
from tests.findings.example import Example
from tests.findings.setups import (
    speech,
    text,
    tracks,
)

EXAMPLES = {
    "missing file": Example(tracks, swap("train.csv", "trian.csv"), ["error missing-file run.yaml:2"]),
    "folder for a file": Example(tracks, swap("train.csv", "."), ["error missing-file run.yaml:2"]),
    "run in a file": Example(
        tracks, swap("train:\n", "run_dir: train.csv/x\ntrain:\n"), ["error unwritable-path run.yaml:15"]
    ),
    "second list": Example(
        speech,
        both(swap("train.lst", "[train.lst, more.lst]"), content("more.lst", b"a 0.wav 500 no\nb gone.wav 500 no")),
        ["error missing-file more.lst:2"],
    ),
    "parquet": Example(tracks, content("train.csv", b"PAR1\0\xff"), ["error unreadable-file train.csv"]),
    "latin-1": Example(text, line("train.tgt", 5, b"caf\xe9"), ["error not-utf8 train.tgt:5"]),
    "nul": Example(text, line("train.src", 6, b"a\0b"), ["error not-utf8 train.src:6"]),
    "cut gzip": Example(text, content("dev.src", b"\x1f\x8b\x08"), ["error unreadable-file dev.src"]),
    "missing audio": Example(speech, swap("7.wav", "77.wav", "train.lst"), ["error missing-file train.lst:8"]),
    "extra not installed": Example(
        tracks,
        append("export: {to: onnx}\n"),
        ["error missing-package run.yaml:17"],
        during=lambda: mock.patch("seqwright.findings.extras.find_spec", return_value=None),
        varying=r"(?<=run `).*(?= -m pip)|(?<=>=)[\d.]+",
    ),
    "column of lists": Example(
        tracks, content("train.csv", b'{"id": 1, "a": [2, 3], "b": 4, "y": 5}'), ["error not-supported train.csv:1"]
    ),
}
