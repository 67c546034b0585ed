"""A fitted tokenizer: all that is needed to turn text into ids and back."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import sentencepiece

from seqwright.settings import Record

UNKNOWN = "<unk>"


class Vocabulary(Record):
    """Token `i` has id `i`. The next id, `spare`, is the network's: a blank, or the start and end of a text."""

    split: Literal["space", "characters", "sentencepiece"]
    tokens: list[str]
    unknown: int
    sentencepiece_model: bytes | None = None

    @property
    def spare(self) -> int:
        return len(self.tokens)

    @property
    def size(self) -> int:
        """The number of ids, the spare one included."""
        return len(self.tokens) + 1

    def pieces(self, text: str) -> list[str]:
        """One piece for each id of `encode`. Unknown ones stand as they were typed."""
        if self.split == "sentencepiece":
            return list(self._processor.encode(text, out_type=str))
        return split_plainly(text, self.split)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if self.split == "sentencepiece":
            return list(self._processor.encode(list(texts)))
        return [[self._ids.get(piece, self.unknown) for piece in self.pieces(text)] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        if self.split == "sentencepiece":
            text = self._processor.decode(list(ids))
        else:
            text = (" " if self.split == "space" else "").join(self.tokens[index] for index in ids)
        return " ".join(text.split())

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.sentencepiece_model)


def split_plainly(text: str, split: Literal["space", "characters"]) -> list[str]:
    return text.split() if split == "space" else list(" ".join(text.split()))
