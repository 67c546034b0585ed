"""The dev data that is set aside shares nothing with training, and nothing is fitted on it."""

import numpy as np
import pandas as pd
import pytest

import seqwright
from seqwright.data import OUTPUT, Examples
from seqwright.data.splitting import set_aside


def visits(column, people=25):
    random = np.random.default_rng(0)
    rows = [(f"p{n}", f"p{n}v{visit}", "ab"[n % 2]) for n in range(people) for visit in range(4) for _ in range(3)]
    return pd.DataFrame(rows, columns=[column, "id", "label"]).assign(v=random.normal(size=len(rows)))


def checked(frame, series=None, **data):
    inputs = {"x": {"type": "series", "columns": ["v"], "layers": [{"linear": 2}], **(series or {})}}
    output = {"type": "classes", "column": "label"}
    return seqwright.check({"data": {"train": frame, "group_by": "id", **data}, "inputs": inputs, "output": output})


def people_on_both_sides(report):
    train, dev = ({name.partition("v")[0] for name in split.ids} for split in (report.plan.train, report.plan.dev))
    return train & dev


@pytest.mark.parametrize(
    ("column", "people", "data"),
    [("patient", 25, {}), ("Speaker ID", 6, {}), ("who", 25, {}), ("ward", 6, {"keep_apart": "ward"})],
)
def test_a_person_is_in_training_or_in_dev(here, column, people, data):
    report = checked(visits(column, people), **data)
    assert not people_on_both_sides(report) and 0.07 < len(report.plan.dev) / (4 * people) < 0.2
    assert any(f"`{column}`" in each.message and each.severity == "note" for each in report.findings)


@pytest.mark.parametrize(("column", "people", "data"), [("ward", 6, {}), ("patient", 25, {"keep_apart": False})])
def test_examples_are_drawn_singly_where_no_column_tells_or_if_asked(here, column, people, data):
    assert people_on_both_sides(checked(visits(column, people), **data))


@pytest.mark.parametrize("seed", range(30))
def test_training_keeps_every_class_and_most_examples(seed):
    random = np.random.default_rng(seed)
    subjects = np.unique(random.zipf(1.5, 200) % random.integers(3, 40), return_inverse=True)[1]
    classes = (subjects if seed % 2 else random.integers(9, size=200)) % random.integers(2, 9)
    parts = set_aside({OUTPUT: Examples.from_python(range(200))}, 0.1, classes.tolist(), subjects)
    train, dev = (list(parts[name][OUTPUT].items) for name in ("train", "dev"))
    assert sorted(train + dev) == list(range(200)) and 0 < len(dev) < 100 and set(classes[train]) == set(classes)


def test_categories_come_from_the_training_rows_of_every_file(here):
    frame = visits("note", 10).assign(kind=lambda frame: np.where(frame.index < 60, "early", "middle"))
    frame.loc[frame.index >= 108, "kind"] = "late"
    frame[:60].to_csv("first.csv", index=False)
    frame[60:].to_csv("second.csv", index=False)
    report = checked(["first.csv", "second.csv"], {"categorical": ["kind"]}, split=[0.8, 0.1, 0.1])
    assert report.plan.spec.architecture.inputs["x"].categorical == {"kind": ["early", "middle"]}


def test_a_run_goes_on_with_the_split_and_the_categories_that_it_began_with(here):
    frame = visits("patient").assign(kind="usual")
    inputs = {"x": {"type": "series", "columns": ["v"], "categorical": ["kind"], "layers": [{"linear": 2}]}}
    frame.to_csv("t.csv", index=False)
    config = {"data": {"train": "t.csv", "group_by": "id"}, "inputs": inputs, "train": {"steps": 1}}
    config["output"] = {"type": "classes", "column": "label"}
    earlier = ["data.keep_apart=false", "inputs.x.categorical={kind: [usual, other]}"]
    seqwright.train(config, overrides=earlier, quiet=True)
    resumed = seqwright.train(config, overrides=["train.steps=2"], quiet=True).spec
    restarted = seqwright.train(config, restart=True, quiet=True).spec
    assert (resumed.data.keep_apart, resumed.architecture.inputs["x"].categorical) == (
        False,
        {"kind": ["usual", "other"]},
    )
    assert (restarted.data.keep_apart, restarted.architecture.inputs["x"].categorical) == (None, {"kind": ["usual"]})
