"""The recurrent layers share their weights' layout, and the ways to run without a kernel of ours."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.ops.devices import upload
from seqwright.ops.dispatch import is_autocasting, is_tracing
from seqwright.ops.lengths import check_lengths, check_shape, within, zero_padding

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


class Packing:
    """A `Packing` sets the real steps of a padded batch as the rows of a matrix, as torch's `PackedSequence` does.

    Rows go by time step, and within a step from the longest example down. Torch's own packing copies a slice for each
    distinct length, forwards and backwards. Here it is one indexing.
    """

    def __init__(self, lengths: Tensor, padded: Tensor) -> None:
        self._shape = padded.shape[:2]
        unsorted = lengths.cpu().numpy().astype(np.int64)
        order = np.argsort(-unsorted, kind="stable")
        self.lengths = unsorted[order]
        """(batch,), from the longest down."""
        times = np.arange(self.lengths[0])[:, None]
        real = times < self.lengths
        self.counts = real.sum(1)
        """The number of rows of each time step that has any."""
        self._positions, self._order, self._inverse = (
            upload(torch.from_numpy(indices), padded.device)
            for indices in ((order * padded.shape[1] + times)[real], order, order.argsort())
        )

    def pack(self, padded: Tensor) -> Tensor:
        """Map (batch, time, channels) to (rows, channels)."""
        return padded.flatten(0, 1).index_select(0, self._positions)

    def unpack(self, rows: Tensor) -> Tensor:
        """Map (rows, channels) to (batch, time, channels), with zeros as padding."""
        padded = rows.new_zeros(self._shape.numel(), rows.shape[1]).index_add_(0, self._positions, rows)
        return padded.view(*self._shape, rows.shape[1])

    def sort(self, by_example: Tensor) -> Tensor:
        """Put the examples, which are the first axis, in the order of `lengths`."""
        return by_example.index_select(0, self._order)

    def unsort(self, by_example: Tensor) -> Tensor:
        return by_example.index_select(0, self._inverse)


# cuDNN copies our weights into one buffer at each call, and torch then suggests a method that these layers lack.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)

Forward = TypeVar("Forward", bound=Callable[..., Any])
State = tuple[Tensor, ...]
"""The output h and then whatever else a cell carries, each (batch, directions * hidden)."""
Cell = Callable[..., State]
"""It maps the gates' input from x, that from h, the state and any peepholes to the next state."""


def without_autocast(forward: Forward) -> Forward:
    """Make a recurrent layer's `forward` compute in its weights' dtype, whatever autocast is set to.

    Under autocast of any dtype, cuDNN runs recurrent layers in float16, where gradients of a summed loss overflow. On
    a CPU, oneDNN may lack them in bfloat16.
    """

    @functools.wraps(forward)
    def run(layer: "Recurrent", x: Tensor, lengths: Tensor, state: Any = None) -> Any:
        if not is_autocasting(x):
            return forward(layer, x, lengths, state)
        dtype = layer.directions[0].hidden_weight.dtype
        if state is not None:
            state = state.to(dtype) if isinstance(state, Tensor) else tuple(part.to(dtype) for part in state)
        with torch.autocast(x.device.type, enabled=False):
            return forward(layer, x.to(dtype), lengths, state)

    return cast(Forward, run)


class Direction(nn.Module):
    """A `Direction` holds the weights of one direction, with the gates along the first axis in torch's order."""

    def __init__(self, input_size: int, hidden_size: int, gates: int, biases: int, peepholes: bool) -> None:
        super().__init__()
        rows = gates * hidden_size
        self.input_weight = nn.Parameter(torch.empty(rows, input_size))
        self.hidden_weight = nn.Parameter(torch.empty(rows, hidden_size))
        self.input_bias = nn.Parameter(torch.empty(rows))
        self.hidden_bias = nn.Parameter(torch.empty(rows)) if biases == 2 else None
        self.peepholes = nn.Parameter(torch.empty(3 * hidden_size)) if peepholes else None  # of an LSTM's i, f and o
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights as torch's recurrent layers do."""
        bound = self.hidden_weight.shape[1] ** -0.5
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def both_biases(self) -> tuple[Tensor, Tensor]:
        """Return the input's and the hidden state's bias, for operators that always take two."""
        return self.input_bias, torch.zeros_like(self.input_bias) if self.hidden_bias is None else self.hidden_bias


