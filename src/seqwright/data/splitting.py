"""This module divides the examples of one file among train, dev and test, before anything is fitted."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from seqwright.data.examples import Examples, Indices
from seqwright.data.field import OUTPUT
from seqwright.data.lazy import Mapped, narrowed
from seqwright.data.memmap import Array
from seqwright.data.overlap import Overlaps
from seqwright.findings import Code, Location, counted, refusal

ReadFields = Mapping[str, Examples[Any]]

PARTS = ("train", "dev", "test")
_MOST_SET_ASIDE = 5000  # examples; more would slow each evaluation, and tell little more
_MOST_CANDIDATES = 2**22


def set_aside(
    fields: ReadFields, share: float, strata: Sequence[Hashable] | None, subjects: Indices | None = None
) -> dict[str, ReadFields]:
    """Hold whole examples out, evenly from each of their `strata`, and whole `subjects` if that is possible.

    The seed is fixed, so that all runs share one dev set.
    """
    count = len(fields[OUTPUT])
    if count < 2:
        message = f"{counted(count, 'example')} cannot be split into train and dev"
        help = "check that the file holds several examples and, in a table, that `group_by` tells them apart"
        raise refusal(Code.NO_EXAMPLES, message, fields[OUTPUT].places.whole, help)
    wanted = _dev_size(share, count)
    classes = None if strata is None else _numbered(strata)
    is_held = np.zeros(count, np.bool_) if subjects is None else _held_subjects(subjects, classes, wanted)
    if not is_held.any():
        is_held[_shuffled(count, classes)[:wanted]] = True
    return _train_and_dev(fields, np.flatnonzero(~is_held), np.flatnonzero(is_held))


def set_aside_windows(
    fields: ReadFields, share: float, strata: Sequence[Hashable] | None, overlaps: Overlaps
) -> dict[str, ReadFields] | None:
    """Hold out windows that share no row with the others: whole series if they are small, or else the end of each.

    Return None if that would cost training half of its examples, or a class.
    """
    count, sizes = len(overlaps.series), np.bincount(overlaps.series)
    wanted = _dev_size(share, count)
    if np.median(sizes[overlaps.series]) <= wanted:
        return set_aside(fields, share, strata, overlaps.series)
    train, dev = overlaps.split_ends(wanted)
    classes = np.zeros(count, np.int8) if strata is None else _numbered(strata)
    if 2 * len(train) < count or len(np.unique(classes[train])) <= classes.max():
        return None
    return _train_and_dev(fields, train, dev)


def _dev_size(share: float, count: int) -> int:
    return min(max(round(share * count), 1), count - 1, _MOST_SET_ASIDE)


def _train_and_dev(fields: ReadFields, train: Indices, dev: Indices) -> dict[str, ReadFields]:
    parts = {"train": narrowed(train), "dev": dev}
    return {part: {name: field.take(indices) for name, field in fields.items()} for part, indices in parts.items()}


def _numbered(strata: Sequence[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return narrowed(np.fromiter((numbers.setdefault(each, len(numbers)) for each in strata), np.int32, len(strata)))


def _shuffled(count: int, classes: Array | None) -> Indices:
    """Order candidates at random, and then by how much of their class would be gone: its last one is the last to go."""
    order = np.random.default_rng(0).permutation(count)
    if classes is None:
        return order
    sizes = np.bincount(classes)
    # In a large corpus, the first of a random order hold all that can be drawn.
    order = order[:_MOST_CANDIDATES]
    own = classes[order]
    drawn = np.bincount(own, minlength=len(sizes))
    ranks = np.argsort(np.argsort(own, kind="stable")) - (np.cumsum(drawn) - drawn)[own]
    return order[np.argsort((ranks + 1) / sizes[own], kind="stable")]


def _held_subjects(subjects: Indices, classes: Array | None, wanted: int) -> Array:
    """Mark the examples of as many subjects as come closest to the `wanted` number. Training keeps every class."""
    order, sizes = np.argsort(subjects, kind="stable"), np.bincount(subjects)
    starts = np.cumsum(sizes) - sizes
    labels = np.zeros(len(subjects), np.int8) if classes is None else classes
    left, is_chosen, held = np.bincount(labels), np.zeros(len(sizes), np.bool_), 0
    candidates = _shuffled(len(sizes), labels[order[starts]]).tolist()
    # If each is too large, the smallest must do, unless it would take half of the data.
    for tolerance, among in ((2 * wanted, candidates), (len(subjects), sorted(candidates, key=sizes.__getitem__))):
        for subject in among:
            if held >= wanted or (held and tolerance > 2 * wanted):
                break
            if 2 * held + sizes[subject] >= tolerance or 2 * sizes[subject] >= len(subjects):
                continue
            own, counts = np.unique(labels[order[starts[subject] :][: sizes[subject]]], return_counts=True)
            if not is_chosen[subject] and (left[own] > counts).all():
                left[own] -= counts
                is_chosen[subject], held = True, held + sizes[subject]
    return np.asarray(is_chosen[subjects])


def by_examples(fields: ReadFields, sizes: Sequence[float]) -> dict[str, ReadFields]:
    """Divide whole examples, in the order of the file."""
    spans = _spans(sizes, len(fields[OUTPUT]), "example", lambda: fields[OUTPUT].places.whole)
    return {
        part: {name: field.take(np.arange(*span)) for name, field in fields.items()} for part, span in spans.items()
    }


def by_time(fields: ReadFields, sizes: Sequence[float], lead: int, fewest: int = 0) -> dict[str, ReadFields]:
    """Divide each sequence in its own time. A part's inputs may reach `lead` rows back, but its targets are its own.

    The dev part takes rows from the training part until it has the `fewest`.
    """
    targets = fields[OUTPUT]
    spans = [
        _spans(sizes, rows, "row", partial(targets.places.__getitem__, index))
        for index, rows in enumerate(map(len, targets.items))
    ]
    for own in spans:
        start = min(own["dev"][0], max(own["dev"][1] - fewest, 0))
        own.update(train=(0, start), dev=(start, own["dev"][1]))

    def cut(field: Examples[Any], part: str) -> Examples[Any]:
        slices = [slice(max(start - lead, 0), stop) for start, stop in (own[part] for own in spans)]
        return replace(field, items=Mapped(getitem, field.items, slices))

    return {part: {name: cut(field, part) for name, field in fields.items()} for part in spans[0]}


def by_origin(
    fields: ReadFields, sizes: Sequence[float], fewest: int, shortest: int, kept_back: int = 0
) -> dict[str, ReadFields]:
    """Divide each sequence in its own time, as for a forecast: a later part has all earlier rows as its history.

    The last rows that are `kept_back` are the test part. Dev has at least the `fewest` rows, as far as that leaves
    training the `shortest` history, or half of a sequence.
    """
    targets, bounds = fields[OUTPUT], []
    for index, rows in enumerate(map(len, targets.items)):
        spans = _spans(sizes, max(rows - kept_back, 0), "row", partial(targets.places.__getitem__, index))
        start, stop = spans["dev"]
        start = max(min(start, stop - fewest), min(shortest, (stop + 1) // 2))
        bounds.append([0, start, stop, spans.get("test", (0, rows))[1]])
    edges = np.array(bounds, np.int64).T

    def cut(field: Examples[Any], start: Indices, stop: Indices) -> Examples[Any]:
        return replace(field, items=Mapped(getitem, field.items, list(map(slice, stop.tolist()))), leads=start)

    parts = zip(PARTS[: len(sizes) + bool(kept_back)], pairwise(edges), strict=False)
    return {part: {name: cut(field, *span) for name, field in fields.items()} for part, span in parts}


def _spans(sizes: Sequence[float], total: int, unit: str, where: Callable[[], Location]) -> dict[str, tuple[int, int]]:
    are_shares = max(sizes) < 1
    ends = [round(end * total if are_shares else end) for end in np.cumsum([0, *sizes]).tolist()]
    if ends[-1] > total or (unit == "example" and not np.diff(ends).all()):
        message = f"`{where()}` has {counted(total, unit)}, which cannot be split into {np.diff(ends).tolist()}"
        raise refusal(
            Code.NO_EXAMPLES, message, ("data", "split"), "write shares, as in `[0.7, 0.1, 0.2]`, or add data"
        )
    return dict(zip(PARTS, pairwise(ends), strict=False))
