"""An input with a `base_model` has that in place of its own front end. This module holds what all such inputs share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from torch import nn

from seqwright.data import DataFile
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.findings import Code, refusal
from seqwright.inputs.base import Input
from seqwright.layers import Layer, Purpose, Shape
from seqwright.pretrained import Backbone, BaseModelSettings, HasBaseModel, backbone_type
from seqwright.pretrained.base_model_settings import Learning

# Beyond so many parameters, the optimizer's state would fill a laptop's memory, or that of a common GPU.
_MOST_TO_LEARN = {False: 300_000_000, True: 1_000_000_000}


@dataclass(frozen=True)
class BaseContext:
    """A `BaseContext` is what the use of a base model depends on, besides the input's data."""

    purpose: Purpose
    head_suits: bool  # whether the output could start from the base's own head
    has_compute: bool  # a GPU, or hours
    needs_head: bool = False  # whether the targets are too varied for a fresh one


class PretrainedInput(Input[Item, State], HasBaseModel):
    """A `PretrainedInput` is the variant of an input that has a `base_model`."""

    @property
    def base(self) -> BaseModelSettings:
        assert self.base_model
        return self.base_model

    @property
    def backbone_type(self) -> type[Backbone]:
        return backbone_type(self.base)

    def with_base(self, **changes: Any) -> Self:
        return self.model_copy(update={"base_model": self.base.model_copy(update=changes)})

    @abstractmethod
    def with_base_defaults(self, context: BaseContext, files: Sequence[DataFile]) -> Self:
        """Choose how much of the base is kept, what of it learns, and what it gives. It has no training `files`
        if it is to be used as it was published.
        """

    @abstractmethod
    def layers_after_frozen_base(self, purpose: Purpose, stride: int) -> list[Layer]:
        """Return the default layers after an encoder that does not learn. The output can bear that `stride`."""

    @abstractmethod
    def untrained(self, horizon: int) -> tuple[Self, State]:
        """Return complete settings and a state for a base model that is used without training.

        The `horizon` is the output's, or 0.
        """

    def languages_heard(self, front_end: nn.Module, file: DataFile) -> list[str]:
        """Return the language of each of a few examples in `file`, if the base model can tell it."""
        return []

    def may_keep_head(self, context: BaseContext) -> bool:
        """Return whether the base's head suits the output, and nothing has been cut from before it or put between."""
        return context.head_suits and self.base.is_whole and not (self.layers or self.join or self.share_layers_with)

    def usual_learning(self, context: BaseContext) -> Learning:
        """Return what learns of a base that is to be fine-tuned."""
        parameters = self.base.facts.parameters * self.base.depth / self.base.facts.depth
        return "all" if parameters <= _MOST_TO_LEARN[context.has_compute] else "lora"

    def refuse_beside_base(self, *keys: str) -> None:
        """Refuse the `keys` that are set, as the base model does their job."""
        fields = type(self).model_fields
        if key := next((key for key in keys if getattr(self, key) != fields[key].default), None):
            message = f"`{key}` does not go with `base_model`, which brings its own"
            raise refusal(Code.INVALID_VALUE, message, (key,), "remove it")

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        earlier = stored.get("base_model")
        return self.model_copy(update={"base_model": self.base.continuing(earlier)}) if earlier else self

    def shape(self) -> Shape:
        return self.backbone_type.shape(self.base)

    def longest_input(self) -> int | None:
        return self.backbone_type.longest_input(self.base)
