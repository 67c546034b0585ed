"""The Theta method forecasts a series from its own rows alone. It is a baseline, and one part of a forecast's blend.

It is written for batches of windows, with no branch on their values, so that it can be exported.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SMOOTHINGS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)
_SMOOTHED_ROWS = 72  # at the weakest smoothing, earlier ones weigh under 0.1%
_SIGNIFICANT = 1.645  # standard errors of the season's autocorrelation: a test at 90%
_TINY = 1e-12


class Theta(nn.Module):
    """`Theta` takes the season out, smooths exponentially, adds half of the linear trend, and puts the season back."""

    rates: Tensor
    smoothing: Tensor  # (rows, rates, rows): the weight of one row in the level after another

    def __init__(self, history: int, horizon: int, season: int) -> None:
        super().__init__()
        self.history, self.horizon, self.season = history, horizon, season if 2 * season <= history else 1
        rates, rows = torch.tensor(_SMOOTHINGS)[:, None], torch.arange(min(history, _SMOOTHED_ROWS))
        lags = (rows[None] - rows[:, None])[:, None]
        weights = rates * (1 - rates) ** lags.clamp(min=0) * (lags >= 0)
        self.register_buffer("rates", rates[:, 0], persistent=False)
        self.register_buffer("smoothing", weights * (weights > _TINY), persistent=False)  # denormal numbers are slow

    def forward(self, past: Tensor, known: Tensor) -> Tensor:
        """Map `past` (series, history), filled where `known` is 0, to (series, horizon)."""
        is_positive = past.amin(1, keepdim=True) > 0  # then the season is a factor, and else a sum
        effects = self._seasonal_effects(past, known, is_positive)
        before, after = effects[:, : self.history], effects[:, self.history :]
        adjusted = torch.where(is_positive, past / (1 + before).clamp(min=1e-3), past - before)
        # Rows before a series starts get the level of its first ones, from which the smoothing then sets out.
        seen = known.cumsum(1)
        first = known * (seen <= max(1, self.season // 4))
        start = mean_where(adjusted, first)
        future = start + self._smoothed(torch.where(seen > 0, adjusted - start, 0), known)
        return torch.where(is_positive, future * (1 + after), future + after)

    def _seasonal_effects(self, past: Tensor, known: Tensor, is_positive: Tensor) -> Tensor:
        """Return (series, history + horizon) by classical decomposition; zeros where the season is not significant."""
        season, rows = self.season, torch.arange(self.history + self.horizon, device=past.device)
        if season == 1:
            return torch.zeros_like(past[:, :1]).expand(-1, len(rows))
        trend, is_whole = self._centred_means(past), (self._centred_means(known) > 1 - 0.25 / season).to(past.dtype)
        left_over = torch.where(is_positive, past / trend.clamp(min=_TINY) - 1, past - trend) * is_whole
        phases = (rows[:, None] % season == rows[:season]).to(past.dtype)
        effects = left_over @ phases[: self.history] / (is_whole @ phases[: self.history]).clamp(min=1)
        return ((effects - effects.mean(1, keepdim=True)) * self._repeats(past, known)) @ phases.T

    def _centred_means(self, values: Tensor) -> Tensor:
        half = self.season // 2
        means = F.avg_pool1d(F.pad(values, (half, half))[:, None], self.season, 1)[:, 0]
        return means if self.season % 2 else (means[:, 1:] + means[:, :-1]) / 2

    def _repeats(self, past: Tensor, known: Tensor) -> Tensor:
        centred, count = (past - mean_where(past, known)) * known, known.sum(1, keepdim=True)
        lagged = F.pad(centred, (0, self.season)).unfold(1, self.history, 1)  # (series, season + 1, history)
        products = (lagged @ centred[:, :, None])[:, :, 0]
        correlations = products[:, 1:] / products[:, :1].clamp(min=_TINY)
        error = ((1 + 2 * correlations[:, :-1].square().sum(1, keepdim=True)) / count.clamp(min=1)).sqrt()
        return (correlations[:, -1:].abs() > _SIGNIFICANT * error) & (count >= 2 * self.season)

    def _smoothed(self, values: Tensor, known: Tensor) -> Tensor:
        rows = torch.arange(self.history, device=values.device, dtype=values.dtype)
        times = (rows - mean_where(rows, known)) * known
        slope = (times * values).sum(1, keepdim=True) / times.square().sum(1, keepdim=True).clamp(min=_TINY)

        recent, rates, weights = values[:, -_SMOOTHED_ROWS:], self.rates, self.smoothing
        levels = ((recent - recent[:, :1]) @ weights.flatten(1)).unflatten(1, weights.shape[1:]) + recent[:, :1, None]
        later, counts = (F.pad(each[:, -_SMOOTHED_ROWS:], (0, 1))[:, None, 1:] for each in (values, known))
        misses = ((levels - later).square() * counts).sum(2)
        # A soft choice, so that rounding cannot tip a near tie.
        shares = (-100 * misses / misses.amin(1, keepdim=True).clamp(min=1e-6)).softmax(1)
        lag = (1 - (1 - rates) ** known.sum(1, keepdim=True)) / rates
        level: Tensor = (shares * (levels[:, :, -1] + slope / 2 * lag)).sum(1, keepdim=True)
        return level + slope / 2 * torch.arange(self.horizon, device=values.device)


def mean_where(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean along axis 1 of the values whose weight is 1, and 0 if there are none."""
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)
