"""The cache keeps work on local disk for as long as the files that it was made from stay the same.

An entry is a folder with a manifest. It appears by one rename, so an interrupted one is never used, and a lock lets
one process write it for all.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import filelock
import platformdirs
from pydantic import BaseModel

from seqwright.files import writing
from seqwright.findings import Finding, Location

# Raise this when the same files and key give another entry, as after a change to reading, fitting or encoding.
_LAYOUT = 10
_MANIFEST = "manifest.json"
_DAYS_KEPT = 30  # after an entry's last use

# Size and the times of the last write and the last change of any kind; none for a missing file.
_Stamp = tuple[int, int, int] | None

Value = TypeVar("Value")


@dataclass(frozen=True)
class Manifest:
    """A `Manifest` describes an entry: what it was made from, what was found there, and how to open it."""

    sources: Sequence[Path]
    findings: Sequence[Finding]
    metadata: Mapping[str, Any] = field(default_factory=dict)  # JSON


class _StoredManifest(BaseModel, defer_build=True):
    stamps: dict[Path, _Stamp]
    findings: list[Finding]
    metadata: dict[str, Any]


def cache_folder(kind: str = "data") -> Path:
    """Return the folder that holds the entries of one kind."""
    return Path(os.environ.get("SEQWRIGHT_CACHE") or platformdirs.user_cache_path("seqwright")) / kind


def cached(
    kind: str,
    key: Any,
    write: Callable[[Path], Manifest],
    read: Callable[[Path, Manifest], Value],
    read_since: int | None = None,
) -> Value:
    """Open the entry for `key`, after writing it if it is absent, stale or damaged.

    Args:
        kind: names the part of the cache, such as `data` or `ngrams`.
        key: any JSON value that, with the content of the sources, decides the entry.
        write: fills the empty folder that it is given.
        read: opens such a folder, and raises `OSError`, `ValueError` or `KeyError` if it is damaged. The folder may
            be removed afterwards, so the result must hold its files open or mapped.
        read_since: a time, in nanoseconds, before which no source was read. By default, now.
    """
    read_since = time.time_ns() if read_since is None else read_since
    folder = _folder(kind, key)
    with suppress(_UnusableEntryError):
        return _open(folder, read)
    with writing(folder.parent, "free some disk space, or set SEQWRIGHT_CACHE to another folder"):
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Of processes that start together, one writes and the others wait for it.
        with filelock.FileLock(cache_folder("locks") / folder.name):
            with suppress(_UnusableEntryError):
                return _open(folder, read)
            return _create(folder, write, read, read_since)


def recall(kind: str, key: Any) -> Mapping[str, Any] | None:
    """Return the facts that were remembered for `key`, if their sources are still the same."""
    with suppress(_UnusableEntryError):
        return _open(_folder(kind, key), lambda _, manifest: manifest.metadata)
    return None


def remember(kind: str, key: Any, facts: Mapping[str, Any], sources: Sequence[Path] = ()) -> None:
    """Keep some JSON for `key`, in place of any other. If the cache cannot be written, the work is just done again."""
    folder = _folder(kind, key)
    with suppress(OSError):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache_folder("locks") / folder.name):
            _create(folder, lambda _: Manifest(sources, [], facts), lambda *_: None, time.time_ns())


def _folder(kind: str, key: Any) -> Path:
    described = json.dumps([_LAYOUT, version("seqwright"), key])
    return cache_folder(kind) / hashlib.sha256(described.encode()).hexdigest()[:32]


class _UnusableEntryError(Exception):
    """The entry is absent, stale or damaged."""


def _open(folder: Path, read: Callable[[Path, Manifest], Value]) -> Value:
    try:
        stored = _StoredManifest.model_validate_json((folder / _MANIFEST).read_bytes())
        if _stamps(stored.stamps) != stored.stamps:
            raise _UnusableEntryError
        findings = [_renamed(finding, lambda file: Location.of(file).file) for finding in stored.findings]
        value = read(folder, Manifest(list(stored.stamps), findings, stored.metadata))
    except (OSError, ValueError, KeyError):
        raise _UnusableEntryError from None
    with suppress(OSError):  # a cache may be read-only
        os.utime(folder)
    return value


def _create(
    folder: Path, write: Callable[[Path], Manifest], read: Callable[[Path, Manifest], Value], read_since: int
) -> Value:
    prefix = f"partial-{folder.name}-"
    _remove_unused(folder.parent, prefix)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=prefix, ignore_cleanup_errors=True) as name:
        partial = Path(name)
        manifest = write(partial)
        stamps = _stamps(manifest.sources)
        if None in stamps.values():
            return read(partial, manifest)  # a source is gone, or was never a file: nothing of it is to be kept
        # If a file changed while we read it, or its clock runs ahead, the entry gets no manifest, and serves only us.
        if all(stamp and stamp[2] <= read_since for stamp in stamps.values()):
            findings = [_renamed(finding, _absolute) for finding in manifest.findings]
            stored = _StoredManifest(stamps=stamps, findings=findings, metadata=dict(manifest.metadata))
            (partial / _MANIFEST).write_text(stored.model_dump_json(), encoding="utf-8")
        shutil.rmtree(folder, ignore_errors=True)  # runs that have opened the stale entry keep their view of it
        try:
            partial.rename(folder)
        except OSError:
            return read(partial, manifest)  # the stale one could not be removed
    return read(folder, manifest)  # by its lasting name, which other processes can open


def _remove_unused(cache: Path, leftovers: str) -> None:
    """Remove what a killed run has left of the entry whose lock we hold, and the entries that nobody uses."""
    for folder in cache.iterdir():
        with suppress(OSError):
            if folder.name.startswith(leftovers) or time.time() - folder.stat().st_mtime > _DAYS_KEPT * 86_400:
                shutil.rmtree(folder)


def _absolute(file: str) -> str:
    return str(Path(file).absolute()) if os.path.lexists(file) else file  # else it names data passed from Python


def _renamed(finding: Finding, rename: Callable[[str], str]) -> Finding:
    """Rename a finding's file: findings name files from the working directory, which the next run may not share."""
    at = finding.at
    return replace(finding, at=replace(at, file=rename(at.file))) if isinstance(at, Location) else finding


def _stamps(paths: Iterable[Path]) -> dict[Path, _Stamp]:
    stamps: dict[Path, _Stamp] = {}
    for path in paths:
        try:
            status = path.stat()
            stamps[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            stamps[path] = None
    return stamps
