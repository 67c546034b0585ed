"""With a base model that forecasts, that model takes the place of the network in a forecast's blend."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from seqwright.findings import Code, refusal
from seqwright.outputs.forecast.blend import BlendHead, Reading, ScaledWindow, WindowFit
from seqwright.outputs.head import Encoded
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.chronos import Chronos


def require_published_range(base: BaseModelSettings, levels: Sequence[float]) -> None:
    """Refuse levels beyond the base's own. With no training to widen them, its outermost would pass for those."""
    published = Chronos.published(base)["quantiles"]
    lowest, highest = min(published), max(published)
    if beyond := [level for level in levels if not lowest <= level <= highest]:
        message = f"with no training, this model knows the quantiles from {lowest:g} to {highest:g}, not {beyond[0]:g}"
        raise refusal(Code.INVALID_VALUE, message, ("quantiles",), "keep within those, or train it on your data")


class PretrainedBlendHead(BlendHead):
    """A `PretrainedBlendHead` reads its quantiles off the base model's own, between which it draws straight lines."""

    interpolation: Tensor  # (the base's levels, ours)

    def __init__(self, reading: Reading, fit: WindowFit, quantiles: Sequence[float], backbone: Chronos) -> None:
        super().__init__(reading, fit, quantiles)
        self._backbone = (backbone,)  # in a tuple, as it is the input's module
        published = backbone.published(backbone.base)["quantiles"]
        shares = [np.interp(self.levels, published, row) for row in np.eye(len(published))]
        self.register_buffer("interpolation", torch.tensor(np.array(shares), dtype=torch.float32), persistent=False)

    def _learnt(self, encoded: Encoded, window: ScaledWindow) -> tuple[Tensor, Tensor]:
        [backbone], given, reading = self._backbone, encoded.inputs[self.reading.input], self.reading
        context = backbone.context(given)
        future = context.new_full((*context.shape[:2], reading.horizon), torch.nan)
        if covariates := reading.covariates.present:
            # A series that is shorter than the horizon lacks the first of what is known ahead.
            places = given.lengths[:, None] + torch.arange(-reading.horizon, 0, device=context.device)
            ahead = given.values[:, :, list(reading.covariates.ahead)]
            ahead = ahead.gather(1, places.clamp(min=0)[:, :, None].expand(-1, -1, len(covariates)))
            future[:, list(map(backbone.channels.index, covariates))] = ahead.masked_fill(
                places[:, :, None] < 0, torch.nan
            ).mT
        found = backbone.quantiles(context, future)[:, list(map(backbone.channels.index, reading.channels))]
        size = window.history.size[:, :, None]
        values = found.float().flatten(0, 1) / torch.where(size > 0, size, 1)  # (series, horizon, levels)
        scaled = (values - window.level[:, :, None]) / window.spread[:, :, None]
        # This is no product of matrices, which autocast would round.
        quantiles = (scaled[..., None] * self.interpolation).sum(2)
        is_median = self.fit.loss in ("mae", "huber")
        return (quantiles[:, :, self.levels.index(0.5)] if is_median else scaled.mean(2))[None], quantiles[None]
