"""This module holds what the layouts of speech corpora share: each is read as the same table of utterances."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from seqwright.data.faults import Fault
from seqwright.data.formats.base import ID, PATH, Format, Row, blocks_of
from seqwright.data.tables.table import Table
from seqwright.files import on_disk, require_utf8_name
from seqwright.findings import Code, Findings, Location, counted, listed, quoted, refusal

SPEAKER, CHANNEL = "speaker", "channel"


class Utterance(NamedTuple):
    """An `Utterance` is a recording, or a segment of one, with what is said in it."""

    file: Path  # which lists it
    line: int  # 0 if it is the whole file
    id: str
    recording: Path | None = None
    text: str = ""
    speaker: str = ""
    offset: float | None = None  # seconds
    duration: float | None = None
    channel: int | None = None
    fault: Fault | None = None


class Corpus(Format):
    """A `Corpus` lists `utterances`. Fields need no `column` for it, but may name any of its table's."""

    @abstractmethod
    def utterances(self, findings: Findings) -> Iterable[Utterance]: ...

    def table(self, findings: Findings) -> Table:
        table, remarks = self._parsed
        findings.extend(remarks)
        return table

    def texts(self, findings: Findings) -> Table:
        return self.table(findings)

    def recordings(self, findings: Findings) -> Table:
        return self.table(findings)

    def lacks_names(self, column: str) -> bool:
        return column == PATH or column == self.text_column or not self._parsed[0].matches(column)

    def watched(self) -> Iterator[Path]:
        yield self.path
        if self.path.is_dir():
            yield from self.content.tree.folders
            yield from self.content.tree.others

    def note_left_out(self, names: Sequence[object], what: str, reason: str, findings: Findings) -> None:
        if names:
            message = f"leaving out {counted(len(names), what)} {reason}: {listed(list(map(str, names)), 3)}"
            findings.add("note", Code.LEFT_OUT, message, self.content.location, "nothing to do, unless you miss them")

    @cached_property
    def _parsed(self) -> tuple[Table, Findings]:
        names, remarks = [ID, PATH, self.text_column, SPEAKER, "offset", "duration", CHANNEL], Findings()

        def row(each: Utterance) -> Row:
            numbers = ("" if number is None else repr(number) for number in (each.offset, each.duration, each.channel))
            path = str(require_utf8_name(each.recording.absolute())) if each.recording else ""
            cells = [each.id, path, " ".join(each.text.split()), each.speaker, *numbers]
            return Row(dict(zip(names, cells, strict=True)), each.file, each.line, each.fault)

        table = Table(blocks_of(map(row, self.utterances(remarks)), self.path))
        if not len(table):
            message, help = f"{self.description} lists nothing to read here", "check that it was copied whole"
            raise refusal(Code.NO_EXAMPLES, message, Location.of(self.path), help)
        message = f"reading this as {self.description}, with {counted(len(table), 'utterance')}"
        remarks.add("note", Code.INFERRED_SETTING, message, self.content.location, "if it is not, list them in a table")
        return table, remarks


def refused_command(command: str) -> Fault:
    """Return the fault of a recording that a command would have to make. Data never runs anything."""
    message = f"this recording is the output of a command, and commands are never run: {quoted(command)}"
    return Fault(Code.NOT_SUPPORTED, message, "name the audio file itself; FLAC, MP3 and SPHERE need no converter")


class PathFinder:
    """A `PathFinder` follows relative paths from a list. A recipe writes them from its own folder, which lies above."""

    def __init__(self, folder: Path) -> None:
        self._starts = [folder, *folder.absolute().parents, Path.cwd()]
        self._latest = self._starts[0]

    def __call__(self, typed: str) -> Path:
        for start in (self._latest, *self._starts):
            if os.path.lexists(path := on_disk(start, typed)):
                self._latest = start
                return path
        return self._latest / typed
