"""Putting an export in place: only once it is whole and verified, and over nothing but an earlier export."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from seqwright.export.metadata import DESCRIPTION_FILE, PRODUCER, VERSION_KEY
from seqwright.files import writing
from seqwright.findings import Code, Location, refusal

_HEADER_BYTES = 32  # an ONNX file names its producer within these


@dataclass(frozen=True)
class Destination:
    path: Path
    is_folder: bool

    def require_free(self) -> None:
        with writing(self.path):
            fault = self._obstacle() if self.path.exists() else None
        if fault:
            help = f"name a new {'folder' if self.is_folder else 'file'}, or move this one away"
            raise refusal(Code.UNWRITABLE_PATH, fault, Location.of(self.path), help)

    def _obstacle(self) -> str | None:
        if self.path.is_dir() != self.is_folder:
            kinds = ("folder", "file") if self.is_folder else ("file", "folder")
            return "this model exports as a {}, but here is a {}".format(*kinds)
        if self.is_folder:
            is_empty = all(entry.name == self._partial_name for entry in self.path.iterdir())
            return None if is_empty or _own_files(self.path) else "this folder is not empty, and is no earlier export"
        if self.path.is_file():
            with self.path.open("rb") as file:
                header = file.read(_HEADER_BYTES)
            if not header or PRODUCER.encode() in header or self.path.suffix == ".onnx":
                return None
        return "this file is no earlier export, and would be lost"

    @property
    def _partial_name(self) -> str:
        return f".{self.path.resolve().name}.partial"

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Where to write the file, or the folder to fill. It takes the place of `path` if the block succeeds."""
        self.require_free()
        with writing(self.path):
            path = self.path.resolve()
            # A rename does not cross file systems, and a folder that exists may be a mounted one.
            home = path if path.is_dir() else next(parent for parent in path.parents if parent.exists())
            partial = home / self._partial_name
            shutil.rmtree(partial, ignore_errors=True)  # of an export that was killed
            partial.mkdir()
            try:
                yield (aside := partial if self.is_folder else partial / "model.onnx")
                for file in partial.iterdir():
                    with file.open("rb+") as written:
                        os.fsync(written.fileno())
                if home == path:
                    _refill(path, partial)
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    aside.replace(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)


def _own_files(folder: Path) -> list[Path]:
    """Those of the export in `folder`, if it holds one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description[VERSION_KEY]:
            return [entry for entry in folder.iterdir() if entry.name in description["files"]]
    return []


def _refill(folder: Path, new: Path) -> None:
    """What the user has added stays. The old files go first, so that no moment sees parts of two models."""
    for file in _own_files(folder):
        if file.name != DESCRIPTION_FILE:
            file.unlink()
    for file in sorted(new.iterdir(), key=lambda file: file.name != DESCRIPTION_FILE):
        file.replace(folder / file.name)
