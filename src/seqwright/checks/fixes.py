"""This module applies the edits that findings carry, for `check --fix`."""

import difflib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from pathlib import Path

from seqwright.files import write_atomically
from seqwright.findings import Code, Edit, Finding, Location, RefusedError, log, printable

_BYTE_ORDER_MARK = "\ufeff"


class _UneditableError(Exception):
    """A file must stay as it is, for the reason given."""


class Fixer:
    """A `Fixer` edits files in place. However often it does, the first content stays beside each as `NAME.orig`."""

    def __init__(self) -> None:
        self._backed_up: set[Path] = set()
        self._uneditable: set[Path] = set()

    def apply(self, findings: Iterable[Finding]) -> str:
        """Make the edits that `findings` carry, and return the diff. A file that cannot be edited gets a warning."""
        edits: defaultdict[Path, set[Edit]] = defaultdict(set)
        for finding in findings:
            if isinstance(finding.fix, Edit):
                # Through any link: the link stays one, and two names of one file share their edits.
                edits[Path(finding.fix.location.file).resolve()].update((finding.fix, *finding.fix.also))
        diff: list[str] = []
        for path in sorted(edits.keys() - self._uneditable):
            try:
                diff += self._edit(path, edits[path])
            except (OSError, RefusedError, _UneditableError) as error:
                self._uneditable.add(path)
                cause = error.findings[0].message if isinstance(error, RefusedError) else error
                message = f"`--fix` leaves this file as it is: {getattr(cause, 'strerror', None) or cause}"
                log([Finding("warning", Code.UNWRITABLE_PATH, message, Location.of(path), "make the edits by hand")])
        return "".join(f"{printable(line)}\n" for line in diff)

    def _edit(self, path: Path, edits: Collection[Edit]) -> list[str]:
        before = _editable_text(path)
        if (after := _edited(before, edits)) == before:
            return []
        name = str(Location.of(path))
        old, new = (
            [line.strip(f"{_BYTE_ORDER_MARK}\r\n") for line in _lines(text) if line] for text in (before, after)
        )
        diff = list(difflib.unified_diff(old, new, name, name, lineterm=""))
        if path not in self._backed_up:
            names = (path.with_name(f"{path.name}.orig{number or ''}") for number in count())
            backup = next(name for name in names if not os.path.lexists(name))
            write_atomically(backup, before.encode(), like=path)
            self._backed_up.add(path)
            diff.append(f"the original is kept as `{Location.of(backup)}`")
        write_atomically(path, after.encode(), is_own=True)
        return diff


def _editable_text(path: Path) -> str:
    if not path.is_file():
        raise _UneditableError("it is no regular file")
    # Replacing it would succeed all the same, as that takes only the folder's permission.
    if not os.access(path, os.W_OK):
        raise _UneditableError("it is read-only")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise _UneditableError("it is compressed, or not UTF-8") from None
    if "\n" in text and re.search(r"\r(?!\r?\n)", text):
        raise _UneditableError("a stray carriage return leaves its line numbers in doubt")
    return text


def _lines(text: str) -> list[str]:
    """Split text into lines with their ends, counted as the readers count them."""
    return re.split(r"(?<=\n)" if "\n" in text else r"(?<=\r)", text)


def _edited(text: str, edits: Collection[Edit]) -> str:
    lines = _lines(text)
    before = tuple(lines)
    changes = {(edit.location.line or 0, edit.location.span or (0, 0), edit.text) for edit in edits}
    rivals = Counter((line, span) for line, span, _ in changes)
    edited_from: dict[int, int] = {}  # the first changed column of each row
    # Right to left, so that an edit does not move the spans of those still to come.
    for line, (start, end), new in sorted(changes, reverse=True):
        row = line - 1
        if not 0 <= row < len(before) or end > len(before[row]):
            raise _UneditableError("it has changed since it was read")
        is_disputed = start < end and rivals[line, (start, end)] > 1
        if not is_disputed and end <= edited_from.get(row, end):  # of two that overlap, one waits for the next check
            # Columns do not count a mark. In files that were joined, any line may start with one.
            old, mark = lines[row], before[row].startswith(_BYTE_ORDER_MARK)
            lines[row] = old[: mark + start] + new.replace("\n", _line_end(before, row)) + old[mark + end :]
            edited_from[row] = start
    return "".join(lines)


def _line_end(lines: Sequence[str], row: int) -> str:
    """Return the line end of a row or, as the last may have none, of the one before."""
    ends = (line[len(line.rstrip("\r\n")) :] for line in (lines[row], lines[row - 1]))
    return next(filter(None, ends), "\n")
