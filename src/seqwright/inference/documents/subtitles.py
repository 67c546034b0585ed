"""This module translates SRT and WebVTT. Only the lines that are spoken change, so a comparison shows nothing else.

A library would parse the file and write it anew, without its notes, styles, cue names and settings.
"""

import html
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.markup import MARKUP
from seqwright.files import decode, read_bytes
from seqwright.findings import Code, Findings, Location
from seqwright.inference.documents.base import Document, Segment
from seqwright.outputs.metrics.text import UNSPACED, joined_sentences

_LARGEST = 2**26  # bytes
_TIME = r"(?:\d+:)?\d+:\d+(?:[,.:]\d+)?"
_TIMES = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})")
_START = re.compile(rf"\ufeff?\s*(WEBVTT(\s|$)|(\d+\s*[\r\n])?{_TIMES.pattern})")
_BEFORE = re.compile(r"\s*(?:[-\u2013\u2014♪♫]\s*|>>\s*|&gt;&gt;\s*)*")  # marks of a speaker, or of a song
_AFTER = re.compile(r"(?<![\s♪♫])[\s♪♫]*$")
_NEW_SPEAKER = re.compile(r"\s*(?:<[^<>]*>|\{\\[^{}]*\})*(?:[-\u2013\u2014]|>>|&gt;&gt;|<v[ .])")
_LONGEST_PAUSE, _MOST_CUES = 2, 6  # seconds, and cues, within one sentence

# What one speaker says in one cue or, where a sentence goes on, in several: the indices of its lines in each.
_Speech = list[list[int]]


def _seconds(time: str) -> float:
    whole, fraction = re.fullmatch(r"((?:\d+:){1,2}\d+)[,.:]?(\d*)", time).groups()  # type: ignore[union-attr]
    return sum(float(part) * 60**power for power, part in enumerate(reversed(whole.split(":")))) + float(
        f"0.{fraction}"
    )


