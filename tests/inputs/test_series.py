"""Categories, missing values and scaling."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import seqwright
from seqwright.data import Scaler
from seqwright.data.scaler import Scaling
from tests.toys import write_lines

ROWS = ["id,v,kind,y", "a,,red,1", "a,2,blue,2", "a,NA,red,", "a,6,,4", "b,4,10,5", "b,4,9,6"]


def config(lines=ROWS, output=None, **series):
    write_lines(Path("t.csv"), lines)
    inputs = {"x": {"type": "series", "columns": ["v"], "layers": [{"linear": 4}], **series}}
    output = output or {"type": "values", "columns": ["y"], "missing": "mask"}
    return {
        "data": {"train": "t.csv", "dev": "t.csv", "group_by": "id"},
        "inputs": inputs,
        "output": output,
        "train": {"steps": 2},
    }


@pytest.mark.parametrize(
    ("missing", "stored"),
    [
        ("previous", [[3.6], [2], [2], [6]]),
        ("mean", [[4], [2], [4], [6]]),
        ("zero", [[0], [2], [0], [6]]),
        ("mask", [[4, 1], [2, 0], [4, 1], [6, 0]]),
    ],
)
def test_missing_inputs_are_filled_the_same_in_training_and_from_python(here, missing, stored):
    np.testing.assert_allclose(seqwright.check(config(missing=missing)).plan.train["x"][0], stored)
    model = seqwright.train(config(missing=missing), quiet=True)
    [given] = model.predict([[np.nan, 2, np.nan, 6]])
    np.testing.assert_allclose(given.value, model.predict_file("t.csv")[0].value, atol=1e-6)


def test_missing_values_are_refused_at_their_place_unless_the_config_says_otherwise(here):
    report = seqwright.check(config(output={"type": "values", "columns": ["y"]}))
    assert [(each.code, each.line) for each in report.findings if each.severity == "error"] == [
        ("missing-value", 2),
        ("missing-value", 4),
    ]


@pytest.mark.parametrize("loss", ["mse", "distance"])
def test_a_missing_target_counts_in_no_loss_and_no_metric(here, loss):
    model = seqwright.train(
        config(output={"type": "values", "columns": ["y"], "missing": "mask", "loss": loss}, missing="mean"), quiet=True
    )
    errors = np.concatenate([each.value[:, 0] for each in model.predict_file("t.csv")]) - [1, 2, np.nan, 4, 5, 6]
    metrics, spread = model.evaluate("t.csv").metrics, np.std([1, 2, 4, 5, 6])
    assert metrics["mse"] == pytest.approx(np.nanmean(errors**2), rel=1e-5)
    assert metrics["loss"] == pytest.approx(
        metrics["mse"] / spread**2 if loss == "mse" else metrics["mae"] / spread, rel=1e-5
    )


def test_categories_are_one_channel_each_and_an_unseen_one_is_none(here, caplog):
    settings = config(missing="mean", categorical=["kind"])
    np.testing.assert_equal(
        seqwright.check(settings).plan.train["x"].rows()[:, 1:].argmax(1)[[0, 1, 4, 5]], [3, 2, 1, 0]
    )
    seqwright.train(settings, quiet=True)
    model = seqwright.load("runs/model")
    assert model.spec.architecture.inputs["x"].categorical == {"kind": ["9", "10", "blue", "red"]}
    red, green, none = model.predict([pd.DataFrame({"kind": [kind], "v": [1]}) for kind in ("red", "green", None)])
    assert green.value == none.value != red.value
    assert caplog.text.count("has no category") == 1 and "`green`" in caplog.text


@pytest.mark.parametrize("kind", ["standard", "min_max", "none"])
def test_scaling_is_safe_for_constant_columns_and_leaves_flags_alone(kind):
    rows = np.c_[np.random.default_rng(0).normal(1e4, 3, 500), np.full(500, 7), np.arange(500) == 3].astype(np.float32)
    scaling = Scaling(Scaler.fit(np.split(rows, 5), 3), kind)
    scaled = scaling(torch.tensor(rows))
    torch.testing.assert_close(scaling.undo(scaled), torch.tensor(rows))
    expected = {
        "standard": (scaled[:, 0].mean(), scaled[:, 0].std(correction=0)),
        "min_max": scaled[:, 0].aminmax(),
        "none": (0, 1),
    }
    assert tuple(map(float, expected[kind])) == pytest.approx((0, 1), abs=1e-3)
    assert scaled[:, 2].tolist() == rows[:, 2].tolist()
    assert (scaling(torch.tensor([0.0, 8, 0]))[1] - scaled[0, 1]).item() == 1


def test_typed_categories_are_the_same_from_a_frame_and_from_its_file(here, caplog):
    frame = pd.DataFrame(
        {"id": [1, 1, 2, 2], "v": [1, 2, 3, 4], "flag": [True, False] * 2, "code": [1.0, 2, 2, 1], "y": [1, 0, 0, 2]}
    )
    settings = config(categorical=["flag", "code"])
    model = seqwright.train(settings | {"data": {"train": frame, "dev": frame, "group_by": "id"}}, quiet=True)
    frame.astype({"flag": int}).to_csv("new.csv")
    np.testing.assert_allclose(model.predict([frame[:2]])[0].value, model.predict_file("new.csv")[0].value, atol=1e-6)
    assert "has no category" not in caplog.text
