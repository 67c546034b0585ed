"""The network's end for numbers: learnt on a standard scale, and given in the data's units."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Scaler, Sequences
from seqwright.data.scaler import Scaling
from seqwright.layers import pool
from seqwright.outputs.base import Encoded, Head, Prediction
from seqwright.outputs.readout import Readout

Loss = Literal["huber", "mse", "mae"]
Anchor = tuple[str, int]  # an input's name, and one of its channels

_LOSSES: dict[Loss, Callable[..., Tensor]] = {"huber": F.huber_loss, "mse": F.mse_loss, "mae": F.l1_loss}


class ValuesHead(Head):
    def __init__(self, readout: Readout, scaler: Scaler, anchors: Sequence[Anchor], loss: Loss) -> None:
        super().__init__()
        self.readout, self.scaling, self.anchors, self.loss_name = readout, Scaling(scaler), anchors, loss

    def forward(self, encoded: Encoded) -> Sequences:
        scaled: Sequences = self.readout(encoded.sources)
        return scaled.with_masked(self.scaling.undo(scaled.values) + self._origins(encoded))

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        wanted = self.scaling(targets.values - self._origins(encoded))
        losses = _LOSSES[self.loss_name](self.readout(encoded.sources).values, wanted, reduction="none")
        return (losses.mean(2) * targets.real()).sum(), targets.lengths.sum()

    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]:
        result: Sequences = self(encoded)
        pairs = zip(result.values.cpu().numpy(), result.lengths.tolist(), strict=True)
        return [Prediction((rows[0] if self.readout.pooling else rows[:length]).copy()) for rows, length in pairs]

    def _origins(self, encoded: Encoded) -> Tensor | float:
        """What the network's values are a change from."""
        if not self.anchors:
            return 0.0
        inputs = {name: encoded.inputs[name] for name, _ in self.anchors}
        if self.readout.pooling:
            inputs = {name: pool(sequences, "last") for name, sequences in inputs.items()}
        return torch.stack([inputs[name].values[:, :, channel] for name, channel in self.anchors], 2)
