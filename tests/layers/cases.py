"""At least one setting of every layer, and of every option that changes its shape rule."""

import torch
from pydantic import TypeAdapter

from seqwright.data import Sequences
from seqwright.layers import Layers

WIDTH = 6

CASES = [
    {"conv": {"channels": 4, "kernel": 3}},
    {"conv": {"channels": 4, "kernel": 4}},
    {"conv": {"channels": 4, "kernel": 4, "stride": 3}},
    {"conv": {"channels": 4, "kernel": 3, "dilation": 2, "padding": "causal"}},
    {"conv": {"channels": 4, "kernel": 3, "stride": 2, "dilation": 3, "padding": "valid"}},
    {"conv": {"channels": 9, "kernel": 2, "groups": 3, "padding": 3, "bias": False}},
    {"conv": {"channels": 6, "kernel": 5, "groups": 6, "stride": 2, "padding": [3, 1]}},
    {"linear": 5},
    {"linear": {"size": 5, "bias": False}},
    *("relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "hard_tanh", "sigmoid", "glu"),
    {"dropout": 0.3},
    {"spec_augment": {"frequency_width": 2, "time_share": 0.3}},
    "layer_norm",
    "batch_norm",
    {"max_pool": 2},
    {"max_pool": {"kernel": 3, "stride": 1, "padding": "causal"}},
    {"mean_pool": 3},
    {"mean_pool": {"kernel": 4, "stride": 2, "padding": "valid"}},
    *({"pool": how} for how in ("mean", "max", "last")),
    {"residual": [{"conv": 6}, "batch_norm", "tanh"]},
    {"residual": [{"conv": {"channels": 4, "padding": "causal"}}]},
    {
        "residual": {
            "layers": [{"conv": {"channels": 4, "kernel": 5, "stride": 2}}],
            "shortcut": [{"conv": {"channels": 4, "kernel": 1, "stride": 2}}],
        }
    },
    {"lstm": 5},
    {"lstm": {"size": 3, "depth": 2, "bidirectional": True, "biases": 1}},
    {"gru": 5},
    {"gru": {"size": 3, "depth": 2, "bidirectional": True}},
    {"transformer": {"size": 6, "depth": 2, "heads": 2}},
    {"transformer": {"size": 9, "depth": 1, "heads": 3, "causal": True, "norm": "post"}},
]


def parse(layers):
    return TypeAdapter(Layers).validate_python(layers)


def random_batch(lengths, width=WIDTH, extra_padding=0):
    lengths = torch.tensor(lengths)
    values = torch.randn(len(lengths), int(lengths.max()) + extra_padding, width)
    return Sequences(values, lengths).with_masked(values)
