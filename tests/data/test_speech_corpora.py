"""A speech corpus gives the same examples in every layout, and a model takes all of them."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import seqwright
from seqwright.findings import Findings, RefusedError
from seqwright.init import Questions, draft_config
from tests.data import reading
from tests.data import speech_layouts as layouts
from tests.data.reading import opened
from tests.data.speech_layouts import LAYOUTS, WITH_SPEAKERS, made_up, sound, write

pytestmark = pytest.mark.usefixtures("here")

SPLITS = {"train": made_up(), "test": made_up(6, 12)}


def drafted(*paths):
    config = reading.drafted(*paths)
    for section in config["inputs"].values():
        section["layers"] = ["relu"]
    return config


def laid_out(layout, root=Path("corpus")):
    for split, utterances in SPLITS.items():
        layout(root, split, utterances)
    return root


def errors(path, **options):
    with pytest.raises(RefusedError) as refused:
        opened(Path(path), **options).recordings(None, Findings())
    return [
        (each.code.value, str(each.at), each.message) for each in refused.value.findings if each.severity == "error"
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = laid_out(layouts.listing, tmp_path_factory.mktemp("listed"))
    config = {"data": {"train": root / "train.lst"}, "inputs": {"speech": {"type": "audio", "layers": ["relu"]}}}
    config |= {"output": {"type": "transcript"}, "train": {"steps": 2}, "run_dir": root / "run"}
    return seqwright.train(config, quiet=True), root


@pytest.mark.parametrize("layout", LAYOUTS)
def test_init_finds_the_splits_and_reads_the_same_examples(layout, model):
    config = drafted(laid_out(layout))
    assert list(config["data"]) == ["train", "test"] and config["output"]["type"] == "transcript"
    report = seqwright.check(config | {"data": config["data"] | {"dev": config["data"]["test"]}})
    assert report.ok, list(report.findings)
    [speech] = config["inputs"]
    assert report.plan.train["output"].text_list() == [each.text for each in SPLITS["train"]]
    for index, each in enumerate(SPLITS["train"]):
        assert np.array_equal(report.plan.train[speech][index], each.samples / 2**15)
    trained, root = model
    evaluation = trained.evaluate(config["data"]["test"])
    assert evaluation.metrics == trained.evaluate(root / "test.lst").metrics
    assert list(evaluation.speakers) == (["14", "15"] if layout in WITH_SPEAKERS else [])


def test_each_speaker_is_scored_as_if_alone(cli, model):
    trained, root = model
    layouts.kaldi(Path(), "both", SPLITS["test"])
    layouts.kaldi(Path(), "alone", SPLITS["test"][3:])
    alone, among = trained.evaluate("data/alone").metrics, trained.evaluate("data/both").speakers["15"]
    assert among == {"examples": 3} | {name: alone[name] for name in alone.keys() - {"loss"}}
    assert "speaker" in cli("evaluate", root / "run", "data/both")[1]


@pytest.mark.parametrize("layout", WITH_SPEAKERS)
def test_the_dev_data_is_a_speaker_that_training_lacks(layout):
    config = drafted(laid_out(layout))
    plan, speakers = seqwright.check(config).plan, {each.text: each.speaker for each in SPLITS["train"]}
    train = [speakers[text] for text in plan.train["output"].text_list()]
    assert len(train) == 9 and len(set(train)) == 3


@pytest.mark.parametrize("joint", [" ", "\t", "|", " | ", ": ", ".wav "])
def test_a_list_of_texts_goes_by_names_and_not_by_its_order(joint):
    for name in ("a", "b", "sub/a", "sub/c"):
        sound(f"set/{name}.wav", SPLITS["train"][0].samples)
    lines = [f"{name}{joint}this: is {name}" for name in ("c", "sub/a", "b", "a")]
    write("set/list.txt", lines)
    write("set/speakers.txt", ["a anna", "b bert", "c carl"])
    table = opened(Path("set")).table
    found = {Path(path).relative_to(Path("set").absolute()).as_posix() for path in table.column("path")}
    assert found == {"a.wav", "b.wav", "sub/a.wav", "sub/c.wav"}
    assert all(
        path.endswith(f"{text[9:]}.wav") for path, text in zip(table.column("path"), table.column("text"), strict=True)
    )
    write("set/list.txt", [*lines, lines[0]])
    assert len(opened(Path("set")).table) == 4
    write("set/list.txt", [*lines, f"{lines[0]} too"])
    assert [each[:2] for each in errors("set")] == [("mismatched-ids", "set/list.txt:5")]
    with pytest.raises(RefusedError, match="move this file into that folder"):
        drafted("set", Path("set/list.txt").rename("list.txt"))


def test_init_says_what_it_took_each_thing_for():
    config = draft_config([laid_out(layouts.kaldi)], (), (), Questions(input, base_model="none"), Path.cwd())
    assert "# `corpus/data/test` is taken for test data: a Kaldi data folder." in config
    assert "# Not named here: `lang_test`." in config


def test_without_a_training_split_the_test_split_is_still_kept_apart():
    layouts.librispeech(Path(), "dev", SPLITS["train"])
    layouts.librispeech(Path(), "test", SPLITS["test"])
    assert drafted("LibriSpeech")["data"] == {"train": "LibriSpeech/dev-clean", "test": "LibriSpeech/test-clean"}


def test_the_files_of_a_kaldi_folder_stand_for_it():
    folder = laid_out(layouts.kaldi) / "data/train"
    assert drafted(folder / "wav.scp", folder / "text") == drafted(folder)
    config = drafted(folder) | {"data": {"train": {"audio": folder / "wav.scp", "output": folder / "text"}}}
    assert seqwright.check(config).ok


@pytest.mark.parametrize(
    ("name", "line", "code", "at"),
    [
        ("wav.scp", "rec2 touch ran |", "not-supported", "wav.scp:2"),
        ("segments", "u9 rec3 0 1", "mismatched-ids", "segments:14"),
        ("segments", "u9 rec 2 1", "malformed-line", "segments:14"),
        ("text", "u9 lost words", "mismatched-ids", "text:14"),
        ("text", "u8 twice", "mismatched-ids", "text:14"),
    ],
)
def test_a_fault_in_a_kaldi_folder_is_reported_at_its_line(name, line, code, at):
    folder = laid_out(layouts.kaldi) / "data/train"
    more = {"wav.scp": ["rec2 audio/test.flac"] * (name != "wav.scp"), "segments": ["u8 rec2 0 1"], "text": ["u8 yes"]}
    for file, lines in more.items():
        write(folder / file, [*(folder / file).read_text().splitlines(), *lines, *[line] * (file == name)])
    assert [each[:2] for each in errors(folder)] == [(code, f"{folder}/{at}")] and not Path("ran").exists()


def test_a_segment_takes_its_own_channel_of_a_conversation():
    sides = np.stack([each.samples[:4000] for each in made_up(2)], 1)
    sound("call.wav", sides)
    write("train/wav.scp", ["call call.wav"])
    write("train/segments", ["a call 0 0.2 0", "b call 0.1 -1 1"])
    write("train/text", ["a one", "b two"])
    config = drafted("train") | {"data": {"train": "train", "dev": "train"}, "output": {"type": "classes"}}
    heard = seqwright.check(config).plan.train["audio"]
    assert np.array_equal(heard[0] * 2**15, sides[:3200, 0]) and np.array_equal(heard[1] * 2**15, sides[1600:, 1])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sources": [{"type": "command", "channels": [0], "source": "touch ran"}]}, "never run"),
        ({"sources": [{"type": "url", "channels": [0], "source": "s3://bucket/a.wav"}]}, "not one file"),
        ({"transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]}, "`Speed`"),
    ],
)
def test_a_cut_that_only_lhotse_can_make_is_refused(change, words):
    recording, [supervision] = layouts._lhotse_entries(Path("corpus"), "train", made_up(1))
    cut = {"id": "a", "start": 0, "duration": 0.5, "supervisions": [supervision], "recording": recording | change}
    [(code, at, message)] = errors(write("cuts.jsonl", [json.dumps(cut)]))
    assert (code, at) == ("not-supported", "cuts.jsonl:1") and words in message


def test_a_faulty_cue_is_reported_and_joins_no_other():
    sound("talks/a.wav", made_up(1)[0].samples)
    write("talks/a.srt", ["1", "00:00:00,000 --> 00:00:00,100", "one", "", "2", "00:00:00,200 --> soon", "two"])
    assert [each[:2] for each in errors("talks")] == [("malformed-line", "talks/a.srt:6")]


def test_a_folder_for_each_class_keeps_its_lists_of_dev_and_test_data_out_of_training():
    labels = ("dog", "rain", "train")
    for index, each in enumerate(made_up(24)):
        sound(f"sounds/{labels[index % 3]}/s{index // 3}_nohash_0.wav", each.samples)
    sound("sounds/_background_noise_/hum.wav", each.samples)
    for name, speaker in (("validation", "s0"), ("testing", "s1")):
        write(f"sounds/{name}_list.txt", [f"{label}/{speaker}_nohash_0.wav" for label in labels])
    config = drafted("sounds")
    assert config["data"] == {"train": "sounds", "dev": "sounds/validation_list.txt", "test": "sounds/testing_list.txt"}
    report = seqwright.check(config)
    assert config["output"] == {"type": "classes"} and report.ok
    assert list(report.plan.train.ids) == [f"{label}/s{n}_nohash_0" for label in labels for n in range(2, 8)]


def test_predict_names_each_file_of_a_nested_folder(cli, model):
    paths = [
        sound(f"new/{name}.wav", each.samples) for name, each in zip(("a", "x/a", "x/y/b"), made_up(), strict=False)
    ]
    status, out, _ = cli("predict", model[1] / "run", "new")
    said = [cli("predict", model[1] / "run", path)[1] for path in paths]
    assert status == 0 and out == "".join(f"{path}\t{text}" for path, text in zip(paths, said, strict=True))


def test_predict_reads_a_recording_or_a_list_from_standard_input(cli, model, monkeypatch):
    path, run = sound("a.flac", made_up(1)[0].samples), model[1] / "run"
    expected = json.loads(cli("predict", run, path, "--json")[1])["score"]
    for content in (path.read_bytes(), b"u1 a.flac 400\n"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert json.loads(cli("predict", run, "-", "--json")[1])["score"] == expected


@pytest.mark.parametrize(("layout", "folder"), [(layouts.parquet_shards, "data"), (layouts.texts_beside, "")])
def test_a_folder_that_holds_the_test_data_too_is_refused(layout, folder):
    config = drafted(root := laid_out(layout))

    def errors(data):
        findings = seqwright.check(config | {"data": data}).findings
        return [each.message for each in findings if (each.code, each.severity) == ("repeated-examples", "error")]

    [message] = errors({"train": root / folder})
    assert "named as test data" in message and not errors(config["data"])


def test_the_span_of_samples_before_a_text_of_timit_is_no_part_of_it():
    for name, text in (("SA1", "0 46797 She had your dark suit."), ("pin", "0 4711 is my number")):
        write(sound(Path(f"corpus/{name}.WAV"), SPLITS["train"][0].samples).with_suffix(".TXT"), [text])
    write(Path("corpus/SA1.PHN"), ["0 3050 h#"])
    texts = opened(Path("corpus"), reads_recordings=True, holds_several_fields=True).texts(None, Findings()).items
    assert sorted(texts) == ["0 4711 is my number", "She had your dark suit."]


def test_init_leads_from_a_list_of_ids_to_the_folders_of_recordings_and_texts():
    for number, each in enumerate(SPLITS["train"]):
        sound(f"set/wav/{number}.wav", each.samples)
        write(f"set/said/{number}.words", [each.text])
    write("set/train.ids", ["first one", "second one"])
    with pytest.raises(RefusedError, match="name their folder and that of their texts"):
        drafted("set")
    assert drafted("set/said", "set/wav")["data"]["train"]["output"] == "set/said"
