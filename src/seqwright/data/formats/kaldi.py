"""This module reads a Kaldi data folder: `wav.scp`, and perhaps `text`, `segments` and `utt2spk`."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import SPEAKER, Corpus, PathFinder, Utterance, refused_command
from seqwright.findings import Code, Findings, Location, quoted, refusal

_RECORDINGS = "wav.scp"
_FILES = (_RECORDINGS, "text", "segments", "utt2spk")
_NO_SEGMENT = Fault(
    Code.MALFORMED_LINE, "this line lists no segment", "write `utterance recording start end`, in seconds"
)


class _Entry(NamedTuple):
    line: int
    value: str  # all that follows the id


def kaldi_folder(path: Path) -> Path | None:
    """Return the data folder that `path` is, or is one of the files of."""
    folder = path.parent if path.name in _FILES and not path.is_dir() else path
    return folder if os.path.isfile(folder / _RECORDINGS) else None  # noqa: PTH113 (never raises)


class Kaldi(Corpus):
    """The files are joined by their ids, so they need not be sorted."""

    name = "kaldi"
    description = "a Kaldi data folder"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return kaldi_folder(content.path) is not None

    @property
    def _folder(self) -> Path:
        return kaldi_folder(self.path) or self.path

    def watched(self) -> Iterator[Path]:
        yield self._folder
        yield from (path for name in _FILES if (path := self._folder / name).exists())

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        speakers = self._entries("utt2spk")
        # Files of the folder that are named apart must list the same utterances, so `text` counts for both.
        needs_text = self.options.reads_targets or self.path.name == "text"
        has_text = (self._folder / "text").exists()
        if needs_text and not has_text and SPEAKER not in self.options.columns:
            message, help = "this Kaldi data folder has no `text`", "add the transcripts, as `utterance word word ...`"
            raise refusal(Code.MISSING_FILE, message, Location.of(self._folder), help)
        selects = has_text and (needs_text or not (self.path.is_dir() or self.options.keep_going))
        texts, untranscribed = self._entries("text") if selects else {}, []
        for each in self._segments() if (self._folder / "segments").exists() else self._recordings():
            if (text := texts.pop(each.id, None)) is None and selects and not each.fault:
                untranscribed.append(each.id)
                continue
            speaker = speakers.get(each.id)
            yield each._replace(text=text.value if text else "", speaker=speaker.value if speaker else "")
        for name, entry in texts.items():
            help = "list it in `segments` or, without that file, in `wav.scp`; or remove this line"
            fault = Fault(Code.MISMATCHED_IDS, f"the utterance {quoted(name)} has no recording", help)
            yield Utterance(self._folder / "text", entry.line, name, fault=fault)
        self.note_left_out(untranscribed, "utterance", "that `text` lacks", findings)

    def _recordings(self) -> Iterator[Utterance]:
        find = PathFinder(self._folder)
        for name, (line, value) in self._entries(_RECORDINGS).items():
            fault = None
            if value.endswith("|"):
                fault = refused_command(value)
            elif not value or re.search(r"\.ark:\d+", value):
                fault = Fault(
                    Code.NOT_SUPPORTED, "this line names no audio file", "write `recording path`; no archives"
                )
            yield Utterance(self._folder / _RECORDINGS, line, name, None if fault else find(value), fault=fault)

    def _segments(self) -> Iterator[Utterance]:
        recordings = {each.id: each for each in self._recordings()}
        for name, (line, value) in self._entries("segments").items():
            utterance = Utterance(self._folder / "segments", line, name)
            try:
                recording_id, first, last, *channels = value.split()
                start, end, channel = float(first), float(last), int(" ".join(channels)) if channels else None
                if not math.isfinite(start + end) or start < 0 or (end <= start and end != -1) or (channel or 0) < 0:
                    raise ValueError
            except ValueError:
                yield utterance._replace(fault=_NO_SEGMENT)
                continue
            if (recording := recordings.get(recording_id)) is None:
                message = f"`wav.scp` has no recording {quoted(recording_id)}"
                yield utterance._replace(fault=Fault(Code.MISMATCHED_IDS, message, "add it, or remove this line"))
            elif recording.fault:
                yield recording._replace(id=name)
            else:
                duration = None if end == -1 else end - start  # -1 stands for the end of the recording
                yield utterance._replace(
                    recording=recording.recording, offset=start, duration=duration, channel=channel
                )

    def _entries(self, name: str) -> dict[str, _Entry]:
        """Return the lines of a file by their ids, and none if it is not there."""
        entries: dict[str, _Entry] = {}
        for number, line in Content(self._folder / name).lines() if (self._folder / name).exists() else ():
            if words := line.split(maxsplit=1):
                if words[0] in entries:
                    message = f"{quoted(words[0])} is listed again, after line {entries[words[0]].line}"
                    raise refusal(Code.MISMATCHED_IDS, message, Location.of(self._folder / name, number), "keep one")
                entries[words[0]] = _Entry(number, "".join(words[1:]).strip())
        return entries
