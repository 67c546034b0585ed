"""`Output` is the one class to subclass for a new type of output. What only some can do is in `capabilities`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from torch import nn

from seqwright.data import DataFile, Field, Split, Stored
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.findings import Findings
from seqwright.layers import Purpose, Shape
from seqwright.outputs.example_metrics import Detail, Tally, ratio
from seqwright.outputs.head import Head, OutputDecoder, Tables
from seqwright.outputs.prediction import Prediction
from seqwright.settings import Role

# Numbers by name, with detail in nested mappings. Undefined is `None`.
Metrics = dict[str, Any]


@dataclass(frozen=True)
class MetricSet:
    """A `MetricSet` names the metrics by which models of one output can be ranked."""

    signs: dict[str, int]  # +1 if higher is better, and -1 if lower
    select_by: str  # the one, or `loss`, that picks the best model while training unless the config names another
    of_loss: Mapping[str, Callable[[float], float]] = field(default_factory=dict)  # those that need no prediction
    advice: Callable[[Metrics], str | None] = lambda metrics: None  # if they show the data at fault for a poor score

    def from_loss(self, loss: float) -> Metrics:
        """Return the metrics that follow from the mean `loss`."""
        return {name: function(loss) for name, function in self.of_loss.items()}


@dataclass(frozen=True)
class LineForm:
    """A `LineForm` says how predictions are written. It is settled before the first, which may be a faulty one."""

    id_names: Sequence[str]  # of a table's columns
    time_name: str  # if empty, it has no such column
    classes: Sequence[str] = ()  # whose probabilities are wanted
    n_best: int = 1
    has_tokens: bool = False  # whether a row ends with the word that it tags


@dataclass(frozen=True)
class Source:
    """A `Source` is an input as the output sees it."""

    field: Field[Any, Any]
    front_shape: Shape  # what its front end gives
    shape: Shape | None  # what its encoder gives; none if it was joined into another input
    state_widths: tuple[int, ...] = ()  # of the final states that its encoder leaves
    has_layers: bool = True
    step_duration: float = 1  # of one stored step, in the unit that users count in
    backbone: nn.Module | None = None  # the module of its base model, while the network is built


class Output(Field[Item, State]):
    """An `Output` holds the settings of what a model predicts, and builds its head, its decoder and its metrics.

    A subclass sets `kind` (its `type` in a config) and `state_type`, declares its settings as fields with a `Role`,
    and is listed in `outputs/__init__.py`. The methods are called in this order:

    1. `complete` and `attach` fill in the settings, from the training file and then from the inputs' shapes.
       Between the two, `purpose` picks the inputs' default layers.
    2. `read`, `fit` and `encode`, which every `Field` has, turn the targets into one array for each example.
    3. `head` builds the module that gives scores of some `shape` and the loss, and `build_decoder` what turns scores
       into predictions.
    4. `score` and `baselines` evaluate them by the metrics in `metric_set`, and `lines` writes them. `tallies` and
       `details` say how each example has fared.
    """

    starts_fitted: ClassVar[bool] = False  # whether the untrained network is already a model worth keeping

    @property
    @abstractmethod
    def purpose(self) -> Purpose:
        """Return what this output does with the encoders' result, which decides the inputs' default layers."""

    @property
    def reader(self) -> str:
        """Return what a message calls the part that reads the layers' result."""
        return f"the `{self.kind}` output"

    def longest_target(self) -> int | None:
        """Return the most stored steps of a target that the head can learn, if that has a limit."""
        return None

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        """Fill in the settings that the training file decides. The `inputs` are still as the user wrote them."""
        return self

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        """Check that this output can follow `sources`, and fill in the settings that they decide."""
        return self

    @abstractmethod
    def shape(self, sources: Mapping[str, Source], state: State) -> Shape:
        """Return the shape of the head's scores. `readout_shape` gives that of a `Readout`."""

    @abstractmethod
    def head(self, sources: Mapping[str, Source], state: State) -> Head:
        """Build the output's part of the network. Most heads hold a `Readout`, which pools and projects the sources."""

    @abstractmethod
    def build_decoder(self, state: State, tables: Tables) -> OutputDecoder[Any]:
        """Build what turns the head's scores into predictions: a `DirectDecoder`, unless that takes a search."""

    @abstractmethod
    def metric_set(self) -> MetricSet:
        """Return the metrics that can rank models. `score` may give more."""

    def headline(self, state: State) -> tuple[str, int]:
        """Return the metric that a model is judged by, and its sign. By default it is the first of the set."""
        return next(iter(self.metric_set().signs.items()))

    def outside_network(self, inputs: Mapping[str, Field[Any, Any]]) -> list[str]:
        """Return the settings that change this model's answers, but act outside its network and so in no export."""
        return [key for key in self.keys_with({Role.TABLE}) if getattr(self, key)]

    def answer_form(self) -> Any:
        """Return what, besides their `symbols`, the members of an ensemble must agree on."""
        return self.purpose, type(self)

    def scored(self, prediction: Prediction) -> Any:
        """Return what `score` takes of a prediction."""
        return prediction.value

    @abstractmethod
    def score(self, values: Iterable[Any], targets: Stored, state: State, only: str | None = None) -> Metrics:
        """Score the `value` of each prediction, in one pass. With `only`, costly other metrics may be left out."""

    def tallies(self, targets: Stored, state: State) -> dict[str, Tally]:
        """Take metrics apart by example, for intervals and paired tests.

        By default the headline is taken for a mean over the targets' steps. If it is none, it gets no interval.
        """
        name, _ = self.headline(state)

        def count(index: int, value: Any) -> tuple[float, float]:
            own = self.score([value], targets.take(np.array([index])), state, name).get(name)
            return (0, 0) if own is None else (own * targets.lengths[index], targets.lengths[index])

        return {name: Tally(count, ratio)}

    def details(self, values: Sequence[Any], targets: Stored, state: State) -> Iterator[Detail]:
        """Set each of the predicted `values` beside its target."""
        return (Detail({"prediction": str(value)}) for value in values)

    @abstractmethod
    def baselines(self, split: Split, state: State) -> dict[str, Iterable[Any]]:
        """Return, by the name of each trivial rule, the `value` that it would predict for each example."""

    @abstractmethod
    def lines(self, predictions: Iterable[tuple[str, Prediction]], form: LineForm) -> Iterator[str]:
        """Turn predictions and their ids into the lines of a file. One with an `error` leaves its place empty."""


def encoded_shapes(sources: Mapping[str, Source]) -> list[Shape]:
    """Return what each encoder gives. Inputs that were joined into another have none."""
    return [source.shape for source in sources.values() if source.shape]
