"""This module reads what a caller passes from Python in place of a file: arrays, lists, strings and data frames."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seqwright.data.audio import as_wav
from seqwright.data.content import Content
from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.faults import Fault, report_fault
from seqwright.data.formats.base import PATH, TEXT, Format, ReadOptions, VectorFormat
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.cast_to_text import as_text
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Block, Table
from seqwright.files import is_utf8
from seqwright.findings import Code, Findings, Location, counted, listed, refusal

IN_MEMORY = "<passed from Python>"  # what stands in a model's config in place of a path
_INDEX = "(index)"  # the column that a frame's index makes if it has no name
_RECORDING_FORMS = "pass the path of an audio file, its bytes, or its samples at the model's rate"
_LOUDEST = 16  # a float sample may overshoot, but not by this much


class Given:
    """`Given` keeps the caller's object whole while the settings around it are read."""

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name

    def __str__(self) -> str:
        return IN_MEMORY

    @classmethod
    def wrapping(cls, data: Any, name: str) -> Any:
        """Wrap what is in memory of one split's data. Beside such a field, a list of strings is data too."""
        if not isinstance(data, dict):
            return cls(data, name) if _in_memory(data) else data
        if not any(map(_in_memory, data.values())):
            return data
        # One object for two fields is one source, as one path is.
        shared = {id(value): cls(value, f"{name}[{field!r}]") for field, value in reversed(data.items())}
        return {
            field: value if isinstance(value, str | os.PathLike | Given) else shared[id(value)]
            for field, value in data.items()
        }


def _in_memory(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(hasattr(item, "shape") or isinstance(item, list | tuple) for item in data)
    return hasattr(data, "shape")


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def frame_as_text(frame: Any) -> pa.Table:
    """Cast a data frame to strings, with any index that has a name or holds times."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return as_text(pa.table(frame))
    if not hasattr(frame, "index"):
        named = [(name, frame[name]) for name in frame.columns]
    else:
        levels = enumerate(frame.index.names)
        own = [(name, level) for level, name in levels if name is not None and name not in frame.columns]
        named = [*((name, frame.index.get_level_values(level)) for name, level in own), *frame.items()]
        if _has_time_index(frame) and frame.index.name is None:
            named.append((_INDEX, frame.index))
    return as_text(pa.table([_arrow_column(cells) for _, cells in named], [str(name) for name, _ in named]))


def _arrow_column(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # they are of several types, or of none that Arrow has
        absent = cells.isna() if hasattr(cells, "isna") else [cell is None for cell in cells]
        return pa.array([None if is_absent else str(cell) for cell, is_absent in zip(cells, absent, strict=True)])


def _has_time_index(value: Any) -> bool:
    dtype = getattr(getattr(value, "index", None), "dtype", None)
    return getattr(dtype, "kind", None) == "M" or hasattr(dtype, "freq")


def _with_time_column(example: Any, columns: Sequence[str], time: Sequence[str]) -> Any:
    """Return a pandas object whose index holds times as a frame of the `columns` that has them as its `time`."""
    if not _has_time_index(example):
        return example
    if not is_frame(example):
        if len(columns) != 1:
            return example
        example = example.to_frame(columns[0])
    is_named = any(column_key(str(name)) in map(column_key, time) for name in example.columns)
    return example.rename_axis(time[0]) if len(time) == 1 and not is_named else example


def as_array(value: Any) -> Array:
    """Return a tensor or anything else as an array, in which what a mask hides is missing."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    elif isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value)):
        value = np.ma.stack(value)
    elif isinstance(value, list | tuple) and any(hasattr(row, "detach") for row in value):
        value = list(map(as_array, value))
    if np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.nan if value.dtype.kind in "biuf" else "", value.data)
    return np.asarray(value)


class _InMemory(Format):
    """These formats are not in the registry, as no file can have them."""

    name = "python"

    def __init__(self, name: str) -> None:
        super().__init__(Content(Path(name)), ReadOptions())

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return False

    def watched(self) -> Iterator[Path]:
        return iter(())

    def sequences(self, table: Table) -> Groups:
        return Groups.by_runs(table, table.places.lines)


