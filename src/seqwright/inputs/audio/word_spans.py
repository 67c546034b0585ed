"""This module widens words to the sound around them. CTC marks a token for a frame or two, anywhere in its word."""

import numpy as np

from seqwright.data import Array
from seqwright.inputs.audio.segmentation import FRAME_SECONDS, frame_powers, quiet_frames

_REACH = 60  # frames by which a word may grow each way; further sound is no part of it
_SHORTEST_PAUSE = 8  # frames; a consonant's closure is shorter
_NEIGHBOURHOOD = 500  # frames each way that tell speech from silence


def spoken_spans(spans: Array, samples: Array, sample_rate: int) -> Array:
    """Return `spans` (words, 2), in seconds, each grown up to a pause, or to the quietest place before the next."""
    frame = max(1, round(sample_rate * FRAME_SECONDS))
    powers, seconds = frame_powers(samples, frame), frame / sample_rate
    spoken = np.flatnonzero(spans[:, 1] > spans[:, 0])
    marks = np.r_[0, np.round(spans[spoken] / seconds).ravel(), len(powers)].astype(int).clip(0, len(powers))
    quiet = quiet_frames(powers, _NEIGHBOURHOOD)
    for first in range(1, len(marks) - 1, 2):
        marks[first : first + 2] = _on_sound(quiet, *marks[first - 1 : first + 3])
    for gap, (end, start) in enumerate(marks.reshape(-1, 2).tolist()):
        if end >= start:
            continue
        edges = end + np.flatnonzero(np.diff(np.r_[False, quiet[end:start], False])).reshape(-1, 2)
        pauses = edges[(np.diff(edges)[:, 0] >= _SHORTEST_PAUSE) | (edges[:, 0] == 0) | (edges[:, 1] == len(powers))]
        if len(pauses):
            # Sound between two pauses is a breath or a click, unless it lies close to a word: then the longest decides.
            low, high = pauses[np.diff(pauses).argmax()] if start - end <= _REACH else (pauses[0, 0], pauses[-1, 1])
        elif gap in (0, len(spoken)):
            low = high = start if gap else end
        else:
            low = high = end + int(powers[end:start].argmin())
        marks[2 * gap : 2 * gap + 2] = min(low, end + _REACH), max(high, start - _REACH)
    result = np.zeros_like(spans)
    result[spoken] = marks[1:-1].reshape(-1, 2) * seconds
    # Words that were not heard have no length, and lie at the end of the one before.
    return np.maximum.accumulate(result.ravel()).reshape(-1, 2).clip(max=len(samples) / sample_rate).round(3)


def _on_sound(quiet: Array, before: int, start: int, end: int, after: int) -> tuple[int, int]:
    """Return a word's frames without the silence at their ends. A network may also mark it just beside its sound."""
    if len(sounding := start + np.flatnonzero(~quiet[start:end])):
        return int(sounding[0]), int(sounding[-1]) + 1
    low = max(before, start - _REACH // 2)
    near = low + np.flatnonzero(~quiet[low : min(after, end + _REACH // 2)])
    nearest = int(near[np.abs(near - (start + end) / 2).argmin()]) if len(near) else None
    return (start, end) if nearest is None else (nearest, nearest + 1)
