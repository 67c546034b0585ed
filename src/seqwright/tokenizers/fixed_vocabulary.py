"""OpenNMT keeps a vocabulary as a file with one token a line, and apart from it a way to split text."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import sentencepiece
from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, quoted, refusal
from seqwright.tokenizers.base import (
    END,
    NO_TOKEN,
    PADDING,
    SPACE_MARK,
    START,
    UNKNOWN,
    Sampling,
    Tokenizer,
    looked_up,
)
from seqwright.tokenizers.sentencepiece import Sampler, single_spaced

SPECIALS = (PADDING, START, END)

_SHOWN_UNKNOWN = " \u2047 "  # what SentencePiece writes for `<unk>`

_NUMBERED = re.compile(r"([^ \t]+)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
_HOW_TO_BUILD = "list one token a line, as `seqwright onmt-build-vocab` does"


class ListedTokenizer(Tokenizer):
    """A `ListedTokenizer` takes its ids from a vocabulary file. Each subclass splits text in its own way.

    The start and the end of a text are among the tokens, so no id follows those. Without tokens it can only split.
    """

    tokens: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    unknown: int = NO_TOKEN
    split: Literal["vocabulary"] = "vocabulary"
    by: str  # the way to split

    @model_validator(mode="before")
    @classmethod
    def _from_nested(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("splitter"), dict):
            return {key: value for key, value in given.items() if key != "splitter"} | given["splitter"]
        return given

    @model_serializer(mode="wrap")
    def _nested(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Put the way to split, and all that it needs, under `splitter`, where a model file has it."""
        own = handler(self)
        common = {key: own.pop(key) for key in (*Tokenizer.model_fields, "split") if key in own}
        return common | {"splitter": own}

    def with_tokens(self, lines: Sequence[str]) -> Self:
        """Return a tokenizer that splits as this one does, with the `lines` of a vocabulary file as its tokens."""
        tokens = [*lines] if UNKNOWN in lines else [*lines, UNKNOWN]
        way = {name: getattr(self, name) for name in type(self).model_fields.keys() - Tokenizer.model_fields.keys()}
        return type(self)(tokens=tokens, unknown=tokens.index(UNKNOWN), **way)

    @property
    def end_id(self) -> int:
        return self.ids[END]

    @property
    def start_id(self) -> int:
        return self.ids[START]

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def reads_joiners(self) -> bool:
        """Return whether it is meant for text that another tokenizer has marked."""
        return False

    def with_boundaries(self) -> Self:
        lines = self.tokens[:-1] if self.unknown == len(self.tokens) - 1 else self.tokens
        return self.with_tokens([*lines, *(name for name in (START, END) if name not in lines)])

    def pieces_of_each(self, texts: Sequence[str]) -> list[list[str]]:
        """Return the `pieces` of many texts, which may be quicker than one by one."""
        return list(map(self.pieces, texts))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return looked_up(self.pieces_of_each(texts), self.ids, self.unknown)

    def surface(self, token: int) -> str:
        """Return the token as a word of its own: only `decode` knows how the pieces join."""
        return "" if self.tokens[token] in SPECIALS else f" {self.tokens[token]} "

    def decode(self, ids: Sequence[int]) -> str:
        return self.joined([self.tokens[token] for token in ids])

    def joined(self, pieces: Sequence[str]) -> str:
        return self._detokenized([piece for piece in pieces if piece not in SPECIALS])

    @abstractmethod
    def _detokenized(self, pieces: list[str]) -> str: ...


class ListedWords(ListedTokenizer):
    """`ListedWords` splits at spaces, which also suits text that is in pieces already."""

    by: Literal["space"] = "space"

    def pieces(self, text: str) -> list[str]:
        return text.split()

    def _detokenized(self, pieces: list[str]) -> str:
        return " ".join(pieces)


class ListedCharacters(ListedTokenizer):
    """`ListedCharacters` splits into characters, with `▁` for a space."""

    by: Literal["characters"] = "characters"

    def pieces(self, text: str) -> list[str]:
        return list(text.replace(" ", SPACE_MARK))

    def _detokenized(self, pieces: list[str]) -> str:
        return "".join(pieces).replace(SPACE_MARK, " ").strip()


class ListedSentencePiece(ListedTokenizer):
    """`ListedSentencePiece` splits with a SentencePiece model, whose own ids it does not use."""

    by: Literal["sentencepiece"] = "sentencepiece"
    sentencepiece_model: bytes

    def pieces(self, text: str) -> list[str]:
        return list(self._processor.encode(text, out_type=str))

    def pieces_of_each(self, texts: Sequence[str]) -> list[list[str]]:
        if len(texts) < 2:  # for a list, SentencePiece starts threads, which takes longer than one text does
            return super().pieces_of_each(texts)
        return list(self._processor.encode(list(texts), out_type=str))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Go by SentencePiece's ids, which cost far less than strings, except where they hide an unknown piece."""
        if len(texts) < 2:
            return super().encode(texts)
        table, hidden = self._ids_by_model_id, self._processor.unk_id()
        pairs = zip(texts, self._processor.encode(list(texts)), strict=True)
        return [self.encode([text])[0] if hidden in own else [table[each] for each in own] for text, own in pairs]

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        return looked_up(self._sampler(texts, sampling, random), self.ids, self.unknown)

    def model_pieces(self) -> list[str]:
        """Return every piece of the SentencePiece model, in its own order."""
        return list(self._processor.id_to_piece(list(range(self._processor.get_piece_size()))))

    def _detokenized(self, pieces: list[str]) -> str:
        text = self._processor.decode_pieces(pieces).replace(_SHOWN_UNKNOWN, UNKNOWN)
        return single_spaced(text.replace(SPACE_MARK, " "))

    @cached_property
    def _ids_by_model_id(self) -> list[int]:
        return [self.ids.get(piece, self.unknown) for piece in self.model_pieces()]

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.sentencepiece_model, self.ids)

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.sentencepiece_model)


def read_vocabulary(path: Path, findings: Findings) -> list[str]:
    """Return the tokens in the order of their lines. SentencePiece's own list is converted as OpenNMT does it."""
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
    """Return the tokens in the Unicode form of read text. Where a file has both forms of one, both keep their ids."""
    taken, composed = set(tokens), []
    for token in tokens:
        form = unicodedata.normalize("NFC", token)
        composed.append(token if form in taken else form)
        taken.add(form)
    return composed
