"""The parser turns the text of an `.arch` file into lines of checked numbers."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from seqwright.arch import grammar
from seqwright.arch.grammar import SLOTS, Slot
from seqwright.files import LARGEST_SETTINGS, read_text
from seqwright.findings import (
    Code,
    Edit,
    Finding,
    Location,
    RefusedError,
    Severity,
    counted,
    listed,
    quoted,
    refusal,
    suggestion,
)

# For a placeholder whose number is unknown. A file is read once with each, and what the two passes agree on holds for
# any number. Both have many divisors.
STAND_INS = 5040, 7920


class Faults:
    """`Faults` collects the findings of one pass over a file.

    Those that share a code and a `cause` become one, which counts the places and mends them all.
    """

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[Location, Finding]] = {}
        self.errors = 0  # so far, repeated ones included

    def add(
        self,
        severity: Severity,
        code: Code,
        message: str,
        at: Location,
        help: str | None,
        *,
        fix: Edit | None = None,
        cause: Hashable = None,
    ) -> None:
        # A repeated block passes its lines several times, and each is reported once.
        places = self._groups.setdefault((code, cause or (at, message)), {})
        places.setdefault(at, Finding(severity, code, message, at, help, fix))
        self.errors += severity == "error"

    def __iter__(self) -> Iterator[Finding]:
        merged = (_merged(*places.values()) for places in self._groups.values())
        return iter(sorted(merged, key=lambda finding: finding.line or 0))


def agreed(first: Faults, second: Faults) -> list[Finding]:
    """Return the findings that two passes have in common."""
    others = set(second)
    return [finding for finding in first if finding in others]


def _merged(first: Finding, *others: Finding) -> Finding:
    if not others:
        return first
    edits = tuple(other.fix for other in others if isinstance(other.fix, Edit))
    fix = replace(first.fix, also=edits) if isinstance(first.fix, Edit) else None
    return replace(first, message=f"{first.message} (and {len(others):,} more like it)", fix=fix)


MOST_LAYERS = 2000

# wav2letter reads the longest number that a word starts with.
_WHOLE = re.compile(r"[-+]?[0-9]+")
_REAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_PLACEHOLDER = re.compile("NFEAT|NLABEL", re.IGNORECASE | re.ASCII)
_LOOKS_LIKE_A_LAYER = re.compile(r"\s*([A-Za-z][A-Za-z0-9]*)(\s[^:=]*)?")
_KNOWN = {*SLOTS, *grammar.EMBEDDINGS, *grammar.NOT_PUBLIC, *grammar.SPELLED_OUT}


class Word(NamedTuple):
    text: str
    at: Location


@dataclass(frozen=True)
class Row:
    """A `Row` holds the words of a line that is neither blank nor a comment."""

    words: list[Word]
    comment: Location | None  # after the words
    end: Location  # the empty span at the end of the line

    def mentions(self, placeholder: str) -> bool:
        return any(placeholder in word.text.upper() for word in self.words)


@dataclass
class Line:
    """A `Line` is a row with its token and its numbers."""

    token: str  # empty if unknown
    row: Row
    words: dict[str, Word] = field(default_factory=dict)  # by slot, those that are written
    values: dict[str, float] = field(default_factory=dict)  # by slot, defaults included
    weight_norm: bool = False
    readable: bool = True  # if not, its faults are reported and its effect is unknown
    exact: bool = True  # if not, a spare stands in for a faulty value

    def __getitem__(self, slot: str) -> int:
        return int(self.values[slot])

    @property
    def axes(self) -> list[int]:
        return [self[slot] for slot in self.words if slot.startswith("axis")]

    def at(self, slot: str | None = None) -> Location:
        """Return where a slot is written, or else the whole line."""
        return self.words[slot].at if slot in self.words else spanning(self.row.words)


def spanning(words: list[Word]) -> Location:
    """Return the location from the first of these `words` to the last."""
    first, last = words[0].at, words[-1].at
    assert first.span and last.span
    return replace(first, span=(first.span[0], last.span[1]))


def is_arch(path: Path) -> bool:
    """Return whether most of the file's first lines start with a token, whatever faults they have."""
    try:
        if not path.is_file():  # to read a pipe would empty it
            return False
        with path.open("rb") as file:
            start = file.read(2**16)
    except OSError:
        return False
    # Without its NUL bytes UTF-16 is told too, and can then be refused as such.
    text = start.replace(b"\0", b"").decode("utf-8-sig", "ignore")
    lines = [code for line in text.splitlines() if (code := line.partition("#")[0]).strip()]
    matches = [match for line in lines if (match := _LOOKS_LIKE_A_LAYER.fullmatch(line))]
    layers = [match for match in matches if match[1].upper() in _KNOWN]
    return 2 * len(layers) >= len(lines) and any(re.search("[0-9]|NFEAT|NLABEL", m[2] or "") for m in layers)


