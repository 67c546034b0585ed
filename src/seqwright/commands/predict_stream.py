"""`predict --stream` follows a pipe, and writes answers while it is still open."""

import csv
import json
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import soundfile

from seqwright.commands import terminal
from seqwright.commands.predict import Wanted
from seqwright.data import OUTPUT
from seqwright.data.audio import AudioError, Converter
from seqwright.data.formats.csv_table_bounds import DELIMITERS
from seqwright.data.name_normalization import are_counted, column_key
from seqwright.data.tables.table import counted_columns
from seqwright.files import decode
from seqwright.findings import Code, Finding, Location, RefusedError, log, refusal
from seqwright.inference import Model
from seqwright.inference.model import open_stream
from seqwright.inference.predictor import Predictor
from seqwright.inference.streams import Stream, Update, later_steps
from seqwright.outputs import Prediction
from seqwright.outputs.base import LineForm
from seqwright.outputs.capabilities import WritesText

_PIECE_SECONDS = 0.1
_LONGEST_LINE = 2**24  # bytes
_WITH_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")


def follow(model: Model, source: str, wanted: Wanted, allow: Collection[Code]) -> int:
    """Write each new answer at once. An interrupt ends the stream as the end of the pipe does."""
    wanted.require_of(model)
    architecture = model.spec.architecture
    if not architecture.takes_streams:
        raise terminal.UsageError("`--stream` is for a model of one recording, or of series")
    if wanted.words and not wanted.as_json:
        raise terminal.UsageError("with `--stream`, `--words` needs `--json`")
    writer, at = _Writer(model, wanted), Location("standard input") if source == "-" else Location.of(source)
    predictor = Predictor(model.network, model.spec, allow=frozenset(allow))
    with _opened(source) as file:
        try:
            (_follow_audio if architecture.reads_one_recording else _follow_rows)(predictor, file, at, writer)
        except KeyboardInterrupt:
            terminal.say("interrupted; ending the stream")
    writer.finish()
    if writer.faults:
        raise RefusedError(writer.faults.values())
    return 0


def _opened(source: str) -> AbstractContextManager[IO[bytes]]:
    try:
        return nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb")
    except OSError as error:
        message, help = f"this cannot be read: {error.strerror}", "name a pipe or a file, or `-` for standard input"
        raise refusal(Code.UNREADABLE_FILE, message, Location.of(source), help) from None


def _follow_audio(predictor: Predictor, file: IO[bytes], at: Location, writer: "_Writer") -> None:
    try:
        with soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            rate = sound.samplerate
            mixer, writer.streams["1"] = Converter(rate, rate), open_stream(predictor, log, rate)
            while len(block := sound.read(max(1, round(rate * _PIECE_SECONDS)), "float32", always_2d=True)):
                writer.write("1", writer.streams["1"].advance(mixer.convert(block)))
    except (soundfile.LibsndfileError, AudioError):
        help = "send WAV, as from `arecord -f S16_LE` or `ffmpeg -i SOURCE -f wav -`"
        raise refusal(Code.UNREADABLE_AUDIO, "this is no sound that can be read as it comes", at, help) from None


def _follow_rows(predictor: Predictor, file: IO[bytes], at: Location, writer: "_Writer") -> None:
    """Feed each row of CSV to the stream of its group."""
    inputs, groups = predictor.spec.architecture.inputs, list(map(column_key, predictor.spec.data.group_columns))
    raw = enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""))
    lines = (decode(line, Path(at.file), before) for before, line in raw)
    first = next(lines, "")
    reader = csv.reader(chain([first], lines), delimiter=max(DELIMITERS, key=first.count))
    try:
        rows = _tidied(reader, reader.dialect.delimiter)
        names = next(rows, [])
        if are_counted(
            [name for input in inputs.values() for name in input.columns_read()] or ["c0"]
        ) and not are_counted(names):
            rows, names = chain([names], rows), counted_columns(len(names))
        for cells in rows:
            name = "/".join(cell for key, cell in zip(names, cells, strict=False) if column_key(key) in groups) or "1"
            try:
                if len(cells) != len(names):
                    message = f"this row has {len(cells)} cells, and the first has {len(names)}"
                    raise refusal(Code.MALFORMED_LINE, message, help="give each row a cell for each column")
                stream = writer.streams.get(name) or open_stream(predictor, log)
                row = pa.table([[cell] for cell in cells], names)
                writer.write(name, stream.advance(dict.fromkeys(inputs, row)))
                writer.streams[name] = stream
            except RefusedError as refused:
                writer.report(refused, replace(at, line=reader.line_num))
    except csv.Error as error:
        raise refusal(Code.MALFORMED_LINE, str(error), replace(at, line=reader.line_num), "send CSV") from None


