"""This module holds `Model`, a trained model as users have it in Python."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self, get_args

import torch

from seqwright.findings import Code, Finding, Location, as_list, log
from seqwright.inference.alignment import align_text
from seqwright.inference.audio_stream import AudioStream
from seqwright.inference.comparison import Comparison, compare_results, require_comparable, shared_examples
from seqwright.inference.data_loading import open_examples, read_labelled, read_split, reporting
from seqwright.inference.evaluation import Evaluation, score_targets
from seqwright.inference.example_results import Results, record_of
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.inference.series_stream import SeriesStream
from seqwright.inference.streams import Stream, Tell
from seqwright.inference.zero_shot import untrained_model
from seqwright.layers.user_module import Given
from seqwright.model.custom_modules import given_modules
from seqwright.model.dataset import DataFiles
from seqwright.model.ensemble import Ensemble, require_agreement
from seqwright.model.file import model_file, read_model_file, restored_network, save_model
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec, Override
from seqwright.ops.int8 import quantize
from seqwright.ops.torch_state import standard_torch_state
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import AlignsToFrames, Autoregressive
from seqwright.pretrained import is_base_model

PathLike = str | os.PathLike[str]
Precision = Literal["float32", "int8"]


class Model:
    """A `Model` takes data as users have it, and answers in its units. Faulty data raises `RefusedError`.

    `seqwright.train` and `seqwright.load` give one. Its `spec` and `network` are seqwright's own, and may change.
    """

    def __init__(self, spec: ModelSpec, network: Network, precision: Precision = "float32") -> None:
        self.spec, self.precision = spec, precision
        self.network = network.eval()
        if precision == "int8":
            quantize(network)

    @classmethod
    @standard_torch_state()
    def load(
        cls,
        path: PathLike,
        overrides: Sequence[Override] = (),
        trust_code: bool = False,
        modules: Sequence[Given] = (),
        ensemble: Sequence[PathLike] = (),
        precision: Precision = "float32",
    ) -> Self:
        """Load a model file, the best model of a run's folder, or a base model. `overrides` are as for `--set`."""
        if precision not in get_args(Precision):
            raise ValueError(f"`precision` is `float32` or `int8`, and not {precision!r}")
        if is_base_model(Path(path)):
            with reporting(Location(Path(path).as_posix())) as findings:
                spec, network = untrained_model(Path(path), overrides, findings)
        else:
            contents = read_model_file(file := model_file(path), trust_code, modules)
            with reporting(Location.of(file)) as findings:
                spec = contents.spec.overridden(overrides, findings) if overrides else contents.spec
            network = restored_network(spec, contents.weights, file)
            _warn_unless_calibrated(spec, network, file)
        members = [(spec, network)]
        for other in ensemble:
            member = cls.load(other, trust_code=trust_code, modules=modules)
            require_agreement(spec, member.spec, model_file(other))
            members.append((member.spec, member.network))
        return cls(spec, Ensemble(members) if ensemble else members[0][1], precision)

    def save(self, path: PathLike) -> None:
        """Write the model file, in float32, with any `overrides` that the model was loaded with."""
        save_model(Path(path), self.spec, self.network.weights())

    def to(self, device: str | torch.device) -> Self:
        """Move the model to `device`, and return it."""
        if self.precision == "int8" and torch.device(device).type != "cpu":
            raise ValueError("a model in int8 runs only on the CPU: load it without `precision`")
        self.network.to(device)
        return self

    def predict(self, examples: Iterable[Any], *, n_best: int = 1, keep_going: bool = False) -> list[Prediction]:
        """Return one prediction for each example, in order. Several threads may call this at once.

        An example is a (steps, channels) array, a data frame, a string, or a recording as a path, bytes or samples;
        with several inputs, a dict of those by input name. With `keep_going`, a faulty one raises nothing: its `value`
        is None, and its `error` says why.
        """
        examples = _listed_examples(examples, "`predict` takes a list of examples")
        return _gathered(Predictor(self.network, self.spec, n_best, keep_going).for_examples(examples))

    def score(self, examples: Iterable[Any], texts: Iterable[str] | None = None) -> list[Prediction]:
        """Return each of `texts` as the prediction for its example, with its log-probability, the end included.

        A language model takes one list, as its examples are the texts.
        """
        self._require_scores()
        examples = _listed_examples(examples, "`score` takes a list of examples")
        if (texts is None) == bool(self.spec.architecture.inputs):
            raise TypeError("`score` takes examples and their texts; only for a language model, the texts alone")
        texts = as_list(examples if texts is None else texts, "`score` takes a list of texts")
        if len(texts) != len(examples):
            raise ValueError(f"there are {len(texts)} texts for {len(examples)} examples")
        return _gathered(Predictor(self.network, self.spec).for_examples(examples, texts))

    def score_file(self, data: DataFiles = None, *, allow: Collection[str] = ()) -> list[Prediction]:
        """Do as `score` does, for the pairs in `data`."""
        self._require_scores()
        return score_targets(self.network, self.spec, read_split(self.spec, data, allow))

    def stream(self, *, sample_rate: int | None = None) -> Stream:
        """Start a recording or a series that comes in pieces. Samples are at the model's rate, or at `sample_rate`."""
        self._require_one_network("stream")
        return open_stream(Predictor(self.network, self.spec), log, sample_rate)

    def align(self, recording: Any, text: str) -> Prediction:
        """Return the words of a known `text` with their times in a recording. Where the two part, it logs a warning."""
        self._require_one_network("align a text")
        architecture = self.spec.architecture
        if not (isinstance(architecture.output, AlignsToFrames) and architecture.reads_one_recording):
            raise ValueError("`align` needs a model from one `audio` input to a `transcript`")
        parts = open_examples(self.spec, [recording])
        prediction, warnings = align_text(self.network, self.spec, parts, text, Location("<text>"))
        log(warnings)
        return prediction

    def _require_one_network(self, action: str) -> None:
        if isinstance(self.network, Ensemble):
            raise ValueError(f"an ensemble cannot {action}")

    def _require_scores(self) -> None:
        self._require_one_network("score given targets")
        if not isinstance(output := self.spec.architecture.output, Autoregressive):
            raise ValueError(f"a `{output.kind}` output cannot score given targets")

    def predict_file(self, data: DataFiles, *, n_best: int = 1, keep_going: bool = False) -> list[Prediction]:
        """Do as `predict` does, for the examples in `data`, which needs no targets.

        With a horizon, each sequence is forecast past its last row. With one answer a window, each window gets one.
        """
        return _gathered(Predictor(self.network, self.spec, n_best, keep_going).for_data([data]))

    def evaluate(
        self,
        data: DataFiles = None,
        *,
        allow: Collection[str] = (),
        by: Sequence[str] = (),
        references: Sequence[DataFiles] = (),
        details: bool = False,
    ) -> Evaluation:
        """Score `data`, by default the config's test data, beside the trivial baselines.

        Args:
            allow: codes of findings to overrule.
            by: columns of the data, for each of whose values the model is scored too; or `length`.
            references: for a `text` output, files with a further right answer for each example.
            details: also return each example with its answer and its score.
        """
        by = as_list(by, "`by` takes a list of columns")
        labelled = read_labelled(self.spec, data, allow, None, by, as_list(references, "`references` takes a list"))
        results = Results.of(self.network, self.spec, labelled, by, keep_values=details)
        evaluation = results.evaluation(allow)
        return replace(evaluation, details=list(map(record_of, results.details()))) if details else evaluation

    def compare(
        self, other: Self, data: DataFiles = None, *, allow: Collection[str] = (), references: Sequence[DataFiles] = ()
    ) -> Comparison:
        """Score this model, `a`, and the `other`, `b`, on the same `data`, and test whether they differ by chance."""
        require_comparable(self.spec, other.spec)
        references, theirs = as_list(references, "`references` takes a list"), data
        names, other_names = self.spec.architecture.fields.keys(), other.spec.architecture.fields.keys()
        if isinstance(data, Mapping) and data.keys() == names != other_names and len(names) == len(other_names):
            theirs = dict(zip(other_names, map(data.get, names), strict=True))  # inputs of other names go by position
        sources = (self.spec, data), (other.spec, theirs)
        read = [read_labelled(spec, own, allow, references=references) for spec, own in sources]
        a, b = (
            Results.of(model.network, model.spec, own, keep_values=True, all_tallies=True)
            for model, own in zip((self, other), shared_examples((self.spec, other.spec), *read), strict=True)
        )
        return compare_results(a, b)


