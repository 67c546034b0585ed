"""This module parses gflags' syntax to typed values, in files and on the command line.

What gflags skips in silence is a finding here.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seqwright.compat.wav2letter.flag_table import FLAGS, RENAMED, UNBOUNDED, Flag, Value
from seqwright.files import LARGEST_SETTINGS, read_text
from seqwright.findings import (
    Code,
    Edit,
    Findings,
    Location,
    RefusedError,
    certain_match,
    nearest,
    quoted,
    refusal,
    suggestion,
)

_LINE = re.compile(r"\s*(?P<dashes>[-\u2010-\u2015]*)(?P<name>[A-Za-z][\w-]*)(?P<sign>\s*=\s*|\s+|$)(?P<text>.*)")
_FLAG = re.compile(r"--?(?P<name>[A-Za-z][\w-]*)(?:=(?P<text>.*))?", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_COMMENT = re.compile(r"(?<=\s)#.*")
_MOST_FLAGS = 2000  # in a file
_LONGEST_LINE = 50_000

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
class RawFlag:
    """A `RawFlag` is one flag as it was typed. In a file, each of its locations has a span."""

    name: str
    text: str | None  # none if the flag stands alone
    name_at: Location
    text_at: Location

    def renamed(self, name: str) -> Edit | None:
        return Edit(self.name_at, name) if self.name_at.span else None

    def assigned(self, text: str) -> Edit | None:
        return Edit(self.text_at, text) if self.text_at.span and self.text is not None else None


def is_flags_file(path: Path) -> bool:
    """Tell whether at least half of the lines that are no comments start as flags, as none of YAML's do."""
    try:
        text = read_text(path, LARGEST_SETTINGS) if path.is_file() else ""
    except (RefusedError, OSError):
        return False
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    return 0 < len(lines) <= 2 * sum(bool(_FLAG.match(line)) for line in lines)


def parse_file(path: Path, findings: Findings) -> Iterator[RawFlag]:
    """Yield the flags of one file, as typed."""
    numbered = enumerate(read_text(path, LARGEST_SETTINGS).split("\n"), 1)
    lines = [(number, line) for number, line in numbered if line.strip() and not line.lstrip().startswith("#")]
    for index, (number, line) in enumerate(lines):
        if index == _MOST_FLAGS or len(line) > _LONGEST_LINE:
            message = f"a flags file may have {_MOST_FLAGS:,} flags of {_LONGEST_LINE:,} characters at most"
            raise refusal(Code.NOT_SUPPORTED, message, Location.of(path, number), "check that this is the right file")
    return filter(None, (_parse_line(line, Location.of(path, number), findings) for number, line in lines))


def parse_arguments(arguments: Sequence[str]) -> tuple[list[RawFlag], list[str]]:
    """Return the flags of a command line, and its other words."""
    flags, words, rest = [], [], list(arguments)
    while rest:
        typed = rest.pop(0)
        if not (match := _FLAG.fullmatch(typed)):
            words.append(typed)
            continue
        name, text = _spelt(match["name"]), match["text"]
        if text is None and rest and not is_switch(name) and not _is_next_flag(rest[0]):
            text = rest.pop(0)
            typed += f" {text}"
        flags.append(RawFlag(name, text, Location(typed), Location(typed)))
    return flags, words


def is_switch(name: str) -> bool:
    """Tell whether `name` takes no value: it is a boolean flag, or one with `no` before it."""
    flag = FLAGS.get(name) or FLAGS.get(name.removeprefix("no"))
    return flag is not None and isinstance(flag.default, bool)


def as_text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_line(name: str, text: str) -> str:
    """Return a line that `parse_file` reads back as `text`."""
    is_plain = text == text.strip() and not _COMMENT.search(text) and not _QUOTED.fullmatch(text)
    return f"--{name}={text}" if is_plain else f'--{name}="{text}"'


def _spelt(name: str) -> str:
    return name.replace("-", "_")  # as gflags allows


def _is_next_flag(argument: str) -> bool:
    return bool(_FLAG.fullmatch(argument)) and argument.lower() not in ("-inf", "-infinity")