def _tidied(rows: Iterator[list[str]], delimiter: str) -> Iterator[list[str]]:
    """Strip the cells, and skip blank rows. A decimal comma is remembered, as it says what `1.234` means."""
    has_commas = False
    for cells in filter(any, ([cell.strip() for cell in row] for row in rows)):
        has_commas |= delimiter == ";" and any("," in cell and _WITH_COMMA.fullmatch(cell) for cell in cells)
        yield [
            each.replace(".", "").replace(",", ".") if has_commas and _WITH_COMMA.fullmatch(each) else each
            for each in cells
        ]


class _Writer:
    """A `_Writer` holds the streams by their ids, and writes what each has to say that it has not said."""

    def __init__(self, model: Model, wanted: Wanted) -> None:
        self._output, self._wanted = model.spec.architecture.output, wanted
        self.streams: dict[str, Stream] = {}
        self.faults: dict[Code, Finding] = {}
        self._steps: dict[str, int] = {}
        self._latest: dict[str, Prediction | None] = {}
        self._has_header, layout = False, model.spec.data
        classes = self._output.symbols(model.spec.states[OUTPUT]) if wanted.probabilities else ()
        time = (layout.time if isinstance(layout.time, str) else "step") * (self._output.purpose != "summary")
        self._form = LineForm(["/".join(layout.group_columns) or "id"], time, classes)

    def write(self, name: str, update: Update) -> None:
        for prediction in update.settled:
            self._print(name, prediction, "settled")
        if (guess := update.provisional) and guess is not (latest := self._latest.get(name)):
            if not (isinstance(self._output, WritesText) and guess.value == (latest.value if latest else "")):
                self._print(name, guess, "provisional")
            self._latest[name] = guess

    def report(self, refused: RefusedError, at: Location) -> None:
        """Tell of the first row with each kind of fault at once, and again at the end."""
        for finding in (replace(each, at=at) for each in refused.findings if each.code not in self.faults):
            self.faults[finding.code] = finding
            terminal.say(f"{at}: {finding.message}; such rows are left out")

    def finish(self) -> None:
        for name, stream in self.streams.items():
            try:
                whole = stream.finish()
            except RefusedError as refused:
                self.faults |= {each.code: each for each in refused.findings}
                continue
            if self._output.purpose != "steps":
                self._print(name, whole, "final")
            elif len(whole.value) > self._steps.get(name, 0):
                self._print(name, later_steps(whole, self._steps.get(name, 0)), "settled")

    def _print(self, name: str, prediction: Prediction, status: str) -> None:
        if self._output.purpose == "steps":
            start = self._steps.get(name, 0)
            self._steps[name] = start + len(prediction.value)
            prediction = replace(prediction, times=prediction.times or list(map(str, range(start, self._steps[name]))))
        prediction = self._wanted.of(prediction)
        if self._wanted.as_json:
            lines = [json.dumps({"id": name, "status": status} | prediction.to_json(), ensure_ascii=False)]
        else:
            header = len(list(self._output.lines([], self._form))) * self._has_header
            lines, self._has_header = list(self._output.lines([(name, prediction)], self._form))[header:], True
        terminal.print_lines(lines)
