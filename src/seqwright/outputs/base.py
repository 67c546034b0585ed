"""What the settings of every output provide: a head, metrics, and baselines to set them against."""

import textwrap
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from seqwright.data import DataFile, Examples, Field, Split, Stored
from seqwright.data.examples import Indices, Item
from seqwright.data.field import State
from seqwright.findings import Findings, Key
from seqwright.layers import Bounds, Purpose, Shape
from seqwright.outputs.head import Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.pictures import Picture, Sample
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.ranges import Objection
from seqwright.settings import Record

_BRIEF_WIDTH = 100
FEWEST_TO_DIFFER = 5  # targets, before one answer for all of them is a fault

# Numbers by name, with detail in nested mappings. Undefined is `None`.
Metrics = dict[str, Any]


@dataclass(frozen=True)
class LineForm:
    """How predictions are written. It is settled before the first, which may be that of a faulty example."""

    id_name: str  # of a table's column; if empty, it has none
    time_name: str  # likewise
    classes: Sequence[str] = ()  # whose probabilities are wanted
    n_best: int = 1


@dataclass(frozen=True)
class Source:
    """An input as the output sees it."""

    field: Field[Any, Any]
    front_shape: Shape  # what its front end gives
    shape: Shape | None  # what its encoder gives; none if it was joined into another input
    state_widths: tuple[int, ...] = ()  # of the final states that its encoder leaves
    has_layers: bool = True


class Output(Field[Item, State]):
    has_alternatives: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = False
    has_words: ClassVar[bool] = False
    scores_targets: ClassVar[bool] = False
    starts_fitted: ClassVar[bool] = False  # whether the untrained network is already a model worth keeping
    joins_pieces: ClassVar[bool] = False  # whether a long input may be cut, and the predictions `joined`

    # Settings and shapes

    @abstractmethod
    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        """Fill in the settings that the training file decides. The `inputs` are still as the user wrote them."""

    @property
    @abstractmethod
    def purpose(self) -> Purpose: ...

    @property
    def reads_each_step(self) -> bool:
        """Whether it sets its sources side by side in time, so that they need steps, and the same ones."""
        return self.purpose in ("steps", "alignment")

    @abstractmethod
    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        """Check that this output can follow `sources`, and fill in the settings that they decide."""

    @abstractmethod
    def shape(self, sources: Mapping[str, Source], state: State) -> Shape: ...

    @abstractmethod
    def head(self, sources: Mapping[str, Source], state: State) -> Head: ...

    @abstractmethod
    def build_decoder(self, state: State, tables: Tables) -> OutputDecoder[Any]:
        """Build what turns the head's scores into predictions. Without its `tables`, a search does without them."""

    def score_targets(self, head: Head, encoded: Encoded, state: State) -> list[Prediction]:
        raise NotImplementedError

    @property
    def reader(self) -> str:
        """What a message calls the part that reads the layers' result."""
        return f"the `{self.kind}` output"

    def projects(self) -> bool:
        """False if the layers themselves must end with the output's width."""
        return True

    def objection_to(self, bounds: Bounds, state: State) -> Objection | None:
        """To layers whose results stay within `bounds`, if the output does not project them."""
        return None

    def tied_inputs(self) -> Sequence[str]:
        """The inputs that take `tied_settings`, `tied_state` and a module of the head instead of having their own."""
        return ()

    def tied_settings(self) -> dict[str, Any]:
        return {}

    def tied_state(self, state: State) -> Record:
        return state

    # Lengths

    def forecast_rows(self) -> int:
        """The rows after the input that make up a target, if that is what it predicts."""
        return 0

    def aligned(self, targets: Examples[Item], rows: Sequence[int]) -> Examples[Item]:
        """The targets beside inputs of so many `rows`."""
        return targets

    def kinds(self, targets: Examples[Item]) -> Sequence[Hashable] | None:
        """What a dev set should have its share of."""
        return None

    def covers(self, targets: Examples[Item], state: State) -> bool:
        """Whether a `state` that was fitted for another model lets these `targets` be learnt."""
        return True

    def steps_needed(self, targets: Stored) -> Indices:
        """The fewest encoded steps from which each target can be learnt."""
        return np.ones(len(targets), np.int64)

    def for_empty_input(self) -> Prediction | None:
        """The answer to an input too short for the network, if there is a natural one."""
        return None

    def longest_source(self) -> int | None:
        """The most tokens that an input should have, if predicting costs far more for long ones."""
        return None

    def joined(self, pieces: Sequence[Prediction], offsets: Sequence[float], n_best: int) -> Prediction:
        """The prediction for an input that was cut into pieces, which start at `offsets`."""
        raise NotImplementedError

    # Search

    def tables(self, state: State, train: Stored | None, kept: Tables, findings: Findings) -> Tables:
        """Read or build what is not among those `kept`. A trained model no longer has the targets in `train`."""
        return {}

    def why_idle(self, key: Key) -> str | None:
        """Why this one of its settings has no effect beside the others, if so."""
        return None

    def check_tables(self, state: State, tables: Tables) -> None:
        """Raises `ValueError` unless a search can follow these `tables`, which come from a model file."""

    def tunes(self) -> bool:
        return False

    def tuned(
        self, decoder: OutputDecoder[Any], head: Head, batches: Iterable[tuple[Indices, Encoded]], targets: Stored
    ) -> tuple[Self, str]:
        """With the settings of the search that suit these dev examples best, and a line that says which."""
        raise NotImplementedError

    # Results

    @abstractmethod
    def metric_signs(self) -> dict[str, int]:
        """The metrics that can rank models: +1 if higher is better, -1 if lower. The first is the headline."""

    def headline(self) -> tuple[str, int]:
        """The metric that a model is judged by, and its sign."""
        return next(iter(self.metric_signs().items()))

    def default_selection(self) -> str:
        """The metric that picks the best model while training."""
        return self.headline()[0]

    @abstractmethod
    def score(self, values: Iterable[Any], targets: Stored, state: State, only: str | None = None) -> Metrics:
        """Score the `value` of each prediction, in one pass. With `only`, costly other metrics may be left out."""

    def metrics_of_loss(self, loss: float) -> Metrics:
        """The metrics that follow from the mean loss, with no prediction."""
        return {}

    @abstractmethod
    def baselines(self, split: Split, state: State) -> dict[str, Iterable[Any]]:
        """The values that each trivial rule would predict."""

    def baseline_losses(self, targets: Stored, state: State) -> dict[str, float]:
        """The mean loss of those rules that have one."""
        return {}

    @abstractmethod
    def true_values(self, targets: Stored, state: State) -> list[Any]:
        """Each target in the form of a prediction's `value`."""

    def in_brief(self, value: Any) -> str:
        """The start of a `value`, for one line of a terminal."""
        return textwrap.shorten(str(value), _BRIEF_WIDTH, placeholder=" …")

    @abstractmethod
    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        """Such as "always `a`", if the `values` are all the same, or say nothing, although the `truths` vary."""

    def examples_to_picture(self) -> int:
        return 6

    @abstractmethod
    def pictures(self, sample: Sample, state: State) -> Sequence[Picture]:
        """For a run's report."""

    @abstractmethod
    def lines(self, predictions: Iterable[tuple[str, Prediction]], form: LineForm) -> Iterator[str]:
        """Predictions with their ids, as the lines of a file. One with an `error` leaves its place empty."""


def encoded_shapes(sources: Mapping[str, Source]) -> list[Shape]:
    return [source.shape for source in sources.values() if source.shape]
