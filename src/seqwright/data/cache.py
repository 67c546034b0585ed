"""Prepared splits on local disk, valid for as long as the files that they were made from stay the same."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from seqwright.data.storage import Split, Stored
from seqwright.files import writing
from seqwright.findings import Finding, Location
from seqwright.settings import Record

# Raise this when reading, fitting or encoding gives another result.
_LAYOUT = 5
_MANIFEST = "manifest.json"
_DAYS_KEPT = 30  # after an entry's last use

# Size and the times of the last write and the last change of any kind; none for a missing file.
Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Entry:
    """What one split's files gave."""

    splits: Mapping[str, Split]  # the training files also give `dev`, if that is set aside from them
    states: Mapping[str, str]  # as JSON, by field
    findings: list[Finding]
    files: list[Path]
    size: int = 0  # bytes on disk


class _Manifest(Record):
    fields: dict[str, list[str]]
    states: dict[str, str]
    findings: list[Finding]
    stamps: dict[Path, Stamp]


def cache_folder(kind: str = "data") -> Path:
    return Path(os.environ.get("SEQWRIGHT_CACHE") or platformdirs.user_cache_path("seqwright")) / kind


def stored_path(folder: Path, split: str, field_index: int) -> Path:
    return folder / f"{split}-{field_index}"


def cached(key: Any, read_since: int, prepare: Callable[[Path], Entry]) -> Entry:
    """The entry for `key`, any JSON value. If it is absent or stale, `prepare` writes it in the folder it is given.

    `read_since` is a time, in nanoseconds, before which none of the entry's files was read.
    """
    described = json.dumps([_LAYOUT, version("seqwright"), key])
    folder = cache_folder() / hashlib.sha256(described.encode()).hexdigest()[:32]
    if entry := _open(folder):
        return entry
    with writing(cache_folder(), "free some disk space, or set SEQWRIGHT_CACHE to another folder"):
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Of processes that start together, one prepares and the others wait for it.
        with filelock.FileLock(cache_folder("locks") / folder.name):
            return _open(folder) or _create(folder, read_since, prepare)


def _create(folder: Path, read_since: int, prepare: Callable[[Path], Entry]) -> Entry:
    prefix = f"partial-{folder.name}-"
    _clear_out(folder.parent, prefix)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=prefix, ignore_cleanup_errors=True) as partial:
        entry = replace(prepare(Path(partial)), size=_size(Path(partial)))
        stamps = _stamps(entry.files)
        if any(stamp is None or stamp[2] > read_since for stamp in stamps.values()):
            return entry  # a file changed while we read it: good for this run, but not to keep
        fields = {name: list(split.fields) for name, split in entry.splits.items()}
        findings = [_renamed(finding, _absolute) for finding in entry.findings]
        manifest = _Manifest(fields=fields, states=dict(entry.states), findings=findings, stamps=stamps)
        Path(partial, _MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
        # An entry appears whole or not at all. Runs that read the stale one keep their view of it.
        shutil.rmtree(folder, ignore_errors=True)
        try:
            Path(partial).rename(folder)
        except OSError:
            return entry  # the stale one could not be removed
    return _open(folder) or entry  # by its lasting name, which other processes can open


def _clear_out(cache: Path, leftovers: str) -> None:
    """Remove what a killed run has left of the entry whose lock we hold, and the entries that nobody uses."""
    for folder in cache.iterdir():
        with suppress(OSError):
            if folder.name.startswith(leftovers) or time.time() - folder.stat().st_mtime > _DAYS_KEPT * 86_400:
                shutil.rmtree(folder)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _open(folder: Path) -> Entry | None:
    try:
        manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        if _stamps(manifest.stamps) != manifest.stamps:
            return None
        splits = {
            split: Split({name: Stored.open(stored_path(folder, split, index)) for index, name in enumerate(names)})
            for split, names in manifest.fields.items()
        }
        size = _size(folder)
    except (OSError, ValueError, KeyError):
        return None  # absent or damaged; either way it is prepared again
    with suppress(OSError):  # a cache may be read-only
        os.utime(folder)
    findings = [_renamed(finding, lambda file: Location.of(file).file) for finding in manifest.findings]
    return Entry(splits, manifest.states, findings, list(manifest.stamps), size)


def _absolute(file: str) -> str:
    return str(Path(file).absolute()) if os.path.lexists(file) else file  # else it names data passed from Python


def _renamed(finding: Finding, rename: Callable[[str], str]) -> Finding:
    """Findings name files from the working directory, which the next run may not share."""
    at = finding.at
    return replace(finding, at=replace(at, file=rename(at.file))) if isinstance(at, Location) else finding


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    stamps: dict[Path, Stamp] = {}
    for path in paths:
        try:
            status = path.stat()
            stamps[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            stamps[path] = None
    return stamps
