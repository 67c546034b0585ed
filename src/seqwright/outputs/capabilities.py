"""A capability is something that only some outputs can do.

An output that has one lists it among its bases. Other packages ask for a capability with `isinstance`, and never for a
type of output. Each `state` below is the one that the output itself has fitted.
"""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from torch import nn

from seqwright.data import Array, DataFile, Examples, Field, Split, Stored
from seqwright.data.examples import Indices
from seqwright.findings import Findings, Key, Severity
from seqwright.layers import Bounds
from seqwright.outputs.base import Source
from seqwright.outputs.head import Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.plot_data import Picture, Sample
from seqwright.outputs.prediction import Prediction, Word
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.settings import Choice, Record

_BRIEF_WIDTH = 100
FEWEST_TO_DIFFER = 5  # targets, before one answer for all of them is a fault


class Objection(NamedTuple):
    """An `Objection` says what follows if a loss gets scores of a limited range."""

    severity: Severity
    consequence: str


class OptionalProjection(ABC):
    """The output can do without a projection of its own, and take the layers' result as its scores."""

    @abstractmethod
    def projects(self) -> bool:
        """Return false if the layers themselves must end with the output's width."""

    def objection_to(self, bounds: Bounds, state: Any) -> Objection | None:
        """Return what speaks against layers whose results stay within `bounds`, if the output does not project."""
        return None


class LabelsRows(ABC):
    """The output may have fewer targets than the input has rows, and says beside which rows they stand."""

    @abstractmethod
    def aligned(self, targets: Examples[Any], rows: Sequence[int]) -> Examples[Any]:
        """Return the targets as they stand beside inputs of so many `rows`."""

    @abstractmethod
    def reads_last_step(self) -> bool:
        """Return whether its one answer comes from the layers' last step alone."""


class HasClasses(ABC):
    """The output chooses among the classes that training has seen, and gives a probability for each."""

    def strata(self, targets: Examples[Any]) -> Sequence[Hashable] | None:
        """Return, for each example, what a dev set should have its share of."""
        return None

    @abstractmethod
    def covers(self, targets: Examples[Any], state: Any) -> bool:
        """Return whether a `state` that was fitted for another model lets these `targets` be learnt."""

    @abstractmethod
    def baseline_losses(self, targets: Stored, state: Any) -> dict[str, float]:
        """Return the mean loss of those baselines that have one."""


class Forecasts(ABC):
    """The output's targets are the rows that follow the input."""

    @abstractmethod
    def forecast_rows(self) -> int:
        """Return the number of those rows."""

    @abstractmethod
    def scales_windows(self) -> bool:
        """Return whether each window has its own scale. Then a short one will do, and rows may stand for the future."""

    @abstractmethod
    def with_scaling(self) -> Self:
        """Return these settings with that choice made, as it decides how the data is read."""

    @abstractmethod
    def shortest_history(self) -> int:
        """Return the fewest rows to learn a forecast from, if it `scales_windows`."""

    @abstractmethod
    def targets_in(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]]) -> list[str]:
        """Return the columns to forecast, even before the settings are complete."""

    @abstractmethod
    def seasons_in(self, file: DataFile) -> list[int]:
        """Return the seasons that the dates of this file suggest, the shortest first."""

    @abstractmethod
    def default_window(self, file: DataFile, is_pretrained: bool) -> int:
        """Return the window for this training file, and a network that is fresh or has a base model."""

    @abstractmethod
    def training_defaults(self, windows: int) -> dict[str, Any]:
        """Return the settings of `train` that suit so many training windows better than the usual ones."""

    @abstractmethod
    def scaled_errors(self, values: Sequence[Any], targets: Stored, state: Any) -> Array:
        """Return the error of each of the `values`, on a scale that all series share."""

    @abstractmethod
    def fit_closed_form(self, head: Head, batches: Iterable[Encoded]) -> None:
        """Fit the part of a trained `head` that takes no gradient to training windows, if it `scales_windows`."""

    @abstractmethod
    def calibrate(self, head: Head, batches: Iterable[Encoded], series: int, horizons: float) -> str:
        """Fit the rest to dev windows of so many `series` and `horizons` each, and return a line that says how."""

    @abstractmethod
    def is_calibrated(self, head: Head) -> bool:
        """Tell whether a `head` has been through `fit_closed_form` and `calibrate`."""

    @abstractmethod
    def keep_widths(self, head: Head, earlier: Head, batches: Iterable[Encoded]) -> None:
        """Give a `head` that has since learnt from the dev windows intervals as wide as those that were calibrated."""