class Subtitles(Document):
    name = "subtitles"
    description = "subtitles in SRT or WebVTT"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return bool(_START.match(content.head.decode(errors="replace")))

    @cached_property
    def _lines(self) -> list[str]:
        """Return the lines, each with its own end."""
        content = read_bytes(self.content.regular_file, _LARGEST)
        decode(content, self.path)  # for its findings
        return list(filter(None, re.findall(r"[^\r\n]*(?:\r*\n|\r|$)", content.decode())))

    @cached_property
    def _cues(self) -> list[tuple[int, list[int]]]:
        """Return the index of each line of times, with those of the lines of its text."""
        lines, cues, is_open = self._lines, list[tuple[int, list[int]]](), False
        is_srt = not lines[0].lstrip("\ufeff").startswith("WEBVTT")
        for index, line in enumerate(lines):
            if _TIMES.match(line.lstrip("\ufeff")) or ("-->" in line and re.search(r"\d:\d", line)):
                cues.append((index, []))
                is_open = True
            elif not line.strip():
                # In SRT only a cue's number ends the one before. In WebVTT only a line without even a space does.
                is_open = is_open and (is_srt or bool(line.strip("\r\n")))
            elif is_open and not (
                line.strip("\ufeff \t\r\n").isdecimal() and "-->" in "".join(lines[index + 1 : index + 2])
            ):
                cues[-1][1].append(index)
        return cues

    @cached_property
    def _speeches(self) -> list[_Speech]:
        speeches, last_end = list[_Speech](), -np.inf
        for times, indices in self._cues:
            span = _TIMES.match(self._lines[times].lstrip("\ufeff"))
            is_close = bool(span and 0 <= _seconds(span[1]) - last_end <= _LONGEST_PAUSE)
            for index in (each for each in indices if any(map(str.isalpha, MARKUP.sub("", self._lines[each])))):
                is_new, earlier = _NEW_SPEAKER.match(self._lines[index]), speeches[-1] if speeches else [[-2]]
                if not is_new and earlier[-1][-1] == index - 1:
                    earlier[-1].append(index)
                elif not is_new and is_close and index == indices[0] and speeches and self._goes_on(earlier, indices):
                    earlier.append([index])
                else:
                    speeches.append([[index]])
            last_end = _seconds(span[2]) if span else -np.inf
        return speeches

    def _goes_on(self, cues: Sequence[Sequence[int]], following: Sequence[int]) -> bool:
        """Tell whether a sentence of these `cues` goes on in the `following` lines. No tag may reach across cues."""
        before, after = ("".join(self._lines[index] for index in each).strip() for each in (cues[-1], following))
        is_plain = not re.search(r"[<{♪♫]", before + after)
        return (
            is_plain and len(cues) < _MOST_CUES and after[0].islower() and (before[-1].isalnum() or before[-1] == ",")
        )

    def _parts(self, index: int) -> tuple[str, str, str]:
        """Return the marks that start a line, its words, and the marks that end it with the line's end."""
        line = self._lines[index]
        start = _BEFORE.match(line).end()  # type: ignore[union-attr]
        stop = max(_AFTER.search(line).start(), start)  # type: ignore[union-attr]
        return line[:start], line[start:stop], line[stop:]

    def segments(self, findings: Findings) -> list[Segment]:
        for index in (index for index, _ in self._cues if not _TIMES.match(self._lines[index].lstrip("\ufeff"))):
            at, help = Location.of(self.path, index + 1), "write it as in `00:00:01,000 --> 00:00:03,500`"
            findings.add("warning", Code.MALFORMED_LINE, "this cue has no span of time", at, help, cause=self.path)
        return [
            Segment(joined_sentences([self._parts(index)[1] for own in each for index in own]), each[0][0] + 1)
            for each in self._speeches
        ]

    def translated(self, translations: Sequence[str]) -> bytes:
        lines, is_vtt = list(self._lines), self._lines[0].lstrip("\ufeff").startswith("WEBVTT")
        for speech, translation in zip(self._speeches, translations, strict=True):
            text = _escaped(translation) if is_vtt else translation.replace("-->", "->")
            sizes = [[len(self._parts(index)[1]) for index in cue] for cue in speech]
            for cue, own_sizes, own in zip(speech, sizes, _divided(text, list(map(sum, sizes))), strict=True):
                # An empty line would end the cue, and a cue without any is dropped by players.
                for index, words in zip(cue, _divided(own or "…", own_sizes), strict=True):
                    before, _, after = self._parts(index)
                    lines[index] = before + words + after if words else ""
        return "".join(lines).encode()


def _escaped(text: str) -> str:
    """Escape the characters that WebVTT reserves, but for those of tags and entities."""
    parts = re.split(r"(<[^<>\s][^<>]*>|&\w+;|&#\w+;)", text)
    return "".join(part if index % 2 else html.escape(part, quote=False) for index, part in enumerate(parts))


def _divided(text: str, sizes: Sequence[int]) -> list[str]:
    """Cut a text between words into parts in about these proportions. With too few words, the last parts are empty."""
    if len(sizes) == 1:
        return [text]
    hidden = MARKUP.sub(lambda match: "_" * len(match[0]), text)
    breaks = [each.start() for each in re.finditer(rf" |(?<=\S)(?=\w){UNSPACED.pattern}", hidden)]
    cuts = [0]
    for number, goal in enumerate(np.cumsum(sizes)[:-1] * len(text) / sum(sizes), 1):
        later = [at for at in breaks if at > cuts[-1]]
        later = later[: max(len(later) - (len(sizes) - 1 - number), 1)]  # so that each later part gets a word
        cuts.append(min(later, key=lambda at: abs(at - goal) - 5 * (text[at - 1] in ",.;:!?"), default=len(text)))
    return [text[start:stop].strip() for start, stop in zip(cuts, [*cuts[1:], len(text)], strict=True)]
