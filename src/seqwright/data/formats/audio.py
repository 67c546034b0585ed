"""This module takes one recording as a file of one example."""

import re
from pathlib import Path

import numpy as np

from seqwright.data.audio import AUDIO_SUFFIX, is_audio
from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.formats.base import ID, PATH, Format, ReadOptions
from seqwright.data.formats.wav2letter_list import lists_recordings
from seqwright.data.tables.table import Block, Table
from seqwright.files import require_utf8_name
from seqwright.findings import Code, Findings, refusal


class AudioFile(Format):
    """A damaged or missing recording counts too, so that it is reported as such and not as a faulty list."""

    name = "audio"
    description = "a recording"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if options.reads_recordings is False:
            return False
        is_named_so = bool(re.fullmatch(AUDIO_SUFFIX, content.path.suffix))
        if is_audio(content.regular_file) or (is_named_so and content.is_missing):
            return True
        is_binary = bool(options.reads_recordings) and b"\0" in content.head
        text = content.head.decode("utf-8-sig", "replace")
        return (is_named_so or is_binary) and not lists_recordings(text, content.folder)

    def table(self, findings: Findings) -> Table:
        message, help = "this is a recording, and no table", "name a table or a list of recordings"
        raise refusal(Code.INVALID_VALUE, message, self.content.location, help)

    def recordings(self, findings: Findings) -> Table:
        return recordings_table(
            [self.content.regular_file], [self.path.name], Places.within(self.path, np.zeros(1, np.int8))
        )

    def lacks_names(self, column: str) -> bool:
        return True


def recordings_table(paths: list[Path], ids: list[str], places: Places) -> Table:
    rows = [(str(require_utf8_name(path.absolute())), name) for path, name in zip(paths, ids, strict=True)]
    return Table([Block.of_rows([PATH, ID], rows, places)])