class WritesText(ABC):
    """The output finds texts by a search.

    So it can give the n best, answers an input that is too short with an empty text, and can take a long one in pieces.
    """

    @abstractmethod
    def joined(self, pieces: Sequence[Prediction], offsets: Sequence[float], n_best: int) -> Prediction:
        """Return the prediction for an input that was cut into pieces, which start at `offsets`."""

    @abstractmethod
    def signatures(self, targets: Stored, state: Any) -> dict[str, str]:
        """Return, by metric, the settings or the rule with which another tool gives the same score."""


class TakesReferences:
    """The output may have several right answers, and so is scored against all the `references` of its targets."""


class TimesWords:
    """The output's predictions say when each word occurs."""


class AlignsToFrames(TimesWords, ABC):
    """The output finds its target in the order of the input's steps."""

    @abstractmethod
    def usual_stride(self) -> int:
        """Return how many frames of 20 ms of speech can become one step, given the length of its tokens."""

    @abstractmethod
    def steps_needed(self, targets: Stored) -> Indices:
        """Return the fewest encoded steps from which each target can be learnt."""

    @abstractmethod
    def timed_scores(self, head: Head, encoded: Encoded) -> list[tuple[Array, Array]]:
        """Return each example's scores (frames, classes), and the start and end of each frame (frames, 2)."""

    @abstractmethod
    def align(self, scores: Array, spans: Array, typed: Sequence[str], state: Any) -> list[Word] | None:
        """Time the `typed` words by such scores. Return None if the two have too little in common."""


class Autoregressive(ABC):
    """The output writes one token at a time, with a network of its own that attends to the sources."""

    @abstractmethod
    def decoder_settings(self) -> Choice:
        """Return the settings of that network."""

    @abstractmethod
    def longest_source(self) -> int:
        """Return the most tokens that an input should have, as a search costs far more for long ones."""

    def markup_to_read(self, dropped: Sequence[str]) -> Sequence[str] | None:
        """Return the kinds of markup that the model reads, or `None` for all. The others are carried over for it.

        Its training targets do without the kinds that are `dropped`.
        """
        return None

    def learns_alignments(self) -> bool:
        """Return whether its loss reads `data.alignments`."""
        return False

    def require_search_fits(self, sources: Mapping[str, Source]) -> None:  # noqa: B027 (most searches fit any)
        """Refuse settings of the search that these `sources` cannot serve."""

    @abstractmethod
    def score_targets(self, head: Head, encoded: Encoded, state: Any) -> list[Prediction]:
        """Return the batch's own targets as if they had been predicted, each with its log-probability."""


class NeedsNoInput(ABC):
    """The output can be a whole model. An example to predict for is then the start of a target."""

    @abstractmethod
    def without_inputs(self) -> Self:
        """Return the variant of these settings for such a model."""


# It reads the targets of a split when they are first needed.
Targets = Callable[[], Sequence[Any]]


class StartsFromBase(ABC):
    """The output can start from the head of its input's base model."""

    @abstractmethod
    def takes_head(self, base: BaseModelSettings, train: Targets) -> bool:
        """Tell whether the base's head is of this output's kind, and suits these settings and `train` targets."""

    def needs_head(self, train: Targets, dev: Targets) -> bool:
        """Tell whether a fresh head could not learn from these targets what the base's own head knows."""
        return False

    def after_base(self, base: BaseModelSettings, train: Targets, dev: Targets) -> Self:
        """Fill in the defaults that follow from how the base is used. There may be no `dev` targets yet."""
        return self

    @abstractmethod
    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, Record]:
        """Return complete settings and a state that stand for the base's head as it was published."""

    @abstractmethod
    def compares_with(self, base: BaseModelSettings, state: Any) -> bool:
        """Tell whether the base, as it was published, answers the same question and so is a baseline."""

    @abstractmethod
    def published_kind(self) -> HeadKind | None:
        """Return the kind of published head that does what this output does, if there is one."""

    def generation_settings(self, base: BaseModelSettings, state: Any) -> dict[str, Any]:
        """Return the keys of a `GenerationConfig` with which transformers searches as this output does."""
        return {}

    def overrides_for_base(self) -> list[str]:
        """Return what the base needs of these settings to be a fair baseline, as for `--set`."""
        return []

    def as_answers(self, values: Sequence[Any], targets: Stored, state: Any) -> Sequence[Any]:
        """Return the `values` that the published base has predicted, in the form of this output's own."""
        return values


