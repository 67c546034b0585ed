"""This module reads a folder of recordings, each of which has a file of its name with its text or its subtitles."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from seqwright.data.content import Content, Tree
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import Corpus, Utterance
from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, listed, refusal

_SUFFIXES = (".vtt", ".srt", ".txt", ".lab")  # of several files for one recording, the first counts
_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_SAMPLES = re.compile(r"\A\d+ \d+ ")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")


def _pairs(tree: Tree) -> dict[Path, list[Path]]:
    """Find the texts of each recording: beside it, perhaps as `talk.en.vtt`; or else the one of its name anywhere."""
    exact, longer, by_stem = (defaultdict[object, list[Path]](list) for _ in range(3))
    for text in (each for each in tree.others if each.suffix.lower() in _SUFFIXES):
        exact[text.parent, text.stem].append(text)
        longer[text.parent, text.stem.rpartition(".")[0]].append(text)
        by_stem[text.stem].append(text)
    stems, pairs = Counter(path.stem for path in tree.recordings), {}
    for path in tree.recordings:
        elsewhere = by_stem.get(path.stem) if stems[path.stem] == 1 else None
        if texts := exact.get((path.parent, path.stem)) or longer.get((path.parent, path.stem)) or elsewhere:
            best = min(_SUFFIXES.index(each.suffix.lower()) for each in texts)
            texts = [each for each in texts if each.suffix.lower() == _SUFFIXES[best]]
            pairs[path] = [each for each in texts if each.stem.endswith(".normalized")] or texts  # as in LibriTTS
    return pairs


class Sidecars(Corpus):
    """A plain text is that of the whole recording. Each cue of subtitles is a segment."""

    name = "sidecars"
    description = "recordings, each with a file of its text or subtitles"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.wants_corpus and bool(_pairs(content.tree))

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        tree = self.content.tree
        pairs = _pairs(tree)
        for recording, (file, *others) in pairs.items():
            name = recording.relative_to(self.path).with_suffix("").as_posix()
            if others:
                message = f"this recording has several texts: {listed([each.name for each in (file, *others)], 3)}"
                fault = Fault(Code.MISMATCHED_IDS, message, "keep only the one in the language that is spoken")
                yield Utterance(recording, 0, name, fault=fault)
            elif file.suffix.lower() in (".srt", ".vtt"):
                yield from _cues(Utterance(file, 0, name, recording))
            else:
                yield Utterance(file, 0, name, recording, _said(file))
        alone = [path.name for path in tree.recordings if path not in pairs]
        self.note_left_out(alone, "recording", "without a text", findings)
        stems = {path.stem for path in tree.recordings}
        texts = (each for each in tree.others if each.suffix.lower() in _SUFFIXES)
        unheard = [each.name for each in texts if not stems & {each.stem, each.stem.rpartition(".")[0]}]
        self.note_left_out(unheard, "text", "without a recording", findings)


def _said(file: Path) -> str:
    """Read a text. One of TIMIT's, which has its phones beside it, starts with its first and its last sample."""
    text = read_text(file)
    is_timit = _SAMPLES.match(text) and any(file.with_suffix(suffix).is_file() for suffix in (".PHN", ".phn"))
    return _SAMPLES.sub("", text) if is_timit else text


def _cues(whole: Utterance) -> Iterator[Utterance]:
    import pysubs2

    text, found = read_text(whole.file), 0
    if "-->" not in text:
        help = "give each cue a line such as `00:00:01,000 --> 00:00:03,500`, or remove the file"
        raise refusal(Code.NO_EXAMPLES, "these subtitles have no cue", Location.of(whole.file), help)
    # The library sees one cue at a time: it would add a faulty one, and WebVTT's notes, to the text of the one before.
    line, position = 1, 0
    for cue in re.finditer(r"^(.*-->.*)((?:\n(?!.*-->)[^\S\n]*\S.*)*)", text, re.M):
        line, position, found = line + text.count("\n", position, cue.start()), cue.start(), found + 1
        utterance = whole._replace(line=line, id=f"{whole.id}-{found}")
        kind = "srt" if re.match(r"\s*\d+:\d+:\d+", cue[1]) else "vtt"
        try:
            times = pysubs2.SSAFile.from_string(cue[1], kind).events
        except ValueError:
            times = []
        if len(times) != 1 or times[0].end < times[0].start:
            help = "write its start and its end, as in `00:00:01,000 --> 00:00:03,500`"
            yield utterance._replace(fault=Fault(Code.MALFORMED_LINE, "this cue has no span of time", help))
        elif (said := html.unescape(_MARKUP.sub("", cue[2]))).strip() and times[0].duration:
            voice = _VOICE.search(cue[2])
            start, duration = times[0].start / 1000, times[0].duration / 1000
            yield utterance._replace(
                text=said, speaker=voice[1].strip() if voice else "", offset=start, duration=duration
            )
