"""What every layer provides."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.shape import Shape
from seqwright.settings import Choice, OneOf, not_supported

# What an output does with an encoder's result, which decides the default layers: label each step, find a shorter
# sequence in the steps, sum them up in one vector, or attend to them.
Purpose = Literal["steps", "alignment", "summary", "attention"]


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


def _no_file(given: Any) -> Any:
    if isinstance(given, str) and "." in given:
        raise not_supported("an `.arch` file", "write the layers as a list")
    return given


LAYERS = OneOf("layer", nested=True)

Layers = Annotated[list[Annotated[Layer, LAYERS]], BeforeValidator(_no_file)]