class PythonData(_InMemory):
    """This is a whole split. A data frame is a table, and anything else holds an example in each item.

    With a window, one array is one long series. With `one_row_each`, the numbers of a flat example are its columns.
    """

    def __init__(self, given: Given, is_windowed: bool, one_row_each: bool) -> None:
        super().__init__(given.name)
        self._given, self._one_row_each = given, one_row_each
        is_one_series = is_windowed and len(getattr(given.value, "shape", ())) in (1, 2)
        self.has_sequences = not (is_frame(given.value) or is_one_series)

    def table(self, findings: Findings) -> Table:
        return Table([self._block], in_memory=True)

    def texts(self, findings: Findings) -> Table:
        return Table([Block(self._block.cells.select([0]).rename_columns([TEXT]), self._block.places)], in_memory=True)

    def recordings(self, findings: Findings) -> Table:
        return Table([Block(self._block.cells.select([0]).rename_columns([PATH]), self._block.places)], in_memory=True)

    def digest(self) -> str:
        """Return what the cache knows this data by."""
        cells = self._block.cells
        digest = hashlib.sha256(repr(cells.column_names).encode() + self._block.places.lines.tobytes())
        for column in cells.columns:
            for buffer in filter(None, column.combine_chunks().buffers()):
                digest.update(buffer)
        return digest.hexdigest()

    @cached_property
    def _block(self) -> Block:
        value, name, whole = self._given.value, self._given.name, self.content.location
        try:
            items = list(value) if self.has_sequences else [value]
            parts = [self._rows(item, index) for index, item in enumerate(items)]
        except (TypeError, ValueError, pa.ArrowException) as error:
            help = "pass a data frame, or a (steps, channels) array for each example"
            raise refusal(Code.INVALID_EXAMPLE, f"this data cannot be read: {error}", whole, help) from None
        if not parts or not (self.has_sequences or len(parts[0])):
            raise refusal(Code.NO_EXAMPLES, "this holds no examples", whole, "pass some")
        for index, part in enumerate(parts):
            if not len(part) or sorted(part.column_names) != sorted(parts[0].column_names):
                found = f"{counted(len(part), 'row')} of {listed(part.column_names)}"
                message = f"this example has {found}, and the first has {listed(parts[0].column_names)}"
                help = "give each example some rows, and the same columns"
                raise refusal(Code.INVALID_EXAMPLE, message, Location(f"{name}[{index}]"), help)
        heights = list(map(len, parts))
        indices = np.repeat(np.arange(len(parts)), heights) if self.has_sequences else np.arange(heights[0])
        cells = pa.concat_tables(part.select(parts[0].column_names) for part in parts)
        return Block(cells.combine_chunks(), Places.in_python(name, indices))

    def _rows(self, item: Any, index: int) -> pa.Table:
        if is_frame(item):
            return frame_as_text(item)
        array = as_array(str(item) if isinstance(item, os.PathLike) else item)
        if array.ndim > 2:
            raise ValueError(f"example {index} has the shape {array.shape}")
        rows = array if array.ndim == 2 else array.reshape((1, -1) if self._one_row_each else (-1, 1))
        return as_text(pa.table({f"c{n}": pa.array(cells, from_pandas=True) for n, cells in enumerate(rows.T)}))


class PythonExamples(_InMemory):
    """These are the examples of one input, as `predict` takes them. One that is a `Fault` has just that fault."""

    has_sequences = True
    takes_group_by = False

    def __init__(self, given: Examples[Any]) -> None:
        super().__init__(given.places.name)
        self.given = given

    def table(self, findings: Findings) -> Table:
        raise NotImplementedError

    def lacks_names(self, column: str) -> bool:
        return True

    def texts(self, findings: Findings) -> Table:
        return self._strings(TEXT, (str,), "pass a string")

    def _strings(self, name: str, types: tuple[type, ...], help: str) -> Table:
        rows, faults = [], {}
        for index, example in enumerate(self.given.items):
            text = str(example) if isinstance(example, types) else None
            if text is None:
                message = f"this example is of type `{type(example).__name__}`"
                faults[index] = example if isinstance(example, Fault) else Fault(Code.INVALID_EXAMPLE, message, help)
            elif not is_utf8(text):
                message = "this example holds half of a character: a lone surrogate"
                text, faults[index] = None, Fault(Code.NOT_UTF8, message, "decode it as UTF-8")
            rows.append([(text.strip() if name == TEXT else text) if text else ""])
        return Table([Block.of_rows([name], rows, self.given.places, faults)], in_memory=True)


class PythonRecordings(PythonExamples):
    """Each of these examples is the path of an audio file, its bytes, or samples at the model's `sample_rate`."""

    def __init__(self, given: Examples[Any], sample_rate: int) -> None:
        names, self._readers = [], list[Callable[[], bytes] | None]()
        for example in given.items:
            own = example if isinstance(example, str | os.PathLike | bytes | Fault) else as_samples(example)
            if isinstance(own, np.ndarray):
                self._readers.append(partial(as_wav, own, sample_rate))
            else:
                self._readers.append(partial(bytes, own) if isinstance(own, bytes) else None)
            names.append(IN_MEMORY if self._readers[-1] else own)
        super().__init__(replace(given, items=names))

    def recordings(self, findings: Findings) -> Table:
        table = self._strings(PATH, (str, os.PathLike), _RECORDING_FORMS)
        table.embedded = {PATH: self._readers}
        return table


