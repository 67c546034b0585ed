"""wav2letter's `.lst` format: one recording a line, as `id path milliseconds word word ...`."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from seqwright.data.examples import Places
from seqwright.findings import Code, Findings, Location

_SIZE = r"\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"
AUDIO_SUFFIX = r"\.(?i:wav|flac|ogg|oga|opus|mp3|sph|aiff?|au|caf|m4a)"
_LINE = re.compile(rf"(\S+)\s+(\S+)\s+{_SIZE}(?:\s+(.*))?")
# A path may hold spaces if a suffix shows where it ends.
_LINE_WITH_SUFFIX = re.compile(rf"(\S+)\s+(\S.{{0,4096}}?{AUDIO_SUFFIX})\s+{_SIZE}(?:\s+(.*))?")


def is_listing(text: str, folder: Path) -> bool:
    """Whether the first line names a recording. A sentence may have a number as its third word, too."""
    line = text.lstrip()[:8192].partition("\n")[0].strip()
    plain = _LINE.fullmatch(line)
    return bool(
        _LINE_WITH_SUFFIX.fullmatch(line) or (plain and any(map(os.path.isfile, (folder / plain[2], plain[2]))))
    )


@dataclass(frozen=True)
class Listing:
    ids: list[str]
    recordings: list[str]  # as typed
    transcripts: list[str]
    places: Places

    @classmethod
    def parse(cls, text: str, path: Path, findings: Findings) -> Self:
        """The listed sizes are not kept: lengths come from the audio itself."""
        ids, recordings, transcripts, lines = [], [], [], []
        for number, line in enumerate(map(str.strip, text.replace("\r", " ").split("\n")), 1):
            if match := _LINE_WITH_SUFFIX.fullmatch(line) or _LINE.fullmatch(line):
                ids.append(match[1])
                recordings.append(match[2])
                transcripts.append(unicodedata.normalize("NFC", " ".join((match[3] or "").split())))
                lines.append(number)
            elif line:
                message, help = "this line does not list a recording", "write `id path milliseconds transcript`"
                findings.add("error", Code.MALFORMED_LINE, message, Location.of(path, number), help, cause=path)
        return cls(ids, recordings, transcripts, Places.within(path, np.array(lines, np.int64)))
