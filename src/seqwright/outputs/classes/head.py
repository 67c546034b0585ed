"""These heads score one class, or a set of them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Sequences
from seqwright.decoding.ensemble import mean_of_probabilities
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.readout import Readout

UNSEEN = -1  # the id of a class that the training data lacks
UNLABELLED = -2  # that of a step without a target
UNSEEN_INSIDE = -3  # that of an unseen tag which continues an entity


class _LabelsHead(Head):
    """This is the base of both heads.

    Smoothing and weights shape training only, so that the dev loss stays a plain log-likelihood.
    """

    weights: Tensor

    def __init__(self, readout: Readout, weights: Sequence[float], smoothing: float) -> None:
        super().__init__()
        self.readout, self.smoothing = readout, smoothing
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)


class ClassesHead(_LabelsHead):
    """A `ClassesHead` learns one class for each step or sequence, by cross-entropy."""

    def forward(self, encoded: Encoded) -> Sequences:
        """Return log-probabilities."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values.log_softmax(2))

    def mean_of(self, scores: Sequence[Tensor]) -> Tensor:
        return mean_of_probabilities(scores)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        ids = targets.values.masked_fill(~targets.real(), UNSEEN).clamp(min=UNSEEN).flatten()
        scores = self.readout(encoded.sources).values.flatten(0, 1)
        weights, smoothing = (self.weights, self.smoothing) if self.training else (torch.ones_like(self.weights), 0.0)
        total = F.cross_entropy(scores, ids, weights, ignore_index=UNSEEN, reduction="sum", label_smoothing=smoothing)
        return total, (weights[ids] * (ids != UNSEEN)).sum()


class SetsHead(_LabelsHead):
    """A `SetsHead` says of each class whether it is there.

    A step's loss is the sum over the classes, and a weight counts where one is there.
    """

    def __init__(
        self,
        readout: Readout,
        weights: Sequence[float],
        smoothing: float,
        shares: Sequence[float],
    ) -> None:
        super().__init__(readout, weights, smoothing)
        # Most classes are rare. Starting at their odds spares the layers from learning that first.
        if isinstance(readout.projection, torch.nn.Linear):
            readout.projection.bias.data = torch.tensor(shares).logit()

    def forward(self, encoded: Encoded) -> Sequences:
        """Return probabilities."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values.sigmoid())

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        flags = targets.values[:, :, : len(self.weights)]  # a further one stands for the classes that training lacks
        known = targets.mask() & (flags != UNLABELLED)
        weights, smoothing = (self.weights, self.smoothing) if self.training else (None, 0.0)
        wanted = flags.clamp(min=0) * (1 - smoothing) + smoothing / 2
        scores = self.readout(encoded.sources).values
        total = F.binary_cross_entropy_with_logits(
            scores, wanted, known.to(scores.dtype), reduction="sum", pos_weight=weights
        )
        return total, known.sum() / len(self.weights)

    def scores(self, encoded: Encoded) -> Sequences:
        """Return the logits, which tell a near certainty from a full one."""
        return self.readout.forward(encoded.sources)

    def mean_of(self, scores: Sequence[Tensor]) -> Tensor:
        there, absent = (mean_of_probabilities([F.logsigmoid(sign * each) for each in scores]) for sign in (1, -1))
        return there - absent
