"""This module reads Hugging Face's audio folders, in which a `metadata` table names each recording by `file_name`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seqwright.data.content import Content
from seqwright.data.formats.base import Format, ReadOptions, Row, blocks_of
from seqwright.data.formats.csv import Csv
from seqwright.data.formats.jsonl import JsonLines
from seqwright.data.formats.parquet import Parquet
from seqwright.data.tables.table import Table
from seqwright.files import on_disk, require_utf8_name
from seqwright.findings import Code, Findings, refusal

_FILE_NAME = "file_name"
_TABLES: dict[str, type[Format]] = {"metadata.csv": Csv, "metadata.jsonl": JsonLines, "metadata.parquet": Parquet}
_MOST_LEVELS_UP = 2  # as from `data/train` to the root of a data set


def _metadata(content: Content) -> list[Path]:
    """Find the tables within a folder, or else the one above it that all splits share."""
    within = [file for file in content.tree.others if file.name in _TABLES]
    above = (folder / name for folder in content.path.absolute().parents[:_MOST_LEVELS_UP] for name in _TABLES)
    tables = within or [file for file in above if file.is_file()][:1]
    return [file for file in tables if file.suffix == ".parquet" or _FILE_NAME in Content(file).first_text[: 2**14]]


class AudioFolder(Format):
    """The table has the metadata's own columns, and its rows for the recordings that lie in this folder."""

    name = "audio folder"
    description = "recordings with their metadata, as Hugging Face lays them out"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.wants_corpus and bool(content.tree.recordings and _metadata(content))

    def watched(self) -> Iterator[Path]:
        yield from self.content.tree.folders
        yield from _metadata(self.content)

    def table(self, findings: Findings) -> Table:
        rows = (row for file in _metadata(self.content) for row in self._rows(file, findings))
        if not len(table := Table(blocks_of(rows, self.path))):
            message, help = "the metadata names no recording in this folder", f"list them in its column `{_FILE_NAME}`"
            raise refusal(Code.NO_EXAMPLES, message, self.content.location, help)
        return table

    def _rows(self, file: Path, findings: Findings) -> Iterator[Row]:
        options = replace(self.options, columns=[*self.options.columns, _FILE_NAME])
        table = _TABLES[file.name](Content(file, options.keep_going), options).table(findings)
        table.column(_FILE_NAME)  # refuses a table without it
        names = [name for name in table.names if table.is_readable(name)]
        key, root = table.names[table.matches(_FILE_NAME)[0]], self.path.absolute()
        faults = table.faults_by_row()
        for index, own in enumerate(zip(*map(table.column, names), strict=True)):
            cells = dict(zip(names, own, strict=True))
            path = Path(os.path.normpath(on_disk(file.absolute().parent, cells[key])))
            if file.absolute().is_relative_to(root) or path.is_relative_to(root) or index in faults:
                cells[key] = cells[key] and str(require_utf8_name(path))
                yield Row(cells, file, int(table.places.lines[index]), faults.get(index))
