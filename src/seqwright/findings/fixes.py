"""Applying the edits that findings carry."""

import difflib
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from seqwright.findings.record import Edit, Finding

_BYTE_ORDER_MARK = "\ufeff"


class Fixer:
    """Edits files in place. However often a file is edited, its first content stays beside it as `NAME.orig`."""

    def __init__(self) -> None:
        self._backed_up: set[Path] = set()

    def apply(self, findings: Iterable[Finding]) -> str:
        """Make the edits that `findings` carry, and return the diff."""
        edits: defaultdict[Path, set[Edit]] = defaultdict(set)
        for finding in findings:
            if isinstance(finding.fix, Edit) and _is_plain(Path(finding.fix.location.file)):
                edits[Path(finding.fix.location.file)].update((finding.fix, *finding.fix.also))
        for path in edits.keys() - self._backed_up:
            backups = (path.with_name(f"{path.name}.orig{number or ''}") for number in count())
            shutil.copy2(path, next(backup for backup in backups if not backup.exists()))
            self._backed_up.add(path)
        return "".join(_edit_file(path, edits[path]) for path in edits)


def _is_plain(path: Path) -> bool:
    """Compressed files are read like any other, but not edited."""
    return path.is_file() and b"\0" not in path.read_bytes()


def _edit_file(path: Path, edits: set[Edit]) -> str:
    original = path.read_bytes().decode()
    mark = _BYTE_ORDER_MARK if original.startswith(_BYTE_ORDER_MARK) else ""
    newline = "\r\n" if "\r\n" in original else "\n"
    before = re.split(r"(?<=\n)" if "\n" in original else r"(?<=\r)", original.removeprefix(mark))
    after = list(before)
    edited_from: dict[int, int] = {}  # the first changed column of each row
    # Right to left, so that an edit does not move the spans of those still to come.
    for edit in sorted(edits, key=lambda edit: edit.location.span or (0, 0), reverse=True):
        assert edit.location.line and edit.location.span
        row, (start, end) = edit.location.line - 1, edit.location.span
        if end <= edited_from.get(row, end):  # of two that overlap, one is left for the next check
            after[row] = after[row][:start] + edit.text.replace("\n", newline) + after[row][end:]
            edited_from[row] = start
    edited = "".join(after)
    path.write_bytes((mark + edited).encode())
    diff = difflib.unified_diff("".join(before).splitlines(), edited.splitlines(), str(path), str(path), lineterm="")
    return "".join(f"{line}\n" for line in diff)
