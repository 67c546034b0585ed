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


def apply_fixes(findings: Iterable[Finding]) -> str:
    """Edit the files in place and return the diff. Each original stays beside its file as `NAME.orig`."""
    edits: defaultdict[str, set[Edit]] = defaultdict(set)
    for finding in findings:
        if isinstance(finding.fix, Edit):
            edits[finding.fix.location.file].add(finding.fix)
    return "".join(_edit_file(Path(file), edits[file]) for file in edits)


def _edit_file(path: Path, edits: set[Edit]) -> str:
    original = path.read_bytes().decode()
    mark = _BYTE_ORDER_MARK if original.startswith(_BYTE_ORDER_MARK) else ""
    newline = "\r\n" if "\r\n" in original else "\n"
    before = re.split(r"(?<=\n)|(?<=\r)(?!\n)", original.removeprefix(mark))
    after = list(before)
    # Right to left, so that an edit does not move the spans of those still to come.
    for edit in sorted(edits, key=lambda edit: edit.location.span or (0, 0), reverse=True):
        assert edit.location.line and edit.location.span
        row, (start, end) = edit.location.line - 1, edit.location.span
        after[row] = after[row][:start] + edit.text.replace("\n", newline) + after[row][end:]

    backups = (path.with_name(f"{path.name}.orig{number or ''}") for number in count())
    backup = next(backup for backup in backups if not backup.exists())
    shutil.copy2(path, backup)
    edited = "".join(after)
    path.write_bytes((mark + edited).encode())
    diff = difflib.unified_diff("".join(before).splitlines(), edited.splitlines(), str(backup), str(path), lineterm="")
    return "".join(f"{line}\n" for line in diff)
