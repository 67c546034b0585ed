"""CTC and ASG learn a transcript without knowing which frames belong to which label."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Annotated, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Array, Sequences, Stored
from seqwright.data.examples import Indices
from seqwright.layers.base import BySymbol, Scheduled
from seqwright.settings import Choice, OneOf, Role, Whole
from seqwright.tokenizers import Characters, Lexicon, TokenizerSettings


@dataclass(frozen=True)
class Heard:
    """`Heard` is a token, and the frames that hold it."""

    token: int
    frames: slice


@dataclass(frozen=True)
class Labels:
    """`Labels` are the classes that a frame can have: the tokens, then the repeat labels, then any blank."""

    tokens: int
    repeats: int  # repeat label `n` stands for `n` more of the token before it
    has_blank: bool

    @property
    def size(self) -> int:
        return self.tokens + self.repeats + self.has_blank

    @property
    def blank(self) -> int | None:
        return self.size - 1 if self.has_blank else None

    @property
    def merges_repeats(self) -> bool:
        """Return whether frames cannot show a token twice in a row, for lack of a blank and repeat labels."""
        return not self.has_blank and not self.repeats

    def pack(self, tokens: Sequence[int]) -> list[int]:
        labels = []
        for token, run in groupby(tokens):
            count = 1 if self.merges_repeats else len(list(run))
            while count:
                more = min(count - 1, self.repeats)
                labels += [token, self.tokens + more - 1] if more else [token]
                count -= 1 + more
        return labels

    def unpack(self, classes: Array) -> list[Heard]:
        """Return the tokens, given the class of each frame. A repeat label that follows no token is dropped."""
        starts = np.flatnonzero(np.diff(classes, prepend=-1))
        heard: list[Heard] = []
        repeatable = False
        for label, (start, stop) in zip(
            classes[starts].tolist(), pairwise([*starts.tolist(), len(classes)]), strict=True
        ):
            frames = slice(start, stop)
            if label < self.tokens:
                heard.append(Heard(label, frames))
                repeatable = True
            elif label != self.blank and repeatable:
                heard += [Heard(heard[-1].token, frames)] * (label - self.tokens + 1)
                repeatable = False
        return heard


class Alignment(Scheduled):
    """An `Alignment` is a criterion's part of the network."""

    @abstractmethod
    def forward(self, scores: Sequences, targets: Sequences) -> tuple[Tensor, Tensor]:
        """Return each example's loss, infinite if its frames are too few, and the number of labels that it was taken
        on.
        """

    @abstractmethod
    def emissions(self, scores: Tensor) -> Tensor:
        """Return what a path adds up."""

    def transition_scores(self) -> Array | None:
        return None


class Criterion(Choice):
    """A `Criterion` is the `criterion` section of a `transcript`."""

    has_blank: ClassVar[bool]
    usual_repeat_labels: ClassVar[int]
    usual_tokenizer: ClassVar[TokenizerSettings]

    @abstractmethod
    def frames_needed(self, targets: Stored) -> Indices: ...

    @abstractmethod
    def build(self, classes: int) -> Alignment: ...


class Ctc(Criterion):
    """This is connectionist temporal classification. It adds a blank as the last class."""

    kind = "ctc"
    has_blank = True
    usual_repeat_labels = 0
    usual_tokenizer = Characters()

    def frames_needed(self, targets: Stored) -> Indices:
        """Count one for each label, and a blank between two equal ones."""
        repeats = [np.count_nonzero(np.diff(targets[index]) == 0) for index in range(len(targets))]
        return targets.lengths + np.array(repeats, np.int64)

    def build(self, classes: int) -> Alignment:
        return _Ctc()


class _Ctc(Alignment):
    def forward(self, scores: Sequences, targets: Sequences) -> tuple[Tensor, Tensor]:
        blank = scores.values.shape[2] - 1
        losses = ops.ctc_loss(scores.values, targets.values, scores.host_lengths(), targets.host_lengths(), blank)
        return losses, targets.lengths

    def emissions(self, scores: Tensor) -> Tensor:
        return scores.log_softmax(-1)


class Asg(Criterion):
    """This is wav2letter's auto segmentation criterion. It has no blank, and learns a score for each transition between
    classes.
    """

    kind = "asg"
    has_blank = False
    usual_repeat_labels = 1
    usual_tokenizer = Lexicon(surround="|")  # with no blank, the silence at both ends needs a token

    self_transition: Annotated[float, Role.TRAINING] = 0
    """What the score of staying in a class starts as."""
    linear_steps: Annotated[Whole, Role.TRAINING] = 0
    """So many first updates spread each target evenly over its frames."""

    def frames_needed(self, targets: Stored) -> Indices:
        return targets.lengths

    def build(self, classes: int) -> Alignment:
        return _Asg(self, classes)


class _Asg(Alignment, BySymbol):
    def __init__(self, settings: Asg, classes: int) -> None:
        super().__init__({"transitions": (0, 1)})
        self.linear_steps = settings.linear_steps
        self.transitions = nn.Parameter(torch.zeros(classes, classes).fill_diagonal_(settings.self_transition))

    def forward(self, scores: Sequences, targets: Sequences) -> tuple[Tensor, Tensor]:
        if self.training and self.step < self.linear_steps:
            targets = _spread(targets, scores)
        losses = ops.asg_loss(
            scores.values, self.transitions, targets.values, scores.host_lengths(), targets.host_lengths()
        )
        return losses, targets.lengths

    def emissions(self, scores: Tensor) -> Tensor:
        return scores

    def transition_scores(self) -> Array:
        return self.transitions.detach().cpu().numpy()


def _spread(targets: Sequences, scores: Sequences) -> Sequences:
    """Return a label for each frame, which leaves one alignment."""
    frames = torch.arange(scores.values.shape[1], device=scores.values.device)
    positions = frames * targets.lengths[:, None] // scores.lengths[:, None]
    return Sequences(targets.values.gather(1, positions * scores.real()), scores.lengths)


AnyCriterion = Annotated[Criterion, OneOf("criterion", [Ctc, Asg], default=Ctc.kind)]
