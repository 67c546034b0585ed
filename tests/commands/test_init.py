"""`init` drafts a config that passes `check`, and asks only what the files cannot tell."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from ruamel.yaml import YAML

from seqwright.init import Questions, draft_config
from seqwright.init.translator import with_translator
from tests.toys import write_lines, write_tracks


def never(question):
    if question.flag == "--base-model":  # an offer, which no file can answer
        return question.likely
    raise AssertionError(f"asked for {question.flag}")


def drafted(*paths, ask=never, **answers):
    return YAML(typ="safe").load(draft_config(list(map(Path, paths)), (), (), Questions(ask, **answers), Path.cwd()))


def written(name="config.yaml"):
    return YAML(typ="safe").load(Path(name).read_text(encoding="utf-8"))


def write_load(path, rows=300):
    days, random = np.datetime64("2024-01-01") + np.arange(rows), np.random.default_rng(0)
    lines = [f"{day},{random.normal(20, 3):.2f},{random.normal(500, 50):.1f}" for day in days]
    return write_lines(Path(path), ["date,temperature,load", *lines])


def lines_of(toy, role, split="train"):
    return toy.path(split, role).read_text().splitlines()


def test_a_table_of_labelled_sequences(cli, here):
    write_tracks(Path("tracks_train.csv"))
    write_tracks(Path("tracks_val.csv"), seed=1)
    status, out, err = cli("init", "tracks_val.csv", "tracks_train.csv")
    assert (status, out) == (0, "config.yaml\n") and "next: `seqwright train config.yaml`" in err
    assert written() == {
        "data": {"train": "tracks_train.csv", "dev": "tracks_val.csv", "group_by": "id"},
        "inputs": {"series": {"type": "series", "columns": ["a", "b", "y"]}},
        "output": {"type": "classes", "column": "label"},
    }
    assert "# rows with the same value" in Path("config.yaml").read_text()


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_draft(here):
    clean = drafted(write_tracks(Path("tracks.csv")))
    text = Path("tracks.csv").read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    Path("tracks.csv").write_bytes(text.encode("utf-8-sig"))
    assert drafted("tracks.csv") == clean


def test_a_named_target_is_no_input_and_nor_is_a_label_beside_it(here):
    config = drafted(write_tracks(Path("tracks.csv")), target=["Y"])
    assert config["output"] == {"type": "values", "columns": ["y"]}
    assert config["inputs"]["series"] == {"type": "series", "columns": ["a", "b"]}


def test_one_long_series_needs_a_horizon(cli, here):
    write_load("load.csv")
    status, _, err = cli("init", "load.csv")
    assert status == 2 and "pass `--horizon`" in err and not Path("config.yaml").exists()
    assert cli("init", "load.csv", "--horizon", 7, "--target", "load")[0] == 0
    assert written()["data"] == {"train": "load.csv", "time": "date"}
    assert written()["output"] == {"type": "values", "horizon": 7, "columns": ["load"], "quantiles": [0.1, 0.5, 0.9]}


def test_at_a_terminal_it_asks_until_it_has_an_answer(cli, here, monkeypatch):
    class Typed(io.StringIO):
        def isatty(self):
            return True

    write_load("load.csv")
    monkeypatch.setattr(sys, "stdin", Typed("a week\n0\nlod\nload\n"))
    status, _, err = cli("init", "load.csv")
    assert status == 0 and "give a whole number" in err and "did you mean `load`" in err
    assert written()["output"] == {"type": "values", "columns": ["load"]} and written()["data"]["window"] == 24


def test_parallel_text_pairs_its_splits_by_name(cli, here, toy):
    Path("corpus").mkdir()
    for split, name in (("train", "train"), ("dev", "valid")):
        shutil.copy(toy.path(split, "text-in"), f"corpus/{name}.en")
        shutil.copy(toy.path(split, "text-out"), f"corpus/{name}.de")
    files = [f"corpus/{name}" for name in ("train.en", "train.de", "valid.de", "valid.en")]
    status, _, err = cli("init", *files, "--output", "configs/en-de.yaml")
    assert status == 0 and "Taking `corpus/train.de`" in err
    assert written("configs/en-de.yaml")["data"]["dev"] == {"en": "../corpus/valid.en", "output": "../corpus/valid.de"}
    assert drafted("corpus", target=["en"])["data"]["train"] == {"de": "corpus/train.de", "output": "corpus/train.en"}


@pytest.mark.parametrize(("role", "kind"), [("transcript-out", "transcript"), ("classes-out", "classes")])
@pytest.mark.parametrize("form", ["lst", "csv", "jsonl"])
def test_recordings_in_a_list_or_a_manifest(here, toy, form, role, kind):
    pairs = list(zip(map(str, toy.examples["train"]["audio"]), lines_of(toy, role), strict=True))
    lines = {
        "lst": [f"u{index} {path} 0 {text}" for index, (path, text) in enumerate(pairs)],
        "csv": ["file,seconds,said", *(f"{path},1.5,{text}" for path, text in pairs)],
        "jsonl": [json.dumps({"file": path, "said": text}) for path, text in pairs],
    }
    config = drafted(write_lines(Path(f"clips.{form}"), lines[form]))
    in_table = form != "lst"
    assert list(config["inputs"].values()) == [{"type": "audio"} | ({"column": "file"} if in_table else {})]
    assert config["output"] == {"type": kind} | ({"column": "said"} if in_table else {})


def test_texts_with_labels_or_tags(here, toy):
    texts = [f"{text} w{index}" for index, text in enumerate(lines_of(toy, "text-in"))]
    rows = [f"{text},{label}" for text, label in zip(texts, lines_of(toy, "classes-out"), strict=True)]
    config = drafted(write_lines(Path("reviews.csv"), ["review,mood", *rows]))
    assert config["inputs"] == {"review": {"type": "text", "column": "review"}}
    assert config["output"] == {"type": "classes", "column": "mood"}
    tags = [" ".join("NV"[word == "a"] for word in text.split()) for text in texts]
    config = drafted(write_lines(Path("train.words"), texts), write_lines(Path("train.tags"), tags))
    assert config["output"] == {"type": "classes", "per": "step"}


@pytest.mark.parametrize("joint", [", ", "\n", ', "said" ', ",\n\n"])
def test_quoted_texts_may_hold_delimiters_and_line_ends(here, joint):
    rows = [(joint.join(["so it goes"] * (n % 7) + [f"review {n}"]), "ab"[n % 2]) for n in range(400)]
    with Path("reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("review", "mood"), *rows])
    config = drafted("reviews.csv")
    assert config["inputs"] == {"review": {"type": "text", "column": "review"}}
    assert config["output"] == {"type": "classes", "column": "mood"}


def test_a_date_in_several_columns_is_the_time_and_not_the_group(cli, here):
    days = (np.datetime64("2024-01-01") + np.arange(300)).tolist()
    lines = [f"{day.year},{day.month},{day.day},{np.sin(n):.3f}" for n, day in enumerate(days)]
    write_lines(Path("load.csv"), ["Year,Month,Day,load", *lines])
    assert cli("init", "load.csv", "--horizon", 7, "--target", "load")[0] == 0
    assert written()["data"] == {"train": "load.csv", "time": ["Year", "Month", "Day"]}


def test_a_folder_for_each_class_is_refused_as_that(cli, here):
    for number, mood in enumerate(["good", "bad"] * 3):
        Path("reviews", mood).mkdir(parents=True, exist_ok=True)
        write_lines(Path("reviews", mood, f"{number}.txt"), [f"review number {number}"])
    status, _, err = cli("init", "reviews")
    assert status == 1 and "a folder for each class" in err


def test_a_folder_of_splits_with_numbered_files(here):
    for split in ("train", "test"):
        for role in ("features", "labels"):
            Path("charts", split, role).mkdir(parents=True)
        for index in range(12):
            write_lines(Path(f"charts/{split}/features/{index}.csv"), [f"{index}.5,{row}.25" for row in range(6)])
            write_lines(Path(f"charts/{split}/labels/{index}.csv"), [index % 2])
    config = drafted("charts")
    assert config["data"]["test"] == {"features": "charts/test/features", "output": "charts/test/labels"}
    assert config["output"]["type"] == "classes"


def test_it_overwrites_nothing(cli, here):
    Path("config.yaml").write_text("mine")
    status, _, err = cli("init", write_tracks(Path("tracks.csv")))
    assert status == 2 and "--output" in err and Path("config.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "flags", "code"),
    [
        (None, [], "missing-file"),
        (b"", [], "no-examples"),
        (b"a,b\n", [], "no-examples"),
        (b"\n \n", [], "no-examples"),
        (b"only a line\nand another one\n", [], "missing-key"),
        ("a,é\n1,2\n".encode("latin-1"), [], "not-utf8"),
        (b"a,b\n1,2\n3,4\n", ["--target", "c"], "missing-column"),
        (b"path,text\na.wav,one two\nb.wav,two one\n", ["--horizon", "3"], "invalid-value"),
        (b'{"id": 1, "steps": [0.5, 1.5], "label": "a"}\n', [], "not-supported"),
        (b'{"text": "one two", "kind": "a", "labels": [{"start": 0}]}\n', [], "not-supported"),
    ],
)
def test_what_cannot_be_drafted_is_a_finding(cli, here, content, flags, code):
    if content is not None:
        Path("data.csv").write_bytes(content)
    status, _, err = cli("init", "data.csv", *flags)
    assert status == 1 and f"error[{code}]" in err and "data.csv" in err and not Path("config.yaml").exists()


def test_a_file_named_for_dev_is_not_also_trained_on(cli, here):
    for seed, name in enumerate(["a.csv", "b.csv"]):
        write_tracks(Path(name), seed=seed)
    assert cli("init", "a.csv", "b.csv", "--dev", "./b.csv")[0] == 0
    assert (written()["data"]["train"], written()["data"]["dev"]) == ("a.csv", "b.csv")
    status, _, err = cli("init", "b.csv", "--dev", "b.csv", "--output", "other.yaml")
    assert status == 1 and "nothing is left to train on" in err


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(
    ("train", "test"), [("datatraining", "datatest2"), ("train", "newstest2014"), ("GaitTrain", "GaitTest")]
)
def test_a_split_that_is_named_within_a_word_is_held_out(here, train, test, in_folder):
    Path("set").mkdir()
    paths = [write_tracks(Path(f"set/{name}.csv"), seed=seed) for seed, name in enumerate((train, test))]
    data = drafted(*["set"] if in_folder else paths)["data"]
    assert (data["train"], data["test"]) == (f"set/{train}.csv", f"set/{test}.csv")


def test_words_that_only_look_like_splits_and_logs_beside_them_are_no_splits(here):
    names = ["strain.csv", "latest.csv", "interval.csv"]
    assert drafted(*(write_tracks(Path(name)) for name in names))["data"]["train"] == names
    Path("set").mkdir()
    for name in ("train.csv", "dev.csv", "eval.log"):
        write_tracks(Path("set", name))
    assert drafted("set")["data"]["dev"] == "set/dev.csv"


def test_saying_that_no_column_groups_leaves_texts_as_texts(here):
    rows = [f"this is the text of review number {index},{'good' if index % 2 else 'bad'}" for index in range(40)]
    write_lines(Path("reviews.csv"), ["text,label", *rows])
    assert drafted("reviews.csv", group_by="none") == drafted("reviews.csv")


@pytest.mark.parametrize("flag", ["--horizon=2", "--window=3", "--group-by=id", "--time=date"])
def test_a_flag_that_the_files_leave_no_use_for_is_refused(cli, here, flag):
    for name in ("train.src", "train.tgt"):
        write_lines(Path(name), [f"a line of {name} {index}" for index in range(20)])
    status, _, err = cli("init", "train.src", "train.tgt", flag)
    assert status == 1 and flag.partition("=")[0] in err and not Path("config.yaml").exists()


def test_lists_and_doubled_columns_beside_texts_are_left_out(here):
    rows = [{"text": f"the text of review {n}", "spans": [{"start": n}], "label": "ab"[n % 2]} for n in range(40)]
    write_lines(Path("a.jsonl"), map(json.dumps, rows))
    write_lines(Path("a.csv"), ["text,spans,spans,label", *(f"{row['text']},x,y,{row['label']}" for row in rows)])
    for name in ("a.jsonl", "a.csv"):
        assert drafted(name)["inputs"] == {"text": {"type": "text", "column": "text"}}
        assert "left out: `spans`" in draft_config([Path(name)], (), (), Questions(never), here)


def test_a_table_of_targets_needs_more_than_its_keys(cli, here):
    write_tracks(Path("x.csv"))
    write_lines(Path("y.csv"), ["id", *map(str, range(30))])
    status, _, err = cli("init", "x.csv", "y.csv")
    assert status == 1 and "no column is left to predict" in err


def test_the_config_finds_its_data_from_a_folder_behind_a_link(here):
    (here / "far" / "away").mkdir(parents=True)
    (link := here / "link").symlink_to(here / "far" / "away")
    for data, expected in ((here / "a.csv", "../../a.csv"), (link / "b.csv", "b.csv")):
        config = draft_config([write_tracks(data)], (), (), Questions(never), link)
        assert YAML(typ="safe").load(config)["data"]["train"] == expected


def test_the_time_for_a_wide_table_grows_with_its_columns(here, monkeypatch):
    def keys_made(width):
        calls = []
        monkeypatch.setattr("seqwright.init.columns.column_key", lambda name: calls.append(name) or name)
        rows = [[f"gene{n}" for n in range(width)], *([str(row * n % 7) for n in range(width)] for row in range(12))]
        drafted(write_lines(Path("wide.csv"), map(",".join, rows)), target=["gene1"], type="values", horizon=0)
        return len(calls)

    assert keys_made(80) < 5 * keys_made(20)


def test_the_decimal_marks_of_a_wide_table_are_looked_for_once(here, monkeypatch):
    def looks(width):
        monkeypatch.setattr("seqwright.data.tables.numbers._proven_mark", look := Mock(return_value=None))
        rows = ({f"t{n}": str(row * n) if n % 2 else f"a{row % 2}" for n in range(width)} for row in range(12))
        drafted(write_lines(Path("wide.jsonl"), map(json.dumps, rows)), target=["t1"], type="values", horizon=0)
        return look.call_count

    assert 0 < looks(40) < 5 * looks(10)


def test_one_json_object_of_all_examples_is_refused_as_that(cli, here):
    Path("all.json").write_text(json.dumps({"room": {f"u{n}": {"text": "so it is", "age": 9} for n in range(99)}}))
    status, _, said = cli("init", "all.json")
    assert status == 1 and "one JSON object that holds all examples" in said and "`room.u0.text`" in said


def test_a_translator_grows_with_its_text_and_has_room_for_every_character():
    def sizes(pairs, alphabet="abcdefgh ", length=80):
        lines = [(alphabet * 20)[start % len(alphabet) :][:length] for start in range(0, pairs * length, length)]
        model = with_translator({"x": {"type": "text"}}, {"type": "text"}, [lines, lines])
        assert model["output"]["share_embedding_with"].value == ["x"]
        return model["output"]["tokenizer"].value["size"], model["train"]["batch_size"]

    small, medium, large = sizes(100), sizes(20_000), sizes(100_000)
    assert small[0] < medium[0] < large[0] and small[1] < medium[1] == large[1]
    assert sizes(100, "".join(map(chr, range(0x4E00, 0x4E00 + 4000))))[0] > 4000
    assert sizes(100, "abcdefgh " * 30, length=4000)[1] >= 4 * 4000 / 4  # some pairs, at four characters a token


def test_many_classes_beside_a_text_are_the_target_and_their_commonest_errors_are_shown(cli, here):
    rows = [f"please tell me about item {index} of kind {index % 80},intent_{index % 80}" for index in range(800)]
    write_lines(Path("train.csv"), ["text,category", *rows])
    assert drafted("train.csv")["output"] == {"type": "classes", "column": "category"}
    assert cli("init", "train.csv")[0] == cli("train", "config.yaml", "--set", "train.steps=1")[0] == 0
    assert "commonest errors" in cli("evaluate", "runs/config", "train.csv")[1]


def test_a_folder_with_a_long_series_in_each_file(here):
    Path("stations").mkdir()
    for name in "abc":
        write_load(f"stations/{name}.csv")
    assert drafted("stations", horizon=7, target=("load",))["output"]["columns"] == ["load"]
