"""A finding is plain data. Terminal text, JSON and `--fix` all come from this record."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from seqwright.findings.codes import Code

Severity = Literal["error", "warning", "note"]

# The way to a setting, such as ("inputs", "track", "layers", 0, "conv", "kernel").
Key = tuple[str | int, ...]


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


@dataclass(frozen=True)
class Location:
    """A `Location` is a place in a user's file. With no line, `file` may also name an argument."""

    file: str
    line: int | None = None  # from 1
    span: tuple[int, int] | None = None  # columns from 0, the end excluded
    record: int | None = None  # from 0, in a file of records

    @classmethod
    def of(cls, path: Path | str, line: int | None = None) -> Self:
        """Name a file as briefly as the working directory allows."""
        path = Path(path)
        return cls(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path), line)

    def __str__(self) -> str:
        if self.record is not None:
            return f"{self.file}[{self.record}]"
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Edit:
    """Replace the span at `location` with `text`."""

    location: Location
    text: str
    also: tuple["Edit", ...] = ()  # for one cause that shows in several places of the file


@dataclass(frozen=True)
class SetKey:
    """Give a setting a value. The format of the file that it came from turns this into an `Edit`."""

    key: Key
    value: str | float | bool


@dataclass(frozen=True)
class Finding:
    """A `Finding` is one fault or remark: `message` says what is wrong, and `help` what to do.

    Components know their settings but not the files that these came from, so they may point `at` a key. The config's
    origins turn it into a location before a user sees it.
    """

    severity: Severity
    code: Code
    message: str
    at: Location | Key = ()
    help: str | None = None
    fix: Edit | SetKey | None = None

    @property
    def file(self) -> str | None:
        return self.at.file if isinstance(self.at, Location) else None

    @property
    def line(self) -> int | None:
        return self.at.line if isinstance(self.at, Location) else None

    def under(self, prefix: Key) -> Self:
        """Return the same finding, as the owner of the settings at `prefix` reports it."""
        at = self.at if isinstance(self.at, Location) else prefix + self.at
        fix = replace(self.fix, key=prefix + self.fix.key) if isinstance(self.fix, SetKey) else self.fix
        return replace(self, at=at, fix=fix)

    def to_json(self) -> dict[str, str | int | None]:
        """Return the finding as `--json` prints it."""
        record = self.at.record if isinstance(self.at, Location) else None
        return {
            "severity": self.severity,
            "code": self.code.value,
            "file": self.file,
            "line": self.line,
            **({} if record is None else {"record": record}),
            "message": self.message,
            "help": self.help,
        }
