"""Each layer has its settings, its shape rule and its module in one file, and its name in the list below."""

from seqwright.layers.activations import ACTIVATIONS, Glu
from seqwright.layers.base import LAYERS, Bounds, Layer, Layers, Purpose
from seqwright.layers.conformer import Conformer, RelativeTransformer
from seqwright.layers.containers import (
    Chain,
    Residual,
    Skips,
    all_layers,
    build_chain,
    chain_shapes,
    complete_chain,
    entering_shapes,
    rewritten,
)
from seqwright.layers.conv import Conv
from seqwright.layers.conv2d import Conv2d, MaxPool2d, MeanPool2d, Transpose
from seqwright.layers.conv_blocks import Inception, Tcn, Tds
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.embedding import LearnedPositions, SinusoidalPositions
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm, LayerNorm
from seqwright.layers.padding import Pad
from seqwright.layers.pooling import MaxPool, MeanPool, Pool, Pooling, StackSteps, pool, pooling_module
from seqwright.layers.recurrent import Gru, Lstm, Rnn
from seqwright.layers.shape import Shape, Window
from seqwright.layers.transformer import Transformer
from seqwright.layers.user_module import Module

LAYERS.members += [
    Conv,
    Conv2d,
    Linear,
    *ACTIVATIONS,
    Glu,
    Dropout,
    SpecAugment,
    LayerNorm,
    BatchNorm,
    MaxPool,
    MeanPool,
    MaxPool2d,
    MeanPool2d,
    Pool,
    StackSteps,
    Pad,
    Transpose,
    Residual,
    Skips,
    Tds,
    Tcn,
    Inception,
    Lstm,
    Gru,
    Rnn,
    LearnedPositions,
    SinusoidalPositions,
    Transformer,
    RelativeTransformer,
    Conformer,
    Module,
]

__all__ = [
    "LAYERS",
    "Bounds",
    "Chain",
    "Layer",
    "Layers",
    "Linear",
    "Pooling",
    "Purpose",
    "Shape",
    "Window",
    "all_layers",
    "build_chain",
    "chain_shapes",
    "complete_chain",
    "entering_shapes",
    "pool",
    "pooling_module",
    "rewritten",
]
