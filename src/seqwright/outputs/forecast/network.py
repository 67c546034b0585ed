"""These networks learn a forecast from windows on their own scale. Several are trained side by side, and averaged."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from seqwright.layers.dropout import Drop
from seqwright.settings import Depth, Role, Settings, Share, Whole

_BLOCKS = 2
_CONTEXT = 16  # channels in which the history speaks to each future row
_STEP_WIDTH = 64


class OwnPast(Settings):
    """This is the small network that reads one column's history at a time, at its own level and spread, with the same
    weights for all columns.
    """

    size: Annotated[Whole, Role.NETWORK] = 128
    """The width of its hidden layers. With 0 it is linear."""
    dropout: Annotated[Share, Role.TRAINING] = 0.2
    """After its hidden layers."""
    members: Annotated[Depth | None, Role.NETWORK] = None
    """With `scaling: window`, so many such networks learn apart, and their forecasts are averaged. By default 4."""


class Linears(nn.Module):
    """`Linears` are one linear map for each member: (members, rows, before) to (members, rows, after)."""

    def __init__(self, members: int, before: int, after: int, gain: float = 1) -> None:
        super().__init__()
        bound = gain / math.sqrt(before)
        self.weight = nn.Parameter(torch.empty(members, before, after).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(members, 1, after))

    def forward(self, values: Tensor) -> Tensor:
        return values @ self.weight + self.bias


class HistoryNetwork(nn.Module):
    """A `HistoryNetwork` maps a window's features to so many `results` for each future row, by residual blocks."""

    def __init__(self, settings: OwnPast, features: int, horizon: int, results: int, step_features: int) -> None:
        super().__init__()
        members, size, self.horizon = settings.members or 1, settings.size, horizon
        self.direct = Linears(members, features, horizon, gain=0)
        self.first = Linears(members, features, size) if size else None
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(), Linears(members, size, size), nn.ReLU(), Drop(settings.dropout), Linears(members, size, size)
            )
            for _ in range(_BLOCKS if size else 0)
        )
        self.last = Linears(members, size or features, horizon * results, gain=0.1)
        self.context = Linears(members, size or features, _CONTEXT) if step_features else None
        self.steps = _StepNetwork(members, step_features + _CONTEXT, results) if step_features else None

    def forward(self, features: Tensor, step_features: Tensor | None) -> Tensor:
        """Map (series, features) and (series, horizon, step features) to (members, series, horizon, results)."""
        hidden = features
        if self.first:
            hidden = self.first(features)
            for block in self.blocks:
                hidden = hidden + block(hidden)
            hidden = hidden.relu()
        results: Tensor = self.last(hidden).unflatten(2, (self.horizon, -1))
        change = self.direct(features)[..., None]
        results = torch.cat([results[..., :1] + change, results[..., 1:]], 3)
        if self.context and self.steps and step_features is not None:
            context = self.context(hidden)[:, :, None].expand(-1, -1, self.horizon, -1)
            both = torch.cat([step_features.expand(len(context), -1, -1, -1), context], 3)
            results = results + self.steps(both.flatten(1, 2)).view_as(results)
        return results


class _StepNetwork(nn.Sequential):
    """This network reads what is known of one future row, with the same weights for all rows."""

    def __init__(self, members: int, features: int, results: int) -> None:
        super().__init__(
            Linears(members, features, _STEP_WIDTH),
            nn.ReLU(),
            Linears(members, _STEP_WIDTH, _STEP_WIDTH),
            nn.ReLU(),
            Linears(members, _STEP_WIDTH, results, gain=0.1),
        )
