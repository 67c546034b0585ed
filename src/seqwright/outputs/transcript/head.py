"""The head of a `transcript` scores each frame, and takes the criterion's loss."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Array, Sequences
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.readout import Readout
from seqwright.outputs.transcript.criteria import Alignment

LossScale = Literal["batch", "none", "input", "target", "sqrt_input", "sqrt_target"]


@dataclass(frozen=True)
class Clock:
    """A `Clock` says where frames lie in the input, in its users' unit."""

    first: float  # the start of the first frame
    frame: float

    def at(self, frame: int) -> float:
        return round(max(self.first + frame * self.frame, 0), 3)

    def spans(self, frames: int) -> Array:
        """Return (frames, 2): the start and the end of each."""
        return np.maximum(self.first + (np.arange(frames)[:, None] + [0, 1]) * self.frame, 0)


class TranscriptHead(Head):
    """A `TranscriptHead` gives each frame a score for each label."""

    def __init__(
        self, readout: Readout, alignment: Alignment, scale: LossScale, clock: Clock, closing: int | None = None
    ) -> None:
        """The label `closing` may follow any target, at no cost."""
        super().__init__()
        self.readout, self.alignment, self.scale = readout, alignment, scale
        self.clock, self.closing = clock, closing

    def forward(self, encoded: Encoded) -> Sequences:
        """Return scores, not normalised."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        scores: Sequences = self.readout(encoded.sources)
        losses, labels = self.alignment(scores, targets)
        if self.closing is not None:
            closed = F.pad(targets.values, (0, 1)).scatter(1, targets.lengths[:, None], self.closing)
            losses = losses.minimum(self.alignment(scores, Sequences(closed, targets.host_lengths() + 1))[0])
        counts = (scores.lengths if self.scale.endswith("input") else labels).clamp(min=1)
        weights = counts if self.scale == "batch" else torch.ones_like(counts)
        if self.scale not in ("batch", "none"):
            losses = losses / (counts.sqrt() if self.scale.startswith("sqrt") else counts)
        # Training leaves out targets too long to align, but evaluation scores every example.
        impossible = losses.isinf()
        return losses.masked_fill(impossible, 0).sum(), weights.masked_fill(impossible, 0).sum()

    def export_metadata(self) -> dict[str, Any]:
        transitions = self.alignment.transition_scores()
        return {"transitions": None if transitions is None else transitions.tolist(), "clock": asdict(self.clock)}

    def scores(self, encoded: Encoded) -> Sequences:
        """Return what a path adds up: log-probabilities for CTC, and raw scores for ASG."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_values(self.alignment.emissions(scores.values))

    def emissions(self, encoded: Encoded) -> list[Array]:
        """Return each example's `scores` as an array (frames, classes)."""
        scores = self.scores(encoded)
        padded = scores.values.float().cpu().numpy()
        return [rows[:length] for rows, length in zip(padded, scores.lengths.tolist(), strict=True)]
