"""Noise on the words of predicted texts makes back-translated sources more useful (Edunov et al., 2018)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from seqwright.settings import Name, NonNegative, Role, Settings, Whole, invalid
from seqwright.tokenizers.base import UNKNOWN

_Chance = Annotated[NonNegative, Field(le=1)]


class NoiseStep(Settings):
    """This is one step of `noise`. Where it has several keys, they act in this order."""

    default_role = Role.SEARCH

    drop: _Chance = 0.0
    """The chance of each word to be left out. One word always stays."""
    replace: _Chance = 0.0
    """The chance of each word to become the `filler`."""
    filler: Name = UNKNOWN
    """What a replaced word becomes."""
    shuffle: Whole = 0
    """Moves the words at random, each by up to so many places."""

    def applied(self, words: Sequence[str], random: np.random.Generator) -> list[str]:
        kept = [word for word in words if random.random() >= self.drop] or [words[int(random.integers(len(words)))]]
        kept = [self.filler if random.random() < self.replace else word for word in kept]
        places = np.arange(len(kept)) + random.integers(self.shuffle + 1, size=len(kept))
        return [kept[index] for index in np.argsort(places, kind="stable")]


class Noise(Settings):
    """This section spoils each text after the search. The score stays that of the text before."""

    default_role = Role.SEARCH

    steps: list[NoiseStep]
    """As in `[{drop: 0.1}, {replace: 0.1}, {shuffle: 3}]`."""
    joiner: Name | None = None
    """For texts that stay in pieces, the mark at the side where a piece touches the next or the last, such as `￭`."""
    spacer: Name | None = None
    """For such texts, instead, the mark that stands where a space was, such as `▁`."""
    seed: Whole = 0
    """Another seed gives other noise. It depends on the example too, but not on its batch."""

    @model_validator(mode="after")
    def _has_one_kind_of_mark(self) -> Self:
        if self.joiner and self.spacer:
            raise invalid("pieces have either a joiner or a spacer", "keep one of the two", key=("spacer",))
        return self

    def applied(self, text: str, seeds: Sequence[int]) -> str:
        words, random = self._words(text.split()), np.random.default_rng([self.seed, *seeds])
        for step in self.steps if words else ():
            words = step.applied(words, random)
        return " ".join(words)

    def _words(self, pieces: Sequence[str]) -> list[str]:
        words = list(pieces[:1])
        for before, piece in pairwise(pieces):
            if self.spacer:
                joins = not (piece.startswith(self.spacer) or before[1:].endswith(self.spacer))
            else:
                joins = self.joiner is not None and (piece.startswith(self.joiner) or before.endswith(self.joiner))
            words.append(f"{words.pop()} {piece}" if joins else piece)
        return words
