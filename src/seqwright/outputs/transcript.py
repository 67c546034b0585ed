"""Text in the order of the input, learnt with CTC."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from torch import Tensor

from seqwright import ops
from seqwright.data import DataFile, Field, Sequences, Split, Stored
from seqwright.data.examples import Indices
from seqwright.findings import Findings
from seqwright.layers import Purpose, Shape
from seqwright.outputs.base import Encoded, Head, Metrics, Prediction, Source, encoded_shapes
from seqwright.outputs.readout import Readout, readout_shape
from seqwright.outputs.written import Written, WrittenState, character_error_rate, word_error_rate
from seqwright.search import best_paths
from seqwright.tokens import Characters, Vocabulary


class Transcript(Written):
    kind = "transcript"
    network_keys: ClassVar[set[str]] = set()
    reserved: ClassVar[Collection[str]] = ("lexicon", "language_model", "criterion: asg")

    criterion: Literal["ctc"] = "ctc"

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        return self.with_tokenizer(Characters(), file)

    @property
    def purpose(self) -> Purpose:
        return "alignment"

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        for shape in encoded_shapes(sources):
            shape.require_time("a `transcript`")
        return self

    def shape(self, sources: Mapping[str, Source], state: WrittenState) -> Shape:
        return readout_shape(sources, state.vocabulary.size)

    def head(self, sources: Mapping[str, Source], state: WrittenState) -> Head:
        return _CtcHead(Readout(sources, state.vocabulary.size), state.vocabulary)

    def steps_needed(self, targets: Stored) -> Indices:
        """A step for each token, and a blank between two equal ones."""
        repeats = [np.count_nonzero(np.diff(targets[index]) == 0) for index in range(len(targets))]
        return targets.lengths + np.array(repeats, np.int64)

    def metric_signs(self) -> dict[str, int]:
        return {"wer": -1, "cer": -1}

    def score(self, values: Sequence[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        references = targets.text_list()
        return {"wer": word_error_rate(values, references), "cer": character_error_rate(values, references)}

    def baselines(self, split: Split, state: WrittenState) -> dict[str, Sequence[Any]]:
        return {"empty": [""] * len(split), "commonest": [state.commonest] * len(split)}


class _CtcHead(Head):
    """The blank is the vocabulary's spare id: the last class."""

    def __init__(self, readout: Readout, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.readout, self.vocabulary = readout, vocabulary

    def forward(self, encoded: Encoded) -> Sequences:
        """Scores, not normalised."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        scores: Sequences = self.readout(encoded.sources)
        losses = ops.ctc_loss(scores.values, targets.values, scores.lengths, targets.lengths, self.vocabulary.spare)
        # Training leaves out targets too long to align, but evaluation scores every example.
        impossible = losses.isinf()
        return losses.masked_fill(impossible, 0).sum(), targets.lengths.clamp(min=1).masked_fill(impossible, 0).sum()

    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]:
        scores: Sequences = self.readout(encoded.sources)
        paths = best_paths(scores.values, scores.lengths, self.vocabulary.spare)
        return [Prediction(self.vocabulary.decode(path.tokens), path.score) for path in paths]
