"""This module reads wav2letter's `.lst` format: one recording a line, as `id path milliseconds word word ...`."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from seqwright.data.audio import AUDIO_SUFFIX
from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ID, PATH, SIZE, TEXT, ReadOptions
from seqwright.data.formats.jsonl import is_jsonl
from seqwright.data.formats.lines import TextFormat
from seqwright.data.name_normalization import are_counted
from seqwright.data.tables.table import Block, Table, counted_columns
from seqwright.files import on_disk
from seqwright.findings import Code, Findings

_SIZE = r"(\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?)"
# A path may hold spaces if quotes or a suffix show where it ends.
_PATHS = (r'"([^"]+)"', r"'([^']+)'", rf"(\S.{{0,4096}}?{AUDIO_SUFFIX})", r"(\S+)")
_LINES = [re.compile(rf"(\S+)\s+{path}\s+{_SIZE}(?:\s+(.*))?") for path in _PATHS]
_ANOTHER_ENTRY = re.compile(rf"[^ ]{AUDIO_SUFFIX} {_SIZE}(?: |$)")
_SAMPLED_LINES = 9
_NO_ENTRY = Fault(Code.MALFORMED_LINE, "this line does not list a recording", "write `id path milliseconds transcript`")


class Wav2letterList(TextFormat):
    """A list has a place for a recording and one for a text, and no names for them."""

    name = "list"
    description = "a list of recordings"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        text, folder = content.first_text, content.folder
        if not lists_recordings(text, folder):
            # Where recordings must be listed and nothing names a column, any text but a table is a faulty list.
            is_table = re.match(r"\S*[,;]", text) or is_jsonl(text) or has_tabbed_header(text)
            return bool(options.reads_recordings and not options.columns and not is_table)
        if options.reads_recordings or ".lst" in content.suffixes:
            return True
        # A sentence can have the form of an entry too: "Please play intro.mp3 3 times".
        lines = _first_lines(text)
        entries = [entry for entry in map(_entry, lines) if entry]
        are_there = 2 * sum(_exists(entry[2], folder) for entry in entries) > len(lines)
        have_ids = len({entry[1] for entry in entries}) == len(entries) and all(_is_id(each[1]) for each in entries)
        return are_there or (have_ids and 2 * len(entries) > len(lines))

    def texts(self, findings: Findings) -> Table:
        entries, remarks = self._entries
        findings.extend(remarks)
        return entries

    def recordings(self, findings: Findings) -> Table:
        return self.texts(findings)

    def table(self, findings: Findings) -> Table:
        """Return the words of the transcripts as cells, for targets that are numbers."""
        entries = self.texts(findings)
        rows = [text.split() for text in entries.column(TEXT)]
        names = counted_columns(max([1, *map(len, rows)]))
        faults = entries.faults_by_row()
        return Table([Block.of_rows(names, rows, entries.places, faults)], entries.places[0] if rows else None)

    def lacks_names(self, column: str) -> bool:
        return not are_counted([column])

    @cached_property
    def _entries(self) -> tuple[Table, Findings]:
        remarks = Findings()
        return Table(self._blocks(remarks)), remarks

    def _blocks(self, findings: Findings) -> Iterator[Block]:
        names = [ID, PATH, SIZE, TEXT]
        yield Block.of_rows(names, [], Places.within(self.path, np.zeros(0, np.int8)))
        for block in self.content.text_blocks():
            rows, kept, faults = list[list[str]](), [], {}
            for index, line in enumerate(line.replace("\r", " ").strip() for line in block.lines):
                if not line:
                    continue
                entry = _entry(line)
                if fault := block.faults.get(index, None if entry else _NO_ENTRY):
                    faults[len(rows)] = fault
                transcript = " ".join(((entry and entry[4]) or "").split())
                rows.append([entry[1], entry[2], entry[3].replace(",", "."), transcript] if entry else line.split()[:1])
                kept.append(index)
                if _ANOTHER_ENTRY.search(transcript):
                    message, help = "this transcript seems to list another recording", "give each its own line"
                    findings.add("warning", Code.MALFORMED_LINE, message, block.places[index], help, cause=self.path)
            yield Block.of_rows(names, rows, block.places.take(np.array(kept, np.int64)), faults)


def lists_recordings(text: str, folder: Path) -> bool:
    """Tell whether the first line names a recording, or most of the first few do."""
    named = [_names_recording(line, folder) for line in _first_lines(text)]
    return bool(named) and (named[0] or (2 * sum(named) > len(named) and not has_tabbed_header(text)))


def has_tabbed_header(text: str) -> bool:
    """Tell a manifest with tabs from a list, whose form it may well have below its header."""
    first, _, rest = text.lstrip().partition("\n")
    holds_data = re.search(rf"\t\d|{AUDIO_SUFFIX}", first)
    return not holds_data and 0 < first.count("\t") == rest.partition("\n")[0].count("\t")


def _first_lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.lstrip()[:8192].split("\n")) if line][:_SAMPLED_LINES]


def _names_recording(line: str, folder: Path) -> bool:
    entry = _entry(line)
    return entry is not None and (bool(re.search(f"{AUDIO_SUFFIX}$", entry[2])) or _exists(entry[2], folder))


def _exists(typed: str, folder: Path) -> bool:
    return any(os.path.isfile(on_disk(start, typed)) for start in (folder, Path()))  # noqa: PTH113 (never raises)


def _is_id(word: str) -> bool:
    return bool(re.search(r"[\d_]", word))


def _entry(line: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(line) for form in _LINES)), None)
