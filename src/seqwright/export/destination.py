"""An export is put in place only once it is whole and verified, and over nothing but an earlier export."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from seqwright.cache import cache_folder
from seqwright.export.metadata import DESCRIPTION_FILE, PRODUCER, VERSION_KEY
from seqwright.files import PARTIAL, copy_permissions, file_head, partial_path, require_replaceable, writing
from seqwright.findings import Code, Location, refusal

# An ONNX file starts with two fields: its version, and the name of its producer after that name's length.
_OWN_ONNX = re.compile(rb"\x08.\x12" + re.escape(bytes([len(PRODUCER)]) + PRODUCER.encode()), re.DOTALL)


@dataclass(frozen=True)
class Destination:
    """A `Destination` is the file or the folder that an export goes to."""

    path: Path
    is_folder: bool

    def require_free(self) -> None:
        """Refuse a path at which something other than an earlier export would be lost."""
        with writing(self.path):
            fault = self._obstacle() if self.path.exists() else None
        if fault:
            help = f"name a new {'folder' if self.is_folder else 'file'}, or move this one away"
            raise refusal(Code.UNWRITABLE_PATH, fault, Location.of(self.path), help)
        require_replaceable(self.path, is_earlier_model=True)

    def _obstacle(self) -> str | None:
        if self.path.is_dir() != self.is_folder:
            kinds = ("folder", "file") if self.is_folder else ("file", "folder")
            return "this model exports as a {}, but here is a {}".format(*kinds)
        if self.is_folder:
            is_empty = all(entry.name.endswith(PARTIAL) for entry in self.path.iterdir())
            return None if is_empty or _own_files(self.path) else "this folder is not empty, and is no earlier export"
        head = file_head(self.path)
        if self.path.is_file() and (not head or _OWN_ONNX.match(head)):
            return None
        return "this file is no earlier export, and would be lost"

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield where to write the file, or the folder to fill. It takes the place of `path` if the block succeeds.

        Other libraries write an export and read it back, so it cannot pass through `write_atomically`.
        """
        self.require_free()
        with writing(self.path):
            path = self.path.resolve()
            # A rename does not cross file systems, and a folder that exists may be a mounted one.
            home = path if path.is_dir() else next(parent for parent in path.parents if parent.exists())
            partial = partial_path(home, path.name)
            partial.mkdir(0o700)  # its files do not have their permissions yet
            try:
                yield partial if self.is_folder else partial / "model.onnx"
                for file in partial.iterdir():
                    with file.open("rb+") as written:
                        os.fsync(written.fileno())
                if self.is_folder:
                    _refill(path, partial)
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    copy_permissions(path, partial / "model.onnx")
                    (partial / "model.onnx").replace(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)


def _own_files(folder: Path) -> list[Path]:
    """Return the files of the export in `folder`, if it holds one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description[VERSION_KEY]:
            return [entry for entry in folder.iterdir() if entry.name in description["files"]]
    return []


def _refill(folder: Path, staged: Path) -> None:
    """Move the `staged` files into `folder`, one writer at a time. What the user has added there stays."""
    with FileLock(cache_folder("locks") / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]):
        folder.mkdir(parents=True, exist_ok=True)
        old = _own_files(folder)
        new = sorted(staged.iterdir(), key=lambda file: file.name != DESCRIPTION_FILE)
        for file in new:
            target = folder / file.name
            if target.exists() and target not in old:
                message = "this file is no part of the earlier export, and would be lost"
                raise refusal(Code.UNWRITABLE_PATH, message, Location.of(target), "move it away")
            copy_permissions(target if target.exists() else folder / DESCRIPTION_FILE, file)
        for file in old:  # these go first, so that no moment sees parts of two models
            if file.name != DESCRIPTION_FILE:
                file.unlink()
        for file in new:
            file.replace(folder / file.name)
