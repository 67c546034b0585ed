"""Padding is a setting of the layers that slide a window, and also a layer of its own."""

from typing import Annotated, Any, Literal, get_args

import torch
import torch.nn.functional as F
from pydantic import PlainSerializer, PlainValidator
from torch import nn

from seqwright.data import Sequences
from seqwright.findings import certain_match, nearest, quoted
from seqwright.layers.base import Layer
from seqwright.layers.shape import Shape, Window
from seqwright.layers.streaming import Slides
from seqwright.settings import ShortForm, Whole, invalid

_Named = Literal["same", "causal", "valid"]
_Padding = _Named | int | tuple[int, int]


def _read(given: Any) -> Any:
    names = get_args(_Named)
    sides = list(given) if isinstance(given, list | tuple) else [given, given]
    if len(sides) == 2 and all(type(side) is int and 0 <= side < 2**31 for side in sides):
        return given if isinstance(given, int) else tuple(sides)
    if given in names:
        return str(given)
    near = nearest(str(given), names)
    help = f"did you mean `{near}`?" if near else "write `same`, `causal`, `valid`, a number, or `[before, after]`"
    raise invalid(f"`padding` cannot be {quoted(given)}", help, new_value=certain_match(str(given), names))


# The serializer that pydantic would derive warns of every pair.
Padding = Annotated[_Padding, PlainValidator(_read, _Padding), PlainSerializer(lambda padding: padding)]


def for_both(given: Any) -> Any:
    """Let one number stand for a pair."""
    return given if isinstance(given, list | tuple) else (given, given)


def padded_window(span: int, stride: int, padding: _Padding) -> Window:
    """Return the window that these settings describe.

    `same` and `causal` give ceil(steps / stride). Neither depends on the length, so neither depends on the batch.
    """
    if isinstance(padding, str):
        before, after = {"same": ((span - 1) // 2, span // 2), "causal": (span - 1, 0), "valid": (0, 0)}[padding]
    else:
        before, after = (padding, padding) if isinstance(padding, int) else padding
    return Window(span, stride, before, after)


_Sides = Annotated[tuple[Whole, Whole], ShortForm(Whole, for_both)]  # before, after


class Pad(Layer):
    """This layer puts a constant around each example's own steps, and around each step's features."""

    kind = "pad"

    steps: _Sides = (0, 0)
    """The steps to add: a number for each side, or `[before, after]`."""
    features: _Sides = (0, 0)
    """The features to add: a number for each side, or `[before, after]`."""
    value: float = 0.0
    """The constant."""

    def shape(self, before: Shape) -> Shape:
        shape = before.require_time("`pad`").through(Window(1, 1, *self.steps))
        return shape.with_width(shape.width + sum(self.features)) if any(self.features) else shape

    def build(self, before: Shape) -> nn.Module:
        return _Pad(self)


class _Pad(Slides):
    def __init__(self, settings: Pad) -> None:
        super().__init__()
        self.settings, self.window = settings, Window(1, 1, *settings.steps)

    def forward(self, sequences: Sequences) -> Sequences:
        steps, features, value = self.settings.steps, self.settings.features, self.settings.value
        values = F.pad(torch.where(sequences.mask(), sequences.values, value), features + steps, value=value)
        return sequences.with_masked(values, self.window.lengths(sequences.lengths))
