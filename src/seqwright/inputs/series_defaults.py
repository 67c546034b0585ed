"""The networks that a series gets if its config names none. They follow from the output and the data's size alone."""

from seqwright.data.examples import Indices
from seqwright.layers import Layer, Purpose
from seqwright.layers.activations import Relu
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout
from seqwright.layers.norms import BatchNorm
from seqwright.layers.recurrent import Lstm
from seqwright.layers.transformer import Transformer


def default_layers(purpose: Purpose, lengths: Indices) -> list[Layer]:
    """`lengths` are the rows of each training sequence."""
    match purpose:
        case "steps":
            return [Lstm(size=64)]  # causal: a step's target often stands in a later row
        case "forecast":
            return [Lstm(size=32), Dropout(rate=0.2)]
        case "alignment":
            return [Conv(channels=64, kernel=5), Relu(), Lstm(size=64, bidirectional=True)]
        case "attention":
            return [Conv(channels=128), Relu(), Transformer(depth=2)]
        case "summary":
            convolutions = Conv(channels=64, kernel=7), Conv(channels=128, kernel=5), Conv(channels=64, kernel=3)
            return [layer for conv in convolutions for layer in (conv, BatchNorm(), Relu())]
