"""With `scaling: global`, a forecast's head starts as the least-squares forecast, and learns what that leaves over."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.data.scaler import Scaling
from seqwright.layers.dropout import Drop
from seqwright.outputs.forecast.autoregression import Autoregression
from seqwright.outputs.forecast.network import OwnPast
from seqwright.outputs.head import Encoded
from seqwright.outputs.readout import Readout
from seqwright.outputs.regression_base import Anchor, Loss, NumbersHead

_LEAST_VARIANCE = 1e-5  # of standardised values, for a window in which a column stands still


class _Correction(nn.Module):
    """This module sees each window at its own level and spread, so it carries over to levels unseen in training."""

    def __init__(self, settings: OwnPast, history: int, horizon: int) -> None:
        super().__init__()
        self.drop = Drop(settings.dropout)
        self.hidden = nn.Sequential(nn.Linear(history, settings.size), nn.GELU()) if settings.size else None
        self.projection = _zeroed(nn.Linear(history + settings.size, horizon))

    def forward(self, past: Tensor) -> Tensor:
        centred = past - past.mean(2, keepdim=True)
        spread = (centred.square().mean(2, keepdim=True) + _LEAST_VARIANCE).sqrt()
        features = centred / spread
        if self.hidden:
            features = torch.cat([features, self.hidden(features)], 2)
        return self.projection.forward(self.drop(features)) * spread


class ForecastHead(NumbersHead):
    """A `ForecastHead` adds a learnt correction, and what the layers give, to the least-squares forecast."""

    least_squares: Tensor
    channels: Tensor

    def __init__(
        self,
        readout: Readout | None,
        scaling: Scaling,
        anchors: Sequence[Anchor],
        fitted: Autoregression,
        own_past: OwnPast,
        loss: Loss,
    ) -> None:
        super().__init__(scaling, loss)
        self.input, self.history, self.horizon = anchors[0][0], fitted.history, len(fitted.weights[0])
        self.register_buffer("channels", torch.tensor([channel for _, channel in anchors]), persistent=False)
        self.register_buffer("least_squares", torch.tensor(fitted.weights), persistent=False)
        self.correction = _Correction(own_past, self.history, self.horizon)
        self.readout = readout
        if readout and isinstance(readout.projection, nn.Linear):
            _zeroed(readout.projection)

    def scaled(self, encoded: Encoded) -> Sequences:
        given = encoded.inputs[self.input]
        # The last rows of each example. Where it has too few, its first stands in for earlier ones.
        rows = (given.lengths[:, None] + torch.arange(-self.history, 0, device=given.values.device)).clamp(min=0)
        columns = given.values.index_select(2, self.channels)
        past = self.scaling(columns.gather(1, rows[:, :, None].expand(-1, -1, columns.shape[2]))).mT.contiguous()
        future = (past @ self.least_squares[:-1] + self.least_squares[-1] + self.correction(past)).mT
        if self.readout:
            future = future + self.readout(encoded.sources).values.view(-1, *future.shape[1:])
        return Sequences(future, torch.full_like(given.lengths, self.horizon))


def _zeroed(linear: nn.Linear) -> nn.Linear:
    nn.init.zeros_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear
