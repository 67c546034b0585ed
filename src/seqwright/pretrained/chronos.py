"""This module runs Chronos-Bolt and Chronos-2, which cut a series into patches and forecast its quantiles."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import require_extra
from seqwright.layers import Shape
from seqwright.layers.shape import Window
from seqwright.ops.dispatch import is_tracing
from seqwright.pretrained.backbone import Backbone
from seqwright.pretrained.base_model_settings import BaseModelSettings, HeadKind

_SCALE_FEATURES = 2  # the level and the spread, which the network itself never sees


class Chronos(Backbone):
    """`Chronos` takes unscaled rows. For a forecast it hands them on, as the head then asks it for `quantiles`.

    For any other output it gives, for each patch or row, the vectors of all columns side by side. A series beyond
    its context is then encoded in parts.
    """

    input_kind, input_name = "series", "history"
    usual_rate, usual_steps = 5e-5, 400
    class_name: ClassVar[str]
    reads_covariates: ClassVar[bool]

    def reading(self, channels: Sequence[int], marks: Mapping[int, int]) -> Self:
        """Take note of the `channels` that hold series, and of those that mark where they are missing."""
        self.channels, self.marks = list(channels), [marks[each] for each in channels if each in marks]
        return self

    @classmethod
    def recognizes(cls, config: Mapping[str, Any]) -> bool:
        return cls.class_name in (config.get("architectures") or ())

    @classmethod
    def require_supported(cls, config: Any) -> None:
        require_extra("pretrained", "a Chronos model", "chronos")

    @staticmethod
    def published(base: BaseModelSettings) -> Mapping[str, Any]:
        return dict(base.facts.config["chronos_config"])

    @classmethod
    @abstractmethod
    def longest_horizon(cls, base: BaseModelSettings) -> int: ...

    @classmethod
    def can_publish(cls, base: BaseModelSettings, head: HeadKind) -> bool:
        return False

    @classmethod
    def shape(cls, base: BaseModelSettings) -> Shape:
        """Return the shape for one column."""
        shape, patch = Shape((base.facts.width + _SCALE_FEATURES,)), cls.published(base)["input_patch_size"]
        return (shape if base.gives == "words" else shape.through(Window(patch, patch, patch - 1))).seeing_all(
            ahead=True
        )

    @classmethod
    def trim(cls, base: BaseModelSettings, model: Any) -> nn.Linear | None:
        if base.gives != "forecast":
            model.decoder = model.output_patch_embedding = None
        return None

    @property
    def encoder(self) -> Any:
        return self.model.encoder

    def context(self, rows: Sequences, parts: int = 1) -> Tensor:
        """Return (batch, columns, time): the latest rows that it takes, ending together, and NaN where unknown.

        With several `parts`, the time is as many whole contexts.
        """
        published, values = self.published(self.base), rows.values[:, :, self.channels]
        if self.marks:
            values = torch.where(
                F.pad(rows.values[:, :, self.marks], (0, len(self.channels) - len(self.marks))) > 0, torch.nan, values
            )
        patch, most = published["input_patch_size"], published["context_length"]
        length = parts * most if parts > 1 or is_tracing() else min(-(-values.shape[1] // patch) * patch, most)
        places = rows.lengths[:, None] + torch.arange(-length, 0, device=values.device)
        latest = values.gather(1, places.clamp(min=0)[:, :, None].expand(-1, -1, values.shape[2]))
        return latest.masked_fill(places[:, :, None] < 0, torch.nan).mT

    @abstractmethod
    def quantiles(self, context: Tensor, future: Tensor) -> Tensor:
        """Map the `context`, and the `future` (batch, columns, horizon) where it is not NaN, to that and the levels."""

    @abstractmethod
    def _patches(self, context: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Return (series, patches and more, width), and the level and the spread of each series."""

    def _features(self, context: Tensor) -> Tensor:
        """Return (batch, patches, the vectors of all columns)."""
        encoded, scale = self._patches(context)
        count = context.shape[2] // self.published(self.base)["input_patch_size"]
        features = torch.cat([encoded[:, :count], torch.cat(scale, 1).asinh()[:, None].expand(-1, count, -1)], 2)
        return torch.unflatten(features, 0, context.shape[:2]).transpose(1, 2).flatten(2)

    def forward(self, sequences: Sequences) -> Sequences:
        if self.base.gives == "forecast":
            return sequences
        patch, most = (self.published(self.base)[key] for key in ("input_patch_size", "context_length"))
        parts = 1 if is_tracing() else -(-sequences.values.shape[1] // most)
        features = torch.cat([self._features(each) for each in self.context(sequences, parts).split(most, 2)], 1)
        shape, count = self.shape(self.base), features.shape[1]
        lengths, steps = shape.lengths(sequences.lengths), shape.lengths(sequences.values.shape[1])
        # The patches count from the end.
        before_end = (lengths[:, None] - 1 - torch.arange(steps, device=features.device)) * shape.stride // patch
        places = (count - 1 - before_end).clamp(0, count - 1)
        return sequences.with_masked(features.gather(1, places[:, :, None].expand(-1, -1, features.shape[2])), lengths)


class ChronosBolt(Chronos):
    """`ChronosBolt` forecasts each column from its own past alone."""

    model_types = ("chronos-bolt",)
    class_name, reads_covariates = "ChronosBoltModelForForecasting", False
    heads = {class_name: "forecast"}  # noqa: RUF012

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        cls.require_supported(None)
        from chronos.chronos_bolt import ChronosBoltModelForForecasting

        return ChronosBoltModelForForecasting

    @classmethod
    def longest_horizon(cls, base: BaseModelSettings) -> int:
        return int(cls.published(base)["prediction_length"])

    def quantiles(self, context: Tensor, future: Tensor) -> Tensor:
        found: Tensor = self.model(context=context.flatten(0, 1)).quantile_preds
        return torch.unflatten(found[:, :, : future.shape[2]].mT, 0, context.shape[:2])

    def _patches(self, context: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        encoded, scale, *_ = self.model.encode(context=context.flatten(0, 1))
        return encoded, scale


class Chronos2(Chronos):
    """In `Chronos2`, the columns of one example attend to each other, and to what is known ahead."""

    model_types = ("chronos-2",)
    usual_rate = 1e-5
    class_name, reads_covariates = "Chronos2Model", True
    heads = {class_name: "forecast"}  # noqa: RUF012

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        cls.require_supported(None)
        from chronos import Chronos2Model

        return Chronos2Model

    @classmethod
    def longest_horizon(cls, base: BaseModelSettings) -> int:
        return int(cls.published(base)["max_output_patches"] * cls.published(base)["output_patch_size"])

    def quantiles(self, context: Tensor, future: Tensor) -> Tensor:
        patches = -(-future.shape[2] // self.published(self.base)["output_patch_size"])
        options = {
            "group_ids": _groups(context),
            "future_covariates": future.flatten(0, 1),
            "num_output_patches": patches,
        }
        found: Tensor = self.model(context=context.flatten(0, 1), **options).quantile_preds
        return torch.unflatten(found[:, :, : future.shape[2]].mT, 0, context.shape[:2])

    def _patches(self, context: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        encoded, scale, *_ = self.model.encode(context=context.flatten(0, 1), group_ids=_groups(context))
        return encoded[0], scale


def _groups(context: Tensor) -> Tensor:
    return torch.arange(context.shape[0], device=context.device)[:, None].expand(context.shape[:2]).flatten()
