"""The Python interface of a trained model, and its file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import seqwright
from seqwright.model import file
from tests.model.test_pairings import assert_same
from tests.toys import PAIRINGS, write_lines, write_tracks


def test_a_data_frame_matches_by_name_and_an_array_by_order(trained, toy):
    model, rows = seqwright.load(trained("series", "values")), toy.examples["test"]["series"][0]
    frame = pd.DataFrame(rows, columns=["p", "q", "r", "s"]).assign(note="text")[["s", "note", "r", "q", "p"]]
    predictions = model.predict([rows, frame, rows.tolist(), torch.tensor(rows), {"x": rows}])
    assert_same(predictions, [predictions[0]] * 5, tolerance=1e-6)
    assert predictions[0].value.shape == (1,) and model.predict([]) == []


@pytest.mark.parametrize(
    ("input_type", "example", "words"),
    [
        ("series", np.zeros((4, 9)), r"shape \(4, 9\)"),
        ("series", np.full((2, 4), np.nan), "step 0 of `p`"),
        ("series", np.zeros((0, 4)), "is empty"),
        ("series", pd.DataFrame({"p": [1]}), "lacks `q`"),
        ("series", "text", "could not convert"),
        ("text", 7, "type `int`"),
        ("audio", 7, "path of an audio file"),
        ("audio", np.zeros((9, 2)), "mix them down"),
        ("audio", "gone.wav", "does not exist"),
    ],
)
def test_a_bad_example_is_named_by_its_index(trained, toy, input_type, example, words):
    with pytest.raises(seqwright.RefusedError, match=words) as refused:
        seqwright.load(trained(input_type, "classes")).predict([toy.examples["test"][input_type][0], example])
    assert [finding.file for finding in refused.value.findings] == ["examples[1]"]


def test_a_typed_config_trains_like_its_dict(toy, tmp_path):
    config = toy.config("series", "text", tmp_path / "dict", steps=3)
    typed = seqwright.Config.model_validate(config | {"run_dir": tmp_path / "typed"})
    first, second = (seqwright.train(each, quiet=True).network.weights() for each in (config, typed))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_data_inputs_and_output_are_all_that_a_config_needs(toy, tmp_path, input_type, output_type):
    data = toy.config(input_type, output_type, tmp_path)["data"]
    for split in ("train", "dev", "test") if output_type == "transcript" else ():
        # The default tokens are letters, so each symbol becomes one.
        letters = [text.replace(" ", "") for text in toy.examples[split]["text"]]
        data[split]["output"] = write_lines(tmp_path / split, letters)
    report = seqwright.check({"data": data, "inputs": {"x": {"type": input_type}}, "output": {"type": output_type}})
    assert [finding for finding in report.findings if finding.severity != "note"] == []


@pytest.mark.parametrize("output", [{"type": "values", "columns": "y"}, {"type": "classes", "column": "sign"}])
def test_a_target_for_each_step_is_learnt_causally_and_alike_in_any_batch(here, output):
    frame = pd.read_csv(write_tracks(here / "train.csv", 200))
    frame.assign(sign=np.where(frame.y > 0, "+1", "-1")).to_csv("train.csv", index=False)
    inputs = {"track": {"type": "series", "columns": ["a", "b"]}}
    config = {"data": {"train": "train.csv", "group_by": "id"}, "inputs": inputs, "output": output}
    model = seqwright.train(config | {"train": {"epochs": 15, "learning_rate": 0.02}}, quiet=True)
    metrics = model.evaluate("train.csv").metrics
    assert metrics.get("r2", metrics.get("accuracy")) > 0.9
    rows = np.random.default_rng(0).normal(size=(9, 2))
    whole, start = model.predict([rows, rows[:4]])
    assert len(whole.value) == 9 and list(np.ravel(start.value)) == pytest.approx(
        list(np.ravel(whole.value[:4])), abs=1e-5
    )


def test_words_are_tagged_and_texts_classified_from_a_table(here):
    sentences = [np.random.default_rng(seed).choice(["Ann", "saw", "Bob", "run"], 1 + seed % 5) for seed in range(80)]
    words = write_lines(here / "words", map(" ".join, sentences))
    tags = write_lines(here / "tags", [" ".join("N" if word.istitle() else "V" for word in each) for each in sentences])
    table = write_lines(here / "t.tsv", ["text\tfirst", *(f"{' '.join(each)}\t{each[0]}" for each in sentences)])
    text, train = {"type": "text", "tokenizer": "space"}, {"steps": 80, "learning_rate": 0.01}

    tagger = {"data": {"train": {"x": words, "output": tags}}, "output": {"type": "classes", "per": "step"}}
    model = seqwright.train(tagger | {"inputs": {"x": text}, "train": train, "run_dir": "a"}, quiet=True)
    assert model.predict(["Bob saw Ann"])[0].value == ["N", "V", "N"]
    sorter = {"data": {"train": table}, "output": {"type": "classes", "column": "first"}}
    model = seqwright.train(sorter | {"inputs": {"x": text | {"column": "text"}}, "train": train}, quiet=True)
    assert model.predict(["Bob saw Ann"])[0].value == "Bob"


def test_numbers_can_stand_in_a_list_or_one_a_row_beside_grouped_series(toy, here):
    clips = toy.examples["test"]["audio"]
    listing = write_lines(here / "all.lst", [f"u{index} {clip} 1 {index} 0.5" for index, clip in enumerate(clips)])
    output = {"type": "values"}
    report = seqwright.check({"data": {"train": listing}, "inputs": {"x": {"type": "audio"}}, "output": output})
    assert sorted(np.r_[report.plan.train["output"].rows(), report.plan.dev["output"].rows()].tolist()) == [
        [index, 0.5] for index in range(24)
    ]
    files = {"x": toy.path("test", "series-in"), "output": write_lines(here / "y", range(24))}
    data = {"train": files, "dev": files, "group_by": "id"}
    report = seqwright.check({"data": data, "inputs": {"x": {"type": "series"}}, "output": output})
    assert report.plan.train["output"].rows()[:, 0].tolist() == list(range(24))


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position(content)] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: flip_a_bit(path, lambda content: -5), "has changed"),
        (lambda path: flip_a_bit(path, lambda content: content.index(b"three")), "has changed"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "not a whole model file"),
        (lambda path: torch.save({}, path), "not a whole model file"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path), "did not write"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(trained, tmp_path, damage, words):
    path = Path(shutil.copy(trained("text", "classes") / "model.safetensors", tmp_path))
    damage(path)
    with pytest.raises(seqwright.RefusedError, match=f"bad-model-file.*{words}"):
        seqwright.load(path)


def test_a_newer_format_is_refused_by_its_version(trained, tmp_path, monkeypatch):
    model = seqwright.load(trained("text", "classes"))
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", file.FORMAT_VERSION + 1)
        model.save(tmp_path / "new")
    with pytest.raises(seqwright.RefusedError, match=f"format version {file.FORMAT_VERSION + 1}"):
        seqwright.load(tmp_path / "new")
