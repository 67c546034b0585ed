"""The plain recurrent layer, with a ReLU."""

import torch
from torch import Tensor

from seqwright.ops.recurrent import Recurrent, State


class RNN(Recurrent):
    """One layer of `h = relu(W x + b + U h + c)` over a padded batch."""

    def __init__(self, input_size: int, hidden_size: int, bidirectional: bool = False) -> None:
        super().__init__(input_size, hidden_size, bidirectional, gates=1, biases=2)

    def forward(self, x: Tensor, lengths: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs and the last h, as `GRU` gives them."""
        self._check(x, lengths)
        start = (self._start(x, state),)
        if torch.onnx.is_in_onnx_export():
            outputs, (h,) = self._run_onnx("RNN", [0], x, lengths, start, activations=["Relu"] * len(self.directions))
        elif self._goes_by_steps(x, lengths):
            outputs, (h,) = self._run_steps(_cell, x, lengths, start)
        else:
            outputs, (h,) = self._run_packed(torch.rnn_relu, x, lengths, start)
        return outputs, h


def _cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (torch.relu(from_input + from_hidden),)
