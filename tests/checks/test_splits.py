"""The data as a whole shows repeats, leaks, misaligned lines and splits of another kind."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from tests.toys import TRACKS_CONFIG, write_lines, write_tracks

pytestmark = pytest.mark.usefixtures("here")

PAIRS = {
    "data": {split: {"x": f"{split}.src", "output": f"{split}.tgt"} for split in ("train", "dev")},
    "inputs": {"x": {"type": "text", "tokenizer": "space", "layers": [{"conv": 4}]}},
    "output": {"type": "text", "tokenizer": "space", "decoder": {"size": 4, "depth": 1}},
}


def found(config, *overrides):
    if isinstance(config, str):
        Path("run.yaml").write_text(config)
    report = seqwright.check("run.yaml" if isinstance(config, str) else config, overrides=overrides)
    return [each for each in report.findings if each.code != "inferred-setting"]


def places(findings):
    return [f"{each.severity} {each.code} {each.file}:{each.line}" for each in findings]


def pairs(count, seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(4, 25, count)
    sides = lengths, lengths + random.integers(-2, 3, count)
    return [[" ".join(f"w{word}" for word in random.integers(30, size=size)) for size in side] for side in sides]


def write_pairs(split, sources, targets):
    write_lines(Path(f"{split}.src"), sources)
    write_lines(Path(f"{split}.tgt"), targets)


@pytest.mark.parametrize(("repeats", "severity"), [(1, "note"), (20, "warning")])
def test_dev_texts_that_repeat_training_ones_are_counted(repeats, severity):
    train, dev = pairs(200, 0), pairs(30, 1)
    write_pairs("train", *train)
    write_pairs("dev", *(own + known[50 : 50 + repeats] for own, known in zip(dev, train, strict=True)))
    [finding] = found(PAIRS)
    assert places([finding]) == [f"{severity} repeated-examples dev.src:31"]
    assert "train.src:51" in finding.message and f"{repeats} of {30 + repeats} dev examples" in finding.message


def test_repeats_that_are_as_common_within_training_are_no_leak():
    sources, targets = pairs(40, 0)
    write_pairs("train", sources * 5, targets * 5)
    write_pairs("dev", sources[:30], targets[:30])
    [finding] = found(PAIRS)
    assert finding.severity == "note" and "as 100% of those do among themselves" in finding.message


def test_repeats_in_dev_data_that_was_set_aside_are_traced_to_the_one_file():
    write_pairs("train", *(side * 2 for side in pairs(100, 0)))
    [finding] = (each for each in found(PAIRS, "data.dev=null") if each.code == "repeated-examples")
    assert finding.file == "train.src" and "only once" in finding.help


def test_the_same_source_with_another_target_is_no_repeat():
    sources, targets = pairs(200, 0)
    write_pairs("train", sources, targets)
    write_pairs("dev", sources[:30], [" ".join(text.split()[::-1]) + " w1" for text in targets[:30]])
    assert found(PAIRS) == []


def test_sequences_repeat_whatever_their_ids():
    write_tracks(Path("train.csv"))
    write_tracks(Path("dev.csv"), seed=1)
    Path("test.csv").write_text(Path("train.csv").read_text().replace("\nt", "\nother"))
    findings = found(TRACKS_CONFIG, "data.dev=dev.csv", "data.test=test.csv")
    assert places(findings) == ["warning repeated-examples test.csv:2"]


@pytest.mark.parametrize(("start", "expected"), [(300, False), (280, False), (250, True)])
def test_a_dev_series_may_reach_into_training_only_for_its_first_window(start, expected):
    series = np.random.default_rng(0).normal(size=400).round(3)
    write_lines(Path("train.csv"), ["y", *series[:300]])
    write_lines(Path("dev.csv"), ["y", *series[start:]])
    config = {
        "data": {"train": "train.csv", "dev": "dev.csv", "window": 20},
        "inputs": {"x": {"type": "series", "layers": []}},
        "output": {"type": "values", "horizon": 2},
    }
    findings = found(config)
    assert [each.code for each in findings] == ["repeated-examples"] * expected
    assert all("from row 21 " in each.message and "30 of 150" in each.message for each in findings)


@pytest.mark.parametrize("change", [lambda a: a + 30, lambda a: a * 100, lambda a: a / 1000])
def test_dev_numbers_in_another_unit_get_a_note(change):
    write_tracks(Path("train.csv"))
    header, *rows = (line.split(",") for line in write_tracks(Path("dev.csv"), seed=1).read_text().splitlines())
    write_lines(Path("dev.csv"), map(",".join, [header, *([n, a, str(change(float(b))), *r] for n, a, b, *r in rows)]))
    [finding] = found(TRACKS_CONFIG, "data.dev=dev.csv")
    assert places([finding]) == ["note unlike-training dev.csv:None"] and "`b` is" in finding.message


def test_dev_labels_of_one_class_get_a_note():
    sources, _ = pairs(300, 0)
    write_pairs("train", sources[:260], "abcd" * 65)
    write_pairs("dev", sources[260:], "d" * 40)
    [finding] = found(PAIRS | {"output": {"type": "classes"}})
    assert finding.file == "dev.tgt" and "the class `d` makes up 100% here, but 25% in training" in finding.message


def test_dev_recordings_far_quieter_get_a_note():
    for split, level in (("train", 0.2), ("dev", 0.002)):
        for index in range(4):
            soundfile.write(f"{split}{index}.wav", np.random.default_rng(index).normal(0, level, 2000), 8000)
        write_lines(Path(f"{split}.lst"), [f"u{index} {split}{index}.wav 250 {'ab'[index % 2]}" for index in range(4)])
    inputs = {"x": {"type": "audio", "layers": []}}
    [finding] = found(
        {"data": {"train": "train.lst", "dev": "dev.lst"}, "inputs": inputs, "output": {"type": "classes"}}
    )
    assert finding.code == "unlike-training" and "40 dB quieter" in finding.message


def write_walks(target):
    random, lines = np.random.default_rng(0), ["id,a,b,y"]
    for track in range(20):
        a, b = random.normal(size=(2, 34)).cumsum(1).round(2)
        lines += [f"t{track},{a[step]},{b[step]},{target(b, step)}" for step in range(30)]
    write_lines(Path("train.csv"), lines)


LOOKS_AHEAD = TRACKS_CONFIG.replace("- relu", "- conv: {channels: 4, kernel: 7}")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (lambda b, t: b[t + 3], "`y` can be read from `b` 3 steps later"),
        (lambda b, t: round(1.8 * b[t + 1] + 32, 1), "from `b` 1 step later"),
        (lambda b, t: round(b[t + 2] - b[t], 2), "the change in `b` 2 steps later"),
        (lambda b, t: int(b[t + 1] > b[t]), "a rise in `b` 1 step later"),
    ],
)
def test_a_target_that_stands_in_a_later_row_needs_causal_layers(target, words):
    write_walks(target)
    [finding] = found(LOOKS_AHEAD)
    assert places([finding]) == ["error future-leak run.yaml:10"] and words in finding.message
    assert found(TRACKS_CONFIG) == []


@pytest.mark.parametrize("target", [lambda b, t: b[t + 4], lambda b, t: 2 * b[t], lambda b, t: b[t : t + 3].mean()])
def test_a_target_out_of_reach_or_of_the_present_or_smoothed_is_no_leak(target):
    write_walks(target)
    assert found(LOOKS_AHEAD) == []


def test_the_next_word_as_a_label_leaks_through_a_two_way_layer():
    for split, seed in (("train", 0), ("dev", 1)):
        words = [text.split() for text in pairs(150, seed)[0]]
        write_pairs(split, [" ".join(each[:-1]) for each in words], [" ".join(each[1:]) for each in words])
    config = PAIRS | {"output": {"type": "classes", "per": "step"}}
    assert found(config, "inputs.x.layers=[{gru: 4}]") == []
    [finding] = found(config, "inputs.x.layers=[{gru: {size: 4, bidirectional: true}}]")
    assert finding.code == "future-leak"
