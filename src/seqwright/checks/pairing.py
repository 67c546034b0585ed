"""These checks find inputs and targets that do not belong together. Partners have related lengths, which shows it."""

from itertools import combinations

import numpy as np

from seqwright.data import Array, Split, Stored
from seqwright.findings import Code, Findings, counted

_BLOCK = 40  # examples
_FARTHEST = 20  # lines
_UNRELATED, _RELATED = 0.35, 0.7  # correlations of log lengths within a block
_MOST_BLOCKS_TRIED = 100
_LEAST_SPREAD = 0.05  # of log lengths; in a file sorted by length there is none


def check_line_alignment(split: Split, findings: Findings) -> None:
    """Note the place from which two parallel files are out of line."""
    for first, second in combinations(split.fields.values(), 2):
        if first.places.files != second.places.files and len(split) >= _BLOCK + 1:
            _note_slip(first, second, findings)


def _note_slip(first: Stored, second: Stored, findings: Findings) -> None:
    a, b = (np.log1p(field.lengths, dtype=np.float32) for field in (first, second))
    whole = len(a) // _BLOCK * _BLOCK
    in_line = _correlations(a[:whole].reshape(-1, _BLOCK), b[:whole].reshape(-1, _BLOCK))
    offsets = np.r_[-_FARTHEST:0, 1 : _FARTHEST + 1]
    for block in np.flatnonzero(in_line < _UNRELATED)[:_MOST_BLOCKS_TRIED].tolist():
        rows = block * _BLOCK + np.arange(_BLOCK)
        shifted = _correlations(a[None, rows], b.take(rows + offsets[:, None], mode="clip"))
        if np.max(shifted := np.nan_to_num(shifted)) > _RELATED:
            offset = int(offsets[shifted.argmax()])
            start = max(0, _first_slipped(a, b, rows, offset) + min(offset, 0))  # the lines before it have no partner
            lines = f"{counted(abs(offset), 'line')} {'later' if offset > 0 else 'earlier'}"
            fault = f"from about here on, each example matches the one {lines} in `{second.places[start].file}`"
            break
    else:
        if (block := _lasting_loss(in_line)) is None:
            return
        start = block * _BLOCK
        fault = f"from about here on, the examples no longer match those of `{second.places[start].file}`"
    help = "look in both files for a lost, split or extra line; a model learns little from pairs that do not belong"
    findings.add("note", Code.SLIPPED_LINES, f"by their lengths, {fault}", first.places[start], help)


def _correlations(a: Array, b: Array) -> Array:
    """Return the correlation of each pair of rows, or NaN where the lengths hardly vary."""
    a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    spreads = [np.where(each > _LEAST_SPREAD, each, np.nan) for each in (a.std(1), b.std(1))]
    return np.asarray((a * b).mean(1) / (spreads[0] * spreads[1]))


def _first_slipped(a: Array, b: Array, block: Array, offset: int) -> int:
    """Return the row, in or shortly before `block`, from which on `offset` explains the lengths best."""
    rows = np.arange(max(block[0] - 2 * _BLOCK, 0), block[-1] + 1)
    gaps = [b.take(rows + each, mode="clip") - a[rows] for each in (0, offset)]
    usual = np.median(gaps[1][-_BLOCK:])
    gains = np.abs(gaps[0] - usual) - np.abs(gaps[1] - usual)
    return int(rows[np.cumsum(gains[::-1])[::-1].argmax()])


def _lasting_loss(in_line: Array) -> int | None:
    """Return the first of five unrelated blocks in a row, in a file whose lengths were related before."""
    unrelated = np.convolve(in_line < _UNRELATED, np.ones(5))[: len(in_line)] == 5
    block = int(unrelated.argmax()) - 4
    return block if block >= 3 and np.median(np.nan_to_num(in_line[:block])) > _RELATED else None
