"""`Layer` is the class to subclass for a new layer."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Findings, Key
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Streams
from seqwright.settings import Choice, OneOf, Role, ShortForm, invalid
from seqwright.settings.types import FileName, is_file_name

# What an output does with an encoder's result, which decides the default layers.
Purpose = Literal[
    "steps",  # it labels each step
    "alignment",  # it finds a shorter sequence in the steps, as CTC does
    "summary",  # it gives one answer for the whole sequence
    "forecast",  # it continues the steps over a horizon
    "attention",  # its decoder attends to the steps
]

Lengths = NDArray[np.int64]
Steps = NDArray[np.bool_]  # a choice among the steps of one example
Bounds = tuple[float, float]  # the lowest and the highest value


class Layer(Choice):
    """A `Layer` holds a layer's settings. Its module maps `Sequences` to `Sequences`, and leaves their padding zero."""

    default_role = Role.NETWORK
    keeps_bounds: ClassVar[bool] = False  # whether its results stay within the range of what enters
    positions_key: ClassVar[str | None] = None  # of a layer that attends: the setting that gives it positions

    def shape(self, before: Shape) -> Shape:
        """Return the shape after this layer, or raise a refusal if it cannot follow `before`."""
        return before

    @abstractmethod
    def build(self, before: Shape) -> nn.Module:
        """Build the module, for inputs of the shape `before`."""

    def preferred_width(self) -> int | None:
        """Return the width that an embedding should have if this layer comes first."""
        return None

    def state_widths(self, given: tuple[int, ...]) -> tuple[int, ...]:
        """Return the widths of the final states that it hands on to a decoder, after a layer that has `given` these."""
        return ()

    def completed(self, before: Shape) -> Self:
        """Return a copy with the settings filled in that depend on `before`."""
        return self

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        """Report what the shape rule cannot show. `lengths` are those that enter this layer in training."""

    def bounds(self, before: Shape) -> Bounds | None:
        """Return the bounds of its results, whatever the weights and the input."""
        return None

    def knows_order(self, before: Shape) -> bool:
        """Return whether it can tell two orders of the same steps apart. If in doubt, true."""
        after = self.shape(before.restarted())
        return bool(after.left or after.right)

    def most_steps(self) -> int | None:
        """Return the steps that it can tell apart, if that has a limit."""
        return None

    def reads(self, before: Shape, length: int, used: Steps) -> Steps:
        """Return which of `length` steps can affect the `used` ones of the result. If in doubt, more."""
        after = self.shape(before.restarted())
        centres = np.flatnonzero(used) * after.stride
        starts, ends = (np.clip(centres + reach, 0, length).astype(int) for reach in (-after.left, after.right + 1))
        opened = np.bincount(starts, minlength=length + 1) - np.bincount(ends, minlength=length + 1)
        return opened.cumsum()[:length] > 0

    # A layer that holds the user's lists of layers overrides these three, and `containers.py` goes through them.

    def chains(self) -> Mapping[Key, Sequence["Layer"]]:
        return {}

    def chain_inputs(self, before: Shape) -> Mapping[Key, Sequence[Shape]]:
        """Return what enters each layer of each of the `chains`."""
        return {}

    def with_chains(self, chains: Mapping[Key, Sequence["Layer"]]) -> Self:
        return self


class Stepwise(Streams):
    """This module applies `function` to the features of each step."""

    def __init__(self, function: Callable[[Tensor], Tensor], *, keeps_zero: bool) -> None:
        super().__init__()
        self.function = function
        self.keeps_zero = keeps_zero

    def forward(self, sequences: Sequences) -> Sequences:
        values = self.function(sequences.values)
        return sequences.with_values(values) if self.keeps_zero else sequences.with_masked(values)


class Scheduled(nn.Module):
    """Such a module behaves differently as training goes on. The trainer sets `step` before each update."""

    step = 0  # the number of earlier updates


class BySymbol(nn.Module):
    """Such a module has weights that belong to single tokens or classes, and can follow them to a new vocabulary."""

    def __init__(self, symbol_axes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__()
        self.symbol_axes = symbol_axes  # by the name of a parameter


class ByCharacter(nn.Module):
    """Such a module has a `table` with a row for each character, and can follow them to a new alphabet."""

    table: nn.Parameter


def _file_as_list(given: Any) -> Any:
    return [{"arch": given}] if is_file_name(given) else given


def _object_as_layer(given: Any) -> Any:
    return {"module": {"import": given}} if isinstance(given, nn.Module | type | partial) else given


# Layers of other tools that have nothing to do here, where the nearest of our names would mislead.
_NEEDLESS = {
    "softmax": "the output applies the activation that its loss needs",
    "embedding": "a `text` input has its own, and a `series` input takes ids as `categorical` columns",
    "masking": "every layer knows each example's length",
    "flatten": "the output pools over time, or you can with `pool`",
    **dict.fromkeys(("reshape", "permute", "view"), "values are (batch, time, channels) throughout"),
}


def _not_needless(given: Any) -> Any:
    name = next(iter(given), None) if isinstance(given, dict) else given
    if isinstance(name, str) and (reason := _NEEDLESS.get(name.lower())):
        raise invalid(f"there is no layer `{name}`: {reason}", "remove it")
    return given


LAYERS = OneOf("layer", nested=True)

_AnyLayer = Annotated[Layer, LAYERS, BeforeValidator(_object_as_layer), BeforeValidator(_not_needless)]
Layers = Annotated[list[_AnyLayer], ShortForm(FileName, _file_as_list)]
