"""What every layer provides."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.shape import Shape
from seqwright.settings import Choice, OneOf

# What an output does with an encoder's result, which decides the default layers: label each step, find a shorter
# sequence in the steps, sum them up in one vector, continue them over a horizon, or attend to them.
Purpose = Literal["steps", "alignment", "summary", "forecast", "attention"]


class Layer(Choice):
    """A layer's settings. Its module maps `Sequences` to `Sequences`, and leaves their padding zero."""

    def shape(self, before: Shape) -> Shape:
        """The shape after this layer. Raises a refusal if it cannot follow `before`."""
        return before

    @abstractmethod
    def build(self, before: Shape) -> nn.Module: ...

    def preferred_width(self) -> int | None:
        """The width that an embedding should have if this layer comes first."""
        return None


class Stepwise(nn.Module):
    """Applies `function` to the features of each step."""

    def __init__(self, function: Callable[[Tensor], Tensor], *, keeps_zero: bool) -> None:
        super().__init__()
        self.function = function
        self.keeps_zero = keeps_zero

    def forward(self, sequences: Sequences) -> Sequences:
        values = self.function(sequences.values)
        return sequences.with_values(values) if self.keeps_zero else sequences.with_masked(values)


class Scheduled(nn.Module):
    """A module that behaves differently as training goes on. The trainer sets `step` before each update."""

    step = 0  # the number of earlier updates


def _file_as_list(given: Any) -> Any:
    return [{"arch": given}] if isinstance(given, str | os.PathLike) and re.search(r"[./]", str(given)) else given


LAYERS = OneOf("layer", nested=True)

Layers = Annotated[list[Annotated[Layer, LAYERS]], BeforeValidator(_file_as_list)]
