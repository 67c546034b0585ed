"""Stacks of recurrent layers."""

from abc import abstractmethod
from typing import Literal

from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.layers.base import Layer
from seqwright.layers.dropout import Drop
from seqwright.layers.shape import Shape
from seqwright.settings import Count, Depth, Share


class _Recurrent(Layer):
    size: Count  # of each direction
    depth: Depth = 1
    bidirectional: bool = False
    dropout: Share = 0.0  # between the levels

    def shape(self, before: Shape) -> Shape:
        width = self.size * (2 if self.bidirectional else 1)
        return before.require_time(f"`{self.kind}`").seeing_all(ahead=self.bidirectional).with_width(width)

    def build(self, before: Shape) -> nn.Module:
        widths = [before.width] + [self.shape(before).width] * (self.depth - 1)
        return _Stack([self.level(width) for width in widths], self.dropout)

    def preferred_width(self) -> int:
        return self.size

    @abstractmethod
    def level(self, width: int) -> nn.Module: ...


class Lstm(_Recurrent):
    kind = "lstm"

    biases: Literal[1, 2] = 2
    cell_activation: ops.Activation = "tanh"
    output_activation: ops.Activation = "tanh"

    def level(self, width: int) -> nn.Module:
        activations = self.cell_activation, self.output_activation
        return ops.LSTM(width, self.size, self.bidirectional, *activations, biases=self.biases)


class Gru(_Recurrent):
    kind = "gru"

    def level(self, width: int) -> nn.Module:
        return ops.GRU(width, self.size, self.bidirectional)


class Rnn(_Recurrent):
    """The plain cell, with a ReLU."""

    kind = "rnn"

    def level(self, width: int) -> nn.Module:
        return ops.RNN(width, self.size, self.bidirectional)


class _Stack(nn.Module):
    def __init__(self, levels: list[nn.Module], dropout: float) -> None:
        super().__init__()
        self.levels = nn.ModuleList(levels)
        self.drop = Drop(dropout)

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values
        states: list[Tensor] = []
        for level in self.levels:
            values, state = level(self.drop(values) if states else values, sequences.lengths)
            states += state if isinstance(state, tuple) else [state]
        return Sequences(values, sequences.lengths, tuple(states))
