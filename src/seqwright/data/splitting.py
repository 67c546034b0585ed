"""Dividing the examples of one file among train, dev and test, before anything is fitted."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from seqwright.data.examples import Examples
from seqwright.data.field import OUTPUT
from seqwright.findings import Code, counted, refusal

ReadFields = Mapping[str, Examples[Any]]

PARTS = ("train", "dev", "test")
_MOST_SET_ASIDE = 5000  # examples; more would slow each evaluation, and tell little more


def set_aside(fields: ReadFields, share: float, kinds: Sequence[Hashable] | None) -> dict[str, ReadFields]:
    """Whole examples, evenly from each of their `kinds`. The seed is fixed, so that all runs share one dev set."""
    count = len(fields[OUTPUT])
    if count < 2:
        message = f"{counted(count, 'example')} cannot be split into train and dev"
        help = "check that the file holds several examples and, in a table, that `group_by` tells them apart"
        raise refusal(Code.NO_EXAMPLES, message, fields[OUTPUT].places.whole, help)
    held = min(max(round(share * count), 1), count - 1, _MOST_SET_ASIDE)
    order = np.random.default_rng(0).permutation(count)
    if kinds is not None:
        # By how much of its kind would be gone, so that the last example of a kind is the last to go.
        _, numbers, sizes = np.unique(np.array(kinds)[order], return_inverse=True, return_counts=True)
        ranks = np.argsort(np.argsort(numbers, kind="stable")) - (np.cumsum(sizes) - sizes)[numbers]
        order = order[np.argsort((ranks + 1) / sizes[numbers], kind="stable")]
    parts = {"train": np.sort(order[held:]), "dev": np.sort(order[:held])}
    return {part: {name: field.take(indices) for name, field in fields.items()} for part, indices in parts.items()}


def by_examples(fields: ReadFields, sizes: Sequence[float]) -> dict[str, ReadFields]:
    """In the file's order."""
    spans = _spans(sizes, len(fields[OUTPUT]), "example", fields[OUTPUT].places.whole.file)
    return {
        part: {name: field.take(np.arange(*span)) for name, field in fields.items()} for part, span in spans.items()
    }


def by_time(fields: ReadFields, sizes: Sequence[float], lead: int, fewest: int = 0) -> dict[str, ReadFields]:
    """Each sequence in its own time. A part's inputs may reach `lead` rows back, but its targets are its own.

    The dev part takes rows from the training part until it has the `fewest`.
    """
    targets = fields[OUTPUT]
    spans = [_spans(sizes, len(rows), "row", str(targets.places[index])) for index, rows in enumerate(targets.items)]
    for own in spans:
        start = min(own["dev"][0], max(own["dev"][1] - fewest, 0))
        own.update(train=(0, start), dev=(start, own["dev"][1]))

    def cut(field: Examples[Any], part: str) -> Examples[Any]:
        pairs = zip(field.items, (own[part] for own in spans), strict=True)
        return replace(field, items=[rows[max(start - lead, 0) : stop] for rows, (start, stop) in pairs])

    return {part: {name: cut(field, part) for name, field in fields.items()} for part in spans[0]}


def _spans(sizes: Sequence[float], total: int, unit: str, where: str) -> dict[str, tuple[int, int]]:
    are_shares = max(sizes) < 1
    ends = [round(end * total if are_shares else end) for end in np.cumsum([0, *sizes]).tolist()]
    if ends[-1] > total or (unit == "example" and not np.diff(ends).all()):
        message = f"`{where}` has {counted(total, unit)}, which cannot be split into {np.diff(ends).tolist()}"
        raise refusal(
            Code.NO_EXAMPLES, message, ("data", "split"), "write shares, as in `[0.7, 0.1, 0.2]`, or add data"
        )
    return dict(zip(PARTS, pairwise(ends), strict=False))
