"""Ways from a text to pieces and back that have no ids of their own. Each holds the files that it needs."""

from abc import abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import sentencepiece

from seqwright.files import read_bytes
from seqwright.findings import Code, Location, refusal
from seqwright.tokenizers.sampling import SPACE_MARK, Sampler, Sampling
from seqwright.tokenizers.vocabulary import UNKNOWN, Fitted, looked_up

Encode = Callable[[Sequence[str]], list[list[int]]]
Sample = Callable[[Sequence[str], Sampling, np.random.Generator], list[list[str]]]

_SHOWN_UNKNOWN = " \u2047 "  # what SentencePiece writes for `<unk>`


class Splitter(Fitted):
    @abstractmethod
    def pieces(self, text: str) -> list[str]: ...

    @abstractmethod
    def joined(self, pieces: Sequence[str]) -> str: ...

    def each(self, texts: Sequence[str]) -> list[list[str]]:
        return list(map(self.pieces, texts))

    def encoder(self, ids: Mapping[str, int], unknown: int) -> Encode:
        return lambda texts: looked_up(self.each(texts), ids, unknown)

    def sampler(self, known: Container[str]) -> Sample:
        """What splits texts for training, given the pieces that have ids."""
        return lambda texts, sampling, random: self.each(texts)

    @property
    def reads_joiners(self) -> bool:
        """Whether it is meant for text that another tokenizer has marked."""
        return False


class AtSpaces(Splitter):
    by: Literal["space"] = "space"

    def pieces(self, text: str) -> list[str]:
        return text.split()

    def joined(self, pieces: Sequence[str]) -> str:
        return " ".join(pieces)


class ByCharacters(Splitter):
    by: Literal["characters"] = "characters"

    def pieces(self, text: str) -> list[str]:
        return list(text.replace(" ", SPACE_MARK))

    def joined(self, pieces: Sequence[str]) -> str:
        return "".join(pieces).replace(SPACE_MARK, " ").strip()


class BySentencePiece(Splitter):
    by: Literal["sentencepiece"] = "sentencepiece"
    sentencepiece_model: bytes

    def pieces(self, text: str) -> list[str]:
        return list(self._processor.encode(text, out_type=str))

    def each(self, texts: Sequence[str]) -> list[list[str]]:
        # For a list, SentencePiece starts threads, which takes longer than one text does.
        return list(self._processor.encode(list(texts), out_type=str)) if len(texts) > 1 else super().each(texts)

    def joined(self, pieces: Sequence[str]) -> str:
        text = self._processor.decode_pieces(list(pieces)).replace(_SHOWN_UNKNOWN, UNKNOWN)
        return " ".join(text.replace(SPACE_MARK, " ").split())

    def encoder(self, ids: Mapping[str, int], unknown: int) -> Encode:
        """From SentencePiece's ids, which cost far less than strings, but hide what it does not know."""
        table, hidden = [ids.get(piece, unknown) for piece in self.all_pieces()], self._processor.unk_id()
        by_pieces = super().encoder(ids, unknown)

        def encode(texts: Sequence[str]) -> list[list[int]]:
            if len(texts) < 2:
                return by_pieces(texts)
            pairs = zip(texts, self._processor.encode(list(texts)), strict=True)
            return [by_pieces([text])[0] if hidden in own else [table[each] for each in own] for text, own in pairs]

        return encode

    def sampler(self, known: Container[str]) -> Sample:
        return Sampler(self.sentencepiece_model, known)

    def all_pieces(self) -> list[str]:
        return list(self._processor.id_to_piece(list(range(self._processor.get_piece_size()))))

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.sentencepiece_model)


def read_sentencepiece(path: Path) -> bytes:
    model = read_bytes(path)
    try:
        sentencepiece.SentencePieceProcessor().load_from_serialized_proto(model)
    except (RuntimeError, ValueError):
        help = "name the `.model` file that SentencePiece wrote; for a list, write `{type: vocabulary, path: FILE}`"
        raise refusal(Code.UNREADABLE_FILE, "this is no SentencePiece model", Location.of(path), help) from None
    return model
