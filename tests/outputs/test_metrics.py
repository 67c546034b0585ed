"""Metrics on cases small enough to work out on paper, and the baselines on public data."""

import numpy as np
import pytest

import seqwright
from seqwright.outputs.classes.metrics import classification_metrics
from seqwright.outputs.values.least_squares import LeastSquares
from seqwright.outputs.values.metrics import haversine_km, regression_metrics
from seqwright.outputs.written import character_error_rate, word_error_rate


def test_regression_metrics_are_per_column_and_skip_what_is_undefined():
    actual, predicted = np.array([[0.0, 5], [2, 5], [4, 5]]), np.array([[1.0, 5], [2, 6], [3, 7]])
    metrics = regression_metrics(predicted, actual, ["moves", "flat"])
    expected = {"mse": 2 / 3, "mae": 2 / 3, "rmse": (2 / 3) ** 0.5, "rse": 0.25, "correlation": 1, "r2": 0.75}
    assert metrics["columns"]["moves"] == pytest.approx(expected)
    assert np.isnan(metrics["columns"]["flat"]["r2"])
    assert (metrics["mse"], metrics["r2"]) == pytest.approx((7 / 6, 0.75))


def test_haversine_measures_along_the_sphere():
    assert haversine_km(np.array([[0, 179.5]]), np.array([[0, -179.5]])) == pytest.approx(6371 * np.pi / 180)
    assert haversine_km(np.array([[90, 0]]), np.array([[0, 77]])) == pytest.approx(6371 * np.pi / 2)


def test_classification_metrics_count_unseen_and_absent_classes():
    metrics = classification_metrics(list("aabbb"), list("abbbx"), ["a", "b", "never"])
    assert metrics["confusion"] == {"a": {"a": 1}, "b": {"a": 1, "b": 2}, "never": {}, "x": {"b": 1}}
    assert metrics["columns"]["never"] == {"precision": None, "recall": None, "f1": None, "examples": 0}
    expected = 3 / 5, (1 / 2 + 2 / 3) / 2, (1 + 2 / 3 + 0) / 3, (2 / 3 + 2 / 3 + 0) / 3
    assert [metrics[name] for name in ("accuracy", "precision", "recall", "f1")] == pytest.approx(expected)


def test_error_rates_pool_their_edits():
    assert word_error_rate(["a  x c d", ""], ["a b c", "e"]) == 75
    assert character_error_rate(["ab  c"], ["ab cd"]) == 20
    assert word_error_rate(["a"], [""]) is None


def test_least_squares_recovers_a_rule_on_earlier_rows():
    inputs = [rows + 1000 for rows in np.random.default_rng(0).normal(size=(200, 9, 2))]
    targets = [(3 * rows[:, 0] - np.r_[rows[0, 1], rows[:-1, 1]])[:, None] for rows in inputs]
    np.testing.assert_allclose(LeastSquares.fit({"x": inputs}, targets, True).predict([inputs]), targets, atol=0.02)


def test_the_storm_baselines_are_those_computed_with_the_data(shared, here):
    data = {split: shared / "data/hurdat2" / f"{split}.csv" for split in ("train", "dev", "test")}
    output = {"type": "values", "columns": ["lat_24h", "lon_24h"], "relative_to": ["lat", "lon"]}
    config = {"data": data | {"group_by": "id"}, "inputs": {"track": {"type": "series"}}, "train": {"steps": 1}}
    model = seqwright.train(config | {"output": output | {"metrics": ["haversine_km"]}}, quiet=True)
    kilometres = {name: scores["haversine_km"] for name, scores in model.evaluate().baselines.items()}
    assert kilometres == pytest.approx({"mean": 2169.2, "last_value": 497.6, "least_squares": 202.2}, abs=0.06)
