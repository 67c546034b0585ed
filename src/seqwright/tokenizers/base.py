"""`Tokenizer` is the base of all tokenizers. The two simplest, by words and by characters, are here too."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from seqwright.settings import Record

UNKNOWN, PADDING, START, END = "<unk>", "<blank>", "<s>", "</s>"
SPACE_MARK = "▁"
NO_TOKEN = -1  # the id of unknown pieces in a vocabulary that has no token for them


@dataclass(frozen=True)
class Sampling:
    """`Sampling` says how training varies the splitting. A `rate` of 0 leaves it as it is."""

    rate: float = 0
    best: int | None = None  # choose among so many of a text's best ways, and not among all


def looked_up(texts: Iterable[list[str]], ids: Mapping[str, int], unknown: int) -> list[list[int]]:
    """Return the ids of each text's pieces."""
    find, fallback = ids.get, repeat(unknown)
    return [list(map(find, pieces, fallback)) for pieces in texts]


class Tokenizer(Record):
    """A `Tokenizer` turns text into ids and back. Token `i` has id `i`.

    It is plain data, which a model file holds as JSON, and never changes: the objects that do its work are derived from
    that data once. So any number of threads may share one.
    """

    takes_spellings: ClassVar[bool] = False  # from a lexicon; else it spells every word itself

    tokens: list[str]
    unknown: int
    misfits: bool = False  # the training text, which one finding has said for every file

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the derived objects, which cannot go to another process."""
        return super().__getstate__() | {"__dict__": {name: getattr(self, name) for name in type(self).model_fields}}

    @property
    def end_id(self) -> int:
        """Return the id that ends a text. By default it is the one after the tokens."""
        return len(self.tokens)

    @property
    def start_id(self) -> int:
        """Return the id that an input with a `start_token` begins with."""
        return self.end_id

    @property
    def decoder_start_id(self) -> int:
        """Return the id that a decoder is given first. The decoders that seqwright trains start from the end's."""
        return self.end_id

    @property
    def forced_prefix(self) -> tuple[int, ...]:
        """Return the ids that a decoder is given after its start and before any text, such as a language's."""
        return ()

    @property
    def size(self) -> int:
        """Return the number of ids, those of the start and the end included."""
        return len(self.tokens) + 1

    @property
    def fallback_ids(self) -> frozenset[int]:
        """Return the ids that stand for text which it has no piece for: the unknown one, and any of single bytes."""
        return frozenset([self.unknown])

    def with_boundaries(self) -> Self:
        """Return a tokenizer with ids for the start and the end of a text, if it has none yet."""
        return self

    def is_whole(self) -> bool:
        """Return whether every id that it can give has a token. To try it also loads what does the splitting."""
        ids = {*self.ids.values(), self.unknown, *self.encode(self.tokens[:1])[0]}
        return ids <= {NO_TOKEN, *range(len(self.tokens))}

    @abstractmethod
    def pieces(self, text: str) -> list[str]:
        """Return one piece for each id of `encode`. Unknown ones stand as they were typed."""

    @abstractmethod
    def surface(self, token: int) -> str:
        """Return what a token adds to a text, with a space where it starts or ends a word."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of each text, without a start or an end."""
        return looked_up(map(self.pieces, texts), self.ids, self.unknown)

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        """Do as `encode`, with each text split in a random one of its ways."""
        return self.encode(texts)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of these `ids`."""
        return " ".join("".join(map(self.surface, ids)).split())

    def joined(self, pieces: Sequence[str]) -> str:
        """Do as `decode`, from pieces. Some may be no tokens, such as words copied in place of unknown ones."""
        surfaces = (self.surface(self.ids[piece]) if piece in self.ids else f" {piece} " for piece in pieces)
        return " ".join("".join(surfaces).split())

    def token_ends(self, pieces: Sequence[str], text: str) -> NDArray[np.float64]:
        """Return the character of `text` at which each of its `pieces` ends, as nearly as their spelling tells."""
        edits = Levenshtein.opcodes(spelled := self.joined(pieces), text)
        ends = np.minimum([len(self.joined(pieces[:count])) for count in range(1, len(pieces) + 1)], len(spelled))
        known = np.array([(0, 0), *((edit.src_end, edit.dest_end) for edit in edits)]).T
        return np.asarray(np.maximum.accumulate(np.interp(ends, known[0], known[1])))

    def lacks(self, character: str) -> bool:
        """Return whether no token has this character, so that a model cannot have learnt what to do with it."""
        if character in self._alphabet:
            return False
        [ids] = self.encode([character])
        # A letter or a digit may be read in its plain form. `™` or `²` would lose its meaning in that.
        is_plain = character.isalpha() or character.isdecimal()
        return not self.fallback_ids.isdisjoint(ids) or not (is_plain or self.decode(ids) == character)

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset("".join(token for index, token in enumerate(self.tokens) if index not in self.fallback_ids))

    def word_spans(self, ids: Sequence[int]) -> list[slice]:
        """Return where each word stands in `ids`. Tokens that only part words are in none."""
        spans: list[slice] = []
        in_word = False
        for index, surface in enumerate(map(self.surface, ids)):
            if surface.strip():
                start = spans.pop().start if in_word and not surface.startswith(" ") else index
                spans.append(slice(start, index + 1))
            in_word = bool(surface.strip()) and not surface.endswith(" ")
        return spans

    # What a search over words needs

    @property
    def separator(self) -> int | None:
        """Return the token that does nothing but part words."""
        return None

    @property
    def ends_texts_with_separator(self) -> bool:
        return False

    def listed_words(self) -> Collection[str]:
        """Return the words that it was made for, if it was made from a list of them."""
        return ()

    def spellings(self, word: str, listed: Sequence[Sequence[str]] = ()) -> list[list[int]]:
        """Return the ways to write `word` inside a text; none if tokens are lacking. A lexicon has `listed` these for
        it.
        """
        return [ids for ids in self.encode([word]) if ids and self.unknown not in ids]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}


class SpaceTokenizer(Tokenizer):
    """A `SpaceTokenizer` splits text into words at its spaces."""

    split: Literal["space"] = "space"

    def pieces(self, text: str) -> list[str]:
        return text.split()

    def surface(self, token: int) -> str:
        return f" {self.tokens[token]} "

    def listed_words(self) -> Collection[str]:
        return [token for token in self.tokens if token != UNKNOWN]


class CharacterTokenizer(Tokenizer):
    """A `CharacterTokenizer` splits text into single characters, the space among them."""

    split: Literal["characters"] = "characters"

    def pieces(self, text: str) -> list[str]:
        return list(" ".join(text.split()))

    def surface(self, token: int) -> str:
        return self.tokens[token]

    def joined(self, pieces: Sequence[str]) -> str:
        return " ".join("".join(pieces).split())

    @property
    def separator(self) -> int | None:
        return self.ids.get(" ")

    def spellings(self, word: str, listed: Sequence[Sequence[str]] = ()) -> list[list[int]]:
        return [ids if self.separator is None else [*ids, self.separator] for ids in super().spellings(word)]


class OneCaseTokenizer(CharacterTokenizer):
    """A `OneCaseTokenizer` reads a letter that it lacks as that of the other case, as suits a published CTC head."""

    split: Literal["one_case"] = "one_case"  # type: ignore[assignment]

    def pieces(self, text: str) -> list[str]:
        ids = self.ids
        return [
            each.swapcase() if each not in ids and each.swapcase() in ids else each for each in super().pieces(text)
        ]
