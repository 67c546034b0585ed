"""The gated recurrent unit, in torch's formulation."""

import torch
from torch import Tensor

from seqwright.ops.recurrent import Recurrent, State

_ONNX_GATE_ORDER = [1, 0, 2]  # update, reset, new


class GRU(Recurrent):
    """One GRU layer over a padded batch. Its weights stack the reset, update and new gates."""

    def __init__(self, input_size: int, hidden_size: int, bidirectional: bool = False) -> None:
        super().__init__(input_size, hidden_size, bidirectional, gates=3, biases=2)

    def forward(self, x: Tensor, lengths: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map `x` (batch, time, channels) to the outputs (batch, time, directions * hidden) and the last h.

        Outputs are zero in the padding. A state is (batch, directions * hidden), taken at each example's own end.
        """
        self._check(x, lengths)
        start = (self._start(x, state),)
        if torch.onnx.is_in_onnx_export():
            outputs, (h,) = self._run_onnx("GRU", _ONNX_GATE_ORDER, x, lengths, start, linear_before_reset=1)
        elif self._goes_by_steps(x, lengths):
            outputs, (h,) = self._run_steps(_cell, x, lengths, start)
        else:
            outputs, (h,) = self._run_packed(torch.gru, x, lengths, start)
        return outputs, h


def _cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    reset_x, update_x, new_x = from_input.chunk(3, 1)
    reset_h, update_h, new_h = from_hidden.chunk(3, 1)
    new = torch.tanh(new_x + torch.sigmoid(reset_x + reset_h) * new_h)
    return (new + torch.sigmoid(update_x + update_h) * (state[0] - new),)
