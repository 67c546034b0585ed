"""This kernel computes the ASG loss of one example, and its gradients.

As for CTC, the forward passes sum over paths in wide numbers, and the backward passes hand plain posteriors back in
proportion to the terms of each sum. Scores go through a softmax first, which cancels between the two graphs.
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
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    whole_vectors,
)
from seqwright.ops.jit import inline, kernel


def wide_transitions(transitions: Floats) -> Doubles:
    """Return exp(transitions) as wide numbers, padded with zeros: [0] goes by the new class, [1] by the previous."""
    classes = len(transitions)
    octaves = np.full((2, classes, whole_vectors(classes, DOUBLE_LANES)), -np.inf)
    octaves[:, :, :classes] = transitions, transitions.T
    octaves = np.maximum(octaves / math.log(2), wide.ZERO_EXPONENT)
    exponents = np.rint(octaves)
    return np.stack([np.exp2(octaves - exponents), exponents], axis=2)


def asg(scores: Floats, transitions: Doubles, target: Integers, grad_scores: Floats, grad_transitions: Floats) -> float:
    """Return the loss of `scores` (frames, classes). Where it is finite, the gradients are filled in, unless empty."""
    (frames, classes), count = scores.shape, len(target)
    if not 0 < count <= frames:
        return 0.0 if count == frames else math.inf
    class_width, width = transitions.shape[-1], whole_vectors(count, DOUBLE_LANES)
    sources = np.zeros((2, width), np.int64)  # a path gets to a label from itself, or from the label before it
    sources[0, :count], sources[1, 1:count] = target, target[:-1]
    labels = sources[0]
    steps = transitions[0, labels, :, sources].transpose(0, 2, 1).copy()

    emissions, arrivals, paths = np.empty((3, frames, 2, class_width))
    shares, states = np.empty((frames, width)), np.empty((3, width + 1))
    loss = _forward(scores, transitions[1], labels, count, steps, emissions, arrivals, paths, shares, states)
    if len(grad_scores) > 0 and math.isfinite(loss):
        posteriors, edges = np.zeros((frames, class_width)), np.zeros((classes, class_width))
        taken = np.zeros((2, width))
        _backward(transitions[0], labels, count, arrivals, paths, shares, states, posteriors, edges, taken)
        np.subtract.at(edges, (labels, sources), taken)
        grad_scores[:frames], grad_transitions[:] = posteriors[:, :classes], edges[:, :classes]
    return loss


@kernel("the ASG loss")
def _forward(
    scores: Floats,
    by_previous: Doubles,
    labels: Integers,
    count: int,
    steps: Doubles,
    emissions: Doubles,
    arrivals: Doubles,
    paths: Doubles,
    shares: Doubles,
    states: Doubles,
) -> float:
    for frame in range(len(scores)):
        if not wide.softmax(scores[frame], emissions[frame]):
            return math.nan
    spelling = _sum_spelling_paths(emissions, labels, count, steps, shares, states)
    return math.inf if spelling == -math.inf else _sum_all_paths(emissions, by_previous, arrivals, paths) - spelling


@kernel("the gradient of the ASG loss")
def _backward(
    by_new: Doubles,
    labels: Integers,
    count: int,
    arrivals: Doubles,
    paths: Doubles,
    shares: Doubles,
    states: Doubles,
    posteriors: Doubles,
    edges: Doubles,
    taken: Doubles,
) -> None:
    _add_all_posteriors(by_new, arrivals, paths, posteriors, edges)
    _subtract_spelling_posteriors(labels, count, shares, states, posteriors, taken)


@inline
def _total(array: Doubles) -> tuple[float, float]:
    """Return the sum of an array of wide numbers, as a mantissa and an exponent."""
    total = wide.load_wide(array, 0)
    for column in range(DOUBLE_LANES, array.shape[1], DOUBLE_LANES):
        total, _ = wide.add(total, wide.load_wide(array, column))
    exponent = lane_max(total[1])
    return lane_sum(wide.relative_to(total, exponent)), exponent


@inline
def _sum_all_paths(emissions: Doubles, by_previous: Doubles, arrivals: Doubles, paths: Doubles) -> float:
    """Return the log-sum of all paths.

    `arrivals` and `paths` get the sums into each class before and after it emits.
    """
    for frame in range(len(emissions)):
        before = paths[max(frame - 1, 0)]
        for new in range(0, emissions.shape[2], DOUBLE_LANES):
            mantissa, exponent = doubles(1.0), doubles(0.0)
            if frame > 0:
                mantissa, exponent = doubles(0.0), doubles(-math.inf)
                for previous in range(len(by_previous)):
                    exponent = maximum(load(by_previous, (previous, 1, new)) + before[1, previous], exponent)
                for previous in range(len(by_previous)):
                    term = wide.multiply(
                        wide.load_wide(by_previous[previous], new), wide.broadcast_wide(before, previous)
                    )
                    mantissa += wide.relative_to(term, exponent)
            emitted = wide.multiply((mantissa, exponent), wide.load_wide(emissions[frame], new))
            wide.store_wide(arrivals[frame], new, (mantissa, exponent))
            wide.store_wide(paths[frame], new, wide.normalised(emitted))
    return wide.log_of(*_total(paths[-1]))


@inline
def _add_all_posteriors(
    by_new: Doubles, arrivals: Doubles, paths: Doubles, posteriors: Doubles, edges: Doubles
) -> None:
    """Add the posteriors of the classes (frames, classes) and of the transitions (new, previous) among all paths."""
    total, exponent = _total(paths[-1])
    for column in range(0, paths.shape[2], DOUBLE_LANES):
        store(posteriors[-1], column, wide.relative_to(wide.load_wide(paths[-1], column), exponent) / total)
    for frame in range(len(paths) - 1, 0, -1):
        arrival, before = arrivals[frame], paths[frame - 1]
        for new in range(len(by_new)):
            arrival[0, new] = max(posteriors[frame, new], wide.NEGLIGIBLE) / arrival[0, new]
        for previous in range(0, paths.shape[2], DOUBLE_LANES):
            source, posterior = wide.load_wide(before, previous), doubles(0.0)
            for new in range(len(by_new)):
                term = wide.multiply(wide.load_wide(by_new[new], previous), source)
                edge = wide.relative_to(term, arrival[1, new]) * arrival[0, new]
                store(edges, (new, previous), load(edges, (new, previous)) + edge)
                posterior += edge
            store(posteriors, (frame - 1, previous), posterior)


@inline
def _sum_spelling_paths(
    emissions: Doubles, labels: Integers, count: int, steps: Doubles, shares: Doubles, states: Doubles
) -> float:
    """Return the log-sum of the paths that spell the target. Label i is column i + 1 of `states`.

    `steps` holds the transitions that stay on each label and those that enter it; `shares` gets the latter's share.
    """
    stay, enter = steps[0], steps[1]
    wide.fill_zeros(states)
    states[0, 1], states[1, 1] = emissions[0, 0, labels[0]], emissions[0, 1, labels[0]]
    for frame in range(1, len(emissions)):
        emission = emissions[frame]
        first, last = wide.band(frame, len(emissions), count, count)
        for i in range(last, first - 1, -DOUBLE_LANES):  # downwards, so that the label before is still the old one
            staying = wide.multiply(wide.load_wide(states, i + 1), wide.load_wide(stay, i))
            entering = wide.multiply(wide.load_wide(states, i), wide.load_wide(enter, i))
            inside, entered = wide.add(staying, entering)
            wide.store_wide(
                states, i + 1, wide.normalised(wide.multiply(inside, wide.gather_wide(emission, labels, i)))
            )
            store(shares, (frame, i), entered)
    return wide.log_of(states[0, count], states[1, count])


@inline
def _subtract_spelling_posteriors(
    labels: Integers, count: int, shares: Doubles, states: Doubles, posteriors: Doubles, taken: Doubles
) -> None:
    """Subtract the classes' posteriors among the spelling paths. `taken` gets those of the `steps`."""
    on_label, stayed, entered = states[0], states[1], states[2]
    for i in range(len(entered)):
        stayed[i] = entered[i] = 0.0
    stayed[count - 1] = 1.0
    for frame in range(len(shares) - 1, 0, -1):
        first, last = wide.band(frame, len(shares), count, count)
        for i in range(first, last + 1, DOUBLE_LANES):
            posterior = maximum(load(stayed, i) + load(entered, i + 1), wide.NEGLIGIBLE)
            entering = posterior * load(shares, (frame, i))
            staying = posterior - entering
            store(on_label, i, posterior)
            store(stayed, i, staying)
            store(entered, i, entering)
            store(taken, (0, i), load(taken, (0, i)) + staying)
            store(taken, (1, i), load(taken, (1, i)) + entering)
        wide.subtract_by_label(posteriors[frame], labels, on_label, first, min(last + DOUBLE_LANES, count))
    posteriors[0, labels[0]] -= 1.0
