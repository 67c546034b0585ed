"""This module reads lhotse's manifests in JSONL: cuts, or supervisions with their recordings in a file beside them."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import SPEAKER, Corpus, PathFinder, Utterance, refused_command
from seqwright.findings import Code, Findings, Location, quoted, refusal

_KEYS = {
    "cuts": {"id", "supervisions", "start", "duration"},
    "mixed cuts": {"id", "tracks", "type"},
    "supervisions": {"id", "recording_id", "start", "duration", "channel"},
    "recordings": {"id", "sources", "sampling_rate"},
}
_MALFORMED = Fault(Code.MALFORMED_LINE, "this line is not as lhotse writes one", "write the manifest again with lhotse")
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class _UnreadableError(Exception):
    """This is raised with the `Fault` of an entry that is sound, but that we cannot follow."""


def manifest_kind(content: Content) -> str | None:
    """Return what a file lists if it is one of lhotse's manifests, such as `cuts`."""
    if content.head.startswith(b'{"'):
        with suppress(*_DAMAGE):
            keys = set(json.loads(content.first_text.partition("\n")[0]))
            return next((kind for kind, own in _KEYS.items() if own <= keys), None)
    return None


class Lhotse(Corpus):
    """Each supervision is an utterance. Where no transcript is wanted, so is a cut or a recording without any."""

    name = "lhotse"
    description = "a lhotse manifest"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.format is None and manifest_kind(content) is not None

    def watched(self) -> Iterator[Path]:
        yield self.path
        if manifest_kind(self.content) == "supervisions":
            yield self._partner

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        kind, find, untranscribed = manifest_kind(self.content), PathFinder(self.content.folder), []
        if kind == "recordings" and self.options.reads_targets:
            message, help = (
                "this lhotse manifest lists only recordings",
                "name that of the supervisions, or of the cuts",
            )
            raise refusal(Code.MISSING_KEY, message, self.content.location, help)
        recordings = self._recordings() if kind == "supervisions" else {}
        for number, line in self.content.lines():
            blank = Utterance(self.path, number, "")
            try:
                found = list(self._of_entry(json.loads(line), recordings, blank, find)) if line.strip() else []
                "".join(f"{each.id}{each.text}{each.speaker}{each.recording}" for each in found).encode()
            except _UnreadableError as error:
                found = [blank._replace(fault=error.args[0])]
            except _DAMAGE:
                found = [blank._replace(fault=_MALFORMED)]
            for each in found:
                if each.text or each.fault or not self.options.reads_targets or SPEAKER in self.options.columns:
                    yield each
                else:
                    untranscribed.append(each.id)
        self.note_left_out(untranscribed, "utterance", "without a text", findings)

    @property
    def _partner(self) -> Path:
        return self.path.with_name(re.sub("supervision(s?)", r"recording\1", self.path.name))

    def _recordings(self) -> dict[str, Any]:
        if self._partner == self.path or not self._partner.is_file():
            message = "these are lhotse's supervisions, but their recordings are not beside them"
            help = "name the two files alike, as `supervisions_train.jsonl.gz` and `recordings_train.jsonl.gz`"
            raise refusal(Code.MISSING_FILE, message, self.content.location, help)
        recordings = {}
        for number, line in Content(self._partner).lines():
            try:
                if line.strip():
                    recording = json.loads(line)
                    recordings[recording["id"]] = recording
            except _DAMAGE:
                raise refusal(
                    _MALFORMED.code, _MALFORMED.message, Location.of(self._partner, number), _MALFORMED.help
                ) from None
        return recordings

    def _of_entry(
        self, entry: Any, recordings: dict[str, Any], blank: Utterance, find: PathFinder
    ) -> Iterator[Utterance]:
        if "sources" in entry:
            recording, start, supervisions = entry, 0, [{"id": entry["id"], "start": 0, "duration": entry["duration"]}]
        elif "recording_id" in entry:
            recording, start, supervisions = recordings.get(entry["recording_id"]), 0, [entry]
            if recording is None:
                message = f"`{self._partner.name}` has no recording {quoted(entry['recording_id'])}"
                raise _UnreadableError(Fault(Code.MISMATCHED_IDS, message, "add it, or remove this line"))
        elif "recording" in entry:
            # A supervision counts from the start of its cut.
            recording, start = entry["recording"], entry["start"]
            supervisions = entry["supervisions"] or [{"id": entry["id"], "start": 0, "duration": entry["duration"]}]
        else:
            message = "this cut is mixed, padded or only features, and so has no one recording"
            raise _UnreadableError(Fault(Code.NOT_SUPPORTED, message, "write its audio out, with `save_audios`"))
        for each in supervisions:
            path, channel = _source(recording, each.get("channel", entry.get("channel")))
            offset, duration = float(start + each["start"]), float(each["duration"])
            if not math.isfinite(offset + duration) or duration <= 0:
                raise ValueError
            yield blank._replace(
                id=str(each["id"]),
                recording=find(path),
                text=str(each.get("text") or ""),
                speaker=str(each.get("speaker") or ""),
                offset=max(offset, 0.0),
                duration=duration,
                channel=channel,
            )


def _source(recording: Any, channel: Any) -> tuple[str, int | None]:
    """Return the file that holds a channel of a recording, and which of the file's it is if it has several."""
    if changes := [each["name"] for each in recording.get("transforms") or () if each["name"] != "Resample"]:
        message = f"this recording is changed by {quoted(changes[0])}, which only lhotse can apply"
        raise _UnreadableError(Fault(Code.NOT_SUPPORTED, message, "name the manifest from before the augmentation"))
    wanted = [] if channel is None else channel if isinstance(channel, list) else [channel]
    source = next((each for each in recording["sources"] if set(wanted) <= set(each["channels"])), None)
    if source is not None and source["type"] == "command":
        raise _UnreadableError(refused_command(source["source"]))
    if source is None or source["type"] != "file":
        help = "write its audio out, with `save_audios`"
        raise _UnreadableError(Fault(Code.NOT_SUPPORTED, "this recording is not one file on a disk", help))
    is_one_of_several = len(wanted) == 1 < len(source["channels"])
    return source["source"], source["channels"].index(wanted[0]) if is_one_of_several else None
