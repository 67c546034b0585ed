"""Layers. Each has its settings, its shape rule and its module in one file, and its name in the list below."""

from seqwright.layers.activations import ACTIVATIONS, Glu
from seqwright.layers.base import LAYERS, Layer, Layers, Purpose
from seqwright.layers.chain import Chain, Residual, build_chain, chain_shapes
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm, LayerNorm
from seqwright.layers.pooling import MaxPool, MeanPool, Pool, Pooling, pool
from seqwright.layers.recurrent import Gru, Lstm
from seqwright.layers.shape import Shape, Window
from seqwright.layers.transformer import Transformer

LAYERS.members += [
    Conv,
    Linear,
    *ACTIVATIONS,
    Glu,
    Dropout,
    SpecAugment,
    LayerNorm,
    BatchNorm,
    MaxPool,
    MeanPool,
    Pool,
    Residual,
    Lstm,
    Gru,
    Transformer,
]

__all__ = [
    "LAYERS",
    "Chain",
    "Layer",
    "Layers",
    "Linear",
    "Pooling",
    "Purpose",
    "Shape",
    "Window",
    "build_chain",
    "chain_shapes",
    "pool",
]