def _parse_line(line: str, at: Location, findings: Findings) -> RawFlag | None:
    """Parse one line. A typo whose meaning is plain is read as meant, with a warning that upstream differs."""
    line = line.rstrip()
    match = _LINE.fullmatch(line)
    has_dashes = match is not None and match["dashes"] in ("-", "--")
    name = _spelt(match["name"]) if match else ""
    is_known = name in FLAGS or name in RENAMED or is_switch(name)
    if not match or not (has_dashes or (is_known and ("=" in match["sign"] or not match["text"]))):
        message = "this line is no flag, so it is skipped; wav2letter may skip all the flags after it as well"
        help = "write `--name=value`, or put `#` before it"
        findings.add("warning", Code.MALFORMED_LINE, message, at, help, cause=at.file)
        return None

    def span(start: int, end: int) -> Location:
        return replace(at, span=(start, end))

    def repairable(message: str, help: str, start: int, end: int, repair: str) -> None:
        findings.add(
            "warning", Code.MALFORMED_LINE, message, span(start, end), help, fix=Edit(span(start, end), repair)
        )

    start, end = match.span("text")
    if not has_dashes:
        message = f"without two plain dashes, wav2letter skips {quoted(name)} and the flags after it; we read them all"
        repairable(message, "start the line with `--`", *match.span("dashes"), "--")
    comment = None if _QUOTED.fullmatch(match["text"]) else _COMMENT.search(line, start)
    if comment:
        end = len(line[: comment.start()].rstrip())
        message = "wav2letter takes a comment after a flag as part of it; we do not"
        repairable(message, "put the comment on a line of its own", end, comment.start(), "\n")
        start = min(start, end)
    text = line[start:end]
    if text and match["sign"] != "=" and is_known:
        message = (
            f"in a file, wav2letter needs `=` and no spaces between {quoted(name)} and its value; we read it anyway"
        )
        repairable(message, f"write {quoted(f'--{name}={text}')}", *match.span("sign"), "=")
    if quotes := _QUOTED.fullmatch(text):
        text = quotes[2]
    is_alone = start == end and "=" not in match["sign"]
    return RawFlag(name, None if is_alone else text, span(*match.span("name")), span(start, end))


@dataclass(frozen=True)
class FlagValue:
    """A `FlagValue` is a known flag with a valid value."""

    name: str
    value: Value
    written: RawFlag

    @property
    def at(self) -> Location:
        return self.written.name_at


def read_flags(written: Iterable[RawFlag], findings: Findings) -> list[FlagValue]:
    """Return the flags with those of the files that they name, in rising order of precedence."""
    return _Reader(findings).expand(list(written))


def read_file(path: Path, findings: Findings) -> list[FlagValue]:
    """Return the flags of a file and of those that it names, in rising order of precedence."""
    return _Reader(findings).file(path)


def assignment(text: str) -> FlagValue:
    """Return the flag for `--set KEY=VALUE`, for a caller that has parsed it already."""
    at = Location(f"--set {text}")
    return FlagValue("set", text, RawFlag("set", text, at, at))


def report_placeholder(given: FlagValue, findings: Findings) -> bool:
    """Report a part of a path in brackets, as upstream's recipes leave them, and tell whether there is one."""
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

    def file(self, path: Path) -> list[FlagValue]:
        self.files.add(os.path.realpath(path))
        return self.expand(list(parse_file(path, self.findings)))

    def expand(self, source: Sequence[RawFlag]) -> list[FlagValue]:
        """Read included files: `flagsfile` lies under the flags beside it, and gflags' `flagfile` in its place."""
        below: list[FlagValue] = []
        own: list[FlagValue] = []
        earlier: dict[str, FlagValue] = {}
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

    def _included(self, given: FlagValue) -> list[FlagValue]:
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

    def _understood(self, source: Sequence[RawFlag]) -> Iterator[FlagValue]:
        names = {written.name for written in source}
        for written in source:
            name = written.name
            if name not in FLAGS and is_switch(name) and written.text is None:
                yield FlagValue(name.removeprefix("no"), False, written)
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
                    yield FlagValue(flag.name, value, written)
            else:
                self._report_unknown(written, names)

    def _report_renamed(self, written: RawFlag, flag: Flag) -> None:
        message = f"wav2letter has ignored `{written.name}` since it became `{flag.name}` in 2019; we read it as that"
        help = f"write `{flag.name}`, or remove it to get what wav2letter does today"
        fix = written.renamed(flag.name)
        self.findings.add("warning", Code.UNKNOWN_KEY, message, written.name_at, help, fix=fix)

    def _report_unknown(self, written: RawFlag, neighbours: set[str]) -> None:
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

    def _report_value(self, written: RawFlag, flag: Flag) -> None:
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
    """Return the typed value, or None if `text` is no value of this flag."""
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
