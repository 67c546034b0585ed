"""This module picks the layers for a series whose config names none, by the output and the data's size alone."""

import math

import numpy as np

from seqwright.data.examples import Indices
from seqwright.layers import Layer, Purpose
from seqwright.layers.activations import Relu
from seqwright.layers.conv import Conv
from seqwright.layers.conv_blocks import Inception
from seqwright.layers.dropout import Dropout
from seqwright.layers.norms import BatchNorm
from seqwright.layers.recurrent import Lstm
from seqwright.layers.transformer import Transformer

MANY_ROWS = 100_000  # from here on, networks are twice as wide
_LONGEST_SUMMED = 256  # steps; longer sequences are thinned to this before they are summed up


def default_layers(purpose: Purpose, lengths: Indices) -> list[Layer]:
    """`lengths` are the rows of each training sequence, or of a window."""
    scale = 2 if lengths.sum() >= MANY_ROWS else 1
    match purpose:
        case "steps":
            return [Lstm(size=64 * scale)]  # causal: a step's target often stands in a later row
        case "forecast":
            return [Lstm(size=32), Dropout(rate=0.2)]
        case "alignment":
            return [Conv(channels=64 * scale, kernel=5), Relu(), Lstm(size=64 * scale, bidirectional=True)]
        case "attention":
            return [Conv(channels=128), Relu(), Transformer(depth=2)]
        case "summary":
            stride, width = math.ceil(np.median(lengths) / _LONGEST_SUMMED), 16 * scale
            thinning = [Conv(channels=2 * width, kernel=2 * stride + 1, stride=stride), BatchNorm(), Relu()]
            return [*thinning * (stride > 1), Inception(channels=width, bottleneck=width, kernels=(23, 11, 5), depth=3)]
