"""From flags as typed to values: files within files, names, types, and which of two settings wins."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seqwright.compat.wav2letter.syntax import Written, is_switch, parse_file
from seqwright.compat.wav2letter.table import FLAGS, RENAMED, UNBOUNDED, Flag, Value
from seqwright.findings import Code, Findings, Location, certain_match, nearest, quoted, suggestion

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_INTEGER = re.compile(r"[+-]?(?:[0-9]{1,30}|0x[0-9a-f]{1,30})", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
_NOT_TEXT = re.compile(r"[\x00-\x08\x0a-\x1f\ud800-\udfff]")
_PLACEHOLDER = re.compile(r"\[(?:\.\.\.|…|[A-Z][A-Za-z_]*)\]")
_EXPECTED = {
    bool: "`true` or `false`",
    int: "a whole number, in digits",
    float: "a number",
    str: "UTF-8 text with no control characters",
}
_MOST_FILES = 100


@dataclass(frozen=True)
class Given:
    """A known flag with a valid value."""

    name: str
    value: Value
    written: Written

    @property
    def at(self) -> Location:
        return self.written.name_at


def read_flags(written: Iterable[Written], findings: Findings) -> list[Given]:
    """The flags with those of the files that they name, in rising order of precedence."""
    return _Reader(findings).expand(list(written))


def read_file(path: Path, findings: Findings) -> list[Given]:
    return _Reader(findings).file(path)


def assignment(text: str) -> Given:
    """`--set KEY=VALUE`, from a caller that has parsed it already."""
    at = Location(f"--set {text}")
    return Given("set", text, Written("set", text, at, at))


def report_placeholder(given: Given, findings: Findings) -> bool:
    """Upstream's recipes leave parts of paths in brackets, to be filled in."""
    text = str(given.value)
    match = _PLACEHOLDER.search(text)
    if not match or os.path.exists(text[: match.end()]):  # noqa: PTH110 (never raises)
        return False
    message = f"`{given.name}` still holds the placeholder {quoted(match[0])}"
    findings.add("error", Code.INVALID_VALUE, message, given.written.text_at, "replace it with your own path")
    return True


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.files: set[str] = set()

    def file(self, path: Path) -> list[Given]:
        self.files.add(os.path.realpath(path))
        return self.expand(list(parse_file(path, self.findings)))

    def expand(self, source: Sequence[Written]) -> list[Given]:
        """wav2letter's `flagsfile` lies under all the flags beside it; gflags' own `flagfile` is read in its place."""
        below: list[Given] = []
        own: list[Given] = []
        earlier: dict[str, Given] = {}
        for given in self._understood(source):
            if given.name in ("flagsfile", "flagfile"):
                (below if given.name == "flagsfile" else own).extend(self._included(given))
                continue
            first = earlier.get(given.name)
            # On a command line, scripts repeat a flag on purpose.
            if first and first.value != given.value and first.at.line and given.name != "set":
                message = f"`{given.name}` is already set on line {first.at.line}; this later value counts"
                self.findings.add("warning", Code.REPEATED_KEY, message, given.at, "keep one of the two")
            earlier[given.name] = given
            own.append(given)
        return below + own

    def _included(self, given: Given) -> list[Given]:
        name, at = str(given.value), given.written.text_at
        if not name or report_placeholder(given, self.findings):
            return []
        if not os.path.exists(name):  # noqa: PTH110
            help = "correct the path; it is relative to the working directory"
            self.findings.add("error", Code.MISSING_FILE, f"{quoted(name, 200)} does not exist", at, help)
        elif os.path.realpath(name) in self.files:
            self.findings.add("warning", Code.REPEATED_KEY, "this file has been read already", at, "name it once")
        elif len(self.files) >= _MOST_FILES:
            message = f"flags files name more than {_MOST_FILES} others"
            self.findings.add("error", Code.INVALID_VALUE, message, at, "join them")
        else:
            return self.file(Path(name))
        return []

    def _understood(self, source: Sequence[Written]) -> Iterator[Given]:
        names = {written.name for written in source}
        for written in source:
            name = written.name
            if name not in FLAGS and is_switch(name) and written.text is None:
                yield Given(name.removeprefix("no"), False, written)
            elif name in RENAMED and RENAMED[name] in names:
                message = f"`{name}` is the earlier name of `{RENAMED[name]}`, which is set too and counts"
                self.findings.add("warning", Code.UNKNOWN_KEY, message, written.name_at, "remove it")
            elif name in RENAMED or name in FLAGS:
                flag = FLAGS[RENAMED.get(name, name)]
                if name in RENAMED:
                    self._report_renamed(written, flag)
                if (value := _value(flag, written.text)) is None:
                    self._report_value(written, flag)
                else:
                    yield Given(flag.name, value, written)
            else:
                self._report_unknown(written, names)

    def _report_renamed(self, written: Written, flag: Flag) -> None:
        message = f"wav2letter has ignored `{written.name}` since it became `{flag.name}` in 2019; we read it as that"
        help = f"write `{flag.name}`, or remove it to get what wav2letter does today"
        fix = written.renamed(flag.name)
        self.findings.add("warning", Code.UNKNOWN_KEY, message, written.name_at, help, fix=fix)

    def _report_unknown(self, written: Written, neighbours: set[str]) -> None:
        known = [*FLAGS, *RENAMED]
        certain = _certain(written.name, known)
        near = certain or nearest(written.name, known)
        near = RENAMED.get(near or "", near)
        is_sure = certain and near and near not in neighbours and _value(FLAGS[near], written.text) is not None
        self.findings.add(
            "warning",
            Code.UNKNOWN_KEY,
            f"unknown flag {quoted(written.name)}, which has no effect",
            written.name_at,
            f"did you mean `{near}`?" if near else "remove it",
            fix=written.renamed(near) if near and is_sure else None,
        )

    def _report_value(self, written: Written, flag: Flag) -> None:
        if written.text is None:
            message = f"`{flag.name}` has no value, so it has no effect"
            self.findings.add("warning", Code.MALFORMED_LINE, message, written.name_at, f"write `--{flag.name}=VALUE`")
            return
        match = _certain(written.text, flag.choices)
        self.findings.add(
            "error",
            Code.INVALID_VALUE,
            f"`{flag.name}` cannot be {quoted(written.text) if written.text else 'empty'}",
            written.text_at,
            suggestion(written.text, flag.choices, "choices")
            if flag.choices
            else f"it must be {_EXPECTED[type(flag.default)]}",
            fix=written.assigned(match) if match else None,
        )


def _certain(typed: str, known: Sequence[str]) -> str | None:
    return next((name for name in known if name.lower() == typed.lower()), None) or certain_match(typed, known)


def _value(flag: Flag, text: str | None) -> Value | None:
    """None if `text` is no value of this flag."""
    if isinstance(flag.default, bool):
        return True if text is None else _BOOLEANS.get(text.lower())
    if text is None:
        return None
    if isinstance(flag.default, int):
        whole = int(text, 16 if "x" in text.lower() else 10) if _INTEGER.fullmatch(text) else None
        return whole if whole is not None and abs(whole) <= UNBOUNDED else None
    if isinstance(flag.default, float):
        number = float(text) if _NUMBER.fullmatch(text) else None
        # A dump of all flags gives the infinite defaults, too.
        return number if number is not None and (math.isfinite(number) or number == flag.default) else None
    return None if _NOT_TEXT.search(text) or (flag.choices and text not in flag.choices) else text
