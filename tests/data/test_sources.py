"""The same sequences, however they are kept, train the same model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import seqwright
from seqwright.inference.data_loading import read_split
from tests.toys import write_lines

RANDOM = np.random.default_rng(0)
TRACKS = [RANDOM.normal(index % 2, 1, (RANDOM.integers(3, 7), 2)).round(3) for index in range(12)]
TARGETS = [(rows[:, :1] * rows[:, 1:]).round(3) for rows in TRACKS]
LABELS = ["odd" if index % 2 else "007" for index in range(12)]
FRAME = pd.concat(
    pd.DataFrame({"id": index, "a": rows[:, 0], "b": rows[:, 1], "y": TARGETS[index][:, 0], "label": LABELS[index]})
    for index, rows in enumerate(TRACKS)
)


def numbered(pattern, arrays, header=None, delimiter=","):
    Path(pattern).parent.mkdir(parents=True, exist_ok=True)
    for index, rows in enumerate(arrays):
        lines = [delimiter.join(map(str, row)) for row in np.atleast_2d(rows)]
        write_lines(Path(pattern % index), [header, *lines] if header else lines)
    return pattern


def config(train, output, data=None, **series):
    inputs = {"x": {"type": "series", "layers": [{"linear": 3}], **series}}
    return {"data": {"train": train, **(data or {})}, "inputs": inputs, "output": output, "train": {"steps": 3}}


def weights(settings):
    return seqwright.train(settings, restart=True, quiet=True).network.weights()


def findings(settings):
    return [
        f"{each.code} {each.file}:{each.line}" for each in seqwright.check(settings).findings if each.severity != "note"
    ]


def saved(name, write):
    write(name)
    return name


BY_ID, AB = {"group_by": "id"}, {"columns": ["a", "b"]}
VALUES, NAMED = {"type": "values"}, {"type": "values", "columns": ["y"]}
STEP_SOURCES = {
    "tsv": lambda: config(saved("t.txt", lambda name: FRAME.to_csv(name, sep="\t", index=False)), NAMED, BY_ID),
    "parquet": lambda: config(saved("t.dat", FRAME.to_parquet), NAMED, BY_ID, **AB),
    "patterns": lambda: config(
        {"x": numbered("f/%d.csv", TRACKS), "output": numbered("l/y_%03d.csv", TARGETS)}, VALUES
    ),
    "folders": lambda: config(
        {
            "x": Path(numbered("f/%d.csv", TRACKS, "a;b", ";")).parent,
            "output": Path(numbered("l/%d.csv", TARGETS, "y")).parent,
        },
        VALUES,
    ),
    "one file each": lambda: config(
        numbered("f/%d.csv", map(np.hstack, zip(TRACKS, TARGETS, strict=True))), {"type": "values", "columns": ["c2"]}
    ),
    "headers that count": lambda: config(
        {"x": numbered("f/%d.csv", TRACKS, "0,1"), "output": numbered("l/%d.csv", TARGETS)}, VALUES
    ),
    "one frame twice": lambda: config(dict.fromkeys(("x", "output"), FRAME.drop(columns="label")), NAMED, BY_ID),
    "frame with an index": lambda: config(
        FRAME.assign(note=[1, "x"] + [None] * (len(FRAME) - 2)).set_index("id"), NAMED, BY_ID, **AB
    ),
    "data frame": lambda: config(FRAME, NAMED, BY_ID, **AB),
    "data frames": lambda: config([frame for _, frame in FRAME.groupby("id")], NAMED, **AB),
    "arrays": lambda: config({"x": TRACKS, "output": [rows[:, 0] for rows in TARGETS]}, VALUES),
    "typed config": lambda: seqwright.Config(**config({"x": TRACKS, "output": TARGETS}, VALUES)),
}
CLASSES = {"type": "classes"}
LABEL_SOURCES = {
    "label files": lambda: config({"x": numbered("f/%d.csv", TRACKS), "output": numbered("l/%d.csv", LABELS)}, CLASSES),
    "label files with a header": lambda: config(
        {"x": numbered("f/%d.csv", TRACKS), "output": numbered("l/%d.csv", LABELS, "kind")}, CLASSES
    ),
    "lines": lambda: config(
        {"x": numbered("f/%d.csv", TRACKS), "output": write_lines(Path("labels"), LABELS)}, CLASSES
    ),
    "list": lambda: config({"x": TRACKS, "output": LABELS}, CLASSES),
}


@pytest.mark.parametrize("source", STEP_SOURCES)
def test_targets_per_step(here, source):
    FRAME.to_csv("long.csv", index=False)
    expected = weights(config("long.csv", NAMED, BY_ID, **AB))
    settings = STEP_SOURCES[source]()
    if source == "tsv":
        settings["inputs"]["x"] |= AB
    torch.testing.assert_close(weights(settings), expected, atol=0, rtol=0)


@pytest.mark.parametrize("source", LABEL_SOURCES)
def test_labels_per_sequence_come_back_as_typed(here, source):
    FRAME.to_csv("long.csv", index=False)
    expected = weights(config("long.csv", CLASSES | {"column": "label"}, BY_ID, **AB))
    settings = LABEL_SOURCES[source]()
    torch.testing.assert_close(weights(settings), expected, atol=0, rtol=0)
    model = seqwright.load("runs/model")
    assert model.predict(TRACKS[:1])[0].probabilities.keys() == {"007", "odd"}
    assert model.evaluate(settings["data"]["train"]).examples == 12


def test_changed_arrays_and_added_files_are_read_again(here):
    def mean(settings):
        return seqwright.check(settings).plan.spec.states["x"].mean

    first = mean(config({"x": TRACKS, "output": TARGETS}, VALUES))
    assert mean(config({"x": [rows + 5 for rows in TRACKS], "output": TARGETS}, VALUES)) == pytest.approx(
        np.add(first, 5)
    )
    settings = STEP_SOURCES["patterns"]()
    assert mean(settings) == first
    write_lines(Path("f/12.csv"), ["1,2"])
    assert findings(settings) == ["unequal-counts f/12.csv:1"]


@pytest.mark.parametrize(
    ("header", "file", "lines", "expected"),
    [
        (None, "f/10.csv", ["", "1,2", "1,x", "3,4"], "not-a-number f/10.csv:3"),
        ("a,b", "f/10.csv", ["a,b", "1,2", "3"], "malformed-line f/10.csv:3"),
        ("a,b", "f/10.csv", ["b,a", "1,2"], "malformed-line f/10.csv:1"),
        ("a,b", "f/10.csv", ["a,b"], "no-examples f/10.csv:None"),
        (None, "f/3.csv", [], "no-examples f/3.csv:None"),
        (None, "l/3.csv", ["1"], "length-mismatch l/3.csv:1"),
    ],
)
def test_a_fault_is_found_in_its_own_file(here, header, file, lines, expected):
    settings = config({"x": numbered("f/%d.csv", TRACKS, header), "output": numbered("l/%d.csv", TARGETS)}, VALUES)
    write_lines(Path(file), lines)
    assert findings(settings) == [expected]


def test_faults_in_memory_and_in_parquet_name_their_example_or_row(here):
    broken = [rows.copy() for rows in TRACKS]
    broken[7][1, 0] = np.nan
    assert findings(config({"x": broken, "output": TARGETS}, VALUES)) == [
        "missing-value config['data']['train']['x'][7]:None"
    ]
    assert findings(config({"x": [*TRACKS, np.ones((2, 3))], "output": TARGETS}, VALUES)) == [
        "invalid-example config['data']['train']['x'][12]:None"
    ]
    FRAME.assign(a=np.where(np.arange(len(FRAME)) == 4, None, FRAME.a)).to_parquet("t.parquet")
    assert findings(config("t.parquet", NAMED, BY_ID, **AB)) == ["missing-value t.parquet:5"]
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes()[:-20])
    assert findings(config("t.parquet", NAMED, BY_ID, **AB)) == ["unreadable-file t.parquet:None"]


@pytest.mark.parametrize("align", ["start", "end"])
@pytest.mark.parametrize("kind", ["values", "classes"])
def test_fewer_targets_stand_at_the_start_or_the_end(here, align, kind):
    settings = config(
        {"x": TRACKS, "output": [np.array([1, 2 + index % 2]) for index in range(12)]}, {"type": kind, "align": align}
    )
    model = seqwright.train(settings, quiet=True)
    split, steps = (
        read_split(model.spec, settings["data"]["train"]),
        slice(0, 2) if align == "start" else slice(-2, None),
    )
    predicted = [np.ravel(each.value)[steps].astype(float) for each in model.predict(TRACKS)]
    errors = np.array(predicted) - settings["data"]["train"]["output"]
    assert split["output"].lengths.tolist() == list(map(len, TRACKS))
    metrics = model.evaluate(settings["data"]["train"]).metrics
    assert metrics.get("mae", metrics.get("accuracy")) == pytest.approx(
        np.abs(errors).mean() if kind == "values" else (errors == 0).mean()
    )


def test_one_label_at_the_end_reads_the_last_step(here):
    output = seqwright.check(
        config({"x": TRACKS, "output": LABELS}, CLASSES | {"align": "end"})
    ).plan.spec.architecture.output
    assert (output.per, output.pooling) == ("sequence", "last")


def test_a_dev_set_that_is_set_aside_has_its_share_of_each_class(here):
    labels = ["rare"] + ["a"] * 30 + ["b"] * 70
    plan = seqwright.check(
        config({"x": np.random.default_rng(0).normal(size=(101, 4, 2)), "output": labels}, CLASSES)
    ).plan
    assert np.bincount(plan.dev["output"].rows()).tolist() == [3, 7] and plan.settings.select_by == "last"


@pytest.mark.parametrize("output", ["values", "classes"])
def test_a_model_of_numbered_files_takes_one_of_them_as_one_sequence(here, output):
    labels = numbered("l/%d.csv", TARGETS if output == "values" else LABELS)
    model = seqwright.train(config({"x": numbered("f/%d.csv", TRACKS), "output": labels}, {"type": output}), quiet=True)
    [alone] = model.predict_file("f/3.csv")
    np.testing.assert_equal(alone.value, model.predict([TRACKS[3]])[0].value)
    assert model.evaluate({"x": "f/3.csv", "output": "l/3.csv"}).examples == 1


def test_rows_with_nothing_in_them_stay_where_missing_values_are_allowed(here):
    files = {"x": numbered("f/%d.csv", TRACKS, delimiter="\t"), "output": numbered("l/%d.csv", TARGETS)}
    write_lines(Path("f/0.csv"), ["1\t2", "\t", "", "3\t4", "5\t"])
    write_lines(Path("l/0.csv"), ["", "7", "8", ""])
    plan = seqwright.check(config(files, VALUES | {"missing": "mask"}, {"dev": files}, missing="previous")).plan
    np.testing.assert_equal(plan.train["x"][0], [[1, 2], [1, 2], [3, 4], [5, 4]])
    np.testing.assert_equal(plan.train["output"][0][:, 0], [np.nan, 7, 8, np.nan])


def test_a_whole_number_is_one_class_however_it_is_written(here):
    labels = ["0", "1", "1.0", "0", "1", "0.0"] * 2
    plan = seqwright.check(
        config({"x": TRACKS, "output": labels}, CLASSES, {"dev": {"x": TRACKS, "output": labels}})
    ).plan
    assert (plan.spec.states["output"].classes, plan.dev["output"].rows().tolist()) == (
        ["0", "1"],
        [0, 1, 1, 0, 1, 0] * 2,
    )