def open_stream(predictor: Predictor, tell: Tell, sample_rate: int | None = None) -> Stream:
    """Start the stream that suits a model's inputs, which will `tell` its warnings."""
    architecture = predictor.spec.architecture
    if not architecture.takes_streams:
        raise ValueError("a stream needs a model of one recording, or of series")
    if sample_rate is not None and not (architecture.reads_one_recording and 1000 <= sample_rate <= 768_000):
        raise ValueError("`sample_rate` is for a model of recordings, and goes from 1,000 to 768,000")
    return (
        AudioStream(predictor, tell, sample_rate) if architecture.reads_one_recording else SeriesStream(predictor, tell)
    )


def _listed_examples(examples: Iterable[Any], wanted: str) -> list[Any]:
    """Refuse one (steps, 1) array, whose rows would pass for many examples of one step."""
    listed = as_list(examples, wanted)
    is_array = list(getattr(examples, "shape", []))[1:] == [1]
    if is_array or (len(listed) > 1 and all(map(_is_one_number, listed))):
        raise TypeError(f"{wanted}; to pass one of the shape ({len(listed)}, 1), write `[array]`")
    return listed


def _is_one_number(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) == 1 and isinstance(row[0], Real)


def _gathered(predictions: Predictions) -> list[Prediction]:
    found = list(predictions)
    if predictions.keeps_going:
        log(predictions.findings)
    else:
        predictions.conclude()
    return found


def _warn_unless_calibrated(spec: ModelSpec, network: Network, file: Path) -> None:
    forecast, was_trained = spec.architecture.window_forecast, "train" in spec.config
    if forecast and was_trained and not forecast.is_calibrated(network.head):
        message = "this forecast was saved before its run had ended, so it is neither blended nor calibrated"
        help = "finish the run with the same `seqwright train` command, and use the model that it names"
        log([Finding("warning", Code.NOT_CALIBRATED, message, Location.of(file), help)])


@standard_torch_state()
def load_own(path: PathLike, written: ModelSpec) -> Model:
    """Load a file that this process has `written`, and so has the code for."""
    contents = read_model_file(file := model_file(path), True, given_modules(written.architecture))
    return Model(contents.spec, restored_network(contents.spec, contents.weights, file))
