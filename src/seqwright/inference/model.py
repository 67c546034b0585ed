"""This module holds `Model`, a trained model as users have it in Python."""

import os
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Self

import torch

from seqwright.data import OUTPUT
from seqwright.findings import Location, as_list, codes_named, log, overruled
from seqwright.inference.alignment import align_text
from seqwright.inference.audio_stream import AudioStream
from seqwright.inference.data_loading import open_examples, read_split, reporting
from seqwright.inference.evaluation import Evaluation, evaluate_split, score_targets
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.inference.series_stream import SeriesStream
from seqwright.inference.streams import Stream, Tell
from seqwright.layers.user_module import Given
from seqwright.model.custom_modules import given_modules
from seqwright.model.dataset import DataFiles
from seqwright.model.file import model_file, read_model_file, restored_network, save_model
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec, Override
from seqwright.ops.torch_state import standard_torch_state
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import AlignsToFrames, Autoregressive

PathLike = str | os.PathLike[str]


class Model:
    """A `Model` takes data as users have it, and answers in its units. Faulty data raises `RefusedError`.

    `seqwright.train` and `seqwright.load` give one. Its `spec` and `network` are seqwright's own, and may change.
    """

    def __init__(self, spec: ModelSpec, network: Network) -> None:
        self.spec = spec
        self.network = network.eval()

    @classmethod
    @standard_torch_state()
    def load(
        cls,
        path: PathLike,
        overrides: Sequence[Override] = (),
        trust_code: bool = False,
        modules: Sequence[Given] = (),
    ) -> Self:
        """Load a model file, or the best model of a run's folder. `overrides` are `KEY=VALUE`, as for `--set`."""
        file = model_file(path)
        contents = read_model_file(file, trust_code, modules)
        spec = contents.spec
        if overrides:
            with reporting(Location.of(file)) as findings:
                spec = spec.overridden(overrides, findings)
        return cls(spec, restored_network(spec, contents.weights, file))

    def save(self, path: PathLike) -> None:
        """Write the model file, with any `overrides` that the model was loaded with."""
        save_model(Path(path), self.spec, self.network.weights())

    def to(self, device: str | torch.device) -> Self:
        """Move the model to `device`, and return it."""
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

    def score(self, examples: Iterable[Any], texts: Iterable[str]) -> list[Prediction]:
        """Return each of `texts` as the prediction for its example, with its log-probability, the end included."""
        self._require_scores()
        examples = _listed_examples(examples, "`score` takes a list of examples")
        texts = as_list(texts, "`score` takes a list of texts")
        if len(texts) != len(examples):
            raise ValueError(f"there are {len(texts)} texts for {len(examples)} examples")
        return _gathered(Predictor(self.network, self.spec).for_examples(examples, texts))

    def score_file(self, data: DataFiles = None, *, allow: Collection[str] = ()) -> list[Prediction]:
        """Do as `score` does, for the pairs in `data`."""
        self._require_scores()
        return score_targets(self.network, self.spec, read_split(self.spec, data, allow))

    def stream(self, *, sample_rate: int | None = None) -> Stream:
        """Start a recording or a series that comes in pieces. Samples are at the model's rate, or at `sample_rate`."""
        return open_stream(Predictor(self.network, self.spec), log, sample_rate)

    def align(self, recording: Any, text: str) -> Prediction:
        """Return the words of a known `text` with their times in a recording. Where the two part, it logs a warning."""
        architecture = self.spec.architecture
        if not (isinstance(architecture.output, AlignsToFrames) and architecture.reads_one_recording):
            raise ValueError("`align` needs a model from one `audio` input to a `transcript`")
        parts = open_examples(self.spec, [recording])
        prediction, warnings = align_text(self.network, self.spec, parts, text, Location("<text>"))
        log(warnings)
        return prediction

    def _require_scores(self) -> None:
        if not isinstance(output := self.spec.architecture.output, Autoregressive):
            raise ValueError(f"a `{output.kind}` output cannot score given targets")

    def predict_file(self, data: DataFiles, *, n_best: int = 1, keep_going: bool = False) -> list[Prediction]:
        """Do as `predict` does, for the examples in `data`, which needs no targets.

        With a horizon, each sequence is forecast past its last row. With one answer a window, each window gets one.
        """
        return _gathered(Predictor(self.network, self.spec, n_best, keep_going).for_data([data]))

    def evaluate(self, data: DataFiles = None, *, allow: Collection[str] = ()) -> Evaluation:
        """Score `data`, by default the config's test data, beside the trivial baselines. `allow` overrules codes."""
        split = read_split(self.spec, data, allow)
        evaluation = evaluate_split(self.network, self.spec, split)
        metric, sign = self.spec.architecture.output.headline(self.spec.states[OUTPUT])
        advice = self.spec.architecture.output.metric_set().advice(evaluation.metrics)
        log(
            [
                overruled(each, codes_named(allow))
                for each in evaluation.baseline_warnings(metric, sign, split.places.whole, advice)
            ]
        )
        return evaluation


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


def load_own(path: PathLike, written: ModelSpec) -> Model:
    """Load a file that this process has `written`, and so has the code for."""
    return Model.load(path, trust_code=True, modules=given_modules(written.architecture))