class Recurrent(nn.Module):
    """This is one recurrent layer over a padded batch. `directions.0` reads forwards and `directions.1` backwards."""

    directions: Sequence[Direction]

    def __init__(
        self, input_size: int, hidden_size: int, bidirectional: bool, gates: int, biases: int, peepholes: bool = False
    ) -> None:
        super().__init__()
        if input_size < 1 or hidden_size < 1:
            raise ValueError(f"`input_size` and `hidden_size` must be positive, but are {input_size}, {hidden_size}")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bidirectional = bidirectional
        directions = (Direction(input_size, hidden_size, gates, biases, peepholes) for _ in range(1 + bidirectional))
        self.add_module("directions", nn.ModuleList(directions))

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}, bidirectional={self.bidirectional}"

    def _start(self, x: Tensor, state: Tensor | None) -> Tensor:
        """Return one part of the initial state, checked."""
        batch, width = x.shape[0], len(self.directions) * self.hidden_size
        if state is None:
            return x.new_zeros(batch, width)
        check_shape("state", state, batch=batch, width=width)
        return state

    def _check(self, x: Tensor, lengths: Tensor) -> None:
        check_shape("x", x, batch=None, time=None, channels=self.input_size)
        check_lengths("lengths", lengths, x)

    @staticmethod
    def _goes_by_steps(x: Tensor, lengths: Tensor) -> bool:
        """Return whether packing is impossible, or, as for a decoder's single step, not worth its cost."""
        return is_tracing() or x.is_meta or x.shape[1] <= 1 or not lengths.any()

    def _run_steps(self, cell: Cell, x: Tensor, lengths: Tensor, state: State) -> tuple[Tensor, State]:
        """Run the plain version."""
        x, real = zero_padding(x, lengths).transpose(0, 1), within(lengths, x).T[..., None]
        outputs, finals = [], []
        for index, direction in enumerate(self.directions):
            start = tuple(self._by_direction(part)[index] for part in state)
            projected = F.linear(x, direction.input_weight, direction.input_bias)
            if index == 0:
                output, final = _unroll(cell, direction, projected, real, start)
            else:
                output, final = _unroll(cell, direction, projected.flip(0), real.flip(0), start)
                output = output.flip(0)
            outputs.append(output.transpose(0, 1))
            finals.append(final)
        return torch.cat(outputs, 2), tuple(torch.cat(parts, 1) for parts in zip(*finals, strict=True))

    def _run_packed(
        self, operator: Callable[..., Any], x: Tensor, lengths: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Run `torch.lstm` or `torch.gru`, which is cuDNN on a GPU."""
        packing = Packing(lengths, x)
        started = int(packing.counts[0])  # the operator takes no empty example
        ordered = [packing.sort(part) for part in state]
        start = [self._by_direction(part[:started]) for part in ordered]
        rows, *final = operator(
            packing.pack(x),
            torch.from_numpy(packing.counts),
            start if len(start) > 1 else start[0],
            self._flat_weights(),
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=self.bidirectional,
        )
        joined = (torch.cat([_by_example(new), old[started:]]) for new, old in zip(final, ordered, strict=True))
        return packing.unpack(rows), tuple(packing.unsort(part) for part in joined)

    def _flat_weights(self) -> list[Tensor]:
        return [tensor for d in self.directions for tensor in (d.input_weight, d.hidden_weight, *d.both_biases())]

    def _run_onnx(
        self, operator: str, gate_order: list[int], x: Tensor, lengths: Tensor, state: State, **attributes: Any
    ) -> tuple[Tensor, State]:
        """Call ONNX's own operator, which unlike the export of torch's takes lengths and keeps time dynamic."""

        def stacked(tensors: list[Tensor]) -> Tensor:
            gates = torch.stack(tensors).unflatten(1, (len(gate_order), -1))
            return torch.cat([gates[:, gate] for gate in gate_order], 1)

        batch, time, _ = x.shape
        count = len(self.directions)
        biases = zip(*(direction.both_biases() for direction in self.directions), strict=True)
        outputs, *final = torch.onnx.ops.symbolic_multi_out(
            operator,
            [
                zero_padding(x, lengths).transpose(0, 1),
                stacked([direction.input_weight for direction in self.directions]),
                stacked([direction.hidden_weight for direction in self.directions]),
                torch.cat([stacked(list(bias)) for bias in biases], 1),
                lengths.to(torch.int32),
                *(self._by_direction(part) for part in state),
            ],
            {
                "hidden_size": self.hidden_size,
                "direction": "bidirectional" if self.bidirectional else "forward",
                **attributes,
            },
            dtypes=[x.dtype] * (1 + len(state)),
            shapes=[(time, count, batch, self.hidden_size)] + [(count, batch, self.hidden_size)] * len(state),
        )
        started = lengths[:, None] > 0  # onnxruntime would give an empty example zeros, not its initial state
        state = tuple(torch.where(started, _by_example(new), old) for new, old in zip(final, state, strict=True))
        return zero_padding(outputs.permute(2, 0, 1, 3).flatten(2), lengths), state

    def _by_direction(self, part: Tensor) -> Tensor:
        """Map (batch, directions * hidden) to (directions, batch, hidden)."""
        return part.reshape(part.shape[0], len(self.directions), self.hidden_size).transpose(0, 1).contiguous()


def _by_example(part: Tensor) -> Tensor:
    """Map (directions, batch, hidden) to (batch, directions * hidden)."""
    return torch.cat(part.unbind(), 1)


def _unroll(cell: Cell, direction: Direction, projected: Tensor, real: Tensor, state: State) -> tuple[Tensor, State]:
    """Run one direction over `projected` (time, batch, gates), holding the state wherever `real` is false."""
    weight, bias = direction.hidden_weight, direction.hidden_bias
    peepholes = () if direction.peepholes is None else (direction.peepholes,)

    def step(old: State, inputs: tuple[Tensor, Tensor]) -> tuple[State, Tensor]:
        from_input, is_real = inputs
        new = cell(from_input, F.linear(old[0], weight, bias), old, *peepholes)
        held = tuple(torch.where(is_real, after, before) for after, before in zip(new, old, strict=True))
        return held, torch.where(is_real, new[0], 0.0)

    if torch.compiler.is_exporting():
        # A Python loop would fix the traced length. Torch has no public name for `scan` yet.
        from torch._higher_order_ops.scan import scan

        state, scanned = scan(step, tuple(part.clone() for part in state), (projected, real))
        return scanned, state

    outputs = []
    for inputs in zip(projected, real, strict=True):
        state, output = step(state, inputs)
        outputs.append(output)
    return torch.stack(outputs) if outputs else projected.new_zeros(0, *state[0].shape), state
