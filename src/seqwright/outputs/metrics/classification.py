"""Classification metrics."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from seqwright.data import Array
from seqwright.outputs.base import Metrics

SIGNS = {"accuracy": 1, "precision": 1, "recall": 1, "f1": 1}


def classification_metrics(predicted: Array, actual: Array, classes: Sequence[str], binary: bool) -> Metrics:
    """From ids among `classes`. With `binary`, the second is the class to be found, as in DL4J and scikit-learn."""
    pairs, counts = np.unique(np.stack([actual, predicted], 1), axis=0, return_counts=True)
    confusion: dict[str, dict[str, int]] = {name: {} for name in classes}
    for (true, guess), count in zip(pairs.tolist(), counts.tolist(), strict=True):
        confusion[classes[true]][classes[guess]] = count
    right, said, present = (
        np.bincount(ids, minlength=len(classes)) for ids in (actual[actual == predicted], predicted, actual)
    )
    detail = _by_class(classes, right, said, present)
    means = _means([detail[classes[1]]] if binary else list(detail.values()))
    return {"accuracy": _ratio(right.sum(), len(actual)), **means, "confusion": confusion, "columns": detail}


def label_metrics(predicted: Array, actual: Array, classes: Sequence[str]) -> Metrics:
    """From (rows, classes) of booleans. A row is accurate only if its whole set is right."""
    detail = _by_class(classes, (predicted & actual).sum(0), predicted.sum(0), actual.sum(0))
    return {
        "accuracy": _ratio((predicted == actual).all(1).sum(), len(actual)),
        **_means(list(detail.values())),
        "columns": detail,
    }


def _by_class(classes: Sequence[str], right: Array, said: Array, present: Array) -> dict[str, Metrics]:
    return {
        name: {
            "precision": _ratio(right[index], said[index]),
            "recall": _ratio(right[index], present[index]),
            "f1": _ratio(2 * right[index], said[index] + present[index]),
            "examples": int(present[index]),
        }
        for index, name in enumerate(classes)
    }


def _means(rows: Sequence[Metrics]) -> Metrics:
    """Over the classes where each metric is defined."""
    defined = {name: [row[name] for row in rows if row[name] is not None] for name in ("precision", "recall", "f1")}
    return {name: fmean(values) if values else None for name, values in defined.items()}


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
