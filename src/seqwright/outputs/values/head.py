"""The network's end for numbers: learnt on a standard scale, and given in the data's units."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Sequences
from seqwright.data.scaler import Scaling
from seqwright.layers import pool
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.readout import Readout

Loss = Literal["huber", "mse", "mae", "distance"]
Anchor = tuple[str, int]  # an input's name, and one of its channels


def _summed_loss(loss: Loss, errors: Tensor, units: Tensor) -> Tensor:
    """Of standardised `errors` (batch, steps, columns). `units` (columns,) would bring them back to the data's."""
    match loss:
        case "huber":
            return F.huber_loss(errors, errors.new_zeros(()).expand_as(errors), reduction="sum")
        case "mse":
            return errors.square().sum()
        case "mae":
            return errors.abs().sum()
        case "distance":  # the columns share one unit, so they keep their proportions
            return torch.sum(torch.linalg.vector_norm(errors * (units / units.norm()), dim=2)) * len(units)


class NumbersHead(Head):
    def __init__(self, scaling: Scaling, loss: Loss) -> None:
        super().__init__()
        self.scaling, self.loss_name = scaling, loss

    @abstractmethod
    def scaled(self, encoded: Encoded) -> Sequences:
        """The values less their `origins`, on the standard scale."""

    def origins(self, encoded: Encoded) -> Tensor | float:
        return 0.0

    def forward(self, encoded: Encoded) -> Sequences:
        scaled = self.scaled(encoded)
        return scaled.with_masked(self.scaling.undo(scaled.values) + self.origins(encoded))

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        known = targets.mask() & ~targets.values.isnan()
        wanted = self.scaling(targets.values - self.origins(encoded))
        errors = (self.scaled(encoded).values - wanted).masked_fill(~known, 0)
        columns = errors.shape[2]
        return _summed_loss(self.loss_name, errors, self.scaling.divisors) / columns, known.sum() / columns


class ValuesHead(NumbersHead):
    def __init__(self, readout: Readout, scaling: Scaling, anchors: Sequence[Anchor], loss: Loss) -> None:
        super().__init__(scaling, loss)
        self.readout, self.anchors = readout, anchors

    def scaled(self, encoded: Encoded) -> Sequences:
        return self.readout.forward(encoded.sources)

    def origins(self, encoded: Encoded) -> Tensor | float:
        if not self.anchors:
            return 0.0
        inputs = {name: encoded.inputs[name] for name, _ in self.anchors}
        if self.readout.pooling:
            inputs = {name: pool(sequences, "last") for name, sequences in inputs.items()}
        return torch.stack([inputs[name].values[:, :, channel] for name, channel in self.anchors], 2)
