"""Bad input at prediction time: each faulty example keeps its place, and the others get what they would without it."""

import csv
import gzip
import io
import json
import os
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import seqwright
from seqwright.inference import predictor as answers
from tests.toys import RATE, write_lines

COUNT = 24  # examples in the toy's test data


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    """So that a few examples span several pieces, and several blocks of their file."""
    monkeypatch.setattr("seqwright.inference.predictor.EXAMPLES_PER_PIECE", 7)
    monkeypatch.setattr("seqwright.data.content.BLOCK_BYTES", 700)
    monkeypatch.setattr("seqwright.data.formats.csv.FEWEST_LINES", 10)


def write(path, lines):
    Path(path).write_bytes(b"".join(line + b"\n" for line in lines))
    return path


def records(out):
    return [json.loads(line) for line in out.splitlines()]


def assert_only_these_fail(found, clean, errors):
    """`errors` has a code and a line, by example."""
    assert [each["id"] for each in found] == [each["id"] for each in clean]
    failed = {n: (each["error"]["code"], each["error"]["line"]) for n, each in enumerate(found) if "error" in each}
    assert failed == errors
    for index, (own, other) in enumerate(zip(found, clean, strict=True)):
        if index in errors:
            assert own["value"] is None
        elif isinstance(own["value"], str):
            assert own["value"] == other["value"]
        else:
            np.testing.assert_allclose(own["value"], other["value"], atol=1e-3)


def small_model(data, input, output):
    settings = {"data": data, "inputs": {"x": {"type": "series", **input}}, "output": output, "run_dir": "run"}
    return seqwright.train(settings | {"train": {"steps": 2}}, quiet=True)


ROW_FAULTS = {
    "not-a-number": lambda cells: [*cells[:2], b"high", *cells[3:]],
    "missing-value": lambda cells: [*cells[:4], b""],
    "malformed-line": lambda cells: cells[:3],
    "not-utf8": lambda cells: [*cells[:4], b"\xe9"],
}
MORE_ROW_FAULTS = [
    ("malformed-line", lambda cells: [*cells, b"9"]),
    ("malformed-line", lambda cells: [cells[0], b'"1', *cells[2:]]),
    ("not-utf8", lambda cells: [*cells[:4], b"1\0"]),
]


@pytest.mark.parametrize("seed", range(3))
def test_faulty_rows_cost_their_own_sequences_and_no_other(cli, trained, toy, here, seed):
    run, lines = trained("series", "values"), toy.path("test", "series-in").read_bytes().splitlines()
    clean, random = records(cli("predict", run, write("clean.csv", lines), "--json")[1]), np.random.default_rng(seed)
    faults, errors = [*ROW_FAULTS.items(), *MORE_ROW_FAULTS], {}
    victims = [0, COUNT - 1, *random.permutation(range(1, COUNT - 1)).tolist()]
    for example, fault in zip(victims, random.permutation(len(faults)), strict=False):
        rows = [row for row, line in enumerate(lines) if line.startswith(b"test%d," % example)]
        row, (code, spoil) = rows[[0, 3, -1][(seed + example) % 3]], faults[fault]
        lines[row], errors[example] = b",".join(spoil(lines[row].split(b","))), (code, row + 1)
    status, out, _ = cli("predict", run, write("new.csv", lines), "--json")
    assert status == 1
    assert_only_these_fail(records(out), clean, errors)


def test_one_cause_is_one_finding_with_a_count_for_all_pieces(cli, trained, here):
    rows = [f"e{n},100,100,{'high' if n % 5 == 0 else 100},100" for n in range(30)]
    write_lines(here / "new.csv", ["id,p,q,r,s", *rows])
    status, out, err = cli("predict", trained("series", "classes"), "new.csv", "--probabilities", "--output", "out")
    header, *rows = csv.reader(Path("out").read_text().splitlines())
    assert (status, out, err.count("error[")) == (1, "", 1)
    assert "6 of 30 examples left without an answer" in err and "new.csv:2" in err
    assert [row[0] for row in rows] == [f"e{n}" for n in range(30)] and {len(row) for row in rows} == {len(header)}
    assert [not any(row[1:]) for row in rows] == [n % 5 == 0 for n in range(30)] and "p(one)" in header


@pytest.mark.parametrize("form", ["shuffled columns", "interleaved", "gzip", "pipe", "parquet", "quoted line ends"])
def test_a_table_gives_the_same_however_it_comes(cli, trained, toy, here, form):
    run, frame = trained("series", "values"), pd.read_csv(toy.path("test", "series-in"))
    expected = seqwright.load(run).predict(toy.examples["test"]["series"])
    content = frame.to_csv(index=False).encode()
    if form == "shuffled columns":
        frame.assign(extra="x")[["s", "extra", "q", "id", "p", "r"]].rename(columns=str.upper).to_csv("new")
    elif form == "interleaved":
        frame.iloc[np.argsort(frame.groupby("id").cumcount(), kind="stable")].to_csv("new", index=False)
    elif form == "gzip":
        Path("new").write_bytes(gzip.compress(content))
    elif form == "pipe":
        os.mkfifo("new")
        threading.Thread(target=Path("new").write_bytes, args=[content], daemon=True).start()
    elif form == "parquet":
        frame.to_parquet("new")
    else:
        frame.assign(remark="one\ntwo, three\nfour").to_csv("new", index=False)
    status, out, err = cli("predict", run, "new", "--json")
    clean = [{"id": f"test{index}", "value": each.value} for index, each in enumerate(expected)]
    assert (status, err) == (0, "")
    assert_only_these_fail(records(out), clean, {})


def test_a_row_without_its_id_is_the_fault_of_the_sequence_around_it(cli, trained, here):
    write_lines(
        here / "new.csv", ["p,q,r,s,id", *(f"100,100,100,100{end}" for end in [",a", "", ",a", ",b", ",", ",b", ",c"])]
    )
    found = records(cli("predict", trained("series", "classes"), "new.csv", "--json")[1])
    assert [(each["id"], each.get("error", {}).get("line")) for each in found] == [("a", 3), ("b", 6), ("c", None)]


def test_a_broken_line_of_json_is_its_sequences_even_at_its_end(cli, trained, here):
    rows = [json.dumps({"id": name} | dict.fromkeys("pqrs", 100)) for name in "aabb"]
    write_lines(here / "new", [rows[0], rows[1][:20], *rows[2:]])
    found = records(cli("predict", trained("series", "classes"), "new", "--json")[1])
    assert [(each["id"], each.get("error", {}).get("line")) for each in found] == [("a", 2), ("b", None)]


def test_titles_footers_and_decimal_commas_hold_for_every_piece(cli, trained, toy, here):
    run, plain = trained("series", "values"), toy.path("test", "series-in")
    Path("new").write_text(f"Report\n\n{plain.read_text().replace(',', ';').replace('.', ',')}\nSource: ours\n")
    status, out, err = cli("predict", run, "new", "--json")
    assert (status, err.count("note[skipped-lines]")) == (0, 2)
    assert_only_these_fail(records(out), records(cli("predict", run, plain, "--json")[1]), {})


def test_rows_of_a_manifest_fail_one_by_one(cli, toy, here):
    sound = toy.examples["test"]["audio"]
    write_lines(here / "t.csv", ["file,words,y", *(f"{path},a b,{n % 2}" for n, path in enumerate(sound))])
    inputs = {
        "sound": {"type": "audio", "column": "file", "layers": ["relu"]},
        "text": {"type": "text", "column": "words", "tokenizer": "space", "layers": ["relu"]},
    }
    settings = {"data": {"train": "t.csv"}, "inputs": inputs, "output": {"type": "classes", "column": "y"}}
    seqwright.train(settings | {"run_dir": "run", "train": {"steps": 2}}, quiet=True)
    write_lines(here / "new.csv", ["words,file", "a,gone.wav", f",{sound[0]}", "a,", f"a,{sound[0]}"])
    codes = [each.get("error", {}).get("code") for each in records(cli("predict", "run", "new.csv", "--json")[1])]
    assert codes == ["missing-file", "input-too-short", "missing-value", None]


@pytest.mark.parametrize("n_best", [1, 3])
def test_lines_that_are_no_text_leave_empty_lines(cli, trained, toy, here, n_best):
    run, lines = trained("text", "text"), toy.path("test", "text-in").read_bytes().splitlines()
    expected = cli("predict", run, write("clean", lines), "--n-best", n_best)[1].splitlines()
    for index, line in ((0, b"a \xff b"), (9, b"a\0"), (COUNT - 1, b"caf\xe9")):
        lines[index], expected[index * n_best : (index + 1) * n_best] = line, [""] * n_best
    status, out, err = cli("predict", run, write("new", lines), "--n-best", n_best)
    assert (status, out.splitlines()) == (1, expected) and "new:1" in err


