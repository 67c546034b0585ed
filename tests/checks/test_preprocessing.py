"""Data that another tool has cut into overlapping windows or into subwords does not flatter the scores in silence."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from tests.checks.test_splits import PAIRS, found, pairs, places, write_pairs
from tests.toys import write_lines

pytestmark = pytest.mark.usefixtures("here")

WALK = np.random.default_rng(0).normal(size=700).cumsum().round(3)
FORECAST = {
    "data": {"train": "train.csv", "group_by": "id", "window": "none"},
    "inputs": {"x": {"type": "series", "layers": []}},
    "output": {"type": "values", "horizon": 4},
}


def write_windows(name, starts):
    rows = (f"w{start},{value}" for start in starts for value in WALK[start : start + 24])
    write_lines(Path(f"{name}.csv"), ["id,y", *rows])


@pytest.mark.parametrize("stride", [1, 12])
@pytest.mark.parametrize("is_random", [False, True], ids=["by time", "at random"])
def test_windows_get_a_warning_only_if_they_were_divided_at_random(stride, is_random):
    starts = np.arange(0, 600, stride)
    starts = np.random.default_rng(0).permutation(starts) if is_random else starts
    write_windows("train", starts[: len(starts) * 3 // 4])
    write_windows("dev", starts[len(starts) * 3 // 4 :])
    findings = [each for each in found(FORECAST, "data.dev=dev.csv") if each.code == "repeated-examples"]
    assert [(each.severity, each.file) for each in findings] == [("warning", "dev.csv")] * is_random


@pytest.mark.parametrize("overrides", [[], ["data.window=12"]])
def test_the_dev_data_that_is_set_aside_from_windows_shares_no_row_with_training(overrides):
    write_windows("train", np.random.default_rng(0).permutation(600))
    report = seqwright.check(FORECAST, overrides=overrides)
    train, dev = ({int(name[1:]) for name in split.ids} for split in (report.plan.train, report.plan.dev))
    assert (train, dev) == (set(range(517)), set(range(540, 600)))
    assert all(each.severity == "note" for each in report.findings)
    assert "23 that reach into both" in str(report.findings)


def test_overlapping_pieces_of_one_recording_get_a_warning():
    samples = np.random.default_rng(0).normal(0, 0.1, 42 * 1000)
    for index in range(40):
        soundfile.write(f"{index}.wav", samples[1000 * index : 1000 * index + 2000], 8000)
    for name, indices in (("train", range(0, 40, 2)), ("dev", range(1, 40, 4))):
        write_lines(Path(f"{name}.lst"), (f"u{index} {index}.wav 250 {'ab'[index % 3 > 0]}" for index in indices))
    config = {"data": {"train": "train.lst", "dev": "dev.lst"}, "inputs": {"x": {"type": "audio", "layers": []}}}
    assert places(found(config | {"output": {"type": "transcript"}})) == ["warning repeated-examples dev.lst:1"]


@pytest.mark.parametrize("cut", ["w@@ ", "w ##", "w￭ ", "Ġw", "w</w> "])
@pytest.mark.parametrize(("tokenizer", "severity"), [("space", "note"), ("characters", "warning")])
def test_targets_in_subwords_are_reported(cut, tokenizer, severity):
    for seed, (name, count) in enumerate({"train": 100, "dev": 20}.items()):
        sources, targets = pairs(count, seed)
        write_pairs(name, sources, [text.replace("w", cut) for text in targets])
    findings = found(PAIRS, f"output.tokenizer={tokenizer}")
    assert places(findings) == [f"{severity} pretokenized-text train.tgt:None"]


@pytest.mark.parametrize(("splits", "expected"), [(["train", "dev"], []), (["train"], ["train.src"])])
def test_sources_in_subwords_that_stay_whole_need_only_be_so_in_every_split(splits, expected):
    for seed, (name, count) in enumerate({"train": 100, "dev": 20}.items()):
        sources, targets = pairs(count, seed)
        write_pairs(name, [text + " w@@ 2" * (name in splits) for text in sources], targets)
    assert places(found(PAIRS)) == [f"warning pretokenized-text {file}:None" for file in expected]
