"""Numbers as people write them: with a decimal point or comma, and with marks between the thousands."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")

_MINUS = "[\u2212\u2013]"  # the typographic sign, and the dash that word processors put in its place
_GAPS = " \u00a0\u202f\u2009'\u2019"  # these part thousands whatever the decimal mark
_OTHER = {".": ",", ",": "."}
# Wider than a number, so that `(36.4)` or `12%` is reported as a faulty number and not passed over as text.
_LOOKS_NUMERIC = f"^[(+$€£\u2212\u2013-]{{0,2}}[0-9.,{_GAPS}]*[0-9][.,]?([eE][+-]?[0-9]+)? ?[)%€-]?$"
_DOTTED_DATE = r"^\d{1,4}\.\d{1,2}\.\d{1,4}$"


def _plain(mark: str) -> str:
    return rf"^[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?$"


def _grouped(mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}(([{_OTHER[mark]}]\d{{3}})+|([{_GAPS}]\d{{3}})+)([{mark}]\d*)?$"


@dataclass(frozen=True)
class Numerals:
    """A column of cells, read with one decimal mark."""

    mark: str
    values: NDArray[np.float64]  # NaN where a cell is no number
    grouped: NDArray[np.bool_]  # the cells whose thousands are parted
    doubtful: NDArray[np.bool_]  # those such as `1,234`, if nothing in the table tells what their mark is

    @classmethod
    def if_plain(cls, cells: pa.ChunkedArray) -> Self | None:
        """The quick way, for cells that are all written as a program would."""
        if not matching(cells, _plain(".")).all():
            return None
        none = np.zeros(len(cells), np.bool_)
        return cls(".", pc.cast(cells, pa.float64()).to_numpy(), none, none)

    @classmethod
    def read(cls, cells: pa.ChunkedArray, delimiter: str, mark: str | None, marks_beside: Collection[str]) -> Self:
        """Unless the `mark` is known, the cells themselves decide it; failing that, the marks of the other columns."""
        cells = _with_plain_signs(cells)
        readable = {each: _readable(cells, each) for each in _OTHER}
        mark, doubtful = mark or _proven_mark(readable), np.zeros(len(cells), np.bool_)
        if mark is None:
            has_point, has_comma = (readable["."] & matching(cells, f"[{each}]") for each in ".,")
            # Among commas, a point is always a decimal point. Semicolons are the choice of those who write otherwise.
            if len(marks_beside) == 1 and (delimiter != "," or has_comma.any()):
                [mark] = marks_beside
            else:
                is_in_doubt = delimiter == ";" or (delimiter != "," and "," in marks_beside)
                mark, doubtful = ".", has_comma | (has_point & is_in_doubt)
        if (grouped := readable[mark] & ~matching(cells, _plain(mark))).any():
            cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_GAPS}]", "")
        digits = pc.if_else(readable[mark], pc.replace_substring(cells, ",", "."), "nan")
        return cls(mark, pc.cast(digits, pa.float64()).to_numpy(), grouped, doubtful)


def decimal_mark(cells: pa.ChunkedArray) -> str | None:
    """That of a numeric column, if some of its numbers can be read in only one way."""
    if not is_numeric_column(cells):
        return None
    cells = _with_plain_signs(cells)
    return _proven_mark({mark: _readable(cells, mark) for mark in _OTHER})


def _proven_mark(readable: Mapping[str, NDArray[np.bool_]]) -> str | None:
    points, commas = ((readable[mark] & ~readable[other]).sum() for mark, other in _OTHER.items())
    return "," if commas > points else "." if points else None


def is_numeric(cell: str) -> bool:
    return bool(re.match(_LOOKS_NUMERIC, cell))


def is_numeric_column(cells: pa.ChunkedArray) -> bool:
    """Whether it holds mostly numbers: a few bad cells are a fault to report, not a sign of text."""
    return bool(2 * (matching(cells, _LOOKS_NUMERIC) & ~matching(cells, _DOTTED_DATE)).sum() > (~missing(cells)).sum())


def matching(cells: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern), np.bool_)


def missing(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), np.bool_)


def _readable(cells: pa.ChunkedArray, mark: str) -> NDArray[np.bool_]:
    return matching(cells, f"{_plain(mark)}|{_grouped(mark)}")


def _with_plain_signs(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if matching(cells, f"(?i)^({_MINUS}|true$|false$)").any():
        for pattern, plain in ((f"^{_MINUS}", "-"), ("(?i)^true$", "1"), ("(?i)^false$", "0")):
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


_FEWEST_OTHERS = 20  # rows
# Nines are suspect once they are farther from the other numbers than those are spread. Any other value must be so many
# times as far, from numbers that vary enough to show their range.
_FAR = 10
_FEWEST_DIFFERENT = 10


def sentinels(values: NDArray[np.float64]) -> list[float]:
    """The lowest and the highest of a column, if they repeat far outside the rest. Never 0, which sparse data holds."""
    known = values[np.abs(values) <= np.finfo(np.float32).max]  # any other has a finding of its own
    low, high = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
    others = known[(known > low) & (known < high)]
    if len(others) < _FEWEST_OTHERS or not (spread := np.ptp(others)):
        return []

    def is_far(value: float, gap: float) -> bool:
        if re.fullmatch(r"-?99+(\.9+)?", f"{value:.15g}"):
            return bool(gap > spread)
        return bool(gap > _FAR * spread) and len(np.unique(others)) >= _FEWEST_DIFFERENT

    ends = ((low, others.min() - low), (high, high - others.max()))
    return [value for value, gap in ends if value and is_far(value, gap) and (known == value).sum() > 1]
