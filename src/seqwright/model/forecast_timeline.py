"""A forecast's data is one stretch of time: a file may go on where training ended, or repeat what was trained on."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Array, Examples, Field
from seqwright.data.lazy import Chosen, Mapped
from seqwright.data.settings import OpenPart
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Findings, counted

_NEXT = 1.5  # steps; a later first row leaves a gap after the earlier data
_WEEKEND = 3 * 86_400


def after_history(
    kinds: Mapping[str, Field[Any, Any]],
    earlier: tuple[Sequence[OpenPart], ReadFields],
    later: tuple[Sequence[OpenPart], ReadFields],
    horizon: int,
    findings: Findings,
) -> ReadFields:
    """Put each `earlier` sequence before the `later` one that goes on from it, as its history.

    That one has the same id and starts with the next time; or, without times, it holds no more than a `horizon`.
    """
    (earlier_files, history), (later_files, fields) = earlier, later
    before, after = _extents(earlier_files), _extents(later_files)
    places = {name: index for index, name in enumerate(_names(history[OUTPUT]))}
    partners = np.array([places.get(name, -1) for name in _names(fields[OUTPUT])])
    is_short = np.fromiter(map(len, fields[OUTPUT].items), np.int64) <= horizon
    if before is not None and after is not None:
        frequency, gaps = earlier_files[0][OUTPUT].frequency, after[:, 0] - before[partners, 1]
        longest = max(_NEXT * frequency.step, _WEEKEND * (frequency.step == _WEEKEND / 3)) if frequency else np.inf
        goes_on = (gaps > 0) & (gaps <= longest)
        if len(apart := np.flatnonzero((partners >= 0) & (gaps > longest) & is_short)):
            message = "this sequence starts after a gap, so the earlier file does not serve as its history"
            help = "add the rows between the two, or give the history and these rows in one file"
            at = fields[OUTPUT].places[int(apart[0])]
            findings.add("warning", Code.TIME_GAP, message, at, help, cause="history", times=len(apart))
    else:
        goes_on = is_short
    if not (goes_on := goes_on & (partners >= 0)).any():
        return fields
    leads = np.fromiter(map(len, history[OUTPUT].items), np.int64)[partners] * goes_on

    def joined(name: str) -> Examples[Any]:
        def join(first: Any, second: Any, lead: int) -> Any:
            return kinds[name].continued(first, second) if lead else second

        pasts = Chosen(history[name].items, np.maximum(partners, 0))
        return replace(fields[name], items=Mapped(join, pasts, fields[name].items, leads.tolist()), leads=leads)

    return {name: joined(name) for name in fields}


def _extents(files: Sequence[OpenPart]) -> Array | None:
    extents = [part[OUTPUT].extents for part in files]
    return (
        None if any(each is None for each in extents) else np.concatenate([own for own in extents if own is not None])
    )


def _names(examples: Examples[Any]) -> list[str]:
    return list(examples.ids) if examples.ids is not None else list(map(str, range(len(examples))))


def _key(name: str) -> str:
    """A model file holds no id of its training data."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _checksum(row: Array) -> int:
    return zlib.crc32(np.nan_to_num(row).tobytes())


def seen_rows(files: Sequence[OpenPart], seen: Examples[Array], are_whole: bool) -> dict[str, tuple[float, int]]:
    """Return the time or the number, and a checksum, of the last row of each sequence that a run has `seen`."""
    lasts = [(len(rows), _checksum(rows[-1:])) for rows in seen.items]
    counts = np.array([count for count, _ in lasts])
    if (extents := _extents(files)) is None:
        ends = counts - 1
    else:
        ends = (
            extents[:, 1]
            if are_whole
            else [times[max(count - 1, 0)] for times, count in zip(_times(files), counts, strict=True)]
        )
    return {_key(name): (float(end), own) for name, end, (_, own) in zip(_names(seen), ends, lasts, strict=True)}


def _times(files: Sequence[OpenPart]) -> list[Array]:
    """Return the times of each sequence's rows, or else their numbers."""
    found = []
    for file in (part[OUTPUT] for part in files):
        spans = map(file.past_span, range(len(file.groups)))
        found += [file.times.values[own] if file.times else np.arange(own.stop - own.start) for own in spans]
    return found


def without_seen_targets(
    files: Sequence[OpenPart], fields: ReadFields, seen: Mapping[str, tuple[float, int]], findings: Findings
) -> ReadFields:
    """Make the rows that a model has `seen` mere history. If there are no others, they stay, with a note."""
    targets, has_times = fields[OUTPUT], _extents(files) is not None
    counts, lengths = np.zeros((2, len(targets)), np.int64)
    for index, (name, times, rows) in enumerate(zip(_names(targets), _times(files), targets.items, strict=True)):
        end, checksum = seen.get(_key(name), (-np.inf, 0))
        count, lengths[index] = int(np.searchsorted(times, end, side="right")), len(rows)
        if count:
            # Another series may have the same name and times. One that stops earlier cannot be told from ours.
            is_ours = _checksum(rows[count - 1 : count]) == checksum if times[count - 1] == end else has_times
            counts[index] = count * is_ours
    if not counts.any():
        return fields
    at = targets.places.whole
    if (counts == lengths).all():
        message = "the model has been trained or chosen on all these rows, so the scores will flatter it"
        findings.add("note", Code.REPEATED_EXAMPLES, message, at, "for a fair score, give later rows or run `backtest`")
        return fields
    message = (
        f"only the {counted(int((lengths - counts).sum()), 'new row')} here are scored; the model has been trained or "
        f"chosen on the other {counts.sum():,}, which serve as their history"
    )
    findings.add("note", Code.REPEATED_EXAMPLES, message, at)
    return {name: replace(examples, leads=counts) for name, examples in fields.items()}
