"""Classification metrics."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from seqwright.outputs.base import Metrics

SIGNS = {"accuracy": 1, "precision": 1, "recall": 1, "f1": 1}


def classification_metrics(predicted: Sequence[str], actual: Sequence[str], classes: Sequence[str]) -> Metrics:
    """Precision, recall and F1 are given per class, and as plain means over the classes where each is defined."""
    pairs, said, present = Counter(zip(actual, predicted, strict=True)), Counter(predicted), Counter(actual)
    detail, confusion = {}, {}
    for name in dict.fromkeys([*classes, *present]):
        right = pairs[name, name]
        detail[name] = {
            "precision": _ratio(right, said[name]),
            "recall": _ratio(right, present[name]),
            "f1": _ratio(2 * right, said[name] + present[name]),
            "examples": present[name],
        }
        confusion[name] = dict[str, int]()
    for (true, guess), count in sorted(pairs.items()):
        confusion[true][guess] = count

    means = {}
    for metric in ("precision", "recall", "f1"):
        defined = [value for row in detail.values() if (value := row[metric]) is not None]
        means[metric] = fmean(defined) if defined else None
    accuracy = _ratio(sum(pairs[name, name] for name in present), len(actual))
    return {"accuracy": accuracy, **means, "confusion": confusion, "columns": detail}


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
