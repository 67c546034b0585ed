"""A `text` input with `spelling` stores a row for each token: its id, and then those of its characters."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import Array, DataFile, Examples, Field, Stored
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, refusal, under
from seqwright.inputs.base import InputContext
from seqwright.inputs.text.input import Text
from seqwright.inputs.text.spelling import BLANK, Speller, Spelling
from seqwright.layers import Shape
from seqwright.layers.base import Stepwise
from seqwright.layers.embedding import Embedding
from seqwright.tokenizers import TextState
from seqwright.tokenizers.base import PADDING
from seqwright.tokenizers.fixed_vocabulary import read_vocabulary

_WORDS_REMEMBERED = 2**16


class SpelledState(TextState):
    """A `SpelledState` adds the characters in the order of their ids. One more id stands for all others."""

    characters: list[str]

    @cached_property
    def character_ids(self) -> dict[str, int]:
        return {character: index for index, character in enumerate(self.characters) if index != BLANK}


class SpelledText(Text):
    """`SpelledText` is a `text` input with `spelling`."""

    state_type = SpelledState

    @property
    def _spelling(self) -> Spelling:
        assert self.spelling
        return self.spelling

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        if self.varies():
            message, help = "`spelling` is stored once, so tokens cannot be sampled", "keep one of the two"
            raise refusal(Code.INVALID_VALUE, message, ("spelling",), help)
        if self._spelling.alone and self.pretrained:
            message, help = "with `alone`, there is no embedding for word vectors", "keep one of the two"
            raise refusal(Code.INVALID_VALUE, message, ("pretrained",), help)
        return super().complete(file, context, findings)

    def files_read(self) -> Sequence[Path]:
        return [*super().files_read(), *filter(None, [self._spelling.characters])]

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> SpelledState:
        # The characters stand in for words that are unknown, so those are no fault of a spelling that is `alone`.
        vocabulary = self.fit_vocabulary(train, (), peers, Findings() if self._spelling.alone else findings)
        if self._spelling.characters:
            with under("spelling", "characters"):
                return SpelledState(
                    vocabulary=vocabulary, characters=read_vocabulary(self._spelling.characters, findings)
                )
        counts = Counter(character for text in train.items for character in "".join(vocabulary.pieces(text)))
        # Those that occur once stay unknown, so that this id is learnt too.
        return SpelledState(vocabulary=vocabulary, characters=[PADDING, *sorted(c for c in counts if counts[c] > 1)])

    def characters(self, state: TextState) -> Sequence[str]:
        assert isinstance(state, SpelledState)
        return [PADDING, *state.characters[1:]]  # the first is the blank, under any name

    def agrees_with(self, state: TextState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        return isinstance(state, SpelledState) and bool(state.characters) and super().agrees_with(state, inputs)

    def encode(self, examples: Examples[str], state: TextState, findings: Findings) -> Iterator[Array]:
        assert isinstance(state, SpelledState)
        ids, unknown, width = state.character_ids, len(state.characters), self._spelling.longest_word
        start, _ = self.marks()

        @lru_cache(_WORDS_REMEMBERED)
        def spelled(word: str) -> list[int]:
            return [ids.get(character, unknown) for character in word[:width]] + [BLANK] * (width - len(word))

        encoded = super().encode(examples, state, Findings() if self._spelling.alone else findings)
        for text, tokens in zip(examples.items, encoded, strict=True):
            rows, words = np.full((len(tokens), 1 + width), BLANK, np.int32), state.vocabulary.pieces(text)
            rows[:, 0] = tokens
            rows[start : start + len(words), 1:] = np.reshape(list(map(spelled, words)), (-1, width))
            yield rows

    def difference(self, train: Stored, other: Stored, state: TextState) -> str | None:
        return None

    def shape(self) -> Shape:
        return Shape((self._spelling.size + (0 if self._spelling.alone else super().shape().width),))

    def front_end(self, state: TextState) -> nn.Module:
        assert isinstance(state, SpelledState)
        embedding = None if self._spelling.alone else self.token_embedding(state)
        return Stepwise(_Words(embedding, Speller(self._spelling, len(state.characters) + 1)), keeps_zero=False)

    def dummy_input(self, state: TextState, steps: int, random: np.random.Generator) -> Array:
        assert isinstance(state, SpelledState)
        width = self._spelling.longest_word
        characters = random.integers(1, len(state.characters) + 1, (steps, width))
        characters *= np.arange(width) < random.integers(1, width + 1, (steps, 1))
        return np.column_stack([super().dummy_input(state, steps, random), characters])

    def export_metadata(self, state: TextState) -> dict[str, Any]:
        assert isinstance(state, SpelledState)
        spelling = {"characters": state.characters, "longest_word": self._spelling.longest_word}
        return super().export_metadata(state) | {"spelling": spelling}


class _Words(nn.Module):
    def __init__(self, embedding: Embedding | None, spelling: Speller) -> None:
        super().__init__()
        self.embedding, self.spelling = embedding, spelling

    def forward(self, rows: Tensor) -> Tensor:
        spelled = self.spelling.forward(rows[:, :, 1:].flatten(0, 1)).unflatten(0, rows.shape[:2])
        return spelled if self.embedding is None else torch.cat([self.embedding(rows[:, :, 0]), spelled], 2)
