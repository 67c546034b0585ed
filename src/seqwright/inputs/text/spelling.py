"""This network makes one vector of the characters of each word (Ma and Hovy, 2016; Lample et al., 2016)."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from seqwright import ops
from seqwright.layers.base import ByCharacter
from seqwright.layers.dropout import Drop
from seqwright.settings import Count, FilePath, Role, Settings, Share

BLANK = 0  # the id that follows a word's last character


class Spelling(Settings):
    """This section says how the characters of a token become a vector, which stands after its embedding."""

    default_role = Role.NETWORK

    by: Literal["conv", "lstm", "gru"] = "conv"
    """The maximum of a convolution over the characters, or a recurrent layer's last output."""
    size: Count = 30
    """The width of that vector."""
    embedding: Count = 30
    """The width of a character's embedding."""
    kernel: Annotated[Count, Field(le=64)] = 3
    """The characters that the convolution sees at once."""
    stride: Annotated[Count, Field(le=64)] = 1
    """The characters that it moves by."""
    dropout: Annotated[Share, Role.TRAINING] = 0.25
    """Of the characters' embeddings."""
    longest_word: Annotated[Count, Field(le=1024), Role.ENCODING] = 32
    """Only so many of a token's first characters are read."""
    characters: Annotated[FilePath | None, Role.FILE] = None
    """A file with one character a line, after a first line that stands for none. By default, those of the training
    text. Any other character counts as unknown.
    """
    alone: Annotated[bool, Role.ENCODING] = False
    """Does without the embedding of whole tokens."""


class Speller(ByCharacter):
    """A `Speller` maps the ids (words, `longest_word`) of characters to (words, size)."""

    def __init__(self, settings: Spelling, characters: int) -> None:
        super().__init__()
        width, self.settings = settings.embedding, settings
        self.table = nn.Parameter(torch.empty(characters, width).uniform_(-((3 / width) ** 0.5), (3 / width) ** 0.5))
        self.drop = Drop(settings.dropout)
        self.reader: nn.Module
        if settings.by == "conv":
            self.reader = nn.Conv1d(width, settings.size, settings.kernel, settings.stride)
        else:
            self.reader = (
                ops.LSTM(width, settings.size, biases=1) if settings.by == "lstm" else ops.GRU(width, settings.size)
            )

    def forward(self, ids: Tensor) -> Tensor:
        embedded = self.drop(nn.functional.embedding(ids, self.table))
        if self.settings.by != "conv":
            _, state = self.reader(embedded, (ids != BLANK).sum(1))
            return state[0] if isinstance(state, tuple) else state  # type: ignore[no-any-return]
        # The blanks are read too. Every word has as many places, so no batch changes its vector.
        padded = nn.functional.pad(embedded.mT, ((self.settings.kernel - 1) // 2, self.settings.kernel // 2))
        return self.reader(padded).amax(2)  # type: ignore[no-any-return]
