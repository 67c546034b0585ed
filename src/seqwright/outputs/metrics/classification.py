"""These metrics score classes, sets of classes, and the entities that tags such as `B-PER` and `I-PER` mark."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean

import numpy as np

from seqwright.data import Array
from seqwright.outputs.base import Metrics

SIGNS = {"accuracy": 1, "precision": 1, "recall": 1, "f1": 1}
OUTSIDE = "O"  # the tag of a step that is in no entity

# A tag begins an entity, is inside one (or in its middle), ends one (or is its last), or is a single one (a unit).
_TAG = re.compile(r"(?P<role>[BIMELSU])(?:[-_](?P<kind>.+))?")
# These other spellings could be the names of plain classes, and so count only beside an `O`.
_OTHER_TAGS = (re.compile(r"(?P<kind>.+)[-_](?P<role>[BIMELSU])"), re.compile(r"(?P<role>[bimelsu])[-_](?P<kind>.+)"))
_FILLER = re.compile(r"[Oo]|X|\[\w+\]|<\w+>")  # `X` marks the later pieces of a word, and `[CLS]` is no word
_BEGINS, _ENDS = "BSU", "ELSU"
_NO_TYPE = "entity"  # that of the bare tags `B` and `I`

Entity = tuple[str, int, int]  # a type, its first step, and the step after its last


def classification_metrics(
    counts: Mapping[tuple[int, int], int], classes: Sequence[str], positive: int | None
) -> Metrics:
    """Score the `counts` of each true and predicted id among `classes`.

    Precision, recall and F1 are those of the class `positive`, or without one the means over all classes.
    """
    confusion: dict[str, dict[str, int]] = {name: {} for name in classes}
    right, said, present = np.zeros((3, len(classes)), np.int64)
    for (true, guess), count in sorted(counts.items()):
        confusion[classes[true]][classes[guess]] = count
        right[true] += count * (true == guess)
        said[guess] += count
        present[true] += count
    detail = _by_class(classes, right, said, present)
    means = _means(list(detail.values()) if positive is None else [detail[classes[positive]]])
    return {"accuracy": _ratio(right.sum(), present.sum()), **means, "confusion": confusion, "columns": detail}


def label_metrics(predicted: Array, actual: Array, classes: Sequence[str]) -> Metrics:
    """Score two arrays (rows, classes) of booleans. A row is accurate only if its whole set is right."""
    detail = _by_class(classes, (predicted & actual).sum(0), predicted.sum(0), actual.sum(0))
    return {
        "accuracy": _ratio((predicted == actual).all(1).sum(), len(actual)),
        **_means(list(detail.values())),
        "columns": detail,
    }


def mean_f1(sums: Array) -> float:
    """Score a tally that counts, for each class, twice what is right, and then all that is predicted or present."""
    doubled, either = sums.reshape(2, -1)
    return float(np.mean(doubled[either > 0] / either[either > 0])) if either.any() else np.nan


def are_entity_tags(classes: Sequence[str]) -> bool:
    """Return whether `classes` follow BIO or one of its relatives: IOB1, IO, BIOES, BILOU or BMES."""
    names = [name for name in classes if not _FILLER.fullmatch(name)]
    tags = list(filter(None, map(_role_and_type, names)))
    if len(tags) < len(names) or not (all(map(_TAG.fullmatch, names)) or OUTSIDE in map(str.upper, classes)):
        return False
    if all(len(name) > 1 for name in names):
        return any(role in "BI" for role, _ in tags)
    # Bare letters may well be classes of another kind, so they count only as a whole scheme.
    return set(classes) in ({*"BIO"}, {*"BIOES"}, {*"BILOU"}, {*"BMES"}, {*"BMESO"})


@lru_cache(maxsize=4096)
def _role_and_type(tag: str) -> tuple[str, str] | None:
    match = next(filter(None, (form.fullmatch(tag) for form in (_TAG, *_OTHER_TAGS))), None)
    return (match["role"].upper(), match["kind"] or _NO_TYPE) if match else None


def continues_entity(tag: str) -> bool:
    """Return whether `tag` goes on with an entity that an earlier one has begun."""
    return bool((parts := _role_and_type(tag)) and parts[0] not in _BEGINS)


def continuation_of(tag: str) -> str | None:
    """Return a tag that goes on with the entity of `tag`, if that is in one."""
    return f"I-{parts[1]}" if (parts := _role_and_type(tag)) else None


def entities(tags: Iterable[str]) -> set[Entity]:
    """Return the entities of one sequence. As in CoNLL's scorer, a tag that continues nothing begins one."""
    found: list[Entity] = []
    is_open = False
    for step, tag in enumerate(tags):
        if not (parts := _role_and_type(tag)):
            is_open = False
            continue
        role, kind = parts
        goes_on = is_open and role not in _BEGINS and found[-1][0] == kind
        found.append((kind, found.pop()[1] if goes_on else step, step + 1))
        is_open = role not in _ENDS
    return set(found)


class EntityCounts:
    """`EntityCounts` sums up the entities of each type. One is right only if its type and both its ends are."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._types = sorted({kind for name in classes for kind, _, _ in entities([name])})
        self._right, self._said, self._present = Counter[str](), Counter[str](), Counter[str]()

    def add(self, predicted: set[Entity], actual: set[Entity]) -> None:
        """Count the entities of one sequence."""
        for counts, found in ((self._right, predicted & actual), (self._said, predicted), (self._present, actual)):
            counts.update(kind for kind, _, _ in found)

    def metrics(self) -> Metrics:
        """Return precision, recall and F1 over all entities, and under `columns` those of each type."""
        types = list(dict.fromkeys([*self._types, *self._present]))
        counts = np.array([[each[kind] for kind in types] for each in (self._right, self._said, self._present)])
        overall = _by_class(["all"], *counts.sum(1, keepdims=True))
        return {**_means([overall["all"]]), "columns": _by_class(types, *counts)}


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
    """Return each metric's mean over the classes where it is defined."""
    defined = {name: [row[name] for row in rows if row[name] is not None] for name in ("precision", "recall", "f1")}
    return {name: fmean(values) if values else None for name, values in defined.items()}


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