class StartsFromHead(StartsFromBase):
    """Such a head is one linear map, whose rows the output's projection takes."""

    @abstractmethod
    def rows_of_head(self, labels: Sequence[str], state: Any) -> list[int | None]:
        """Return, for each of the output's scores, the one of the head's `labels` that stands for the same."""

    @abstractmethod
    def head_labels(self, state: Any) -> list[str]:
        """Return the output's scores as the labels of a published head."""


class TakesLanguage(ABC):
    """The output's decoder is told the language of its input."""

    @abstractmethod
    def with_language(self, base: BaseModelSettings, heard: str | None, findings: Findings) -> Self:
        """Take the language that was `heard` in the training data, or report that these settings name another."""


class SharesEmbedding(ABC):
    """The output can lend its tokenizer, its vocabulary and its embedding to inputs."""

    @abstractmethod
    def tied_inputs(self) -> Sequence[str]:
        """Return the names of those inputs."""

    @abstractmethod
    def tied_settings(self) -> dict[str, Any]:
        """Return the settings that they take from the output."""

    @abstractmethod
    def tied_state(self, state: Any) -> Record:
        """Return what they take in place of a fit of their own."""

    @abstractmethod
    def tied_front_end(self, head: Head) -> nn.Module:
        """Return the module that they use in place of a front end of their own."""


class UsesTables(ABC):
    """The output's search looks things up in `Tables`, such as a lexicon, and has weights for them to be tuned."""

    @abstractmethod
    def tables(self, state: Any, train: Stored | None, kept: Tables, findings: Findings) -> Tables:
        """Read or build what is not among those `kept`. A trained model no longer has the targets in `train`."""

    @abstractmethod
    def check_tables(self, state: Any, tables: Tables) -> None:
        """Raise `ValueError` unless a search can follow these `tables`, which come from a model file."""

    @abstractmethod
    def check_words(self, targets: Stored, state: Any, tables: Tables, findings: Findings) -> None:
        """Report the words of these `targets` that the search does not know."""

    @abstractmethod
    def check_search(self, state: Any, findings: Findings) -> None:
        """Report the settings of the search that the fitted `state` cannot follow."""

    @abstractmethod
    def why_idle(self, key: Key) -> str | None:
        """Say why this one of its settings has no effect beside the others, if so."""

    @abstractmethod
    def tunes(self) -> bool:
        """Return whether the search is to be tuned after training."""

    @abstractmethod
    def tuned(
        self, decoder: OutputDecoder[Any], head: Head, batches: Iterable[tuple[Indices, Encoded]], targets: Stored
    ) -> tuple[Self, str]:
        """Return these settings with the search that suits the dev examples best, and a line that says which."""


class TextScorer(Protocol):
    """A `TextScorer` is a neural language model, as far as rescoring needs it. Threads may share it."""

    def log_probabilities(self, texts: Sequence[str]) -> list[float]:
        """Return the natural log-probability of each text, its end included."""


RESCORER = "rescorer"  # the setting, and its table


class Rescores(ABC):
    """A `TextScorer` can pick among the best texts of the output's search. Only `model` can read and open one."""

    @abstractmethod
    def rescorer_name(self) -> str | Path | None:
        """Return the model that the setting `RESCORER` names."""

    @abstractmethod
    def rescoring_decoder(self, state: Any, tables: Tables, scorer: TextScorer) -> OutputDecoder[Any]:
        """Do as `build_decoder`, with the scorer that the table `RESCORER` holds."""


class Previewable(ABC):
    """A run can show the output's predictions beside the truth, in the terminal and in its report."""

    @abstractmethod
    def true_values(self, targets: Stored, state: Any) -> list[Any]:
        """Return each target in the form of a prediction's `value`."""

    def question(self, split: Split) -> Split:
        """Return what the model is asked, to show its answers beside the targets of `split`."""
        return split

    def in_brief(self, value: Any) -> str:
        """Return the start of a `value`, for one line of a terminal."""
        return textwrap.shorten(str(value), _BRIEF_WIDTH, placeholder=" …")

    @abstractmethod
    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        """Return words such as "always `a`" if the `values` are all the same, or empty, although the `truths` vary."""

    def examples_to_picture(self) -> int:
        """Return how many dev examples `pictures` wants."""
        return 6

    @abstractmethod
    def pictures(self, sample: Sample, state: Any) -> Sequence[Picture]:
        """Return the pictures for a run's report."""
