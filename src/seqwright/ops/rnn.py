"""`LSTM`, `GRU` and `RNN` are single recurrent layers over a padded batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from seqwright.ops.dispatch import is_exporting_onnx, kernels_apply
from seqwright.ops.rnn_base import ACTIVATIONS, Activation, Recurrent, State, without_autocast

_ONNX_LSTM_GATES = [0, 3, 1, 2]  # input, output, forget, cell

Function = Activation | Callable[[Tensor], Tensor]


class LSTM(Recurrent):
    """This is one LSTM layer over a padded batch. Its weights stack the gates i, f, g and o:

        c = clip(gate_activation(f) * c + gate_activation(i) * cell_activation(g))
        h = gate_activation(o) * output_activation(c)

    With `biases=1` there is no `hidden_bias`. With `cell_clip`, c is limited to plus or minus that value.
    With `peepholes`, i and f add the old c, and o the new one, each times a weight for every unit.
    An activation may be any function. Such a one, or gates other than the sigmoid, take the plain path, step by step.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bidirectional: bool = False,
        cell_activation: Function = "tanh",
        output_activation: Function = "tanh",
        *,
        gate_activation: Function = "sigmoid",
        biases: int = 2,
        cell_clip: float | None = None,
        peepholes: bool = False,
    ) -> None:
        for activation in (gate_activation, cell_activation, output_activation):
            if not callable(activation) and activation not in ACTIVATIONS:
                raise ValueError(f"unknown activation `{activation}`; choose from {', '.join(ACTIVATIONS)}")
        if biases not in (1, 2):
            raise ValueError(f"`biases` must be 1 or 2, but is {biases}")
        if cell_clip is not None and not cell_clip > 0:
            raise ValueError(f"`cell_clip` must be positive or None, but is {cell_clip}")
        super().__init__(input_size, hidden_size, bidirectional, gates=4, biases=biases, peepholes=peepholes)
        self.gate_activation: Function = gate_activation
        self.cell_activation: Function = cell_activation
        self.output_activation: Function = output_activation
        self.cell_clip = cell_clip

    @without_autocast
    def forward(
        self, x: Tensor, lengths: Tensor, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Map `x` (batch, time, channels) to the outputs (batch, time, directions * hidden) and the last (h, c).

        Outputs are zero in the padding. A state is (batch, directions * hidden), taken at each example's own end.
        """
        self._check(x, lengths)
        h, c = state or (None, None)
        start = (self._start(x, h), self._start(x, c))
        # Only this cell goes to other libraries' operators. ONNX's clips the gates' inputs instead of the cell,
        # and onnxruntime's softplus overflows inside it.
        activations = self._tuned_activations()
        standard = activations == ("tanh", "tanh") and self.cell_clip is None and self.directions[0].peepholes is None
        if standard and is_exporting_onnx():
            outputs, (h, c) = self._run_onnx("LSTM", _ONNX_LSTM_GATES, x, lengths, start)
        elif self._goes_by_steps(x, lengths):
            outputs, (h, c) = self._run_steps(self._cell, x, lengths, start)
        elif activations and kernels_apply(x, *start, self.directions[0].hidden_weight):
            from seqwright.ops import lstm_tuned

            outputs, (h, c) = lstm_tuned.run(self.directions, activations, self.cell_clip, x, lengths, start)
        elif standard:
            outputs, (h, c) = self._run_packed(torch.lstm, x, lengths, start)
        else:
            outputs, (h, c) = self._run_steps(self._cell, x, lengths, start)
        return outputs, (h, c)

    def _tuned_activations(self) -> tuple[Activation, Activation] | None:
        """Return the activations of the cell and the output, if the kernel has them."""
        cell, output = self.cell_activation, self.output_activation
        usual_gates = self.gate_activation == "sigmoid"
        return (cell, output) if usual_gates and isinstance(cell, str) and isinstance(output, str) else None

    def _cell(self, from_input: Tensor, from_hidden: Tensor, state: State, peepholes: Tensor | None = None) -> State:
        i, f, g, o = (from_input + from_hidden).chunk(4, 1)
        if peepholes is not None:
            to_i, to_f, to_o = peepholes.chunk(3)
            i, f = i + to_i * state[1], f + to_f * state[1]
        gate, cell, output = (
            ACTIVATIONS[each] if isinstance(each, str) else each
            for each in (self.gate_activation, self.cell_activation, self.output_activation)
        )
        c = gate(f) * state[1] + gate(i) * cell(g)
        if self.cell_clip is not None:
            c = c.clamp(-self.cell_clip, self.cell_clip)
        return gate(o if peepholes is None else o + to_o * c) * output(c), c


_ONNX_GRU_GATES = [1, 0, 2]  # update, reset, new


class GRU(Recurrent):
    """This is one GRU layer over a padded batch. Its weights stack the reset, update and new gates."""

    def __init__(self, input_size: int, hidden_size: int, bidirectional: bool = False) -> None:
        super().__init__(input_size, hidden_size, bidirectional, gates=3, biases=2)

    @without_autocast
    def forward(self, x: Tensor, lengths: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map `x` (batch, time, channels) to the outputs (batch, time, directions * hidden) and the last h.

        Outputs are zero in the padding. A state is (batch, directions * hidden), taken at each example's own end.
        """
        self._check(x, lengths)
        start = (self._start(x, state),)
        if is_exporting_onnx():
            outputs, (h,) = self._run_onnx("GRU", _ONNX_GRU_GATES, x, lengths, start, linear_before_reset=1)
        elif self._goes_by_steps(x, lengths):
            outputs, (h,) = self._run_steps(_gru_cell, x, lengths, start)
        else:
            outputs, (h,) = self._run_packed(torch.gru, x, lengths, start)
        return outputs, h


def _gru_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    reset_x, update_x, new_x = from_input.chunk(3, 1)
    reset_h, update_h, new_h = from_hidden.chunk(3, 1)
    new = torch.tanh(new_x + torch.sigmoid(reset_x + reset_h) * new_h)
    return (new + torch.sigmoid(update_x + update_h) * (state[0] - new),)


class RNN(Recurrent):
    """This is one layer of `h = relu(W x + b + U h + c)` over a padded batch."""

    def __init__(self, input_size: int, hidden_size: int, bidirectional: bool = False) -> None:
        super().__init__(input_size, hidden_size, bidirectional, gates=1, biases=2)

    @without_autocast
    def forward(self, x: Tensor, lengths: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the outputs and the last h, as `GRU` does."""
        self._check(x, lengths)
        start = (self._start(x, state),)
        if is_exporting_onnx():
            outputs, (h,) = self._run_onnx("RNN", [0], x, lengths, start, activations=["Relu"] * len(self.directions))
        elif self._goes_by_steps(x, lengths):
            outputs, (h,) = self._run_steps(_relu_cell, x, lengths, start)
        else:
            outputs, (h,) = self._run_packed(torch.rnn_relu, x, lengths, start)
        return outputs, h


def _relu_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (torch.relu(from_input + from_hidden),)
