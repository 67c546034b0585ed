"""Embeddings give vectors to token ids, for text inputs and the decoder, and to the positions of steps."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.base import BySymbol, Layer
from seqwright.layers.dropout import Drop
from seqwright.layers.linear import uniform
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Carry, Streams, positions
from seqwright.settings import Count, Role, Share


class Embedding(BySymbol):
    """An `Embedding` scales small weights up on the way out, so that one matrix can also serve as a projection."""

    def __init__(self, tokens: int, size: int, is_scaled: bool = True) -> None:
        super().__init__({"weight": (0,)})
        self.scale = math.sqrt(size) if is_scaled else 1.0
        # In place: on the meta device, a plain division first imports torch's compiler, which takes seconds.
        self.weight = torch.nn.Parameter(torch.randn(tokens, size).div_(math.sqrt(size)))

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight) * self.scale


class LearnedPositions(Layer):
    """This layer adds a learned vector for its position to each step."""

    kind = "learned_positions"

    length: Count
    """The positions that have a vector. Later steps share the last one."""
    dropout: Annotated[Share, Role.TRAINING] = 0.0
    """Of the added vectors alone."""

    def shape(self, before: Shape) -> Shape:
        return before.require_time("`learned_positions`")

    def knows_order(self, before: Shape) -> bool:
        return True

    def most_steps(self) -> int:
        return self.length

    def build(self, before: Shape) -> nn.Module:
        return _Learned(self, before.width)


class _Learned(Streams):
    def __init__(self, settings: LearnedPositions, width: int) -> None:
        super().__init__()
        self.table = uniform((settings.length, width), 0.1)
        self.drop = Drop(settings.dropout)

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values
        rows = torch.arange(values.shape[1], device=values.device).clamp(max=len(self.table) - 1)
        return sequences.with_masked(self.drop(self.table.index_select(0, rows).expand_as(values), onto=values))

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        rows = positions(piece, carry).clamp(max=len(self.table) - 1)
        return piece.with_masked(piece.values + F.embedding(rows, self.table))


class SinusoidalPositions(Layer):
    """This layer scales its input, and adds a sine and a cosine of the position to each pair of channels."""

    kind = "sinusoidal_positions"

    scale: float = 1.0
    """Multiplies the input first."""

    def shape(self, before: Shape) -> Shape:
        return before.require_time("`sinusoidal_positions`")

    def knows_order(self, before: Shape) -> bool:
        return True

    def build(self, before: Shape) -> nn.Module:
        return _Sinusoidal(self.scale)


class _Sinusoidal(Streams):
    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, sequences: Sequences) -> Sequences:
        return self._added(sequences, torch.arange(sequences.values.shape[1], device=sequences.values.device))

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        return self._added(piece, positions(piece, carry))

    def _added(self, sequences: Sequences, places: Tensor) -> Sequences:
        values = sequences.values
        channels = torch.arange(values.shape[2], device=values.device)
        odd = channels % 2
        frequencies = torch.exp((channels - odd) * (-math.log(10_000) / values.shape[2]))
        waves = torch.sin(places[..., None] * frequencies + odd * (math.pi / 2))
        return sequences.with_masked(self.scale * values + waves.to(values.dtype))
