"""This kernel computes the CTC loss of one example, and its gradient.

Position i of the lattice has two states: the blank before label i, and that label. One more position holds the last
blank. The forward pass sums over paths in wide numbers, and notes what share of each sum came by which way. The
backward pass hands the posterior back along those shares, in plain numbers, since posteriors add up to one.
"""

import math

import numpy as np

from seqwright.ops.cpu_kernels import extended_range as wide
from seqwright.ops.cpu_kernels.simd import (
    DOUBLE_LANES,
    Doubles,
    Floats,
    Integers,
    doubles,
    if_less,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    whole_vectors,
)
from seqwright.ops.jit import inline, kernel


def ctc(scores: Floats, target: Integers, blank: int, gradient: Floats) -> float:
    """Return the loss of `scores` (frames, classes).

    Where it is finite, `gradient` is filled in, unless that is empty.
    """
    frames, classes = scores.shape
    width = whole_vectors(len(target) + 1, DOUBLE_LANES)
    labels = np.full(width, blank)
    labels[: len(target)] = target
    skips = np.zeros(width)  # 1 where a label may follow the one before it with no blank between
    skips[1:] = labels[1:] != labels[:-1]
    emissions = np.empty((frames, 2, whole_vectors(classes, DOUBLE_LANES)))
    shares = np.empty((frames, 2, width))
    return _ctc(scores, labels, skips, len(target), blank, emissions, shares, np.empty((2, 2, width + 1)), gradient)


@kernel("the CTC loss")
def _ctc(
    scores: Floats,
    labels: Integers,
    skips: Doubles,
    count: int,
    blank: int,
    emissions: Doubles,
    shares: Doubles,
    states: Doubles,
    gradient: Floats,
) -> float:
    for frame in range(len(scores)):
        if not wide.softmax(scores[frame], emissions[frame]):
            return math.nan
    log_likelihood, ends_on_label = _forward(emissions, labels, skips, count, blank, shares, states[0], states[1])
    if len(gradient) > 0 and log_likelihood > -math.inf:
        _backward(emissions, labels, skips, count, blank, shares, ends_on_label, states, gradient)
    return -log_likelihood


@inline
def _forward(
    emissions: Doubles,
    labels: Integers,
    skips: Doubles,
    count: int,
    blank: int,
    shares: Doubles,
    on_blank: Doubles,
    on_label: Doubles,
) -> tuple[float, float]:
    """Return the log-likelihood, and the share of it that ends on the last label. Label i is column i + 1 of
    `on_label`.
    """
    wide.fill_zeros(on_blank)
    wide.fill_zeros(on_label)
    on_blank[1, 0] = 0.0
    for frame in range(len(emissions)):
        emission = emissions[frame]
        emit_blank = wide.broadcast_wide(emission, blank)
        first, last = wide.band(frame, len(emissions), count, count + 1)
        for i in range(last, first - 1, -DOUBLE_LANES):  # downwards, so that the label before is still the old one
            waiting, skip = wide.load_wide(on_blank, i), load(skips, i)
            between, from_label = wide.add(waiting, wide.load_wide(on_label, i))
            entering = if_less(0.0, skip, between[0], waiting[0]), if_less(0.0, skip, between[1], waiting[1])
            inside, entered = wide.add(wide.load_wide(on_label, i + 1), entering)
            emit_label = wide.gather_wide(emission, labels, i)
            wide.store_wide(on_blank, i, wide.normalised(wide.multiply(between, emit_blank)))
            wide.store_wide(on_label, i + 1, wide.normalised(wide.multiply(inside, emit_label)))
            store(shares, (frame, 0, i), from_label)
            store(shares, (frame, 1, i), entered)
    total, from_label = wide.add(wide.broadcast_wide(on_blank, count), wide.broadcast_wide(on_label, count))
    return wide.log_of(lane_max(total[0]), lane_max(total[1])), lane_max(from_label)


@inline
def _backward(
    emissions: Doubles,
    labels: Integers,
    skips: Doubles,
    count: int,
    blank: int,
    shares: Doubles,
    ends_on_label: float,
    states: Doubles,
    gradient: Floats,
) -> None:
    """Fill in the gradient.

    The gradient is the softmax less each class's posterior. Label i's posterior is `stayed[i] + left[i + 1]`.
    """
    on_blank, on_label, stayed, left = states[0, 0], states[0, 1], states[1, 0], states[1, 1]
    for i in range(len(left)):
        on_blank[i] = stayed[i] = left[i] = 0.0
    on_blank[count], left[count] = 1.0 - ends_on_label, ends_on_label

    for frame in range(len(emissions) - 1, -1, -1):
        first, last = wide.band(frame, len(emissions), count, count + 1)
        blanks = doubles(0.0)
        for i in range(first, last + 1, DOUBLE_LANES):
            blank_posterior = maximum(load(on_blank, i), wide.NEGLIGIBLE)
            label_posterior = maximum(load(stayed, i) + load(left, i + 1), wide.NEGLIGIBLE)
            entered = label_posterior * load(shares, (frame, 1, i))
            from_label = (blank_posterior + entered * load(skips, i)) * load(shares, (frame, 0, i))
            store(on_blank, i, blank_posterior + entered - from_label)
            store(stayed, i, label_posterior - entered)
            store(left, i, from_label)
            store(on_label, i, label_posterior)
            blanks += blank_posterior

        emission = emissions[frame]
        for column in range(0, emission.shape[1], DOUBLE_LANES):
            store(emission, (0, column), wide.relative_to(wide.load_wide(emission, column), 0.0))
        emission[0, blank] -= lane_sum(blanks)
        wide.subtract_by_label(emission[0], labels, on_label, first, min(last + DOUBLE_LANES, count))
        for column in range(gradient.shape[1]):
            gradient[frame, column] = emission[0, column]
