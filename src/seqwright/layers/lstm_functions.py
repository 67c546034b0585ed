"""The activations of an LSTM as settings: a name, or one of DL4J's and ONNX's functions with `alpha` and `beta`."""

from typing import Annotated, Any, Literal, Self, get_args

import torch
import torch.nn.functional as F
from pydantic import PlainSerializer, PlainValidator, model_validator
from torch import Tensor

from seqwright.findings import certain_match, quoted, suggestion
from seqwright.ops.activations import Activation
from seqwright.settings import Role, Settings, invalid

_Name = Literal["affine", "leaky_relu", "thresholded_relu", "scaled_tanh", "elu"]
_BOUNDED = {"tanh", "sigmoid", "softsign", "hard_sigmoid", "scaled_tanh"}
_DEFAULTS = {
    "affine": {"alpha": 1.0, "beta": 0.0},
    "leaky_relu": {"alpha": 0.01},
    "thresholded_relu": {"alpha": 1.0},
    "scaled_tanh": {"alpha": 1.0, "beta": 1.0},
    "elu": {"alpha": 1.0},
}


class Curve(Settings):
    """An activation of an LSTM with numbers of its own, as in `{type: scaled_tanh, alpha: 1.7, beta: 0.67}`."""

    default_role = Role.NETWORK

    type: _Name
    """`affine` is `alpha * x + beta`, and `scaled_tanh` is `alpha * tanh(beta * x)`. Below 0, `leaky_relu` is `alpha *
    x` and `elu` is `alpha * (exp(x) - 1)`. `thresholded_relu` is 0 up to `alpha`.
    """
    alpha: float = 1.0
    """By default 0.01 for `leaky_relu`, and 1 for the others."""
    beta: float | None = None
    """By default 0 for `affine`, and 1 for `scaled_tanh`. The others have none."""

    @model_validator(mode="after")
    def _has_only_its_own_numbers(self) -> Self:
        if self.beta is not None and "beta" not in _DEFAULTS[self.type]:
            raise invalid(f"`{self.type}` has no `beta`", "remove it", key=("beta",))
        return self

    def __call__(self, x: Tensor) -> Tensor:
        beta = self.beta or 0.0
        match self.type:
            case "affine":
                return self.alpha * x + beta
            case "leaky_relu":
                return F.leaky_relu(x, self.alpha)
            case "thresholded_relu":
                return torch.where(x > self.alpha, x, 0.0)
            case "scaled_tanh":
                return self.alpha * torch.tanh(beta * x)
            case "elu":
                return F.elu(x, self.alpha)


def _read(given: Any) -> Any:
    if isinstance(given, Curve):
        return given
    if isinstance(given, dict):
        return Curve.model_validate(_DEFAULTS.get(str(given.get("type")), {}) | given)
    if given in get_args(Activation):
        return str(given)
    if given in get_args(_Name):
        return _read({"type": str(given)})
    names = list(dict.fromkeys(get_args(Activation) + get_args(_Name)))
    help = suggestion(str(given), names, "activations")
    raise invalid(f"unknown activation {quoted(given)}", help, new_value=certain_match(str(given), names))


def _write(function: Activation | Curve) -> Any:
    return function.model_dump(exclude_none=True) if isinstance(function, Curve) else function


Function = Annotated[
    Activation | Curve, PlainValidator(_read, Literal[Activation, _Name] | Curve), PlainSerializer(_write)
]


def unbounded_name(function: Function) -> str | None:
    name = function.type if isinstance(function, Curve) else function
    return None if name in _BOUNDED else name
