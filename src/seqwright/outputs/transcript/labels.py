"""The classes that a frame can have: the tokens, then the repeat labels, then any blank."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from seqwright.data import Array


@dataclass(frozen=True)
class Heard:
    """A token, and the frames that hold it."""

    token: int
    frames: slice


@dataclass(frozen=True)
class Labels:
    tokens: int
    repeats: int  # repeat label `n` stands for `n` more of the token before it
    has_blank: bool

    @property
    def size(self) -> int:
        return self.tokens + self.repeats + self.has_blank

    @property
    def blank(self) -> int | None:
        return self.size - 1 if self.has_blank else None

    @property
    def merges_repeats(self) -> bool:
        """Without a blank or repeat labels, frames cannot show a token twice in a row."""
        return not self.has_blank and not self.repeats

    def pack(self, tokens: Sequence[int]) -> list[int]:
        labels = []
        for token, run in groupby(tokens):
            count = 1 if self.merges_repeats else len(list(run))
            while count:
                more = min(count - 1, self.repeats)
                labels += [token, self.tokens + more - 1] if more else [token]
                count -= 1 + more
        return labels

    def unpack(self, classes: Array) -> list[Heard]:
        """From the class of each frame. A repeat label that follows no token is dropped."""
        starts = np.flatnonzero(np.diff(classes, prepend=-1))
        heard: list[Heard] = []
        repeatable = False
        for label, start, stop in zip(classes[starts].tolist(), starts, [*starts[1:], len(classes)], strict=False):
            frames = slice(int(start), int(stop))
            if label < self.tokens:
                heard.append(Heard(label, frames))
                repeatable = True
            elif label != self.blank and repeatable:
                heard += [Heard(heard[-1].token, frames)] * (label - self.tokens + 1)
                repeatable = False
        return heard
