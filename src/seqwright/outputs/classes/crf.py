"""A linear-chain conditional random field scores whole sequences of classes (Lafferty et al., 2001)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.base import BySymbol
from seqwright.outputs.classes.base import Probabilities
from seqwright.outputs.head import Encoded, Head, OutputDecoder
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.readout import Readout

_BARRED = -1e9  # finite, so that no gradient is NaN


class CrfHead(Head, BySymbol):
    """A path's score is the sum of its steps' scores, and of `transitions[previous, next]` between them."""

    needs_all_steps = True

    def __init__(self, readout: Readout, classes: int) -> None:
        super().__init__({"transitions": (0, 1)})
        self.readout = readout
        self.transitions = nn.Parameter(torch.zeros(classes, classes))

    def forward(self, encoded: Encoded) -> Sequences:
        """Return the steps' own scores."""
        scores: Sequences = self.readout(encoded.sources)
        return scores.with_masked(scores.values.float())

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        """Set the paths that agree with the labels against all paths. A step without a known label may be anything."""
        scores, ids = self.forward(encoded), targets.values[:, :, None]
        is_other = (ids >= 0) & (ids != torch.arange(len(self.transitions), device=ids.device))
        both = torch.cat([scores.values, scores.values.masked_fill(is_other, _BARRED)])
        totals = prefix_scores(both, scores.real().repeat(2, 1), self.transitions, torch.logsumexp)[:, -1].logsumexp(1)
        every, agreeing = totals.chunk(2)
        return (every - agreeing).sum(), ((targets.values >= 0) & targets.real()).sum()

    def export_metadata(self) -> dict[str, Any]:
        return {"transitions": self.transitions.tolist()}


def prefix_scores(scores: Tensor, real: Tensor, transitions: Tensor, over: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Return (batch, time, classes): the paths that end at each step in each class, summed or maximised `over`.

    The padding repeats each example's last step.
    """
    steps = scores.unbind(1)
    totals = [steps[0]]
    for own, is_real in zip(steps[1:], real[:, 1:, None].unbind(1), strict=True):
        totals.append(torch.where(is_real, over(totals[-1][:, :, None] + transitions, 1) + own, totals[-1]))
    return torch.stack(totals, 1)


@dataclass(frozen=True)
class CrfDecoder(OutputDecoder[CrfHead]):
    """A `CrfDecoder` gives the best path and its log-probability, and each step's probabilities over all paths."""

    classes: Sequence[str]

    def decode(self, head: CrfHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        found = head(encoded)
        scores, real, lengths = found.values.cpu().double(), found.real().cpu(), found.lengths.cpu()
        transitions = head.transitions.detach().cpu().double()
        best, ahead = (prefix_scores(scores, real, transitions, over) for over in (torch.amax, torch.logsumexp))
        backwards = (lengths[:, None] - 1 - torch.arange(scores.shape[1])).clamp(min=0)[:, :, None].expand_as(scores)
        behind = prefix_scores(scores.gather(1, backwards), real, transitions.T, torch.logsumexp).gather(1, backwards)
        marginals = (ahead + behind - scores).softmax(2).float()

        path = [best[:, -1].argmax(1)]
        for step in reversed(range(1, scores.shape[1])):
            earlier = (best[:, step - 1] + transitions.T[path[-1]]).argmax(1)
            path.append(torch.where(real[:, step], earlier, path[-1]))
        paths, totals = torch.stack(path[::-1], 1).tolist(), best[:, -1].amax(1) - ahead[:, -1].logsumexp(1)
        ids = {name: index for index, name in enumerate(self.classes)}
        return [
            Prediction(
                [self.classes[index] for index in own[:length]],
                total,
                probabilities=Probabilities(ids, shares[:length].T.numpy()),
            )
            for own, length, total, shares in zip(paths, lengths.tolist(), totals.tolist(), marginals, strict=True)
        ]
