"""The network's end for classes."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Sequences
from seqwright.outputs.base import Encoded, Head, Prediction
from seqwright.outputs.readout import Readout

UNSEEN = -1  # the id of a class that the training data lacks


class ClassesHead(Head):
    def __init__(self, readout: Readout, classes: Sequence[str], label_smoothing: float) -> None:
        super().__init__()
        self.readout, self.classes, self.label_smoothing = readout, classes, label_smoothing

    def forward(self, encoded: Encoded) -> Sequences:
        """Log-probabilities."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values.log_softmax(2))

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        ids = targets.values.masked_fill(~targets.real(), UNSEEN).flatten()
        scores = self.readout(encoded.sources).values.flatten(0, 1)
        smoothing = self.label_smoothing if self.training else 0.0
        total = F.cross_entropy(scores, ids, ignore_index=UNSEEN, reduction="sum", label_smoothing=smoothing)
        return total, (ids != UNSEEN).sum()

    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]:
        result: Sequences = self(encoded)
        predictions = []
        for padded, length in zip(result.values.cpu(), result.lengths.tolist(), strict=True):
            best, ids = padded[:length].max(1)
            names, probabilities = [self.classes[index] for index in ids.tolist()], padded[:length].exp().numpy()
            value, by_class = (names[0], probabilities[0]) if self.readout.pooling else (names, probabilities.T)
            by_name = dict(zip(self.classes, by_class, strict=True))
            predictions.append(Prediction(value, float(best.sum()), probabilities=by_name))
        return predictions
