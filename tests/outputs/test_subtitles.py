"""Cues hold every word once, can be read, and end at pauses."""

from itertools import pairwise

import numpy as np
import pysubs2
import pytest

from seqwright import Word
from seqwright.outputs.subtitles import cues_of, subtitle_lines


def talk(seed):
    random, words, time = np.random.default_rng(seed), [], 3590.0
    for _ in range(300):
        start = round(time + random.choice([0, 0, 0, 0.1, 0.3, 1.5], p=[0.3, 0.3, 0.2, 0.1, 0.07, 0.03]), 3)
        time = round(start + random.uniform(0.1, 0.6), 3)
        words.append(Word("w" * random.integers(1, 12) + random.choice(["", "", "", ",", "."]), start, time, 1))
    return words


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("seed", range(3))
def test_another_reader_finds_every_word_in_short_cues_that_end_at_pauses(format, seed):
    words = talk(seed)
    cues = pysubs2.SSAFile.from_string("\n".join(subtitle_lines(words, format)), format)
    assert " ".join(cue.plaintext for cue in cues).split() == [word.word for word in words]
    for cue in cues:
        lines = cue.plaintext.split("\n")
        assert len(lines) <= 2 and max(map(len, lines)) <= 42 and 0 < cue.duration <= 7000
    assert all(one.end <= other.start for one, other in pairwise(cues))
    after_pauses = {round(1000 * other.start) for one, other in pairwise(words) if other.start - one.end > 1}
    assert after_pauses and after_pauses <= {cue.start for cue in cues}


def test_words_stay_text_and_wide_characters_count_twice():
    marked = [Word(word, index, index + 1, 1) for index, word in enumerate(["<b>&", "-->"])]
    assert list(subtitle_lines(marked, "vtt"))[3] == "&lt;b&gt;&amp; --&gt;"
    assert "-->" not in list(subtitle_lines(marked, "srt"))[2]
    cues = cues_of([Word("\u8a9e", index / 10, (index + 1) / 10, 1) for index in range(100)])
    assert "".join(cue.text for cue in cues) == "\u8a9e" * 100 and max(len(cue.text) for cue in cues) <= 42


def test_cues_do_not_overlap_although_their_words_do():
    cues = cues_of([Word("again", 3.88, 3.9, 1)] * 40 + [Word("now", 3.88, 6.9, 1)])
    assert len(cues) > 2 and all(a.start <= a.end <= b.start for a, b in pairwise(cues)) and cues[-1].end == 6.9
