"""The functions that an LSTM can apply to its cell input and to its output."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Activation = Literal["tanh", "relu", "sigmoid", "softsign", "softplus", "hard_sigmoid", "elu", "identity"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softsign": F.softsign,
    "softplus": F.softplus,
    "hard_sigmoid": lambda x: (0.2 * x + 0.5).clamp(0.0, 1.0),  # ONNX's and DL4J's slope; torch's is 1/6
    "elu": F.elu,
    "identity": lambda x: x,
}
