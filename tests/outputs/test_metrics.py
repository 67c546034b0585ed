"""Metrics on cases small enough to work out on paper, and the baselines on public data."""

import numpy as np
import pytest
from sklearn import metrics as sklearn

import seqwright
from seqwright.data import Scaler
from seqwright.outputs.metrics.classification import classification_metrics, label_metrics
from seqwright.outputs.metrics.regression import Errors, haversine_km
from seqwright.outputs.metrics.text import character_error_rate, word_error_rate
from seqwright.outputs.values import LeastSquares


def regression_metrics(predicted, actual, columns, blocks=1):
    errors = Errors(len(columns))
    for pair in zip(np.array_split(predicted, blocks), np.array_split(actual, blocks), strict=True):
        errors.add(*pair)
    return errors.metrics(columns)


def test_regression_metrics_are_per_column_and_skip_what_is_undefined():
    actual, predicted = np.array([[0.0, 5], [2, 5], [4, 5]]), np.array([[1.0, 5], [2, 6], [3, 7]])
    metrics = regression_metrics(predicted, actual, ["moves", "flat"])
    expected = {"mse": 2 / 3, "mae": 2 / 3, "rmse": (2 / 3) ** 0.5, "rse": 0.25, "correlation": 1, "r2": 0.75}
    assert metrics["columns"]["moves"] == pytest.approx(expected)
    assert np.isnan(metrics["columns"]["flat"]["r2"])
    assert (metrics["mse"], metrics["r2"]) == pytest.approx((7 / 6, 0.75))


def test_regression_metrics_agree_with_scikit_learn_in_any_blocks():
    random = np.random.default_rng(0)
    actual = random.normal([1e7, 0, 5], [1, 10, 0.1], (200, 3))
    predicted = actual + random.normal(0.3, 1, (200, 3))
    expected = {
        "mse": sklearn.mean_squared_error(actual, predicted),
        "mae": sklearn.mean_absolute_error(actual, predicted),
        "rmse": sklearn.root_mean_squared_error(actual, predicted),
        "r2": sklearn.r2_score(actual, predicted),
        "correlation": np.corrcoef(actual.T, predicted.T).diagonal(3).mean(),
    }
    metrics = regression_metrics(predicted, actual, "abc", blocks=7)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mse", "rse", "rmse", "r2"),
    [(0.228702, 1.0102771, 0.478228, -0.0102771), (0.0553713, 1.451098, 0.235311, -0.451098)],
)
def test_dl4js_regression_figures_follow_from_each_other(mse, rse, rmse, r2):
    actual = np.array([[1.0], [-1]]) * (mse / rse) ** 0.5
    metrics = regression_metrics(actual + mse**0.5, actual, ["y"])
    assert [metrics[name] for name in ("rse", "rmse", "r2")] == pytest.approx([rse, rmse, r2], abs=1e-6)


def test_haversine_measures_along_the_sphere():
    assert haversine_km(np.array([[0, 179.5]]), np.array([[0, -179.5]])) == pytest.approx(6371 * np.pi / 180)
    assert haversine_km(np.array([[90, 0]]), np.array([[0, 77]])) == pytest.approx(6371 * np.pi / 2)


def four(metrics):
    return [metrics[name] for name in ("accuracy", "precision", "recall", "f1")]


def test_classification_metrics_count_unseen_and_absent_classes():
    metrics = classification_metrics(
        np.array([0, 0, 1, 1, 1]), np.array([0, 1, 1, 1, 3]), ["a", "b", "never", "x"], False
    )
    assert metrics["confusion"] == {"a": {"a": 1}, "b": {"a": 1, "b": 2}, "never": {}, "x": {"b": 1}}
    assert metrics["columns"]["never"] == {"precision": None, "recall": None, "f1": None, "examples": 0}
    assert four(metrics) == pytest.approx([3 / 5, (1 / 2 + 2 / 3) / 2, (1 + 2 / 3 + 0) / 3, (2 / 3 + 2 / 3 + 0) / 3])


def test_two_classes_are_scored_as_in_dl4j():
    actual, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [12, 29, 4, 51], axis=1)
    assert four(classification_metrics(predicted, actual, "01", True)) == pytest.approx(
        [0.6562, 0.6375, 0.9273, 0.7556], abs=1e-4
    )


@pytest.mark.parametrize("kind", ["binary", "several", "sets"])
def test_classification_metrics_agree_with_scikit_learn(kind):
    random = np.random.default_rng(0)
    if kind == "sets":
        actual, predicted = random.random((2, 80, 3)) < [[[0.5, 0.2, 0.3]], [[0.5, 0.2, 0]]]
        metrics = label_metrics(predicted, actual, "abc")
    else:
        classes = 2 if kind == "binary" else 5
        actual, predicted = random.integers(classes, size=80), random.integers(min(classes, 4), size=80)
        metrics = classification_metrics(predicted, actual, "abcde"[:classes], kind == "binary")
    average = "binary" if kind == "binary" else "macro"
    scores = sklearn.precision_recall_fscore_support(actual, predicted, average=average, zero_division=np.nan)[:3]
    assert four(metrics) == pytest.approx([sklearn.accuracy_score(actual, predicted), *scores])


def test_error_rates_pool_their_edits():
    assert word_error_rate(["a  x c d", ""], ["a b c", "e"]) == 75
    assert character_error_rate(["ab  c"], ["ab cd"]) == 20
    assert word_error_rate(["a"], [""]) is None


def test_least_squares_recovers_a_rule_on_earlier_rows():
    inputs = [rows + 1000 for rows in np.random.default_rng(0).normal(size=(200, 9, 2))]
    targets = [(3 * rows[:, 0] - np.r_[rows[0, 1], rows[:-1, 1]])[:, None] for rows in inputs]
    np.testing.assert_allclose(
        LeastSquares.fit({"x": inputs}, targets, Scaler.fit(targets, 1), True).predict([inputs]), targets, atol=0.02
    )


def test_the_storm_baselines_are_those_computed_with_the_data(shared, here):
    data = {split: shared / "data/hurdat2" / f"{split}.csv" for split in ("train", "dev", "test")}
    output = {"type": "values", "columns": ["lat_24h", "lon_24h"], "relative_to": ["lat", "lon"]}
    config = {"data": data | {"group_by": "id"}, "inputs": {"track": {"type": "series"}}, "train": {"steps": 1}}
    model = seqwright.train(config | {"output": output | {"metrics": ["haversine_km"]}}, quiet=True)
    kilometres = {name: scores["haversine_km"] for name, scores in model.evaluate().baselines.items()}
    assert kilometres == pytest.approx({"mean": 2169.2, "last_value": 497.6, "least_squares": 202.2}, abs=0.06)
