"""Upstream's path rules: relative to the working directory, unless the file lies under `model_dir` or `--data_dir`."""

import os
from dataclasses import dataclass
from pathlib import Path

from seqwright.compat.opennmt.tree import Given
from seqwright.findings import Code, Findings, Location, nearest, quoted, refusal
from seqwright.settings.types import FileText


@dataclass(frozen=True)
class Paths:
    model_dir: Path
    data_dir: Path | None
    must_exist: bool
    findings: Findings

    def find(self, given: Given) -> Path | None:
        name = _name(given)
        for folder in filter(None, (self.data_dir, self.model_dir, Path.cwd())):
            if os.path.exists(folder / name):  # noqa: PTH110 (never raises)
                return _absolute(folder / name)
        return _beside_config(given, self.findings)

    def file(self, given: Given) -> Given:
        """As an absolute path. One that is missing is reported."""
        path = self.find(given)
        if path is None:
            path = _absolute((self.data_dir or Path()) / _name(given))
            if self.must_exist:
                self._report_missing(given, path)
        elif path.is_dir():
            message = f"`{Location.of(path)}` is a folder, not a file"
            self.findings.add("error", Code.MISSING_FILE, message, given.at, "name a file inside it")
        return given.gives(str(path))

    def _report_missing(self, given: Given, path: Path) -> None:
        near = nearest(path.name, [neighbour.name for neighbour in path.parent.glob("*")])
        help = "correct the path; a relative one starts from the working directory, or from `--data_dir`"
        message = f"`{Location.of(path)}` does not exist"
        self.findings.add("error", Code.MISSING_FILE, message, given.at, f"did you mean `{near}`?" if near else help)


def model_folder(given: Given, run_dir: Path | None, findings: Findings) -> Path:
    path = _absolute((run_dir or Path()) / _name(given))
    return path if run_dir or os.path.exists(path) else _beside_config(given, findings) or path  # noqa: PTH110


def _beside_config(given: Given, findings: Findings) -> Path | None:
    if not isinstance(given.value, FileText) or not os.path.exists(given.value.folder / given.value):  # noqa: PTH110
        return None
    message = f"{quoted(given.value)} is not in the working directory, so the one beside this file is used"
    help = "OpenNMT-tf itself would not look there"
    findings.add("note", Code.INFERRED_SETTING, message, given.at, help, cause="beside the config")
    return _absolute(given.value.folder / given.value)


def _name(given: Given) -> str:
    if isinstance(given.value, dict | list | bool | None) or not str(given.value) or "\0" in str(given.value):
        raise refusal(Code.INVALID_VALUE, f"expected a path, not {quoted(given.plain)}", given.at, "write one path")
    if "://" in str(given.value):
        raise refusal(Code.NOT_SUPPORTED, "remote files are not supported", given.at, "use a local path")
    return os.path.expanduser(str(given.value))  # noqa: PTH111 (never raises)


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
