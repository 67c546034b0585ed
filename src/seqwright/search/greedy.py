"""Greedy decoding of CTC scores."""

from torch import Tensor

from seqwright.search.beam import Hypothesis


def best_paths(scores: Tensor, lengths: Tensor, blank: int) -> list[Hypothesis]:
    """The best class of each frame of `scores` (batch, time, classes), with repeats merged and blanks dropped."""
    log_probabilities, classes = (best.cpu() for best in scores.log_softmax(-1).max(-1))
    hypotheses = []
    for row, length in enumerate(lengths.tolist()):
        merged = classes[row, :length].unique_consecutive()
        hypotheses.append(Hypothesis(merged[merged != blank].tolist(), float(log_probabilities[row, :length].sum())))
    return hypotheses
