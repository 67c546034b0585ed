"""A SentencePiece model splits text into subwords, in its usual way or in a random one.

SentencePiece's own sampler gives other results in each process, whatever its seed, so a run could not be resumed.
"""

import heapq
import io
import math
import random
import re
import tempfile
import unicodedata
from bisect import bisect
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import sentencepiece

from seqwright.files import read_bytes, writing
from seqwright.findings import Code, Location, refusal
from seqwright.tokenizers.base import SPACE_MARK, Sampling, Tokenizer, looked_up

_CACHED_WORDS = 50_000
_USUAL_RULES = "nmt_nfkc"  # SentencePiece's default
# Control characters, line breaks and the byte order mark are no text, and the space's mark cannot stand for itself.
_NEVER_KEPT = re.compile(rf"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff{SPACE_MARK}]")
_REWRITTEN_CATEGORIES = ("Cc", "Cf", "Zs", "Zl", "Zp", "So")  # besides characters with a decomposition
_LAST_REWRITTEN = 0x2FFFF  # no later character has a compatibility form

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
        return self._one_line(self._processor.decode(list(ids)))

    def joined(self, pieces: Sequence[str]) -> str:
        return self._one_line(self._processor.decode_pieces(list(pieces)).replace(SPACE_MARK, " "))

    @cached_property
    def fallback_ids(self) -> frozenset[int]:
        return frozenset([self.unknown, *filter(self._processor.is_byte, range(len(self.tokens)))])

    def _one_line(self, text: str) -> str:
        """Bytes can spell a line break, which would shift all later lines of a file."""
        return single_spaced(_NEVER_KEPT.sub(" ", text) if len(self.fallback_ids) > 1 else text)

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        return looked_up(self._sampler(texts, sampling, random), self.ids, self.unknown)

    @cached_property
    def _sampler(self) -> "Sampler":
        return Sampler(self.sentencepiece_model, self.ids)

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.sentencepiece_model)


def single_spaced(text: str) -> str:
    """Return `text` with one space between its words. Other white space, such as a no-break space, stays."""
    return " ".join(filter(None, text.split(" ")))


def train_model(texts: Sequence[str], keep_characters: bool, **options: Any) -> bytes:
    """Train a SentencePiece model on `texts`.

    SentencePiece rewrites `²` as `2`, a non-joiner as a space, and so on. With `keep_characters`, the model does that
    only to characters that the `texts` lack, which would otherwise be unknown.
    """
    model = io.BytesIO()
    train = partial(
        sentencepiece.SentencePieceTrainer.train, sentence_iterator=iter(texts), model_writer=model, **options
    )
    if not keep_characters or (rules := _rules_that_keep(texts)) is None:
        train()
        return model.getvalue()
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rules.tsv")).write_bytes(rules.encode())
        train(normalization_rule_tsv=str(path))
    parsed = _parsed(model.getvalue())
    parsed.normalizer_spec.ClearField("normalization_rule_tsv")  # the path; the rules themselves are compiled in
    return bytes(parsed.SerializeToString())


def _rules_that_keep(texts: Sequence[str]) -> str | None:
    """Return SentencePiece's usual rules less those for characters of `texts`, or None if there are no such rules."""
    rewrite = sentencepiece.SentencePieceNormalizer(
        rule_name=_USUAL_RULES, add_dummy_prefix=False, escape_whitespaces=False, remove_extra_whitespaces=False
    ).normalize
    present = set(chain.from_iterable(text for text in texts if not text.isascii()))
    kept = {each for each in present if not _NEVER_KEPT.match(each) and rewrite(each) != each}
    if not kept:
        return None
    rules = []
    for character in map(chr, range(1, _LAST_REWRITTEN + 1)):
        may_change = unicodedata.decomposition(character) or unicodedata.category(character) in _REWRITTEN_CATEGORIES
        if may_change and character not in kept and (rewritten := rewrite(character)) != character:
            rules.append(f"{ord(character):X}\t{' '.join(f'{ord(each):X}' for each in rewritten)}\n")
    return "".join(rules)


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
    from sentencepiece import sentencepiece_model_pb2  # protobuf is slow to import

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