def read_rows(path: Path) -> list[Row]:
    """Split the file into words. A file that cannot be an acoustic model's is refused."""
    file = Location.of(path).file
    rows: list[Row] = []
    for number, text in enumerate(re.split("[\r\n]", read_text(path, LARGEST_SETTINGS)), 1):
        code, mark, _ = text.partition("#")
        if not code.strip():
            continue
        if len(rows) == MOST_LAYERS or len(code) > 1000:
            message = f"an `.arch` file may have {MOST_LAYERS:,} layers of 1,000 characters at most"
            raise refusal(Code.NOT_SUPPORTED, message, Location(file, number), "check that this is the right file")
        words = [Word(match[0], Location(file, number, match.span())) for match in re.finditer(r"\S+", code)]
        comment = Location(file, number, (len(code), len(text))) if mark else None
        rows.append(Row(words, comment, Location(file, number, (len(text), len(text)))))
    if not rows:
        raise refusal(Code.MALFORMED_LINE, "this file has no layers", Location(file), "write one layer on each line")
    for word in (row.words[0] for row in rows if row.words[0].text in grammar.EMBEDDINGS):
        # The input would be (time, batch), so nothing else in the file can be judged.
        message = f"`{word.text}` embeds token ids: this is a language model (ConvLM), which is not supported yet"
        raise refusal(Code.NOT_SUPPORTED, message, word.at, "name an acoustic model's `.arch` file")
    return rows