def as_samples(example: Any) -> Array | Fault:
    """Return one channel of samples from -1 to 1, from such floats or from 16-bit integers."""
    with suppress(TypeError, ValueError, RuntimeError), np.errstate(over="ignore"):
        samples = as_array(example)
        if samples.ndim and samples.dtype.kind in "fiu":
            samples = samples[:, 0] if samples.shape[1:] == (1,) else samples
            if samples.ndim > 1:
                message = f"these samples have the shape {samples.shape}"
                return Fault(Code.INVALID_EXAMPLE, message, "mix them down to one channel, of the shape (samples,)")
            samples = samples.astype(np.float32) / (2**15 if samples.dtype == np.int16 else 1)
            if not np.abs(samples).max(initial=0) <= _LOUDEST:
                message = "these samples are far outside the range from -1 to 1, or not finite"
                return Fault(Code.INVALID_EXAMPLE, message, "scale them to that range, or pass them as `int16`")
            return samples
    return Fault(Code.INVALID_EXAMPLE, f"this example is of type `{type(example).__name__}`", _RECORDING_FORMS)


class PythonFrames(PythonExamples):
    """Each of these examples is a data frame with the same columns, and is read as its rows would be in a file."""

    def __init__(self, given: Examples[Any], columns: Sequence[str], group_by: Sequence[str]) -> None:
        super().__init__(given)
        self._columns, self._group_by = columns, group_by

    def lacks_names(self, column: str) -> bool:
        return False

    def table(self, findings: Findings) -> Table:
        frames = list(map(frame_as_text, self.given.items))
        header = Table([Block.of_rows(frames[0].column_names, [], self.given.places.take(slice(0)))], in_memory=True)
        lacking = [name for name in self._columns if len(header.matches(name)) != 1]
        names = list(self._columns) if lacking else frames[0].column_names
        ids = [frames[0].column_names[index] for name in self._group_by for index in header.matches(name)[:1]]
        faults, first = {}, 0
        for index, frame in enumerate(frames):
            if fault := self._fault_of(frame, lacking, ids):
                faults[first], frames[index] = fault, Block.of_rows(names, [[]], self.given.places).cells
            elif frame.column_names != names:  # a column that holds dicts has made one for each of its own keys
                frames[index] = _with_columns(frame, names)
            first += len(frames[index])
        # Columns that are not text are not read, and need not agree.
        is_text = [all(frame.schema.types[index] == pa.string() for frame in frames) for index in range(len(names))]
        columns = [
            pa.chunked_array([chunk for frame in frames for chunk in frame.column(index).chunks], pa.string())
            if is_text[index]
            else pa.nulls(first, pa.list_(pa.string()))
            for index in range(len(names))
        ]
        places = self.given.places.take(np.repeat(np.arange(len(frames)), list(map(len, frames))))
        fields = [field.with_type(column.type) for field, column in zip(frames[0].schema, columns, strict=True)]
        return Table([Block(pa.table(columns, schema=pa.schema(fields)), places, faults)], in_memory=True)

    def _fault_of(self, frame: pa.Table, lacking: Sequence[str], ids: Sequence[str]) -> Fault | None:
        if lacking:
            help = f"pass a data frame of {listed(self._columns)}, each of them once"
            return Fault(Code.INVALID_EXAMPLE, f"this data frame lacks {listed(lacking)}", help)
        if not len(frame):
            return Fault(Code.INPUT_TOO_SHORT, "this example is empty", "give each example some rows")
        if (count := max((len(own.unique()) for own in _with_columns(frame, ids).columns), default=1)) > 1:
            message = f"this example holds {count:,} sequences, by its column {listed(self._group_by)}"
            return Fault(Code.INVALID_EXAMPLE, message, "pass a frame for each, or the whole frame to `predict_file`")
        return None


def _with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    own, empty = dict(zip(table.column_names, table.columns, strict=True)), pa.repeat("", len(table))
    return pa.table([own.get(name, empty) for name in names], names)


