"""This module cuts a long recording at its pauses."""

import numpy as np

from seqwright.data import Array

_FRAME_SECONDS = 0.01
_PAUSE_FRAMES = 40  # loudness is averaged over this many, so that a gap between words beats one inside a word
_BLOCK_FRAMES = 6000
_SILENT = 1e-12  # as a power: not even the noise of a microphone


def cut_at_pauses(samples: Array, sample_rate: int, longest: int) -> list[slice]:
    """Return pieces of at most `longest` samples. Each cut is at the quietest place in what is still too long.

    Digital silence at either end of a piece is left out, as no training recording resembles it.
    """
    frame = max(1, round(sample_rate * _FRAME_SECONDS))
    powers = _powers(samples, frame)
    loudness = np.convolve(np.log(powers + _SILENT), np.hanning(_PAUSE_FRAMES + 2), "same")
    sounding, most = np.flatnonzero(powers > _SILENT), max(longest // frame, 4 * _PAUSE_FRAMES)
    pieces, pending = [], [(0, len(powers))]
    while pending:
        first, after = np.searchsorted(sounding, pending.pop())
        if first == after:
            continue
        start, stop = int(sounding[first]), int(sounding[after - 1]) + 1
        if stop - start <= most:
            pieces.append(slice(start * frame, min(stop * frame, len(samples))))
            continue
        inner = start + 2 * _PAUSE_FRAMES
        cut = inner + int(loudness[inner : stop - 2 * _PAUSE_FRAMES].argmin())
        pending += [(cut, stop), (start, cut)]
    return pieces


def _powers(samples: Array, frame: int) -> Array:
    """Return the variance of each frame, so that a constant offset counts as silence."""
    size = frame * _BLOCK_FRAMES
    blocks = (samples[start : start + size] for start in range(0, len(samples), size))
    return np.concatenate(
        [np.pad(block, (0, -len(block) % frame), "edge").reshape(-1, frame).var(1) for block in blocks]
    )
