"""This module groups timed words into cues that can be read at a glance, and writes those as SRT or WebVTT."""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from seqwright.outputs.metrics.text import joined_sentences
from seqwright.outputs.prediction import Word

SubtitleFormat = Literal["srt", "vtt"]

_LINE_WIDTH = 42  # columns, as broadcasters have it; a cue has up to two lines
_LONGEST, _SHORTEST = 7.0, 1.0  # seconds that a cue is shown
_PAUSE = 0.7  # seconds that always end a cue
_SENTENCE_ENDS, _CLAUSE_ENDS = tuple(".?!\u3002\uff1f\uff01"), tuple(",;:\u3001\uff0c")


@dataclass(frozen=True)
class Cue:
    """A `Cue` is the words that are shown together, from `start` to `end` in seconds."""

    words: Sequence[Word]
    start: float
    end: float

    @property
    def text(self) -> str:
        return _text(self.words)


def cues_of(words: Sequence[Word]) -> list[Cue]:
    """Cut `words` at each pause, and where a cue would be too long at the best break that it has."""
    cues, start = list[Cue](), 0
    while start < len(words):
        stop = _end_of_cue(words, start)
        own, following = words[start:stop], words[stop].start if stop < len(words) else float("inf")
        shown = max(own[0].start, cues[-1].end if cues else 0)  # the times of words may overlap, but cues must not
        cues.append(Cue(own, shown, max(own[-1].end, shown, min(shown + _SHORTEST, following))))
        start = stop
    return cues


def subtitle_lines(words: Sequence[Word], format: SubtitleFormat) -> Iterator[str]:
    """Yield the lines of a file of subtitles."""
    if format == "vtt":
        yield from ("WEBVTT", "")
    for number, cue in enumerate(cues_of(words), 1):
        if format == "srt":
            yield str(number)
        yield " --> ".join(_timestamp(seconds, "," if format == "srt" else ".") for seconds in (cue.start, cue.end))
        for line in _lines(cue.words):
            yield html.escape(line, quote=False) if format == "vtt" else line.replace("-->", "-- >")
        yield ""


def _end_of_cue(words: Sequence[Word], start: int) -> int:
    stop = start + 1
    while stop < len(words) and words[stop].start - words[stop - 1].end < _PAUSE:
        longer = words[start : stop + 1]
        if longer[-1].end - longer[0].start > _LONGEST or max(map(_width, _lines(longer))) > _LINE_WIDTH:
            # Of equal breaks one at about two thirds wins, which leaves no word alone in the next cue.
            usual = start + 2 * (stop - start) / 3
            breaks = range(start + 1 + (stop - start) // 3, stop + 1)
            return max(breaks, key=lambda index: (_strength(words, index), -abs(index - usual)))
        stop += 1
    return stop


def _strength(words: Sequence[Word], index: int) -> float:
    """Return how well a cue ends before the word at `index`, in seconds of a pause."""
    last = words[index - 1]
    marked = 0.5 if last.word.endswith(_SENTENCE_ENDS) else 0.2 if last.word.endswith(_CLAUSE_ENDS) else 0
    return marked + round(words[index].start - last.end, 1)


def _lines(words: Sequence[Word]) -> Sequence[str]:
    """Return one line, or else the two that are most alike in width."""
    if _width(whole := _text(words)) <= _LINE_WIDTH or len(words) == 1:
        return [whole]
    halves = ((_text(words[:index]), _text(words[index:])) for index in range(1, len(words)))
    return min(halves, key=lambda lines: max(map(_width, lines)))


def _text(words: Sequence[Word]) -> str:
    return joined_sentences([" ".join(word.word.split()) for word in words])


def _width(line: str) -> int:
    return len(line) if line.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)


def _timestamp(seconds: float, mark: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{mark}{milliseconds % 1000:03}"