def test_scores_keep_their_places_too(cli, trained, toy, here):
    run, files = trained("text", "text"), toy.files("test", "text", "text")
    expected, targets = cli("score", run)[1].splitlines(), files["output"].read_bytes().splitlines()
    targets[11] = b"\xff"
    status, out, err = cli("score", run, f"x={files['x']}", f"output={write('new', targets)}")
    found = out.splitlines()
    assert (status, found.pop(11)) == (1, "") and "new:12" in err
    np.testing.assert_allclose(np.array(found, float), np.delete(np.array(expected, float), 11), atol=1e-3)
    status, out, err = cli("score", run, f"x={files['x']}", f"output={write('new', targets[:-1])}")
    assert (status, out) == (1, "") and "error[unequal-counts]" in err


def test_faulty_recordings_and_lines_of_a_list_keep_their_places(cli, trained, toy, here):
    run, paths = trained("audio", "classes"), toy.examples["test"]["audio"]
    lines = [f"test{index} {path} 0".encode() for index, path in enumerate(paths)]
    clean = records(cli("predict", run, write("clean.lst", lines), "--json")[1])
    Path("junk.wav").write_bytes(b"RIFF\0\0\0\0junk")
    Path("nothing.wav").touch()
    soundfile.write("empty.wav", np.zeros(0), RATE)
    soundfile.write("nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    faults = {
        0: ("malformed-line", b""),
        1: ("not-utf8", b"a.wav 0 \0"),
        5: ("unreadable-audio", b"junk.wav 0"),
        6: ("unreadable-audio", b"nothing.wav 0"),
        13: ("missing-file", b"gone.wav 0"),
        14: ("input-too-short", b"empty.wav 0"),
        23: ("unreadable-audio", b"nan.wav 0"),
    }
    for index, (_, rest) in faults.items():
        lines[index] = b"test%d %s" % (index, rest)
    status, out, err = cli("predict", run, write("new.lst", lines), "--json")
    assert_only_these_fail(records(out), clean, {index: (code, index + 1) for index, (code, _) in faults.items()})
    assert (status, err.count("error[unreadable-audio]")) == (1, 1) and "3 of 24 examples" in err

    status, out, _ = cli("predict", run, paths[0], "gone.wav", "junk.wav", paths[1])
    assert status == 1 and out.splitlines()[1:] == [
        *(f"test0.wav,{clean[0]['value']}", "gone.wav,", "junk.wav,", f"test1.wav,{clean[1]['value']}")
    ]


def test_recordings_of_one_name_go_by_their_paths(cli, trained, toy, here):
    run, paths = trained("audio", "classes"), ["a/x.wav", "b/x.wav", "b/y.wav"]
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(Path(toy.examples["test"]["audio"][0]).read_bytes())
    assert [each["id"] for each in records(cli("predict", run, *paths, "--json")[1])] == paths
    assert [each["id"] for each in records(cli("predict", run, *paths[1:], "--json")[1])] == ["x.wav", "y.wav"]


def test_faulty_records_and_numbered_files_keep_their_places(cli, here):
    arrays = list(np.random.default_rng(0).normal(size=(20, 6, 3)).round(3))
    seqwright.write_records("x.records", arrays)
    data = {"train": {"x": "x.records", "output": write_lines(here / "y", range(20))}}
    model = small_model(data, {"layers": [{"conv": {"channels": 2, "padding": "valid"}}]}, {"type": "values"})
    clean = [{"id": str(index + 1), "value": each.value} for index, each in enumerate(model.predict(arrays))]
    arrays[3][2, 1], arrays[12] = np.inf, arrays[12][:2]
    seqwright.write_records("new.records", arrays)
    errors = {3: ("bad-record", None), 12: ("input-too-short", None)}
    found = records(cli("predict", "run", "new.records", "--json")[1])
    assert_only_these_fail(found, clean, errors)
    assert [found[index]["error"]["record"] for index in errors] == [3, 12]

    Path("files").mkdir()
    arrays[7], arrays[15] = arrays[7][:0], np.c_[np.arange(6), arrays[15]]
    for index, rows in enumerate(arrays):
        np.savetxt(f"files/{index + 1}.csv", rows, "%g", ",")
    errors = {3: ("not-a-number", 3), 7: ("no-examples", None), 12: ("input-too-short", 1), 15: ("malformed-line", 1)}
    assert_only_these_fail(records(cli("predict", "run", "files", "--json")[1]), clean, errors)


