"""The `data` section: which files hold which split."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic
from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from seqwright.data.field import Field
from seqwright.data.file import DataFile
from seqwright.findings import counted
from seqwright.settings import FilePath, Name, Settings, Share, existing_file, invalid, not_supported

# One file that holds every field, or a file for each field by name.
Part = Path | dict[str, Path]
OpenPart = Mapping[str, DataFile]


def _read_paths(given: Any, info: ValidationInfo) -> list[Path]:
    for index, path in enumerate(given) if isinstance(given, list) else [(None, given)]:
        if "%d" in str(path):
            raise not_supported(
                "a pattern of numbered files", "join them into one file", () if index is None else (index,)
            )
    return (
        _PATHS.validate_python(given, context=info.context) if isinstance(given, list) else [existing_file(given, info)]
    )


_PATHS = TypeAdapter(Annotated[list[FilePath], pydantic.Field(min_length=1)])
_PATHS_PER_FIELD = TypeAdapter(dict[str, Annotated[list[Path], PlainValidator(_read_paths)]])


def _read_parts(given: Any, info: ValidationInfo) -> Sequence[Part]:
    if not isinstance(given, dict):
        return _read_paths(given, info)
    paths = _PATHS_PER_FIELD.validate_python(given, context=info.context)
    for (first, own), (second, other) in pairwise(paths.items()):
        if len(own) != len(other):
            message = f"`{second}` has {counted(len(other), 'file')}, but `{first}` has {len(own)}"
            raise invalid(message, "list the files that belong together in the same order", key=(second,))
    return [dict(zip(paths, part, strict=True)) for part in zip(*paths.values(), strict=True)] or [{}]


def _write_parts(parts: Sequence[Part]) -> Any:
    def written(paths: Sequence[Any]) -> str | list[str]:
        return str(paths[0]) if len(paths) == 1 else list(map(str, paths))

    named = [part for part in parts if isinstance(part, dict)]
    return {name: written([part[name] for part in named]) for name in named[0]} if named else written(parts)


# The parts of a split, whose examples follow one another.
Files = Annotated[Sequence[Part], PlainValidator(_read_parts), PlainSerializer(_write_parts)]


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


def open_files(parts: Files, fields: Mapping[str, Field[Any, Any]], group_by: str | None) -> list[OpenPart]:
    return [_open_part(part, fields, group_by) for part in parts]


def _open_part(files: Part, fields: Mapping[str, Field[Any, Any]], group_by: str | None) -> OpenPart:
    """The file of each field. Fields that name the same path share one reader."""
    paths = {name: files if isinstance(files, Path) else files[name] for name in fields}
    readers = {}
    for path in set(paths.values()):
        own = [field for name, field in fields.items() if paths[name] == path]
        # Two fields may be told to read the same lines, as for a model that learns to copy.
        several = len(own) > 1 and (isinstance(files, Path) or any(field.reads_table() for field in own))
        readers[path] = DataFile(path, group_by, several, [name for field in own for name in field.columns_read()])
    return {name: readers[path] for name, path in paths.items()}
