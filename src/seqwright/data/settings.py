"""The `data` section: which files hold which split."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic
from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from seqwright.data.field import Field
from seqwright.data.file import DataFile
from seqwright.settings import FilePath, Name, Settings, Share, existing_file, not_supported

_FILE_PER_FIELD = TypeAdapter(dict[str, FilePath])


def _read_files(given: Any, info: ValidationInfo) -> Path | dict[str, Path]:
    for key, path in given.items() if isinstance(given, dict) else [(None, given)]:
        if isinstance(path, list) or "%d" in str(path):
            what = "a list of files" if isinstance(path, list) else "a pattern of numbered files"
            raise not_supported(what, "join them into one file", () if key is None else (key,))
    if isinstance(given, dict):
        return _FILE_PER_FIELD.validate_python(given, context=info.context)
    return existing_file(given, info)


def _write_files(files: Path | dict[str, Path]) -> str | dict[str, str]:
    return str(files) if isinstance(files, Path) else {name: str(path) for name, path in files.items()}


# One file that holds every field, or a file for each field by name.
Files = Annotated[Path | dict[str, Path], PlainValidator(_read_files), PlainSerializer(_write_files)]


class Data(Settings):
    reserved: ClassVar[Collection[str]] = ("time", "window", "split")

    train: Files
    dev: Files | None = None
    test: Files | None = None
    group_by: Name | None = None
    dev_share: Annotated[Share, pydantic.Field(gt=0)] = 0.1

    @property
    def splits(self) -> dict[str, Files]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: files for name, files in named.items() if files is not None}


def open_files(files: Files, fields: Mapping[str, Field[Any, Any]], group_by: str | None) -> Mapping[str, DataFile]:
    """The file of each field. Fields that name the same path share one reader."""
    paths = {name: files if isinstance(files, Path) else files[name] for name in fields}
    readers = {}
    for path in set(paths.values()):
        own = [field for name, field in fields.items() if paths[name] == path]
        # Two fields may be told to read the same lines, as for a model that learns to copy.
        several = len(own) > 1 and (isinstance(files, Path) or any(field.reads_table() for field in own))
        readers[path] = DataFile(path, group_by, several, [name for field in own for name in field.columns_read()])
    return {name: readers[path] for name, path in paths.items()}
