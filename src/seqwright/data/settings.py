"""This module holds the `data` section, which says which files hold which split, and opens those files."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo, WithJsonSchema

from seqwright.data.examples import Indices
from seqwright.data.field import OUTPUT, Field
from seqwright.data.formats import FORMATS, is_read_whole
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.folder import is_numbered, numbered_files
from seqwright.data.formats.in_memory import Given, PythonData
from seqwright.data.reader import DataFile, Layout
from seqwright.data.splitting import PARTS, ReadFields, by_examples, by_origin, by_time, set_aside
from seqwright.data.windows import Windows
from seqwright.findings import Code, Location, counted, listed, quoted, suggestion
from seqwright.settings import (
    Count,
    FilePath,
    Name,
    NonNegative,
    Positive,
    Role,
    Settings,
    Share,
    absolute_path,
    existing_file,
    invalid,
)

Source = Path | Given
# One source that holds every field, or one for each field by name.
Part = Source | dict[str, Source]
OpenPart = Mapping[str, DataFile]


def _read_path(given: Any, info: ValidationInfo) -> Path:
    """Read the path of a file, a folder, or a pattern of numbered files."""
    path = absolute_path(given)
    if not is_numbered(path):
        return existing_file(given, info)
    if info.context and info.context["check_paths"] and len(files := numbered_files(path)) < 1 + path.is_dir():
        if is_read_whole(path):
            return path
        help = "name the file itself" if files else "correct the path; it is relative to the file that names it"
        if folders := sorted(each.name for each in path.glob("*") if each.is_dir()):
            help = f"name a folder for each input and for `output`; here are {listed(folders)}"
        fault = "is a folder, but not of files of one kind" if path.is_dir() else "matches no file"
        raise invalid(f"`{Location.of(path)}` {fault}", help, code=Code.MISSING_FILE)
    return path


_PATHS = TypeAdapter(Annotated[list[Annotated[Path, PlainValidator(_read_path)]], pydantic.Field(min_length=1)])


def _read_sources(given: Any, info: ValidationInfo) -> Sequence[Source]:
    if isinstance(given, list):
        return _PATHS.validate_python(given, context=info.context)
    return [given if isinstance(given, Given) else _read_path(given, info)]


_SOURCES_PER_FIELD = TypeAdapter(dict[str, Annotated[Any, PlainValidator(_read_sources)]])


def _read_parts(given: Any, info: ValidationInfo) -> Sequence[Part]:
    given = Given.wrapping(given, f"data[{info.field_name!r}]")
    if not isinstance(given, dict):
        return _read_sources(given, info)
    paths = _SOURCES_PER_FIELD.validate_python(given, context=info.context)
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


_FORMAT_NAMES = [each.name for each in FORMATS if each.is_guessed]


def _known_format(name: str) -> str:
    if name not in _FORMAT_NAMES:
        raise invalid(f"{quoted(name)} is no format of text", suggestion(name, _FORMAT_NAMES, "formats"))
    return name


# The parts of a split, whose examples follow one another.
Files = Annotated[
    Sequence[Part],
    PlainValidator(_read_parts, str | list[str] | dict[str, str | list[str]]),
    PlainSerializer(_write_parts),
]


Reason = Literal[
    "empty", "markup", "garbled", "copied", "looping", "wrong-language", "cut-off", "unrelated", "repeated"
]
_REASONS, _BOOLEAN = TypeAdapter(list[Reason]), TypeAdapter(bool)


def _read_clean(given: Any) -> Any:
    return (_REASONS if isinstance(given, list) else _BOOLEAN).validate_python(given)


FormatName = Annotated[str, AfterValidator(_known_format), WithJsonSchema({"enum": _FORMAT_NAMES})]
_FORMAT, _FORMAT_PER_FIELD, _NAME = (
    TypeAdapter[str](FormatName),
    TypeAdapter(dict[str, FormatName]),
    TypeAdapter[str](Name),
)


# These pick the form themselves: a plain union would report one fault for each form, under pydantic's name for it.
def _read_format(given: Any) -> Any:
    return (_FORMAT_PER_FIELD if isinstance(given, dict) else _FORMAT).validate_python(given)


def _read_column_or_false(given: Any) -> Any:
    return given if given is False else _NAME.validate_python(given)


Formats = Annotated[str | dict[str, str], PlainValidator(_read_format, FormatName | dict[str, FormatName])]
ColumnOrFalse = Annotated[Literal[False] | str, PlainValidator(_read_column_or_false, Literal[False] | Name)]


class WeightColumn(Settings):
    """This is the column of the training table that holds each example's weight."""

    column: Annotated[Name, Role.FILE]
    """Its name. The rows of one sequence must agree in it."""


_FILES = TypeAdapter(Annotated[list[FilePath], pydantic.Field(min_length=1)])


def _read_files(given: Any, info: ValidationInfo) -> list[Path]:
    is_list = isinstance(given, list)
    return _FILES.validate_python(given, context=info.context) if is_list else [existing_file(given, info)]


