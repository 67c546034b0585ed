"""This module matches the names of columns, classes and examples, however they are written."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from seqwright.data.examples import Places
from seqwright.findings import Code, Findings, quoted

_DECIMAL = re.compile(r"([+-]?)0*([0-9]+?)(?:\.([0-9]*?)0*)?")
_LONGEST_NUMBER = 32  # characters
_ROUNDED = re.compile(r"[1-9]\.[0-9]{1,5}E\+[1-9][0-9]")  # how a spreadsheet saves twelve digits or more


def column_key(name: str) -> str:
    """Return one key for `wind_speed`, `Wind Speed` and the `# wind_speed` that NumPy writes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").lstrip("# ").split()) or name


def are_counted(columns: Collection[str]) -> bool:
    """Tell whether there are some columns, and all are named as in a file without a header."""
    return bool(columns) and all(re.fullmatch(r"c\d+", name) for name in columns)


def label_key(label: str) -> str:
    """Return one key for `1` and `1.0`, as a column of whole numbers becomes floats wherever it has a gap."""
    return whole[1] if (whole := re.fullmatch(r"([+-]?[0-9]+)\.0+", label)) else label


def resaved(label: str) -> str:
    """Return one key for a label and what a spreadsheet makes of it: `007` and `7`, or `true` and `TRUE`."""
    if len(label) <= _LONGEST_NUMBER and (number := _DECIMAL.fullmatch(label)):
        return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}".rstrip(".")
    return {"true": "1", "false": "0"}.get(label.lower(), label)


class Labels:
    """`Labels` look up those that training has seen."""

    def __init__(self, known: Sequence[str]) -> None:
        self._exact = {label_key(label): index for index, label in enumerate(known)}
        # Where both `01` and `001` are known, `1` is neither.
        counts = Counter(map(resaved, known))
        self._resaved = {key: index for index, label in enumerate(known) if counts[key := resaved(label)] == 1}

    def find(self, label: str, default: int = -1) -> int:
        found = self._exact.get(label_key(label))
        return self._resaved.get(resaved(label), default) if found is None else found


def note_lookalikes(labels: Sequence[str], places: Places, findings: Findings) -> None:
    """Note labels that differ only as a slip of the hand would. They stay apart: `us` and `US` may well be two."""
    counts, alike = Counter(labels), defaultdict[str, dict[str, str]](dict)
    for label, _ in counts.most_common():
        if not (len(label) == 1 and label.isalpha()):  # for single letters, case is apt to be the point
            key = resaved(unicodedata.normalize("NFKC", label).casefold().removesuffix("."))
            alike[key].setdefault(label_key(label), label)
    if pairs := [list(forms.values())[:2] for key, forms in alike.items() if key and len(forms) > 1]:
        usual, rare = pairs[0]
        message = f"{quoted(rare)} and {quoted(usual)} look alike, but count as two"
        at, help = (
            places[next(index for index, label in enumerate(labels) if label == rare)],
            "if they are the same, write them alike",
        )
        findings.add("note", Code.SIMILAR_LABELS, message, at, help, cause=places.name, times=len(pairs))


def warn_of_rounded_ids(ids: Sequence[str], places: Places, findings: Findings) -> None:
    if rounded := [index for index, name in enumerate(ids) if _ROUNDED.fullmatch(name)]:
        message = f"a spreadsheet has rounded the id {quoted(ids[rounded[0]])}, so several sequences may now share it"
        help = "export the data again, with this column formatted as text"
        at = places[rounded[0]]
        findings.add("warning", Code.LOST_PRECISION, message, at, help, cause=places.name, times=len(rounded))