def test_a_bad_row_of_a_long_series_costs_the_windows_that_hold_it(cli, here):
    days = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    lines = [b"day,v,y", *(f"{day},{np.sin(n):.3f},{np.cos(n):.3f}".encode() for n, day in enumerate(days))]
    data = {"train": write("t.csv", lines), "time": "day", "window": 4}
    small_model(data, {"columns": ["v"]}, {"type": "values", "columns": ["y"]})
    clean = list(csv.reader(io.StringIO(cli("predict", "run", "t.csv")[1])))
    lines[6], lines[90] = lines[6].replace(b",", b",x", 1), b"soon,0,0"
    status, out, err = cli("predict", "run", write("new.csv", lines))
    found = list(csv.reader(io.StringIO(out)))
    assert (status, len(found), found[0]) == (1, 118, ["day", "y"]) and "4 of 117 examples" in err
    assert [row for row, cells in enumerate(found) if not cells[1]] == [3, 4, 5, 6, 87, 88, 89, 90]
    for own, other in zip(found[1:], clean[1:], strict=True):
        assert not own[1] or (own[0], float(own[1])) == (other[0], pytest.approx(float(other[1]), abs=1e-4))

    write("twice.csv", [lines[0], *lines[10:20], *lines[19:30]])
    assert cli("predict", "run", "twice.csv")[0] == cli("evaluate", "run", "twice.csv")[0] == 1
    assert all(cli(each, "run", "twice.csv", "--allow", "repeated-time")[0] == 0 for each in ("predict", "evaluate"))


@pytest.mark.parametrize(
    ("input_type", "content", "code"),
    [
        ("series", b"id,p,q\nx,1,2\n", "missing-column"),
        ("series", b"name,p,q,r,s\nx,1,2,3,4\n", "missing-column"),
        ("series", b"id,p,q,r,s,s\nx,1,2,3,4,5\n", "malformed-line"),
        ("series", b"id,p,q,r,s,\xb5\nx,1,2,3,4,5\n", "not-utf8"),
        ("text", "a b\nc d\n".encode("utf-16"), "not-utf8"),
        ("text", gzip.compress(b"a b\n" * 5000, mtime=0)[:-9], "unreadable-file"),
        ("text", None, "missing-file"),
    ],
)
def test_a_fault_of_a_whole_file_refuses_before_anything_is_written(cli, trained, toy, here, input_type, content, code):
    if content:
        Path("new").write_bytes(content)
    Path("out").write_text("kept")
    for flags in ([], ["--output", "out"]):
        status, out, err = cli(
            "predict", trained(input_type, "classes"), toy.path("test", f"{input_type}-in"), "new", *flags
        )
        assert (status, out) == (1, "") and err.startswith(f"error[{code}]") and "--> new" in err
    assert Path("out").read_text() == "kept"


def test_an_input_with_no_sound_example_overwrites_nothing(cli, trained, here):
    Path("new").write_bytes(b"RIFF\0\0\0\0junk")
    Path("out").write_text("kept")
    status, _, err = cli("predict", trained("audio", "classes"), "new", "--output", "out")
    assert status == 1 and err.startswith("error[unreadable-audio]")
    assert sorted(path.name for path in here.iterdir()) == ["new", "out"] and Path("out").read_text() == "kept"


def test_a_table_with_nothing_that_could_name_groups_is_one_sequence(cli, trained, toy, here):
    run, rows = trained("series", "values"), toy.examples["test"]["series"][0]
    pd.DataFrame(rows, columns=[*"pqrs"]).to_csv("new.csv", index=False)
    status, out, err = cli("predict", run, "new.csv", "--json")
    assert status == 0 and err.startswith("note[inferred-setting]")
    assert_only_these_fail(records(out), [{"id": "1", "value": seqwright.load(run).predict([rows])[0].value}], {})


def test_more_columns_than_training_had_are_refused_where_no_header_names_them(cli, here):
    rows = np.c_[np.arange(40) // 4, np.random.default_rng(0).normal(size=(40, 3))]
    for name, table in (("t.csv", rows), ("bare.csv", rows[:, :3]), ("wide.csv", np.c_[rows[:, :1], rows])):
        np.savetxt(name, table, "%g", ",")
    small_model({"train": "t.csv", "group_by": "c0"}, {}, {"type": "values", "columns": ["c3"]})
    assert cli("predict", "run", "bare.csv")[:2] == cli("predict", "run", "t.csv")[:2]
    for command in ("predict", "evaluate"):
        status, out, err = cli(command, "run", "wide.csv")
        assert (status, out) == (1, "") and "5 columns and no header, but the training data had 4" in err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: (rows - rows.mean()) / rows.std(), "already standardised"),
        (lambda rows: (rows - rows.min()) / (rows.max() - rows.min()), "from 0 to 1"),
        (lambda rows: rows.assign(q=rows.q * 1000), "`q` reaches"),
    ],
)
def test_values_unlike_those_of_training_get_one_note(cli, trained, toy, here, change, words):
    change(pd.read_csv(toy.path("test", "series-in"), index_col="id")).to_csv("new.csv")
    status, out, err = cli("predict", trained("series", "values"), "new.csv")
    assert (status, len(out.splitlines()), err.count("note[unlike-training]")) == (0, 1 + COUNT, 1) and words in err
    err = cli("evaluate", trained("series", "values"), "x=new.csv", f"output={toy.path('test', 'values-out')}")[2]
    assert err.count("note[unlike-training]") == 1 and words in err


