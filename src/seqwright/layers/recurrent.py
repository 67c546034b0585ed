"""These layers are stacks of recurrent levels. An LSTM's activations are names, or DL4J's and ONNX's curves."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import torch
import torch.nn.functional as F
from pydantic import PlainSerializer, PlainValidator, model_validator
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.findings import Code, Findings, certain_match, listed, quoted, suggestion
from seqwright.layers.base import Bounds, Layer, Lengths
from seqwright.layers.dropout import Drop
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Carry, Streams
from seqwright.ops.rnn_base import Activation
from seqwright.settings import Count, Depth, Positive, Role, Settings, Share, invalid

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
    """This is an activation of an LSTM with numbers of its own, as in `{type: scaled_tanh, alpha: 1.7, beta: 0.67}`."""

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
    """Return the name of `function`, if its results have no bound."""
    name = function.type if isinstance(function, Curve) else function
    return None if name in _BOUNDED else name


_SUGGESTED_CLIP = 10


class _Recurrent(Layer):
    states: ClassVar[int] = 1  # that a level leaves

    size: Count
    """The width of each direction."""
    depth: Depth = 1
    """The number of stacked levels."""
    bidirectional: bool = False
    """Reads both ways."""
    merge: Literal["concat", "sum"] = "concat"
    """How two directions meet: side by side, forward first and twice as wide, or as a sum."""
    joins: Literal["each", "top"] = "each"
    """Where two directions meet: after `each` level, or as two stacks only at the `top`."""
    backward: bool = False
    """Reads backward alone, from each example's own last step."""
    dropout: Annotated[Share, Role.TRAINING] = 0.0
    """Between the levels, so it needs a `depth` of 2 or more."""
    residual: bool = False
    """Adds each level's input to its result, wherever the two are equally wide."""

    @model_validator(mode="after")
    def _directions_agree(self) -> Self:
        if self.backward and self.bidirectional:
            help = "keep one of `backward` and `bidirectional`"
            raise invalid("a bidirectional layer cannot read backward alone", help, key=("backward",))
        if self.merge == "sum" and not self.bidirectional:
            raise invalid("there is only one direction to sum", "add `bidirectional: true`", key=("merge",))
        if self.joins == "top" and not self.bidirectional:
            raise invalid("there is only one direction to join", "add `bidirectional: true`", key=("joins",))
        return self

    def shape(self, before: Shape) -> Shape:
        width = self.size * (2 if self.bidirectional and self.merge == "concat" else 1)
        ahead, behind = self.bidirectional or self.backward, not self.backward
        return before.require_time(f"`{self.kind}`").seeing_all(ahead=ahead, behind=behind).with_width(width)

    def build(self, before: Shape) -> nn.Module:
        if self.joins == "top":
            one_way = {"bidirectional": False, "merge": "concat", "joins": "each"}
            stacks = (self.model_copy(update=one_way | {"backward": backward}) for backward in (False, True))
            return _TwoStacks([stack.build(before) for stack in stacks], self.merge == "sum")
        widths = [before.width] + [self.shape(before).width] * (self.depth - 1)
        return _Stack([self.level(width) for width in widths], self)

    def state_widths(self, given: tuple[int, ...]) -> tuple[int, ...]:
        return (self.size * (2 if self.bidirectional else 1),) * (self.states * self.depth)

    def bounds(self, before: Shape) -> Bounds | None:
        directions = 2 if self.merge == "sum" else 1
        return None if self.residual else (-directions, directions)

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        if self.dropout and self.depth == 1:
            message = "`dropout` has no effect: it acts between the levels, and there is only one"
            help = "remove it, and put a `dropout` layer before or after this one"
            findings.add("warning", Code.NO_EFFECT, message, ("dropout",), help)

    def preferred_width(self) -> int:
        return self.size

    @abstractmethod
    def level(self, width: int) -> nn.Module: ...


