"""Sets of classes, and class weights."""

import csv
import io
import tarfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

import seqwright
from seqwright.data import Examples, Stored
from seqwright.findings import Findings
from seqwright.outputs.classes import Classes
from seqwright.outputs.classes.base import ClassesState
from seqwright.outputs.classes.multi_label import ClassSets

NAMES = ["high a", "high b"]


def table(count, seed=0):
    rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(4 * count, 2)).round(3), columns=["a", "b"])
    flags = (rows > 0.3).astype(int).set_axis(NAMES, axis=1)
    tags = ["; ".join(np.array(NAMES)[row > 0]) for row in flags.to_numpy()]
    return pd.concat([rows, flags], axis=1).assign(id=np.arange(4 * count) // 4, tags=tags)


def config(train, output, steps=200, **data):
    inputs = {"x": {"type": "series", "columns": ["a", "b"], "layers": [{"linear": 8}]}}
    budget = {"steps": steps, "learning_rate": 0.05, "evaluate_every": 100}
    return {
        "data": {"train": train, "group_by": "id", **data},
        "inputs": inputs,
        "output": {"type": "classes", **output},
        "train": budget,
    }


@pytest.mark.parametrize("output", [{"columns": NAMES}, {"column": "tags", "separator": ";"}], ids=["flags", "lists"])
@pytest.mark.parametrize("per", ["step", "sequence"])
def test_sets_of_classes_are_learnt_scored_and_written(here, cli, output, per):
    def rows(count, seed):
        return table(count, seed) if per == "step" else table(count, seed).assign(id=np.arange(4 * count))

    rows(20, 1).to_csv("test.csv", index=False)
    seqwright.train(config(rows(60, 0), output | {"metrics": ["nll"]}, test="test.csv"), quiet=True)
    model, truth = seqwright.load("runs/model"), rows(20, 1)[NAMES].to_numpy()
    assert model.spec.architecture.output.per == per
    header, *lines = csv.reader(io.StringIO(cli("predict", "runs/model", "test.csv", "--probabilities")[1]))
    assert header == ["id", *["step"] * (per == "step"), *output.get("columns", ["tags"]), "p(high a)", "p(high b)"]

    chances = np.array([line[-2:] for line in lines], float).clip(1e-30, 1 - 1e-9)
    evaluation = model.evaluate()
    assert evaluation.metrics["accuracy"] == ((chances > 0.5) == truth).all(1).mean() > 0.9
    assert evaluation.metrics["nll"] == pytest.approx(
        -np.log(np.where(truth, chances, 1 - chances)).sum(1).mean(), rel=1e-3
    )
    assert evaluation.metrics["nll"] < 0.3 * evaluation.baselines["majority"]["nll"]
    [both] = model.predict([[[3, 3]]])
    assert both.value == ([NAMES] if per == "step" else NAMES)


def test_a_flag_that_is_no_flag_is_refused(here):
    table(10).assign(**{"high b": [0] * 7 + [2] * 33}).to_csv("t.csv", index=False)
    errors = [
        each for each in seqwright.check(config("t.csv", {"columns": NAMES})).findings if each.severity == "error"
    ]
    assert [(each.code, each.line) for each in errors] == [("invalid-value", 9)]


@pytest.mark.parametrize(("weights", "share"), [(None, 0.2), ("balanced", 0.5), ({1: 16}, 0.8)])
def test_weights_shift_the_odds_of_their_class(here, weights, share):
    """The inputs say nothing, so the best answer is the weighted share of the class."""
    rows = table(100).assign(a=0.0, b=0.0, y=(np.arange(400) % 5 == 0).astype(int))
    settings = config(rows, {"column": "y", "weights": weights}, dev=rows)
    settings["train"] |= {"batch_size": 100, "select_by": "last", "steps": 100}
    [prediction] = seqwright.train(settings, quiet=True).predict([[[0, 0]]])
    assert prediction.probabilities["1"] == pytest.approx(share, abs=0.02)


def test_a_weight_for_no_class_is_refused(here):
    [error] = [
        each
        for each in seqwright.check(config(table(10), {"column": "high a", "weights": {"one": 2}})).findings
        if each.severity == "error"
    ]
    assert error.file == "config['output']['weights']['one']" and "`0`, `1`" in error.help


def test_the_chorales_baseline_is_that_computed_with_the_data(shared, here):
    with tarfile.open(shared / "data/jsb_chorales/jsb_chorales.tar.gz") as archive:
        archive.extractall(filter="data")
    data = {split: {"x": f"{split}/features", "output": f"{split}/labels/%d.csv"} for split in ("train", "dev", "test")}
    settings = {
        "data": data,
        "inputs": {"x": {"type": "series"}},
        "output": {"type": "classes", "metrics": ["nll"]},
        "train": {"steps": 1},
    }
    assert seqwright.train(settings, quiet=True).evaluate().baselines["majority"]["nll"] == pytest.approx(
        11.09, abs=0.005
    )


def test_the_vowels_baseline_is_that_computed_with_the_data(shared, here):
    data = {split: shared / f"data/japanese_vowels/{split}.csv" for split in ("train", "test")} | {"group_by": "id"}
    settings = {
        "data": data,
        "inputs": {"x": {"type": "series"}},
        "output": {"type": "classes", "column": "label"},
        "train": {"steps": 1},
    }
    evaluation = seqwright.train(settings, quiet=True).evaluate()
    sizes = [row["examples"] for row in evaluation.metrics["columns"].values()]
    assert (sum(sizes), min(sizes), max(sizes) / 370) == pytest.approx((370, 24, 0.238), abs=1e-3)
    assert evaluation.baselines["majority"]["accuracy"] == sizes[0] / 370  # in training, all nine tie


def scored(output, train, actual, predicted):
    """Fit `output` to the `train` targets, and score what is `predicted` against the `actual` ones."""
    state = output.fit(Examples.from_python(train), {}, Findings())
    examples = Examples.from_python(actual)
    targets = Stored.pack(output.encode(examples, state, Findings()), examples, None, None)
    return output.score(predicted, targets, state), output.headline(state)[0]


def tags(*lines):
    return [line.split() for line in lines]


def test_a_tagger_is_judged_by_whole_entities():
    train, actual = tags("B-PER I-PER O B-LOC"), tags("B-PER I-PER O B-LOC", "B-PER O O O")
    metrics, headline = scored(Classes(per="step"), train, actual, tags("B-PER O O B-LOC", "B-PER O O B-LOC"))
    assert headline == "f1"
    assert [metrics[name] for name in ("precision", "recall", "accuracy")] == pytest.approx([2 / 4, 2 / 3, 6 / 8])
    assert {kind: own["examples"] for kind, own in metrics["columns"].items()} == {"LOC": 1, "PER": 2}
    assert scored(Classes(per="step"), train, actual, tags("O O O O", "O O O O"))[0]["f1"] == 0


def test_a_tag_that_training_lacks_makes_an_entity_that_is_missed():
    actual, predicted = tags("B-PER I-PER", "B-PER B-LOC"), tags("B-PER O", "B-PER O")
    metrics, _ = scored(Classes(per="step"), tags("B-PER O"), actual, predicted)
    assert (metrics["precision"], metrics["recall"]) == pytest.approx((1 / 2, 1 / 3))


def test_of_two_tags_the_outside_is_never_the_one_to_find():
    assert scored(Classes(per="step"), tags("NAME O"), tags("NAME O O O"), tags("O O O O"))[0]["f1"] == 0


def test_an_unseen_label_leaves_two_classes_scored_by_the_second():
    actual, predicted = tags("no", "no", "no", "yes", "yes", "maybe"), ["no", "no", "no", "no", "yes", "yes"]
    metrics, _ = scored(Classes(per="sequence"), tags("no", "yes"), actual, predicted)
    assert [metrics[name] for name in ("precision", "recall", "f1")] == [0.5, 0.5, 0.5]


def test_an_unseen_class_of_a_set_counts_as_missed():
    output = ClassSets(separator=";", per="sequence")
    metrics, _ = scored(output, [[("a",)], [("b",)]], [[("a", "c")], [("b",)]], [["a"], ["b"]])
    assert (metrics["accuracy"], metrics["recall"]) == pytest.approx((1 / 2, 2 / 3))


@pytest.mark.parametrize("keys", [{}, {"separator": ";"}], ids=["one", "sets"])
def test_a_class_that_only_the_dev_rows_have_is_not_learnt(here, keys):
    rows = table(10).assign(tags=["x", "y"] * 18 + ["late"] * 4).drop(columns="id")
    settings = config(rows, {"column": "tags", **keys}, steps=1, window=2, split=[0.7, 0.3])
    del settings["data"]["group_by"]
    model = seqwright.train(settings, quiet=True)
    assert model.spec.states["output"].classes == ["x", "y"]


def test_labels_in_another_case_are_not_blamed_on_the_training(here, caplog):
    rows = table(10).assign(tags=["low", "high"] * 20)
    model = seqwright.train(config(rows, {"column": "tags"}, steps=1), quiet=True)
    caplog.clear()
    model.evaluate(rows.assign(tags=rows.tags.str.upper()))
    assert "case included" in caplog.text and "learning_rate" not in caplog.text


def test_probabilities_take_no_more_room_than_their_numbers():
    classes = [f"class {index}" for index in range(2000)]
    state = ClassesState(classes=classes, counts=[1] * 2000, labelled=2000)
    predict, scores = Classes(per="sequence").build_decoder(state, {}).predict, torch.zeros(1, 2000).log_softmax(1)
    tracemalloc.start()
    predictions = [predict(scores) for _ in range(50)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 8 * 50 * 2000
    assert predictions[0].probabilities == dict.fromkeys(classes, pytest.approx(1 / 2000))
