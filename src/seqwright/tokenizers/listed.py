"""A vocabulary as OpenNMT keeps it: a file with one token a line, and apart from it a way to split text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, quoted, refusal
from seqwright.tokenizers.opennmt import ByOpenNmt
from seqwright.tokenizers.sampling import Sampling
from seqwright.tokenizers.splitters import AtSpaces, ByCharacters, BySentencePiece, Encode, Sample
from seqwright.tokenizers.vocabulary import END, PADDING, START, UNKNOWN, Vocabulary, looked_up

SPECIALS = (PADDING, START, END)

AnySplitter = Annotated[AtSpaces | ByCharacters | BySentencePiece | ByOpenNmt, Field(discriminator="by")]

_NUMBERED = re.compile(r"([^ \t]+)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
_HOW_TO_BUILD = "list one token a line, as `seqwright onmt-build-vocab` does"


class Listed(Vocabulary):
    """The start and the end of a text are among the tokens, so no id follows those."""

    split: Literal["vocabulary"] = "vocabulary"
    splitter: AnySplitter

    @classmethod
    def of(cls, lines: Sequence[str], splitter: AnySplitter) -> Self:
        tokens = [*lines] if UNKNOWN in lines else [*lines, UNKNOWN]
        return cls(tokens=tokens, unknown=tokens.index(UNKNOWN), splitter=splitter)

    @property
    def spare(self) -> int:
        return self.ids[END]

    @property
    def start(self) -> int:
        return self.ids[START]

    @property
    def size(self) -> int:
        return len(self.tokens)

    def with_boundaries(self) -> Self:
        lines = self.tokens[:-1] if self.unknown == len(self.tokens) - 1 else self.tokens
        return self.of([*lines, *(name for name in (START, END) if name not in lines)], self.splitter)

    def pieces(self, text: str) -> list[str]:
        return self.splitter.pieces(text)

    def surface(self, token: int) -> str:
        """Only `decode` knows how the pieces join."""
        return "" if self.tokens[token] in SPECIALS else f" {self.tokens[token]} "

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._encoder(texts)

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        return looked_up(self._sampler(texts, sampling, random), self.ids, self.unknown)

    def decode(self, ids: Sequence[int]) -> str:
        return self.joined([self.tokens[token] for token in ids])

    def joined(self, pieces: Sequence[str]) -> str:
        return self.splitter.joined([piece for piece in pieces if piece not in SPECIALS])

    @cached_property
    def _encoder(self) -> Encode:
        return self.splitter.encoder(self.ids, self.unknown)

    @cached_property
    def _sampler(self) -> Sample:
        return self.splitter.sampler(self.ids)


def read_vocabulary(path: Path, findings: Findings) -> list[str]:
    """The tokens in the order of their lines. SentencePiece's own list is converted as OpenNMT does it."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    # A tab alone is a token, in a vocabulary of characters.
    lines = {number: token for number, line in numbered if (token := line if line == "\t" else line.strip(" \t\r"))}
    if not lines:
        raise refusal(Code.NO_EXAMPLES, "this vocabulary lists no tokens", Location.of(path), _HOW_TO_BUILD)
    pairs = {number: match for number, line in lines.items() if (match := _NUMBERED.fullmatch(line))}
    has_scores = False
    if len(pairs) > len(lines) / 2:
        lines |= {number: match[1] for number, match in pairs.items()}
        has_scores = any(match[2].startswith("-") for match in pairs.values())
        message = (
            "this is SentencePiece's own list: its scores are ignored, and its special tokens give way to OpenNMT's"
            if has_scores
            else "the number after each token is taken for a count, and ignored"
        )
        findings.add("note", Code.INFERRED_SETTING, message, Location.of(path, min(pairs)))
    if spaced := [number for number, line in lines.items() if re.search(r".[ \t]", line)]:
        more = f" (and {len(spaced) - 1:,} more like it)" if spaced[1:] else ""
        message = f"{quoted(lines[spaced[0]])} is no token: it holds a space{more}"
        raise refusal(Code.MALFORMED_LINE, message, Location.of(path, spaced[0]), _HOW_TO_BUILD)
    tokens = _composed(_distinct(lines, path, findings))
    return [*SPECIALS, *(each for each in tokens if each not in (*SPECIALS, UNKNOWN))] if has_scores else tokens


def _distinct(lines: dict[int, str], path: Path, findings: Findings) -> list[str]:
    first: dict[str, int] = {}
    for number, token in lines.items():
        if first.setdefault(token, number) != number:
            message = f"the token {quoted(token)} already stands on line {first[token]}, so this line is ignored"
            findings.add("warning", Code.MALFORMED_LINE, message, Location.of(path, number), "remove it", cause=path)
    return list(first)


def _composed(tokens: list[str]) -> list[str]:
    """In the Unicode form that text is read in. Where a file has both forms of a token, both keep their ids."""
    taken, composed = set(tokens), []
    for token in tokens:
        form = unicodedata.normalize("NFC", token)
        composed.append(token if form in taken else form)
        taken.add(form)
    return composed
