"""A path through the frames, and the best one where no lexicon or model has a say."""

from dataclasses import dataclass

import numpy as np

from seqwright.decoding.kernels.layout import Array, frozen

_HUGE = np.float32(1e30)


@dataclass(frozen=True)
class FramePath:
    score: float
    classes: Array  # (time,) int32
    # With a lexicon: each word's id, or -1 if it is unknown or unfinished, and the first frame of its last token.
    words: list[tuple[int, int]] | None


def finite(scores: Array) -> Array:
    """Scores that can be added and compared, so that some path always wins. NaN counts as the lowest."""
    return frozen(np.minimum(np.fmax(scores, -_HUGE), _HUGE), np.float32)


def best_path(scores: Array, transitions: Array | None = None) -> FramePath:
    """The best class of each frame of `scores` (time, classes) or, with ASG's `transitions`, the Viterbi path."""
    frames, classes = scores.shape
    if transitions is None or not frames:
        return FramePath(float(scores.max(1).sum(dtype=np.float64)), scores.argmax(1).astype(np.int32), None)
    if transitions.shape != (classes, classes):
        raise ValueError(f"transitions of shape {transitions.shape} do not fit {classes} classes")
    from seqwright.decoding.kernels.paths import viterbi

    path, origins = np.empty(frames, np.int32), np.empty(scores.shape, np.int32)
    return FramePath(viterbi(finite(scores), finite(transitions), np.empty((2, classes)), origins, path), path, None)