def _read_weights(given: Any, info: ValidationInfo) -> WeightColumn | list[Path]:
    return WeightColumn.model_validate(given) if isinstance(given, dict) else _read_files(given, info)


def _write_files(given: WeightColumn | list[Path]) -> Any:
    return list(map(str, given)) if isinstance(given, list) else given.model_dump()


_Written = PlainSerializer(_write_files)
AnnotationFiles = Annotated[list[Path], PlainValidator(_read_files, str | list[str]), _Written]
ExampleWeights = Annotated[
    WeightColumn | list[Path], PlainValidator(_read_weights, str | list[str] | WeightColumn), _Written
]


class Data(Layout):
    """These keys say which files hold the examples, and how these are divided among train, dev and test."""

    train: Annotated[Files, Role.FILE]
    """One source that holds every field, or `{INPUT: SOURCE, output: SOURCE}`. A source is a file, a folder or a
    pattern with `%d`, and a list of sources stands for their examples in turn.
    """
    dev: Annotated[Files | None, Role.FILE] = None
    """The examples that pick the best model, written like `train`. By default they are set aside from `train`."""
    test: Annotated[Files | None, Role.FILE] = None
    """Written like `train`. It is checked with the rest, and scored only by `seqwright evaluate RUN_DIR`."""
    format: Annotated[Formats | None, Role.DATA] = None
    """How text files are read, where their content could be taken either way: one name for all, or
    `{INPUT: NAME, output: NAME}`. By default the content tells. Binary files and folders always tell their own.
    """
    split: Annotated[Annotated[list[Positive], pydantic.Field(min_length=2, max_length=3)] | None, Role.DATA] = None
    """Divides `train` into train, dev and maybe test, in order: shares, or numbers of rows or examples."""
    split_by: Annotated[Literal["time", "groups"] | None, Role.DATA] = None
    """Whether each sequence is divided in its own time, or stays whole. By default `time` with a `window`, and else
    `groups`.
    """
    dev_share: Annotated[Share, pydantic.Field(gt=0), Role.DATA] = 0.1
    """What is set aside when there is no `dev` and no `split`: up to 5,000 examples, evenly from each class. When
    dividing by time, it is the last rows.
    """
    test_rows: Annotated[Count | None, Role.DATA] = None
    """For a forecast, keeps so many rows at the end of each sequence back as the test data."""
    keep_apart: Annotated[ColumnOrFalse | None, Role.DATA] = None
    """The column whose values stay on one side when dev data is set aside, so that dev tells how new speakers or
    patients will fare. By default one that seems to name them, if there is any. `false` draws single examples.
    """
    clean: Annotated[bool | list[Reason], PlainValidator(_read_clean, bool | list[Reason]), Role.DATA] = False
    """Leaves faulty pairs of texts out of `train`, and lists them in the run's `left_out.csv`. A list of reasons leaves
    out only those: `empty`, `markup`, `garbled`, `copied`, `looping`, `wrong-language`, `cut-off`, `unrelated`,
    `repeated`.
    """
    weights: Annotated[list[NonNegative] | None, Role.TRAINING] = None
    """One for each source in a list under `train`. Each is drawn in proportion to its weight times its size, and 0
    leaves it out.
    """
    example_weights: Annotated[ExampleWeights | None, Role.FILE] = None
    """How much each training example counts in the loss: `{column: NAME}`, or a file with one number a line for each
    source under `train`. A weight of 2 is as the example twice in its batch. Dev data is never weighted.
    """
    alignments: Annotated[AnnotationFiles | None, Role.FILE] = None
    """For the `guided_alignment` of a `text` output, a file for each source under `train`. A line lists the links of
    one example as in `0-0 2-1`: a token of the first input and one of the target, counted from 0.
    """

    @pydantic.model_validator(mode="after")
    def _annotations_match_corpora(self) -> Self:
        for key in ("example_weights", "alignments"):
            if isinstance(files := getattr(self, key), list) and len(files) != len(self.train):
                message = f"`{key}` names {counted(len(files), 'file')}, but `train` lists {len(self.train):,}"
                raise invalid(message, "name one for each source of `train`, in the same order", key=(key,))
        return self

    @pydantic.model_validator(mode="after")
    def _weights_match_corpora(self) -> Self:
        if self.weights is None:
            return self
        if len(self.weights) != len(self.train):
            message = f"`weights` has {counted(len(self.weights), 'number')}, but `train` lists {len(self.train):,}"
            message += " corpus" if len(self.train) == 1 else " corpora"
            raise invalid(message, "give each corpus one weight, in the same order", key=("weights",))
        if not any(self.weights):
            raise invalid("every weight is 0, so nothing would be drawn", "raise one of them", key=("weights",))
        return self

    @pydantic.model_validator(mode="after")
    def _split_makes_sense(self) -> Self:
        sizes = self.split or []
        if any(size >= 1 for size in sizes) and not all(size.is_integer() for size in sizes):
            help = "write shares, as in `[0.7, 0.1, 0.2]`, or whole numbers"
            raise invalid("`split` mixes shares and counts", help, key=("split",))
        if all(size < 1 for size in sizes) and sum(sizes) > 1 + 1e-6:
            raise invalid(f"these shares come to {sum(sizes):g}", "lower them to 1 in all", key=("split",))
        if twice := next((name for name in PARTS[1 : len(sizes)] if name in self.splits), None):
            raise invalid(
                f"`split` and `{twice}` both say what the {twice} data is", "keep one of the two", key=(twice,)
            )
        if self.test_rows and (other := next((key for key in ("split", "dev", "test") if getattr(self, key)), None)):
            raise invalid(f"`test_rows` does not go with `{other}`", "keep one of the two", key=("test_rows",))
        return self

    @property
    def splits(self) -> dict[str, Files]:
        return {name: files for name in PARTS if (files := getattr(self, name)) is not None}

    @property
    def columns_with_roles(self) -> list[str]:
        weights = self.example_weights
        return [*super().columns_with_roles, *([weights.column] if isinstance(weights, WeightColumn) else [])]

    @property
    def holds_test_part(self) -> bool:
        """Tell whether the test data is a part of `train`."""
        return bool(self.test_rows) or len(self.split or ()) == len(PARTS)

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        return self.with_defaults(keep_apart=False) if stored.get("keep_apart") is False else self

    def divides_by_time(self) -> bool:
        return bool(self.window) and self.split_by != "groups"

    def divide(
        self, fields: ReadFields, windows: Windows | None, strata: Sequence[Hashable] | None, subjects: Indices | None
    ) -> dict[str, ReadFields]:
        """Return the splits that the examples of `train` give. See `set_aside` for `strata` and `subjects`."""
        if self.dev is not None:
            return {"train": fields}
        if windows and windows.shortest and self.divides_by_time():
            if self.split:
                return by_origin(fields, self.split, 0, 1)
            shares = [1 - self.dev_share, self.dev_share]
            return by_origin(fields, shares, windows.horizon, windows.shortest, self.test_rows or 0)
        if windows and self.divides_by_time():
            if self.split:
                return by_time(fields, self.split, windows.lead)
            return by_time(fields, [1 - self.dev_share, self.dev_share], windows.lead, fewest=windows.horizon)
        return by_examples(fields, self.split) if self.split else set_aside(fields, self.dev_share, strata, subjects)