def test_a_very_long_line_is_answered_sentence_by_sentence(cli, trained, here):
    run, long = trained("text", "text"), " ".join(["a b c d"] * 2500)
    write_lines(here / "new", ["a b", long, "c d"])
    status, out, err = cli(
        "predict", run, "new", "--set", "output.search.length_allowance=4", "--set", "output.search.length_ratio=0"
    )
    first, joined, last = out.splitlines()
    assert (status, first, last) == (0, "two one", "four three") and len(joined.split()) > 200
    assert "warning[input-too-long]: this text has 10,000 tokens" in err and "new:2" in err
    model = seqwright.load(run, overrides=["output.search.longest_source=4"])
    whole, *parts = model.predict(["a b c d d b", "a b c d", "d b"])
    assert whole.value == " ".join(part.value for part in parts)


@pytest.mark.parametrize(("input_type", "bad"), [("series", np.zeros((3, 9))), ("text", 7), ("audio", "gone.wav")])
def test_python_keeps_going_only_if_asked(trained, toy, input_type, bad):
    model, sound = seqwright.load(trained(input_type, "classes")), toy.examples["test"][input_type]
    examples = [*sound[:10], bad, *sound[10:]]
    with pytest.raises(seqwright.RefusedError):
        model.predict(examples)
    found = model.predict(examples, keep_going=True)
    failed = found.pop(10)
    assert (failed.value, failed.error.file, failed.error.severity) == (None, "examples[10]", "error")
    assert [(each.value, each.error) for each in found] == [(each.value, None) for each in model.predict(sound)]


def test_a_data_frame_is_matched_as_a_header_is(trained, toy):
    model, rows = seqwright.load(trained("series", "values")), toy.examples["test"]["series"][0]
    plain, framed = model.predict([rows, pd.DataFrame(rows[:, ::-1], columns=["S", " r", "Q ", "p"])])
    np.testing.assert_allclose(framed.value, plain.value, atol=1e-4)


@pytest.mark.parametrize(("input_type", "line"), [("text", "a b c"), ("series", "e{},100,100,110,100")])
def test_memory_does_not_grow_with_the_examples(trained, here, monkeypatch, input_type, line):
    monkeypatch.setattr("seqwright.inference.predictor.EXAMPLES_PER_PIECE", 100)
    monkeypatch.setattr("seqwright.data.content.BLOCK_BYTES", 2000)
    monkeypatch.setattr("seqwright.tokenizers.field._CHUNK", 100)
    monkeypatch.setattr("seqwright.data.tables.spool.MOST_IN_MEMORY", 2000)
    monkeypatch.setattr("seqwright.data.lazy._CHUNK", 100)
    monkeypatch.setattr("seqwright.data.tables.groups._MOST_COMPARED_IDS", 100)
    model = seqwright.load(trained(input_type, "classes"))

    def peak(count):
        write_lines(here / "new", ["id,p,q,r,s"] * (input_type == "series") + [line.format(n) for n in range(count)])
        tracemalloc.start()
        try:
            assert sum(1 for _ in answers.Predictor(model.network, model.spec).for_data(["new"])) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, few, many = peak(10), peak(400), peak(1200)
    assert many - few < 150 * 800  # bytes; a prediction that is kept takes over a thousand


def test_an_empty_text_has_no_tags_and_is_no_fault(cli, here):
    model = Path(__file__).parents[1] / "formats" / "version-2" / "classes-tagger" / "model.safetensors"
    write_lines(here / "new", ["one two", "", "two"])
    status, out, err = cli("predict", model, "words=new", "again=new", "--json")
    assert (status, [len(each["value"]) for each in records(out)]) == (0, [2, 0, 1])
    assert "warning[input-too-short]" in err
    status, out, _ = cli("predict", model, "words=new", "again=new", "--probabilities")
    assert (status, [row[0] for row in csv.reader(io.StringIO(out))]) == (0, ["id", "1", "1", "3"])
