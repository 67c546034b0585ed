"""One long series on the scale of the training data: its windows, its split in time, and forecasts past its end."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import seqwright
from seqwright.inference import evaluation as inference
from seqwright.inference.data_loading import read_split
from seqwright.inference.evaluation import score_baselines
from seqwright.model import Network
from seqwright.outputs.forecast.autoregression import Autoregression

ROWS = 400


def frame(rows=ROWS):
    """`row` counts the rows, so that a window shows where it came from."""
    time, noise = np.arange(rows), np.random.default_rng(0).normal(0, 0.05, rows)
    dates = pd.date_range("2024-01-01", periods=rows, freq="h")
    return pd.DataFrame(
        {
            "date": dates,
            "row": time,
            "wave": np.sin(2 * np.pi * time / 12) + noise,
            "up": np.where(time % 12 < 6, "yes", "no"),
        }
    )


def config(output, data=None, train=None, **series):
    if not Path("long.csv").exists():
        frame().to_csv("long.csv", index=False)
    data = {"train": "long.csv", "time": "date", "window": 30, "split": [240, 80, 80]} | (data or {})
    inputs = {"x": {"type": "series", "layers": [{"conv": {"channels": 8, "padding": "causal"}}, "relu"], **series}}
    return {"data": data, "inputs": inputs, "output": output, "train": train or {"steps": 5}}


FORECAST = {"type": "values", "horizon": 6, "scaling": "global"}


def spans(split, field):
    """The first and last row of each example."""
    return [(int(split[field][index][0, 0]), int(split[field][index][-1, 0])) for index in range(len(split))]


@pytest.mark.parametrize("split", [[240, 80, 80], [0.6, 0.2, 0.2]])
def test_no_target_and_no_statistic_crosses_the_split(here, split):
    plan = seqwright.check(config(FORECAST, {"split": split})).plan
    assert spans(plan.train, "x") == [(start, start + 29) for start in range(205)]
    assert spans(plan.train, "output") == [(start, start + 5) for start in range(30, 235)]
    assert spans(plan.dev, "output") == [(start, start + 5) for start in range(240, 315)]
    assert spans(plan.dev, "x")[0] == (210, 239)
    assert plan.spec.states["x"].mean[0] == plan.spec.states["output"].targets.mean[0] == 119.5
    assert len(plan.train["x"].values) == 240  # no window is a copy
    test = read_split(seqwright.train(config(FORECAST, {"split": split}), quiet=True).spec)
    assert spans(test, "output") == [(start, start + 5) for start in range(320, 395)]


def test_without_a_split_the_dev_data_is_the_end(here):
    plan = seqwright.check(config(FORECAST, {"split": None, "window_step": 50})).plan
    assert spans(plan.train, "output") == [(start, start + 5) for start in range(30, 355, 50)]
    assert spans(plan.dev, "output") == [(start, start + 5) for start in range(360, 395)]


def test_the_dev_data_holds_a_whole_horizon_and_keeps_the_closed_form_if_training_hurts(here):
    settings = config(FORECAST | {"horizon": 60}, {"split": None}, {"steps": 3, "learning_rate": 0.1})
    plan = seqwright.check(settings).plan
    assert spans(plan.dev, "output") == [(340, 399)] and spans(plan.train, "output")[-1] == (280, 339)
    evaluation = seqwright.train(settings, quiet=True).evaluate("long.csv")
    assert evaluation.metrics["mae"] == pytest.approx(evaluation.baselines["least_squares"]["mae"], rel=1e-2)


def test_a_forecast_needs_its_targets_in_the_inputs_table(here):
    frame().to_csv("other.csv")
    report = seqwright.check(config(FORECAST, {"train": {"x": "long.csv", "output": "other.csv"}}))
    assert [each.file for each in report.findings if each.severity == "error"] == ["config['output']['horizon']"]


def test_windows_stay_inside_their_group(here):
    pd.concat(
        [
            frame(100).assign(id=name, row=lambda rows, at=at: rows.row + at)
            for name, at in (("a", 0), ("b", 1000), ("c", 2000))
        ]
    ).to_csv("long.csv", index=False)
    by_time = seqwright.check(config(FORECAST, {"group_by": "id", "split": [0.8, 0.2]})).plan
    assert spans(by_time.dev, "output") == [
        (at + start, at + start + 5) for at in (0, 1000, 2000) for start in range(80, 95)
    ]
    by_groups = seqwright.check(config(FORECAST, {"group_by": "id", "split": [2, 1], "split_by": "groups"})).plan
    assert (set(by_groups.train.ids), set(by_groups.dev.ids), len(by_groups.dev)) == ({"a", "b"}, {"c"}, 65)
    whole = seqwright.check(config(FORECAST, {"group_by": "id", "split": [2, 1], "window": None})).plan
    assert (spans(whole.dev, "x"), spans(whole.dev, "output")) == ([(2000, 2093)], [(2094, 2099)])


def test_targets_per_step_are_each_in_one_window(here):
    output = {"type": "values", "columns": ["row"], "per": "step"}
    plan = seqwright.check(config(output, columns=["wave"])).plan
    assert spans(plan.dev, "output") == [(240, 269), (270, 299), (300, 319)]


def test_a_class_for_each_window_is_that_of_its_last_row(here, cli):
    settings = config(
        {"type": "classes", "column": "up", "pooling": "last"},
        train={"steps": 150, "learning_rate": 0.02},
        columns=["wave"],
    )
    evaluation = seqwright.train(settings, quiet=True).evaluate()
    assert evaluation.examples == 80 and evaluation.metrics["accuracy"] > 0.95
    header, *rows = csv.reader(io.StringIO(cli("predict", "runs/model", "long.csv")[1]))
    assert (header, len(rows), rows[2]) == (["date", "up"], ROWS - 29, ["2024-01-02 07:00:00", "no"])


def test_a_forecast_goes_past_the_last_row(here, cli):
    model = seqwright.train(config(FORECAST | {"columns": ["wave"]}, train={"steps": 50}, columns=["row"]), quiet=True)
    assert model.spec.architecture.inputs["x"].columns == ["row", "wave"]
    evaluation = model.evaluate()
    errors = {name: scores["mse"] for name, scores in evaluation.baselines.items()}
    assert errors["least_squares"] < errors["seasonal"] < 0.01 < errors["mean"] < errors["last_value"]
    assert evaluation.metrics["mse"] < 0.05

    header, *rows = csv.reader(io.StringIO(cli("predict", "runs/model", "long.csv")[1]))
    future = frame(ROWS + 6)[ROWS:]
    assert (header, [row[0] for row in rows]) == (["date", "wave"], list(map(str, future.date)))
    np.testing.assert_allclose([float(row[1]) for row in rows], future.wave, atol=0.4)
    whole, window, short = model.predict([frame(), frame()[-30:], frame()[-20:]])
    np.testing.assert_allclose(whole.value[:, 0], [float(row[1]) for row in rows], atol=1e-5)
    np.testing.assert_allclose(whole.value, window.value, atol=1e-5)
    np.testing.assert_allclose(short.value, model.predict([frame()[-20:]])[0].value, atol=1e-5)


def test_an_untrained_forecast_is_least_squares_however_it_is_scored(here, monkeypatch):
    model = seqwright.train(config(FORECAST, train={"steps": 1, "learning_rate": 1e-12}), quiet=True)
    evaluation = model.evaluate()
    assert evaluation.metrics["mae"] == pytest.approx(evaluation.baselines["least_squares"]["mae"], rel=1e-3)
    monkeypatch.setattr(inference, "_NUMBERS_HELD", 100)
    assert model.evaluate().metrics["mae"] == pytest.approx(evaluation.metrics["mae"], rel=1e-4)


@pytest.mark.parametrize("layers", [[], [{"linear": 8}, "tanh", {"linear": 2}]], ids=["none", "as wide as the columns"])
def test_a_forecast_reads_whatever_layers_there_are(here, layers):
    spec = seqwright.check(config(FORECAST, layers=layers)).plan.spec
    assert (Network(spec.architecture, spec.states).head.readout is not None) == bool(layers)


def test_a_long_series_from_python_trains_as_from_its_file(here):
    expected = seqwright.train(config(FORECAST), quiet=True).network.weights()
    for data in ({"train": frame()}, {"train": frame()[["row", "wave"]].to_numpy(), "time": None}):
        actual = seqwright.train(config(FORECAST, data), restart=True, quiet=True).network.weights()
        torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_the_fast_fit_equals_ridge_regression_on_every_window():
    sequences = [np.random.default_rng(rows).normal(size=(rows, 3)).cumsum(0) for rows in (40, 9, 25)]
    windows = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(rows, 9, 0).reshape(-1, 9) for rows in sequences]
    )
    past = np.c_[windows[:, :6], np.ones(len(windows))]
    expected = np.linalg.solve(past.T @ past + np.diag([1] * 6 + [0]), past.T @ windows[:, 6:])
    np.testing.assert_allclose(Autoregression.fit(sequences, 6, 3).weights, expected, atol=1e-5)


def test_only_a_series_that_repeats_has_a_season():
    noise = np.random.default_rng(0).normal(size=(2000, 1))
    assert Autoregression.fit([np.arange(2000)[:, None] % 7 + noise], 50, 5).season == 7
    assert [Autoregression.fit([rows], 50, 5).season for rows in (noise, noise.cumsum(0))] == [None, None]


@pytest.mark.parametrize(
    ("output", "data", "code", "key"),
    [
        (FORECAST, {"split": [300, 80, 80]}, "no-examples", "split"),
        (FORECAST, {"split": [0.7, 80]}, "invalid-value", "split"),
        (FORECAST, {"dev": "long.csv"}, "invalid-value", "dev"),
        (FORECAST, {"time": "day"}, "missing-column", "time"),
        (FORECAST, {"split": [240, 5, 80]}, "input-too-short", None),
        (FORECAST, {"window": None}, "missing-key", "x"),
        (FORECAST | {"relative_to": ["row"]}, {}, "unknown-key", "relative_to"),
        ({"type": "text", "column": "up"}, {}, "invalid-value", "window"),
    ],
)
def test_a_split_or_window_that_cannot_work_is_refused(here, output, data, code, key):
    [error] = [each for each in seqwright.check(config(output, data)).findings if each.severity == "error"]
    assert error.code == code and error.file.endswith(f"['{key}']" if key else "long.csv")


def test_the_transformer_stations_baselines_are_those_computed_with_the_data(shared, here):
    data = {"train": shared / "data/etth1/ETTh1.csv", "window": 336, "split": [8640, 2880, 2880]}
    output = {"type": "values", "horizon": 96, "metrics": ["scaled_mse", "scaled_mae"]}
    small = {"own_past": {"size": 0, "members": 1}}
    spec = seqwright.check(config(output | small, data, {"steps": 1}, layers=[])).plan.spec
    baselines = score_baselines(spec, test := read_split(spec))
    found = [
        baselines[name][metric] for name in ("last_value", "seasonal", "least_squares") for metric in output["metrics"]
    ]
    assert len(test) == 2785 and found == pytest.approx([1.2944, 0.7132, 0.5122, 0.4333, 0.3702, 0.3915], abs=1e-4)


@pytest.mark.parametrize("key", ["season", "history"])
def test_looking_back_further_than_the_window_is_refused(here, key):
    [error] = [each for each in seqwright.check(config(FORECAST | {key: 48})).findings if each.severity == "error"]
    assert error.message == f"`{key}` is 48 rows, but the `window` has only 30"
    assert seqwright.check(config(FORECAST | {key: 48}, {"window": 48})).ok
