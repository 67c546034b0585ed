"""This module turns what a request holds into examples. Nothing in a request is ever taken for a path or a URL."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seqwright.data import Array, DataFile
from seqwright.data.audio import AudioError, AudioReader, Recording
from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.csv import Csv
from seqwright.data.formats.in_memory import as_samples
from seqwright.data.settings import OpenPart
from seqwright.findings import Code, Finding, listed
from seqwright.inference.data_loading import open_sources
from seqwright.model.spec import ModelSpec
from seqwright.serving.limits import REQUEST, Capacity, Limits, bad_request, too_large

_AS_BYTES = 'send the bytes of the file as `{"b64": ...}`, or a list of samples; the server opens no path and no URL'
_AS_ROWS = "send a list of rows, each an object or a list of numbers; or an object with a list for each column"
_MOST_COLUMNS = 2**16
_TABLE = Path("table")  # what findings call it; it is never opened


def parse_json(body: bytes | str) -> dict[str, Any]:
    """Return the object that a body holds, whatever type of content it claims to be."""
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg.lower()} at character {error.pos}" if isinstance(error, json.JSONDecodeError) else None
        help = "send JSON in UTF-8, as `/openapi.json` describes it; a file goes inside it, as `b64`"
        raise bad_request(f"this is not JSON: {reason or 'it cannot be decoded'}", help) from None
    if not isinstance(parsed, dict):
        raise bad_request("this is JSON, but no object", "send an object, as `/openapi.json` describes it")
    return parsed


class ExampleReader(ExitStack):
    """An `ExampleReader` reads the examples of one request or stream, and counts them against the limits.

    Until it is closed, it holds its share of `audio`, the seconds that all requests may keep in memory.
    """

    def __init__(self, spec: ModelSpec, limits: Limits, audio: Capacity) -> None:
        super().__init__()
        self._spec, self._inputs, self._limits, self._audio = spec, spec.architecture.given_fields, limits, audio
        self.seconds, self._rows, self._characters = 0.0, 0, 0
        self.warnings: list[Finding] = []

    def examples(self, given: Sequence[Any]) -> list[Any]:
        """Return the examples as `Predictor.for_examples` takes them, with a `Fault` for one that cannot be."""
        if len(given) > self._limits.examples:
            raise too_large(f"{self._limits.examples:,} examples", "examples")
        return list(map(self.example, given))

    def example(self, given: Any) -> Any:
        inputs = self._inputs
        if isinstance(given, dict) and given.keys() == inputs.keys():
            return {name: self._value(given[name], name) for name in inputs}
        if len(inputs) == 1:
            return {name: self._value(given, name) for name in inputs}
        help = f"send an object with the keys {listed(inputs)}"
        return dict.fromkeys(inputs, Fault(Code.INVALID_EXAMPLE, "this example does not name every input", help))

    def table(self, given: Any) -> list[OpenPart]:
        """Open CSV, as text or as bytes, which may hold many sequences."""
        if not all(input.by_rows for input in self._inputs.values()):
            raise bad_request("`table` is for a model of series", "send `examples`", param="table")
        content = given.encode(errors="replace") if isinstance(given, str) else _bytes_of(given)
        if content is None:
            raise bad_request("`table` is no CSV", 'send it as text, or its bytes as `{"b64": ...}`', param="table")
        self._count_rows(max(content.count(b"\n"), content.count(b"\r")) - 1)
        # The format is set, and not recognised, as some formats name other files.
        [named] = open_sources(self._spec, _TABLE, with_targets=False, keep_going=True)
        options = next(iter(named.values())).options
        file = DataFile(Csv(_Sent(content), replace(options, format=Csv.name)), self._spec.data, options)
        file.series_files = [file]
        return [dict.fromkeys(self._inputs, file)]

    def count_seconds(self, seconds: float) -> None:
        self.seconds += seconds
        self._require_seconds(self.seconds)

    def _require_seconds(self, seconds: float) -> None:
        if seconds > self._limits.seconds:
            raise too_large(f"{self._limits.seconds:,} seconds of audio", "seconds")

    def _count_rows(self, rows: int) -> None:
        self._rows += rows
        if self._rows > self._limits.rows:
            raise too_large(f"{self._limits.rows:,} rows", "rows")

    def _value(self, given: Any, name: str) -> Any:
        if (input := self._inputs[name]).reads_recordings:
            return self._recording(given, round(1 / self._spec.architecture.step_duration(name)))
        if input.by_rows:
            return self._series(given)
        if not isinstance(given, str):
            return Fault(Code.INVALID_EXAMPLE, "this example is no text", "send a string")
        self._characters += len(given)
        if self._characters > self._limits.characters:
            raise too_large(f"{self._limits.characters:,} characters", "characters")
        return given

    def _recording(self, given: Any, rate: int) -> Array | Fault:
        if isinstance(given, list):
            self.count_seconds(len(given) / rate)
            samples = as_samples(given)
            return samples._replace(help=_AS_BYTES) if isinstance(samples, Fault) else samples
        if (content := _bytes_of(given)) is None:
            return Fault(Code.INVALID_EXAMPLE, "this example is no recording", _AS_BYTES)
        recording, blocks = Recording(Path(REQUEST.file), embedded=partial(bytes, content)), []
        try:
            with AudioReader() as reader:
                info = reader.info(recording)
                self._require_seconds(self.seconds + info.seconds)
                for block in reader.read(recording, rate):  # counted again, as a header may say anything
                    self.count_seconds(len(block) / rate)
                    self.enter_context(self._audio.taken(len(block) // rate))
                    blocks.append(block)
        except AudioError as error:
            help = "send WAV, FLAC, Ogg, MP3, M4A or WebM"
            return Fault(Code.UNREADABLE_AUDIO, f"this recording cannot be decoded: {error}", help)
        if info.is_cut_short:
            message = "a recording is cut short: the file ends before its sound does"
            self.warnings.append(Finding("warning", Code.SUSPECT_AUDIO, message, REQUEST, "send the whole file"))
        return np.concatenate(blocks)

    def _series(self, given: Any) -> Any:
        faulty = Fault(Code.INVALID_EXAMPLE, "this example is no series", _AS_ROWS)
        if isinstance(given, list):
            self._count_rows(len(given))
            if not (given and all(isinstance(row, dict) for row in given)):
                try:
                    return np.array(given, np.float64)
                except (TypeError, ValueError, OverflowError):
                    return faulty
            names = dict.fromkeys(name for row in given for name in row)
            if len(names) * len(given) > self._limits.megabytes * 2**20:  # rows that each have other keys
                return faulty
            given = {name: [row.get(name) for row in given] for name in names}
        elif isinstance(given, dict) and all(isinstance(cells, list) for cells in given.values()):
            self._count_rows(max(map(len, given.values()), default=0))
        else:
            return faulty
        try:
            return _frame(given) if 0 < len(given) <= _MOST_COLUMNS else faulty
        except (ValueError, pa.ArrowException):
            return faulty._replace(message="the columns of this example differ in length, or are not valid text")


def _frame(columns: Mapping[str, Sequence[Any]]) -> pa.Table:
    def cell(value: Any) -> str:
        is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer() and abs(value) < 2**63)
        return "" if value is None else str(int(value) if is_whole else value)

    return pa.table({name: pa.array(list(map(cell, cells)), pa.string()) for name, cells in columns.items()})


def _bytes_of(given: Any) -> bytes | None:
    if isinstance(given, dict) and given.keys() == {"b64"} and isinstance(given["b64"], str):
        try:
            return base64.b64decode("".join(given["b64"].split()), validate=True)
        except ValueError:
            return None
    return given if isinstance(given, bytes) else None


class _Sent(Content):
    """This `Content` has come in a request."""

    def __init__(self, content: bytes) -> None:
        super().__init__(_TABLE, keep_going=True)
        self._content = content

    def open(self) -> AbstractContextManager[io.BufferedIOBase]:
        return nullcontext(io.BytesIO(self._content))