def open_files(
    parts: Files, fields: Mapping[str, Field[Any, Any]], data: Data, options: ReadOptions | None = None
) -> list[OpenPart]:
    """Open the file of each field in each part of a split. `options` hold what is the same for all files."""
    return [_open_part(part, fields, data, options or ReadOptions()) for part in parts]


def _open_part(part: Part, fields: Mapping[str, Field[Any, Any]], data: Data, common: ReadOptions) -> OpenPart:
    """Open each source once: fields that name the same path share one reader."""
    sources = {name: part[name] if isinstance(part, dict) else part for name in fields}
    readers: dict[Source, DataFile] = {}
    for source in set(sources.values()):
        own = {name: field for name, field in fields.items() if sources[name] == source}
        options = _options_for(own, isinstance(part, dict), data, common)
        if isinstance(source, Given):
            one_row_each = all(field.has_one_row() for field in own.values())
            readers[source] = DataFile(PythonData(source, bool(data.window), one_row_each), data, options)
        else:
            readers[source] = DataFile(source, data, options)
    series = [readers[sources[name]] for name, field in fields.items() if field.by_rows and name != OUTPUT]
    for reader in readers.values():
        reader.series_files = series
    return {name: readers[source] for name, source in sources.items()}


def _options_for(
    named: Mapping[str, Field[Any, Any]], is_named_apart: bool, data: Data, common: ReadOptions
) -> ReadOptions:
    """Say how the fields that share one file read it."""
    fields = list(named.values())
    columns = [name for field in fields for name in field.columns_read()]
    series = [field for name, field in named.items() if field.by_rows and name != OUTPUT]
    are_single_rows = not (data.group_by or any(field.by_rows for field in fields))
    empty_rows: Literal["skip", "keep", "inner"] = "skip"
    if not (data.group_by or data.time) and all(field.allows_missing() for field in fields):
        empty_rows = "keep"
    elif common.keep_going and are_single_rows:
        empty_rows = "inner"  # each row gets an answer, and is known by its number
    formats = data.format if isinstance(data.format, dict) else dict.fromkeys(named, data.format)
    return replace(
        common,
        columns=columns,
        format=next(filter(None, map(formats.get, named)), None),
        # Two fields may be told to read the same lines, as for a model that learns to copy.
        holds_several_fields=len(fields) > 1 and (not is_named_apart or any(field.reads_table() for field in fields)),
        reads_recordings=any(field.reads_recordings for field in fields),
        may_be_lines=common.may_be_lines and len(fields) == 1 and fields[0].unit == "tokens",
        reads_rows=bool(series),
        channels=[name for field in series for name in field.columns_read()],
        reads_targets=OUTPUT in named,
        empty_rows=empty_rows,
        forecasts=common.forecasts and not is_named_apart,
    )
