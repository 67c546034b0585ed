"""This module says what every input provides: a front end, whose result its `layers` then encode."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from torch import nn

from seqwright.data import Array, DataFile, Examples, Field, Layout, Sequences, Stored
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.data.formats.base import Format
from seqwright.data.formats.in_memory import PythonExamples
from seqwright.findings import Findings
from seqwright.layers import Layer, Layers, Purpose, Shape
from seqwright.layers.streaming import Carry
from seqwright.pretrained import AnyBaseModel
from seqwright.settings import Name, Role


@dataclass(frozen=True)
class InputContext:
    """An `InputContext` is what an input's defaults may depend on, besides its data."""

    encoder: Sequence[Layer]  # the layers that follow its front end
    purpose: Purpose
    taken_columns: Sequence[str]  # those that other fields read from its file
    forecast_columns: Sequence[str]  # those whose future the output predicts, if this input is to give their past
    keeps_step: bool  # whether the target or another input must match it step for step
    horizon: int = 0  # of a forecast that scales each window, if this input is to give its past


class Input(Field[Item, State]):
    base_model: Annotated[AnyBaseModel | None, Role.ENCODING] = None
    """A pretrained model to start from, such as `hf:facebook/wav2vec2-base-960h`. It brings its own features or
    tokenizer, and any `layers` come after it. It needs the extra `pretrained`.
    """
    layers: Annotated[Layers | None, Role.NETWORK] = None
    """A list of layers, or the path of an `.arch` file. By default, a network that suits the output."""
    share_layers_with: Annotated[Name | None, Role.NETWORK] = None
    """The input whose layers this one passes through too, after a projection if the widths differ. It stays a source of
    its own.
    """
    join: Annotated[Name | None, Role.NETWORK] = None
    """The input that this one becomes part of, step by step and before the layers. The two need equal lengths."""
    join_by: Annotated[Literal["concat", "sum"], Role.NETWORK] = "concat"
    """Whether a `join` sets the features side by side, or adds them."""

    @abstractmethod
    def default_layers(self, purpose: Purpose, file: DataFile) -> list[Layer]: ...

    def needs_layers(self, file: DataFile, targets: Sequence[str]) -> bool:
        """Tell whether it holds anything that a forecast of these `targets` does not read by itself."""
        return True

    @abstractmethod
    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        """Fill in the settings that the training file or the rest of the model decide."""

    @abstractmethod
    def shape(self) -> Shape:
        """Return the shape of what the front end gives."""

    @abstractmethod
    def front_end(self, state: State) -> nn.Module:
        """Build the module from `Sequences` as stored to `Sequences` of features."""

    def from_python(self, given: Examples[Any], layout: Layout) -> Format:
        """Wrap the examples that a caller passed to `predict`, so that `read` takes them as it would a file."""
        return PythonExamples(given)

    @abstractmethod
    def describe_length(self, steps: int) -> str:
        """Word a stored length in the user's own unit."""

    @abstractmethod
    def dummy_input(self, state: State, steps: int, random: np.random.Generator) -> Array:
        """Make up a plausible example, as an exported graph takes it."""

    def longest_input(self) -> int | None:
        """Return the most stored steps that the front end can take, if that has a limit."""
        return None

    def step_duration(self) -> float:
        """Return one stored step in the unit that users count in: seconds for audio, and otherwise steps."""
        return 1

    def stored_bytes(self, examples: Examples[Item]) -> int:
        """Return about what `encode` will write, if that can be far more than the files hold."""
        return 0

    def open_categories(self, completed: Self) -> Sequence[str]:
        """Return the columns whose categories are to come from the training examples, once those are known."""
        return ()

    def with_categories(self, labels: Mapping[str, Sequence[str]]) -> Self:
        """Return these settings with the `labels` that those columns hold."""
        return self

    def export_entry(self, state: State) -> nn.Module:
        """Build the module from what an exported graph takes to what `encode` would have stored."""
        return nn.Identity()

    def carried_over_gaps(self, piece: Sequences, carry: Carry) -> Sequences:
        """Fill in what a piece of a stream lacks, and earlier pieces have given. Gaps are NaN."""
        return piece

    def check(self, train: Stored, state: State, encoder: Sequence[Layer], findings: Findings) -> None:
        """Report what makes the training examples unfit for the `encoder`. Unlike `fit`, this is never cached."""

    def check_drift(self, examples: Stored, state: State, findings: Findings) -> None:
        """Say so if the `examples` to predict for are far from what `state` has kept of the training data."""

    def help_for_stride(self, stride: int) -> str | None:
        """Say what to change in this input if its layers, with that total stride, leave too few steps."""
        return None

    def longest_uncut(self, state: State) -> int | None:
        """Return the most steps that are predicted for at once, if it can `cut` longer examples."""
        return None

    def cut(self, example: Array, state: State, is_whole: bool = True) -> tuple[list[slice], int]:
        """Return the pieces of a long example. Of a stream, return those that are certain and where the rest starts."""
        return [slice(0, len(example))], len(example)

    def has_paused(self, example: Array, since: int) -> bool:
        """Tell whether what a stream has got `since` that step is worth a new answer from the whole `example`."""
        return True

    def word_spans(self, spans: Array, example: Array) -> Array:
        """Return the (words, 2) starts and ends of words in a stored `example`, given where their tokens were found."""
        return spans