class LineParser:
    """A `LineParser` reads rows as wav2letter does, with these numbers for `NFEAT` and `NLABEL`."""

    def __init__(self, features: int, labels: int, faults: Faults) -> None:
        self._placeholders = {"NFEAT": features, "NLABEL": labels}
        self._faults = faults

    def read(self, row: Row) -> Line:
        if row.comment:
            message, help = "wav2letter itself allows no comment after a layer", "give the comment a line of its own"
            self._faults.add("note", Code.DIFFERENT_BEHAVIOUR, message, row.comment, help, cause="comment")
        line = Line("", row)
        try:
            line.token, arguments = self._token(row.words[0]), row.words[1:]
            if line.token == "WN":
                arguments = self._unwrap(line, arguments)
            if line.token == "PC":
                self._check_type(line, arguments)
            else:
                self._fill(line, arguments)
        except RefusedError as refused:
            [fault] = refused.findings
            assert isinstance(fault.at, Location)
            word = next((each.text for each in row.words if each.at == fault.at), len(row.words))
            self._faults.add("error", fault.code, fault.message, fault.at, fault.help, cause=(line.token, word))
            line.readable = False
        return line

    def _token(self, word: Word) -> str:
        if word.text in SLOTS:
            return word.text
        upper = word.text.upper()
        if upper in (*grammar.NOT_PUBLIC, *grammar.EMBEDDINGS):
            why = "exists only in builds of wav2letter that were never public"
            message = (
                f"`{upper}` {why if upper in grammar.NOT_PUBLIC else 'embeds token ids, which audio does not have'}"
            )
            raise refusal(Code.NOT_SUPPORTED, message, word.at, "remove it")
        message, meant = f"unknown layer {quoted(word.text)}", grammar.SPELLED_OUT.get(upper, upper)
        if meant not in SLOTS:
            raise refusal(Code.MALFORMED_LINE, message, word.at, suggestion(upper, SLOTS, "layers"))
        help, cause = ("write tokens in capitals", "case") if meant == upper else (f"write `{meant}`", upper)
        self._faults.add("error", Code.MALFORMED_LINE, message, word.at, help, fix=Edit(word.at, meant), cause=cause)
        return meant

    def _unwrap(self, line: Line, arguments: list[Word]) -> list[Word]:
        """Make `line` the layer inside a `WN`, and give that layer's arguments."""
        help = "write `WN 3` before a convolution, or `WN 0` before an `L`"
        if len(arguments) < 2 or not _WHOLE.fullmatch(arguments[0].text):
            raise refusal(Code.MALFORMED_LINE, "`WN` takes an axis and then a layer", line.at(), help)
        dim, inner, *rest = arguments
        line.token, line.weight_norm = self._token(inner), True
        if line.token not in (*grammar.CONVOLUTIONS, "L"):
            raise refusal(Code.INVALID_VALUE, f"`WN` cannot normalise `{line.token}`", inner.at, help)
        given, right = int(dim.text), 0 if line.token == "L" else 3
        if given != right:
            help, fix = f"write `WN {right}`", Edit(dim.at, str(right))
            message = f"the outputs of `{line.token}` lie on axis {right} of its weight, not on axis {quoted(given)}"
            cause = line.token, given
            if given in (0, 3):
                message += "; wav2letter would normalise other slices, while here each output is normalised"
                self._faults.add("warning", Code.DIFFERENT_BEHAVIOUR, message, dim.at, help, fix=fix, cause=cause)
            else:
                self._faults.add("error", Code.INVALID_VALUE, message, dim.at, help, fix=fix, cause=cause)
        return rest

    def _check_type(self, line: Line, arguments: list[Word]) -> None:
        if len(arguments) != 1 or arguments[0].text not in grammar.TYPES:
            raise refusal(
                Code.INVALID_VALUE, "`PC` takes one type", line.at(), f"the types are {listed(grammar.TYPES)}"
            )

    def _fill(self, line: Line, arguments: list[Word]) -> None:
        slots = SLOTS[line.token]
        fewest = sum(slot.default is None for slot in slots)
        if not fewest <= len(arguments) <= len(slots) or (line.token == "PD" and len(arguments) % 2 == 0):
            takes = counted(len(slots), "number") if fewest == len(slots) else f"{fewest} to {len(slots)} numbers"
            takes = "a value and 1 to 4 pairs of numbers" if line.token == "PD" else takes
            message = f"`{line.token}` takes {takes}, but has {counted(len(arguments), 'word')} after it"
            raise refusal(Code.MALFORMED_LINE, message, line.at(), f"write `{grammar.usage(line.token)}`")
        line.values = {slot.name: slot.default for slot in slots if slot.default is not None}
        for slot, word in zip(slots, arguments, strict=False):
            line.words[slot.name] = word
            if (value := self._value(line, slot, word)) is not None:
                line.values[slot.name] = value
            elif slot.spare is not None:
                line.values[slot.name], line.exact = slot.spare, False
            else:
                line.readable = False

    def _value(self, line: Line, slot: Slot, word: Word) -> float | None:
        """Return the number that wav2letter would read, if `slot` can take it."""
        if (proper := _PLACEHOLDER.sub(lambda match: match[0].upper(), word.text)) != word.text:
            message, edit = f"unknown name {quoted(word.text)}", Edit(word.at, proper)
            help = "write `NFEAT` and `NLABEL` in capitals"
            self._faults.add("error", Code.MALFORMED_LINE, message, word.at, help, fix=edit, cause="placeholder")
        if slot.name == "bias":
            if word.text not in ("0", "1"):
                message = f"{quoted(word.text)} keeps the bias: only the exact text `0` removes it"
                self._faults.add("warning", Code.INVALID_VALUE, message, word.at, "write 0 or 1", cause=word.text)
            return word.text != "0"
        text = _PLACEHOLDER.sub(lambda match: str(self._placeholders[match[0]]), proper)
        number = (_WHOLE if slot.whole else _REAL).match(text)
        value = float(number[0]) if number else None
        cut = value is not None and not (_REAL.fullmatch(text) and float(text) == value)
        what, cause = f"`{slot.name}` of `{line.token}`", (slot.name, word.text)
        if value is None or not slot.low <= value <= slot.high:
            message = f"{what} cannot be {quoted(word.text)}" + (f", which reads as {value:g}" if cut else "")
            help, fix = f"write {slot.allowed}, as in `{grammar.usage(line.token)}`", None
            if slot.name.startswith("dilation") and text == "0":
                help, fix = "write 1, which leaves no gaps in the kernel", Edit(word.at, "1")
            self._faults.add("error", Code.INVALID_VALUE, message, word.at, help, fix=fix, cause=cause)
            return None
        if cut:
            read = placeholder[0] if (placeholder := _PLACEHOLDER.match(proper)) else f"{value:g}"
            message = f"{what} is read as {read}: wav2letter ignores the rest of {quoted(word.text)}"
            help = f"write {'a whole' if slot.whole else 'a plain'} number, as in `{grammar.usage(line.token)}`"
            self._faults.add("warning", Code.INVALID_VALUE, message, word.at, help, cause=cause)
        return value


@dataclass(frozen=True)
class Needs:
    """`Needs` is what can be said of a file before the number of its features is known."""

    features: Location | None  # the first line with `NFEAT`
    labels: Location | None  # the first line with `NLABEL`
    stated_features: int | None  # by the opening `V` of a file without `NFEAT`
    findings: list[Finding]  # within single lines; `compile_arch` finds these too


def needs_of(path: Path) -> Needs:
    """Read the file line by line, without following its layout."""
    rows, passes = read_rows(path), (Faults(), Faults())
    lines, _ = (list(map(LineParser(n, n, faults).read, rows)) for n, faults in zip(STAND_INS, passes, strict=True))
    features, labels = (_first_with(name, lines) for name in ("NFEAT", "NLABEL"))
    return Needs(features, labels, None if features else _stated_features(lines), agreed(*passes))


def _first_with(placeholder: str, lines: list[Line]) -> Location | None:
    return next((line.at() for line in lines if line.row.mentions(placeholder)), None)


def _stated_features(lines: list[Line]) -> int | None:
    first = next((line for line in lines if line.token != "SAUG"), lines[0])
    if first.token == "V" and first.readable and min(first["size1"], first["size2"]) > 0:
        return first["size1"] * first["size2"]
    return None
