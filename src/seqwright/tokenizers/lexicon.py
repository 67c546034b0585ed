"""wav2letter's tokenizer spells words by a lexicon. Its files of tokens and of words are read here too."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, quoted, refusal
from seqwright.tokenizers.base import NO_TOKEN, Sampling, Tokenizer

WORD_MARKS = "|_▁"  # the usual separators
_MOST_ODD_SHARE = 0.2  # of the lines, in a lexicon that spells by letters


class LexiconTokenizer(Tokenizer):
    """A `LexiconTokenizer` gives each word as a lexicon spells it, or else by its letters."""

    takes_spellings = True

    split: Literal["lexicon"] = "lexicon"
    unknown: int = NO_TOKEN  # the classes are exactly those of the tokens file

    aliases: dict[str, int]  # further names of tokens
    lexicon: dict[str, list[str]]  # each spelling's pieces, parted by spaces
    word_mark: str | None  # without one, every token is a word
    marks_start: bool  # of a word; else its end
    surround: str | None

    def is_whole(self) -> bool:
        return all(way.strip() for ways in self.lexicon.values() for way in ways) and super().is_whole()

    def pieces(self, text: str) -> list[str]:
        return self._joined(self._ways(word)[0] for word in text.split())

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        return [self._sampled(text, sampling.rate, random) for text in texts]

    def _sampled(self, text: str, rate: float, random: np.random.Generator) -> list[int]:
        """Return the ids with that share of the words spelled in a random one of their ways."""
        ways = map(self._ways, text.split())
        chosen = (each[int(random.integers(len(each))) if random.random() < rate else 0] for each in ways)
        return [self.ids[piece] for piece in self._joined(chosen) if piece in self.ids]

    def surface(self, token: int) -> str:
        name = self.tokens[token]
        return " " if name == self.surround else name.replace(self.word_mark, " ") if self.word_mark else f" {name} "

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text. Tokens that are no letters, such as phones, come back as the word they spell."""
        words = (Tokenizer.decode(self, ids[span]) for span in self.word_spans(ids))
        return " ".join(word if word in self.lexicon else self._by_sound.get(word, word) for word in words)

    @property
    def separator(self) -> int | None:
        return self.ids.get(self.word_mark or "")

    @property
    def ends_texts_with_separator(self) -> bool:
        return not self.marks_start

    def listed_words(self) -> Collection[str]:
        return self.lexicon.keys()

    def spellings(self, word: str, listed: Sequence[Sequence[str]] = ()) -> list[list[int]]:
        ways = map(self._marked, listed) if listed else self._ways(word)
        return [[self.ids[piece] for piece in way] for way in ways if all(piece in self.ids for piece in way)]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)} | self.aliases

    def _ways(self, word: str) -> list[list[str]]:
        return [self._marked(way) for way in [way.split() for way in self.lexicon.get(word, ())] or [list(word)]]

    def _marked(self, way: Sequence[str]) -> list[str]:
        """Return the spelling with the mark that parts words, if the spelling has none."""
        mark = self.word_mark
        if not mark or way[0].startswith(mark) or way[-1].endswith(mark):
            return list(way)
        return [mark, *way] if self.marks_start else [*way, mark]

    def _joined(self, ways: Iterable[list[str]]) -> list[str]:
        pieces = [piece for way in ways for piece in way]
        if self.surround:
            pieces = pieces if pieces[:1] == [self.surround] else [self.surround, *pieces]
            pieces = pieces if pieces[-1] == self.surround else [*pieces, self.surround]
        return pieces

    @cached_property
    def _by_sound(self) -> dict[str, str]:
        """Return the word for each spelling. Of words that sound alike, it is the first."""
        mark = self.word_mark or " "
        entries = reversed(self.lexicon.items())
        return {way.replace(" ", "").strip(mark): word for word, ways in entries for way in ways}