class Lstm(_Recurrent):
    """This layer is a long short-term memory."""

    kind = "lstm"
    states = 2

    biases: Literal[1, 2] = 2
    """The bias vectors of each gate: 2 as in torch and wav2letter, or 1 as in OpenNMT-tf."""
    gate_activation: Function = "sigmoid"
    """Of the input, forget and output gates. A name, or a name with numbers, as in `{type: scaled_tanh, alpha: 1.7,
    beta: 0.67}`.
    """
    cell_activation: Function = "tanh"
    """Of what enters the cell, written as `gate_activation` is."""
    output_activation: Function = "tanh"
    """Of the cell on its way out, written as `gate_activation` is."""
    cell_clip: Positive | None = None
    """Limits the cell to plus and minus this. By default it has no limit."""
    peepholes: bool = False
    """The gates also see the cell, by a weight for each unit, as in DL4J's `GravesLSTM`."""

    def level(self, width: int) -> nn.Module:
        return ops.LSTM(
            width,
            self.size,
            self.bidirectional,
            self.cell_activation,
            self.output_activation,
            gate_activation=self.gate_activation,
            biases=self.biases,
            cell_clip=self.cell_clip,
            peepholes=self.peepholes,
        )

    def bounds(self, before: Shape) -> Bounds | None:
        is_usual = (self.gate_activation, self.output_activation) == ("sigmoid", "tanh")
        return super().bounds(before) if is_usual else None

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        super().check(before, lengths, findings)
        overflow = f"the state can multiply at each of up to {lengths.max():,} steps, until the loss is not finite"
        if gate := unbounded_name(self.gate_activation):
            # The output gate feeds itself past the cell, so no clip helps.
            at, help = ("gate_activation",), "use `sigmoid` or `hard_sigmoid` for the gates"
            message = f"gates of `{gate}` have no bound: {overflow}"
            findings.add("warning", Code.UNBOUNDED_STATE, message, at, help)
        names = {key: unbounded_name(getattr(self, key)) for key in ("cell_activation", "output_activation")}
        unbounded = {key: name for key, name in names.items() if name}
        if unbounded and self.cell_clip is None:
            # One bounded function in the loop from h to h is enough to turn growth by a factor into growth by a sum.
            multiplies = len(unbounded) == len(names)
            outcome = overflow if multiplies else "the state can grow with every step"
            findings.add(
                "warning" if multiplies else "note",
                Code.UNBOUNDED_STATE,
                f"with {listed(dict.fromkeys(unbounded.values()))} and no `cell_clip`, {outcome}",
                (next(iter(unbounded)),),
                f"use `tanh`, or add `cell_clip: {_SUGGESTED_CLIP}`",
            )


class Gru(_Recurrent):
    """This layer is made of gated recurrent units."""

    kind = "gru"

    def level(self, width: int) -> nn.Module:
        return ops.GRU(width, self.size, self.bidirectional)


class Rnn(_Recurrent):
    """This layer is the plain recurrent cell, with a ReLU."""

    kind = "rnn"

    def level(self, width: int) -> nn.Module:
        return ops.RNN(width, self.size, self.bidirectional)

    def bounds(self, before: Shape) -> Bounds | None:
        return None if self.residual else (0, math.inf)

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        super().check(before, lengths, findings)
        message = f"the ReLU of `rnn` has no bound, so the state can multiply at each of up to {lengths.max():,} steps"
        help = "if the loss jumps or is not finite, use `gru` or `lstm`; keep gradients clipped, and the rate low"
        findings.add("note", Code.UNBOUNDED_STATE, message, help=help)


class _Stack(Streams):
    def __init__(self, levels: list[nn.Module], settings: _Recurrent) -> None:
        super().__init__()
        self.levels = nn.ModuleList(levels)
        self.drop = Drop(settings.dropout)
        self.backward, self.sums = settings.backward, settings.merge == "sum"
        self.settings = settings

    def forward(self, sequences: Sequences) -> Sequences:
        values, lengths = sequences.values, sequences.lengths
        if self.backward:
            values = _reversed(values, lengths)
        states: list[Tensor] = []
        for level in self.levels:
            results, state = level(self.drop(values) if states else values, sequences.host_lengths())
            states += state if isinstance(state, tuple) else [state]
            values = self._with_residual(results.unflatten(2, (2, -1)).sum(2) if self.sums else results, values)
        return Sequences(_reversed(values, lengths) if self.backward else values, lengths, tuple(states))

    def _with_residual(self, results: Tensor, given: Tensor) -> Tensor:
        return results + given if self.settings.residual and results.shape[2] == given.shape[2] else results

    def can_stream(self) -> bool:
        return not (self.settings.backward or self.settings.bidirectional)

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        values = piece.values
        for index, level in enumerate(self.levels):
            values = self.drop(values) if index else values
            earlier = tuple(carry.take(values, self.settings.size) for _ in range(self.settings.states))
            results, state = level(values, piece.lengths, earlier if len(earlier) > 1 else earlier[0])
            values = self._with_residual(results, values)
            carry.keep(*(state if isinstance(state, tuple) else [state]))
        return Sequences(values, piece.lengths)


class _TwoStacks(nn.Module):
    """This module runs one stack for each direction."""

    def __init__(self, stacks: list[nn.Module], sums: bool) -> None:
        super().__init__()
        self.stacks, self.sums = nn.ModuleList(stacks), sums

    def forward(self, sequences: Sequences) -> Sequences:
        ahead, behind = (stack(sequences) for stack in self.stacks)
        values = ahead.values + behind.values if self.sums else torch.cat([ahead.values, behind.values], 2)
        states = (torch.cat(pair, 1) for pair in zip(ahead.state, behind.state, strict=True))
        return Sequences(values, sequences.lengths, tuple(states))


def _reversed(values: Tensor, lengths: Tensor) -> Tensor:
    """Return each example's real steps in reverse order. The padding stays where it is."""
    steps, ends = torch.arange(values.shape[1], device=values.device), lengths[:, None]
    return values.gather(1, torch.where(steps < ends, ends - 1 - steps, steps)[..., None].expand_as(values))
