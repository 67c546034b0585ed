"""What every kind of decoder provides. The head around it embeds the tokens and projects the results."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding.decoder import DecoderState
from seqwright.outputs.base import Source
from seqwright.settings import Choice, Count, Role


class DecoderModule(nn.Module):
    @abstractmethod
    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        """(batch, steps, size) after each of the `embedded` tokens. Padding, here and there, may hold anything."""

    @abstractmethod
    def start(self, sources: Sequence[Sequences]) -> DecoderState: ...

    @abstractmethod
    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """After one token (batch, width): the result (batch, size), the attention to the first source, the state."""


class Decoder(Choice):
    default_role = Role.NETWORK

    size: Count
    """The width of its result."""

    @abstractmethod
    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        """With what the encoded `sources` decide, and the embedding's `width` if something has fixed it."""

    @abstractmethod
    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        """For an embedding of that `width`."""


def source_widths(sources: Sequence[Source]) -> list[int]:
    return [source.shape.width for source in sources if source.shape]
