"""Single settings have these types: counts, shares, names and paths."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    TypeAdapter,
    ValidationInfo,
)
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

from seqwright.files import on_disk
from seqwright.findings import Code, Location, nearest, quoted
from seqwright.settings.base import invalid


class FileText(str):
    """A `FileText` is a string that remembers the folder of the file it was read from, in case it is a path."""

    folder: Path

    @classmethod
    def from_folder(cls, text: str, folder: Path) -> Self:
        remembered = cls(text)
        remembered.folder = folder
        return remembered


@dataclass(frozen=True)
class ShortForm:
    """`ShortForm` annotates a setting that may also be `written` as another type, which `expand` turns into its own."""

    written: Any
    expand: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [TypeAdapter(self.written).json_schema(), handler(schema)]}


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticKnownError("float_type")
    return value


def _name(value: Any) -> Any:
    """Put a name in the Unicode form that data is read in. YAML reads the column name `2024` as a number."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            raise invalid(f"{quoted(name)} is listed twice", "list it once", key=(index,))
    return names


def is_file_name(value: Any) -> bool:
    """Return whether `value` looks like a file's name, and not like that of a type."""
    return isinstance(value, str | os.PathLike) and bool(re.search(_FILE_NAME, str(value)))


def absolute_path(value: Any) -> Path:
    """Resolve a path against the folder of the file that names it, or else the working directory."""
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise invalid(f"expected a path, not {quoted(value)}", "write the path of one file")
    # Not `resolve`: a link keeps the name that the user knows, and its neighbours.
    path = on_disk(getattr(value, "folder", Path()), os.path.expanduser(value))  # noqa: PTH111
    return Path(os.path.normpath(path.absolute()))


def written_from(folder: Path, path: Path) -> str:
    """Return `path` as a file in `folder` names it, so that `absolute_path` finds it again."""
    real = folder.resolve()  # where `..` leads from, if the folder is reached through a link
    with suppress(ValueError):  # it is on another drive
        for start in (folder, real):
            if Path(os.path.normpath(real / (way := os.path.relpath(path, start)))).resolve() == path.resolve():
                return Path(way).as_posix()
    return path.absolute().as_posix()


def existing_file(value: Any, info: ValidationInfo) -> Path:
    """Resolve a path that must lead to a file, unless it is read back from a model file, which needs no other."""
    path = absolute_path(value)
    if not info.context or not info.context["check_paths"] or os.path.isfile(path):  # noqa: PTH113 (never raises)
        return path
    shown = f"`{Location.of(path)}`"
    if os.path.isdir(path):  # noqa: PTH112
        raise invalid(f"{shown} is a folder, not a file", "name a file inside it", code=Code.MISSING_FILE)
    near = nearest(path.name, [neighbour.name for neighbour in path.parent.glob("*")])
    help = f"did you mean `{near}`?" if near else "correct the path; it is relative to the file that names it"
    if re.search(r"[\x00-\x1f]", str(value)):
        help = "in double quotes, a backslash starts an escape such as `\\t`: write the path with `/`"
    raise invalid(f"{shown} does not exist", help, code=Code.MISSING_FILE)


def paths_in(value: Any) -> Iterator[Path]:
    """Yield every path in some settings, or in a list or dict of them."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel):
        yield from paths_in([getattr(value, key) for key in type(value).model_fields])
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


_Number = BeforeValidator(_no_boolean)

Count = Annotated[int, Field(gt=0, lt=2**31), _Number]
Depth = Annotated[int, Field(gt=0, le=1000), _Number]
Whole = Annotated[int, Field(ge=0, lt=2**31), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Share = Annotated[float, Field(ge=0, lt=1), _Number]

Name = Annotated[str, ShortForm(float, _name)]
Names = Annotated[list[Name], Field(min_length=1), ShortForm(str, _as_list), AfterValidator(_distinct)]

_FILE_NAME = r"[./]"
FileName = Annotated[str, Field(pattern=_FILE_NAME)]  # where the name of a type could stand too

AnyPath = Annotated[Path, BeforeValidator(absolute_path)]
FilePath = Annotated[Path, BeforeValidator(existing_file)]