class PythonArrays(VectorFormat, PythonExamples):
    """Each of these examples is a (steps, channels) array, whose channels are the `numeric` columns in their order."""

    def __init__(self, given: Examples[Any], numeric: Sequence[str], categorical: Sequence[str]) -> None:
        super().__init__(given)
        self._numeric, self._categorical = numeric, categorical

    def table(self, findings: Findings) -> Table:
        return Table([Block.of_rows(self._numeric, [], self.given.places.take(slice(0)))], in_memory=True)

    def places(self, count: int) -> Places:
        return self.given.places

    def lengths(self) -> Iterator[int]:
        return (0 if isinstance(each, Fault) else len(each) for each in self._arrays)

    def vectors(
        self, width: int | None, columns: Indices | None, findings: Findings, keep_missing: bool
    ) -> Examples[Array]:
        arrays = []
        for index, rows in enumerate(self._arrays):
            if not isinstance(rows, Fault) and (faulty := np.isinf(rows) if keep_missing else ~np.isfinite(rows)).any():
                step, column = np.argwhere(faulty)[0]
                rows = self._fault(f"step {step} of `{self._numeric[column]}` is not a finite number")
            if isinstance(rows, Fault):
                report_fault(rows, index, self.given.places, findings)
                rows = np.zeros((0, len(self._numeric)), np.float32)
            arrays.append(rows)
        return Examples(arrays, self.given.places)

    @cached_property
    def _arrays(self) -> list[Array | Fault]:
        return list(map(self._converted, self.given.items))

    def _converted(self, example: Any) -> Array | Fault:
        if isinstance(example, Fault):
            return example
        if self._categorical:
            return self._fault("an array cannot name categories")
        try:
            with np.errstate(over="ignore"):
                if (given := as_array(example)).dtype.kind in "cM":
                    return self._fault(f"this example holds `{given.dtype}`, and no real numbers")
                rows = np.asarray(given, np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            return self._fault(str(error))
        rows = rows[:, None] if rows.ndim == 1 and len(self._numeric) == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != len(self._numeric):
            return self._fault(f"this example has the shape {rows.shape}")
        return rows

    def _fault(self, message: str) -> Fault:
        array = "" if self._categorical else f", or a (steps, {len(self._numeric)}) array"
        help = f"pass a data frame{array} of {listed([*self._numeric, *self._categorical])}"
        return Fault(Code.INVALID_EXAMPLE, message, help)


def _spellings(frame: Any, time: Sequence[str]) -> Iterator[object]:
    """Yield how the first of a frame's times is written, if as text: `0000-00-00` for `2024-01-31`.

    One whose day or month may come first equals no other, as only the frame's own rows can tell which.
    """
    is_arrow = isinstance(frame, pa.Table | pa.RecordBatch)
    for index, name in enumerate(frame.column_names if is_arrow else frame.columns):
        if not len(frame) or column_key(str(name)) not in map(column_key, time):
            continue
        if isinstance(first := frame[index][0].as_py() if is_arrow else next(iter(frame[name])), str):
            yield re.sub(r"\d", "0", first) if re.match(r"\d{4}|\d+$", first) else object()


def by_input(
    examples: Sequence[Any], columns: Mapping[str, Sequence[str]], time: Sequence[str]
) -> Iterator[dict[str, Examples[Any]]]:
    """Part the examples among the inputs, in runs within which each input's examples are of one form.

    `columns` are those that each input reads. A run is read as one table, so a frame's types and its way with dates
    belong to its form: `1,5` in the text of one would turn another's 1.234 into 1234.
    """
    names = list(columns)
    unnamed = Fault(
        Code.INVALID_EXAMPLE, "this example does not name every input", f"pass a dict with the keys {listed(names)}"
    )

    def values(example: Any) -> list[Any]:
        if isinstance(example, Mapping) and all(name in example for name in names):
            return [_with_time_column(example[name], columns[name], time) for name in names]
        return [_with_time_column(example, columns[names[0]], time)] if len(names) == 1 else [unnamed] * len(names)

    def form(value: Any) -> Any:
        if not is_frame(value):
            return None
        if isinstance(value, pa.Table | pa.RecordBatch):
            return [*value.column_names, *map(str, value.schema.types), *_spellings(value, time)]
        kinds = [str(getattr(each, "kind", each)).replace("i", "f") for each in getattr(value, "dtypes", ())]
        index = getattr(getattr(value, "index", None), "names", ())
        return [*map(str, value.columns), *kinds, *index, _has_time_index(value), *_spellings(value, time)]

    for _, same in groupby(enumerate(map(values, examples)), lambda pair: list(map(form, pair[1]))):
        indices, rows = zip(*same, strict=True)
        places = Places.in_python("examples", np.array(indices))
        yield {name: Examples(items, places) for name, items in zip(names, zip(*rows, strict=True), strict=True)}
