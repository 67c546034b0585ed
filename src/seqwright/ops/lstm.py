"""The long short-term memory layer."""

import torch
from torch import Tensor

from seqwright.ops.activations import ACTIVATIONS, Activation
from seqwright.ops.dispatch import kernels_apply
from seqwright.ops.recurrent import Recurrent, State

_ONNX_GATE_ORDER = [0, 3, 1, 2]  # input, output, forget, cell


class LSTM(Recurrent):
    """One LSTM layer over a padded batch. Its weights stack the gates i, f, g and o:

        c = clip(sigmoid(f) * c + sigmoid(i) * cell_activation(g))
        h = sigmoid(o) * output_activation(c)

    With `biases=1` there is no `hidden_bias`. With `cell_clip`, c is limited to plus or minus that value.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bidirectional: bool = False,
        cell_activation: Activation = "tanh",
        output_activation: Activation = "tanh",
        *,
        biases: int = 2,
        cell_clip: float | None = None,
    ) -> None:
        for activation in (cell_activation, output_activation):
            if activation not in ACTIVATIONS:
                raise ValueError(f"unknown activation `{activation}`; choose from {', '.join(ACTIVATIONS)}")
        if biases not in (1, 2):
            raise ValueError(f"`biases` must be 1 or 2, but is {biases}")
        if cell_clip is not None and not cell_clip > 0:
            raise ValueError(f"`cell_clip` must be positive or None, but is {cell_clip}")
        super().__init__(input_size, hidden_size, bidirectional, gates=4, biases=biases)
        self.cell_activation: Activation = cell_activation
        self.output_activation: Activation = output_activation
        self.cell_clip = cell_clip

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
        standard = self.cell_activation == self.output_activation == "tanh" and self.cell_clip is None
        if standard and torch.onnx.is_in_onnx_export():
            outputs, (h, c) = self._run_onnx("LSTM", _ONNX_GATE_ORDER, x, lengths, start)
        elif self._goes_by_steps(x, lengths):
            outputs, (h, c) = self._run_steps(self._cell, x, lengths, start)
        elif kernels_apply(x, *start, self.directions[0].hidden_weight):
            from seqwright.ops import lstm_tuned

            activations = self.cell_activation, self.output_activation
            outputs, (h, c) = lstm_tuned.run(self.directions, activations, self.cell_clip, x, lengths, start)
        elif standard:
            outputs, (h, c) = self._run_packed(torch.lstm, x, lengths, start)
        else:
            outputs, (h, c) = self._run_steps(self._cell, x, lengths, start)
        return outputs, (h, c)

    def _cell(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        i, f, g, o = (from_input + from_hidden).chunk(4, 1)
        c = f.sigmoid() * state[1] + i.sigmoid() * ACTIVATIONS[self.cell_activation](g)
        if self.cell_clip is not None:
            c = c.clamp(-self.cell_clip, self.cell_clip)
        return o.sigmoid() * ACTIVATIONS[self.output_activation](c), c
