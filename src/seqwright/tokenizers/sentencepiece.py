"""A SentencePiece model splits text into subwords, in its usual way or in a random one.

SentencePiece's own sampler gives other results in each process, whatever its seed, so a run could not be resumed.
"""

import heapq
import math
import random
from bisect import bisect
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from seqwright.files import read_bytes
from seqwright.findings import Code, Location, refusal
from seqwright.tokenizers.base import SPACE_MARK, Sampling, Tokenizer, looked_up

_CACHED_WORDS = 50_000

# For each number of a word's first characters, the pieces that can end there and their cumulative weights.
_Lattice = list[tuple[list[str], list[float]]]


class SentencePieceTokenizer(Tokenizer):
    """A `SentencePieceTokenizer` has the pieces of a SentencePiece model as its tokens."""

    split: Literal["sentencepiece"] = "sentencepiece"
    sentencepiece_model: bytes

    @classmethod
    def from_model(cls, model: bytes) -> Self:
        """Return the tokenizer whose tokens are the pieces of this SentencePiece `model`."""
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        tokens = processor.id_to_piece(list(range(processor.get_piece_size())))
        return cls(tokens=tokens, unknown=processor.unk_id(), sentencepiece_model=model)

    def is_whole(self) -> bool:
        return super().is_whole() and self._processor.get_piece_size() == len(self.tokens)

    def pieces(self, text: str) -> list[str]:
        return list(self._processor.encode(text, out_type=str))

    def surface(self, token: int) -> str:
        return self.tokens[token].replace(SPACE_MARK, " ")

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        # For a list, SentencePiece starts threads, which takes longer than one text does.
        return [self._processor.encode(texts[0])] if len(texts) == 1 else list(self._processor.encode(list(texts)))

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._processor.decode(list(ids)).split())

    def joined(self, pieces: Sequence[str]) -> str:
        return " ".join(self._processor.decode_pieces(list(pieces)).replace(SPACE_MARK, " ").split())

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        return looked_up(self._sampler(texts, sampling, random), self.ids, self.unknown)

    @cached_property
    def _sampler(self) -> "Sampler":
        return Sampler(self.sentencepiece_model, self.ids)

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.sentencepiece_model)


def read_sentencepiece(path: Path) -> bytes:
    """Return the content of a SentencePiece model's file, or refuse one that is none."""
    model = read_bytes(path)
    try:
        sentencepiece.SentencePieceProcessor().load_from_serialized_proto(model)
    except (RuntimeError, ValueError):
        help = "name the `.model` file that SentencePiece wrote; for a list, write `{type: vocabulary, path: FILE}`"
        raise refusal(Code.UNREADABLE_FILE, "this is no SentencePiece model", Location.of(path), help) from None
    return model


def _parsed(model: bytes) -> Any:
    return sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]  # generated


def is_bpe(model: bytes) -> bool:
    """Return whether this SentencePiece `model` merges pairs, unlike a unigram model."""
    spec = _parsed(model).trainer_spec
    return bool(spec.model_type == spec.BPE)


class Sampler:
    """A `Sampler` splits texts at random.

    For BPE, the rate is the chance that a merge is dropped. Else a way is drawn by its probability to that power.

    No piece outside `known` is brought in.
    """

    def __init__(self, model: bytes, known: Container[str]) -> None:
        pieces = _parsed(model).pieces
        self._scores: dict[str, float] = {each.piece: each.score for each in pieces if each.type == each.NORMAL}
        self._longest = max(map(len, self._scores), default=0)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._is_bpe, self._known = is_bpe(model), known
        self._lattice = lru_cache(_CACHED_WORDS)(self._build_lattice)

    def __call__(self, texts: Sequence[str], sampling: Sampling, generator: np.random.Generator) -> list[list[str]]:
        chance = random.Random(int(generator.integers(2**63)))  # far quicker than numpy for single draws
        if sampling.best and not self._is_bpe:
            return [self._among_best(text, sampling.rate, sampling.best, chance) for text in texts]
        vary = self._with_dropped_merges if self._is_bpe else self._through_lattice
        sampled = []
        for text in texts:
            pieces: list[str] = []
            for word in _words(self._processor.encode(text, out_type=str)):
                # Unknown characters, bytes and symbols that the user defined stay as they are.
                varied = vary(word, sampling.rate, chance) if all(map(self._scores.__contains__, word)) else word
                pieces += varied if varied is word or all(map(self._known.__contains__, varied)) else word
            sampled.append(pieces)
        return sampled

    def _among_best(self, text: str, rate: float, best: int, chance: random.Random) -> list[str]:
        ways: list[list[str]] = self._processor.nbest_encode_as_pieces(text, best) or [[]]
        scores = [sum(filter(None, map(self._scores.get, way))) for way in ways]
        top = max(scores)
        [way] = chance.choices(ways, [math.exp(rate * (score - top)) for score in scores])
        return way if all(piece in self._known or piece in ways[0] for piece in way) else ways[0]

    def _through_lattice(self, usual: list[str], rate: float, chance: random.Random) -> list[str]:
        word = "".join(usual)
        lattice, end, backwards = self._lattice(word, rate), len(word), []
        while end:
            pieces, weights = lattice[end]
            backwards.append(pieces[bisect(weights, chance.random() * weights[-1], hi=len(pieces) - 1)])
            end -= len(backwards[-1])
        return backwards[::-1]

    def _build_lattice(self, word: str, rate: float) -> _Lattice:
        lattice: _Lattice = [([], [])]
        totals = {0: 0.0}  # the log of the summed weight of all ways to write so many characters
        for end in range(1, len(word) + 1):
            ways = {
                word[start:end]: totals[start] + rate * self._scores[word[start:end]]
                for start in range(max(end - self._longest, 0), end)
                if start in totals and word[start:end] in self._scores
            }
            top = max(ways.values(), default=0)
            weights = list(accumulate(math.exp(score - top) for score in ways.values()))
            lattice.append((list(ways), weights))
            if ways:
                totals[end] = top + math.log(weights[-1])
        return lattice

    def _with_dropped_merges(self, usual: list[str], rate: float, chance: random.Random) -> list[str]:
        word = "".join(usual)
        # Most words lose no merge, which one draw decides.
        until_drop = math.log1p(-chance.random()) / math.log1p(-rate) if rate < 1 else 0
        if until_drop >= len(word) - len(usual):
            return usual
        until_drop = math.floor(until_drop)
        ends = dict(pairwise(range(len(word) + 1)))  # of each symbol, by its start
        starts = {end: start for start, end in ends.items()}
        agenda: list[tuple[float, int, int, int]] = []

        def offer(start: int, middle: int, end: int) -> None:
            if (score := self._scores.get(word[start:end])) is not None:
                heapq.heappush(agenda, (-score, start, middle, end))

        for start in range(len(word) - 1):
            offer(start, start + 1, start + 2)
        while agenda:
            _, start, middle, end = heapq.heappop(agenda)
            if ends.get(start) != middle or ends.get(middle) != end:
                continue
            until_drop -= 1
            if until_drop == -1 or (until_drop < -1 and chance.random() < rate):
                continue
            del ends[middle], starts[middle]
            ends[start], starts[end] = end, start
            if start in starts:
                offer(starts[start], start, end)
            if end in ends:
                offer(start, end, ends[end])
        return [word[start:end] for start, end in ends.items()]


def _words(pieces: list[str]) -> Iterator[list[str]]:
    starts = [index for index, piece in enumerate(pieces) if not index or piece.startswith(SPACE_MARK)]
    return (pieces[start:end] for start, end in pairwise([*starts, len(pieces)]))