@dataclass(frozen=True)
class LexiconEntry:
    """A `LexiconEntry` holds the spellings of one word."""

    line: int  # of its first spelling
    spellings: list[list[str]]  # none if the word stands alone on its line


def read_tokens(path: Path) -> list[list[str]]:
    """Return the names of each class: one line's entries."""
    findings, lines = Findings(), dict[str, int]()
    classes = []
    for line, text in _entries(path, "tokens", "list one token a line"):
        names = text.split()
        for name in names:
            if name in lines:
                message = f"the token {quoted(name)} already stands on line {lines[name]}"
                help = "list each token once, alone on its line; for a lexicon, use the key `lexicon`"
                findings.add("error", Code.MALFORMED_LINE, message, Location.of(path, line), help, cause=path)
            lines.setdefault(name, line)
        classes.append(names)
    findings.raise_errors()
    return classes


def read_lexicon(path: Path, findings: Findings, tokens: Collection[str] | None = None) -> dict[str, LexiconEntry]:
    """Return the entries by word. Spellings with other pieces than `tokens` are reported, and left out."""
    lexicon: dict[str, LexiconEntry] = {}
    lines = _entries(path, "words", "write `word token token ...` on each line")
    without_word = _report_lines_without_a_word(lines, path, findings)
    for line, text in lines:
        word, *spelling = text.split()
        if line in without_word:
            continue
        if tokens is not None and (unknown := next((piece for piece in spelling if piece not in tokens), None)):
            message = f"the spelling of {quoted(word)} holds {quoted(unknown)}, which is no token"
            help = "check that the lexicon and the tokens belong together, case included"
            findings.add("error", Code.UNKNOWN_TOKENS, message, Location.of(path, line), help, cause=path)
            continue
        spellings = lexicon.setdefault(word, LexiconEntry(line, [])).spellings
        if spelling and spelling not in spellings:
            spellings.append(spelling)
    return lexicon


def _report_lines_without_a_word(lines: Sequence[tuple[int, str]], path: Path, findings: Findings) -> set[int]:
    """Report the lines whose first token would be taken for their word, and return those that surely are such."""
    all_indented = all(text.startswith(" ") for _, text in lines)
    odd = [(line, text) for line, text in lines if not _spells_itself(*text.split())]
    by_letters = len(odd) <= _MOST_ODD_SHARE * len(lines)
    lost = set()
    for line, text in odd:
        first, at = text.split()[0], Location.of(path, line)
        if (text[0].isspace() and not all_indented) or text.split() == ["|"]:
            message = f"this line has a spelling but no word, so {quoted(first)} would be taken for the word"
            help = "start the line with its word, or remove it; an empty word comes from doubled spaces in a transcript"
            findings.add("error", Code.MALFORMED_LINE, message, at, help, cause=(path, "no word"))
            lost.add(line)
        elif by_letters and len(first) == 1 and first.isalpha() and "\t" not in text and _is_letters(text.split()[1:]):
            message = (
                f"this line seems to lack its word: the others spell theirs by letters, but not {quoted(first)} here"
            )
            help = "start the line with its word; if this one is meant, put a tab after it"
            findings.add("warning", Code.MALFORMED_LINE, message, at, help, cause=(path, "odd word"))
    return lost


def _spells_itself(word: str, *spelling: str) -> bool:
    """Return whether `spelling` is the letters of `word`, or is left to them. A mark alone is no word."""
    return bool(word.strip(WORD_MARKS)) and (
        not spelling or "".join(spelling).strip(WORD_MARKS).lower() == word.lower()
    )


def _is_letters(spelling: Sequence[str]) -> bool:
    return all(len(piece) == 1 for piece in spelling)


def _entries(path: Path, content: str, help: str) -> list[tuple[int, str]]:
    """Return the lines that are not blank, with their numbers."""
    text = unicodedata.normalize("NFC", read_text(path))
    if not text.strip():
        raise refusal(Code.NO_EXAMPLES, f"this file lists no {content}", Location.of(path), help)
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
