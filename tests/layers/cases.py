"""At least one setting of every layer, and of every option that changes its shape rule."""

import torch
from pydantic import TypeAdapter

from seqwright.data import Sequences
from seqwright.layers import LAYERS, Layers

WIDTH = 6
KINDS = {member.kind for member in LAYERS.members} - {"arch"}  # which only stands in for other layers

EXPORTED = [
    {"conv": {"channels": 4, "kernel": 4}},
    {"conv": {"channels": 4, "kernel": 4, "stride": 3}},
    {"conv": {"channels": 4, "kernel": 3, "dilation": 2, "padding": "causal"}},
    {"conv": {"channels": 4, "kernel": 3, "stride": 2, "dilation": 3, "padding": "valid"}},
    {"conv": {"channels": 9, "kernel": 2, "groups": 3, "padding": 3, "bias": False}},
    {"conv": {"channels": 6, "kernel": 5, "groups": 6, "stride": 2, "padding": [3, 1]}},
    {"conv2d": {"channels": 2, "kernel": [4, 2], "in_channels": 2, "padding": "causal", "weight_norm": True}},
    {"linear": 5},
    *("relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "hard_tanh", "sigmoid", "glu"),
    *("identity", "relu6", "prelu", "log_softmax"),
    {"swish": 0.5},
    {"log": 0.1},
    {"dropout": 0.3},
    {"spec_augment": {"frequency_width": 2, "time_share": 0.3}},
    "layer_norm",
    "batch_norm",
    {"batch_norm": {"in_channels": 2, "init": "uniform"}},
    {"max_pool": 2},
    {"max_pool": {"kernel": 3, "stride": 1, "padding": "causal"}},
    {"mean_pool": 3},
    {"mean_pool": {"kernel": 4, "stride": 2, "padding": "valid"}},
    {"max_pool2d": {"kernel": [3, 2], "stride": 1, "in_channels": 2}},
    {"mean_pool2d": {"kernel": 3, "stride": [1, 2]}},
    {"pad": {"steps": [3, 1], "value": 0.5}},
    {"pad": {"features": [0, 2], "value": -1}},
    {"transpose": 2},
    *({"pool": how} for how in ("mean", "max", "last", "ends", "attention")),
    {"stack_steps": 3},
    {"residual": [{"conv": 6}, "batch_norm", "tanh"]},
    {
        "residual": {
            "layers": [{"conv": {"channels": 4, "kernel": 5, "stride": 2}}],
            "shortcut": [{"conv": {"channels": 4, "kernel": 1, "stride": 2}}],
        }
    },
    {
        "skips": {
            "layers": [{"conv": 6}, "tanh", {"conv": {"channels": 4, "padding": "causal"}}],
            "skips": [{"start": 0, "end": 2, "scale": 0.5}, {"start": 1, "end": 3, "layers": [{"conv": 4}]}],
        }
    },
    {"tds": {"kernel": 3, "in_channels": 3, "norm_over": "sequence"}},
    {"tcn": {"channels": 8, "kernel": 2, "depth": 1}},
    {"inception": {"channels": 2, "kernels": [4, 1], "bottleneck": 3, "depth": 1}},
    {"lstm": {"size": 4, "backward": True}},
    {"module": "tests.layers.networks:Strided"},
    {"gru": {"size": 3, "bidirectional": True, "merge": "sum"}},
    {"rnn": 12},
    {"learned_positions": {"length": 20, "dropout": 0.1}},
    {"sinusoidal_positions": 2.0},
    {"relative_transformer": {"heads": 1, "context": 50, "causal": True}},
    {"conformer": {"heads": 2, "context": 4, "kernel": 3, "feed_forward": 8}},
    {"transformer": {"size": 6, "depth": 1, "heads": 2}},
    {"transformer": {"size": 6, "depth": 1, "heads": 2, "sinusoids": False, "relative_distance": 3}},
    {"transformer": {"size": 9, "depth": 1, "heads": 3, "causal": True, "norm": "post"}},
]

# These use no operator that those above lack, and each layer adds a second or two to an export.
CASES = [
    {"lstm": {"size": 6, "depth": 2, "residual": True}},
    {"gru": {"size": 3, "depth": 2, "bidirectional": True, "residual": True}},
    {"transformer": {"size": 6, "depth": 1, "heads": 2, "learned_positions": 9, "first_position": 1, "input_scale": 2}},
    *EXPORTED,
    {"conv": {"channels": 4, "kernel": 3}},
    {"linear": {"size": 5, "bias": False}},
    {"residual": [{"conv": {"channels": 4, "padding": "causal"}}]},
    {"lstm": {"size": 3, "depth": 2, "bidirectional": True, "biases": 1}},
    {"rnn": {"size": 8, "depth": 2, "bidirectional": True, "dropout": 0.2}},
    {"transformer": {"size": 6, "depth": 2, "heads": 2}},
    {"conv": {"channels": 4, "weight_norm": True, "init": "lecun"}},
    {"transformer": {"size": 6, "heads": 2, "causal": True, "relative_distance": 2, "attention_dropout": 0.1}},
    {
        "transformer": {
            "size": 4,
            "depth": 1,
            "activation": "silu",
            "attention_bias": False,
            "feed_forward_dropout": 0.1,
        }
    },
    {"lstm": {"size": 3, "depth": 2, "bidirectional": True, "joins": "top"}},
    {"gru": {"size": 4, "depth": 2, "bidirectional": True, "joins": "top", "merge": "sum"}},
    {"conv2d": 2},
    {"conv2d": {"channels": 3, "kernel": 2, "stride": [3, 2], "dilation": 2, "padding": 1, "band_padding": "valid"}},
    {"linear": {"size": 5, "weight_norm": True, "init": "lecun"}},
    {"glu": 2},
    {"prelu": 3},
    {"log_softmax": 3},
    {"layer_norm": {"gain": "scalar", "group": 3}},
    {"layer_norm": {"over": "sequence"}},
    {"mean_pool": {"kernel": 3, "stride": 1, "count_padding": True}},
    {"max_pool2d": 2},
    {"mean_pool2d": {"kernel": 2, "padding": 1, "band_padding": 1, "in_channels": 3, "count_padding": True}},
    {"residual": {"layers": ["tanh"], "scale": 0.5}},
    {"tds": {"kernel": 3, "in_channels": 2}},
    {"tds": {"kernel": 4, "feed_forward": 5, "padding": "causal"}},
    {"tcn": {"channels": 16, "kernel": 2, "depth": 2}},
    {"tcn": {"channels": 16, "depth": 2, "causal": False, "weight_norm": False}},
    {"inception": {"channels": 4, "kernels": 2, "bottleneck": 0, "depth": 4}},
    {"lstm": {"size": 4, "depth": 2, "bidirectional": True, "merge": "sum", "cell_clip": 5}},
    {"lstm": {"size": 4, "gate_activation": "hard_sigmoid", "cell_activation": {"type": "scaled_tanh", "beta": 0.5}}},
    {"lstm": 5},
    {"lstm": {"size": 3, "peepholes": True}},
    {"gru": 5},
    {"module": "tests.layers.networks:Packed"},
    {"module": "tests.layers.networks:Attending"},
    {"gru": {"size": 3, "depth": 2, "bidirectional": True}},
    {"relative_transformer": {"depth": 2, "heads": 2, "context": 4}},
    {"relative_transformer": {"heads": 4, "context": 0, "norm": "branch"}},
]


def parse(layers):
    return TypeAdapter(Layers).validate_python(layers)


def random_batch(lengths, width=WIDTH, extra_padding=0):
    lengths = torch.tensor(lengths)
    values = torch.randn(len(lengths), int(lengths.max()) + extra_padding, width)
    return Sequences(values, lengths).with_masked(values)
