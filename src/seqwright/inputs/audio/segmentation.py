"""This module finds the pauses of a recording, and cuts a long one at them."""

import numpy as np

from seqwright.data import Array

FRAME_SECONDS = 0.01
_HALF_PAUSE = 20  # frames each way over which loudness is averaged, so that a gap between words beats one inside a word
_MARGIN = 80  # frames of the shortest piece
_PAUSE, _SHORTEST_SPEECH, _LISTENED = 30, 8, 1000  # frames, in a stream
_BLOCK_FRAMES = 6000
_SILENT = 1e-12  # as a power: not even the noise of a microphone
_QUIETEST_SPEECH, _LEAST_CONTRAST = 3.0, 0.8  # bels below the loud frames


def cut_at_pauses(
    samples: Array, sample_rate: int, longest: int, is_whole: bool = True, least: float = 0.25
) -> tuple[list[slice], int]:
    """Return pieces of at most `longest` samples, and where the last cut is. Each ends at its quietest place
    past the `least` share of that length.

    No cut depends on what comes much later. So unless the recording `is_whole`, the pieces are those that no further
    samples can change, and a stream can go on from the last cut. Digital silence at either end of a piece is left out,
    as no training recording resembles it.
    """
    frame = max(1, round(sample_rate * FRAME_SECONDS))
    powers = frame_powers(samples if is_whole else samples[: len(samples) // frame * frame], frame)
    levels, taper = np.log(powers + _SILENT), np.hanning(2 * _HALF_PAUSE + 3)[1:-1]
    sounding, most = np.flatnonzero(powers > _SILENT), max(longest // frame, 4 * _MARGIN)
    pieces, cut = list[slice](), 0
    while (first := np.searchsorted(sounding, cut)) < len(sounding):
        start = int(sounding[first])
        if not is_whole and start + most + _MARGIN > len(powers):
            return pieces, start * frame
        if start + most >= (cut := len(powers)):
            stop = int(sounding[-1]) + 1
        else:
            low, high = start + min(int(least * most), most - 2 * _MARGIN), min(start + most, len(powers) - _MARGIN)
            cut = low + int(np.convolve(levels[low - _HALF_PAUSE : high + _HALF_PAUSE], taper, "valid").argmin())
            stop = int(sounding[np.searchsorted(sounding, cut) - 1]) + 1
        pieces.append(slice(start * frame, min(stop * frame, len(samples))))
    return pieces, min(len(powers) * frame, len(samples))


def ends_in_pause(samples: Array, sample_rate: int, since: int) -> bool:
    """Tell whether there was speech after the sample `since`, which a pause has now ended."""
    frame = max(1, round(sample_rate * FRAME_SECONDS))
    start = max(len(samples) - _LISTENED * frame, 0)
    quiet = quiet_frames(frame_powers(samples[start:], frame), _LISTENED)
    return bool(quiet[-_PAUSE:].all() and (~quiet[max(since - start, 0) // frame :]).sum() >= _SHORTEST_SPEECH)


def quiet_frames(powers: Array, reach: int) -> Array:
    """Tell which frames hold no speech, by the levels of the sound within about `reach` frames of each."""
    levels, quiet = np.log10(powers + _SILENT), np.ones(len(powers), np.bool_)
    for start in range(0, len(powers), reach):
        near = levels[max(start - reach, 0) : start + 2 * reach]
        if len(near := near[near > np.log10(2 * _SILENT)]):
            floor, peak = np.quantile(near, [0.05, 0.95])
            line = np.clip(floor + (peak - floor) / 4, peak - _QUIETEST_SPEECH, peak - _LEAST_CONTRAST)
            quiet[start : start + reach] = levels[start : start + reach] < line
    return quiet


def frame_powers(samples: Array, frame: int) -> Array:
    """Return the variance of each frame, so that a constant offset counts as silence."""
    size = frame * _BLOCK_FRAMES
    blocks = (samples[start : start + size] for start in range(0, len(samples), size))
    padded = (np.pad(block, (0, -len(block) % frame), "edge") if len(block) % frame else block for block in blocks)
    return np.concatenate([np.zeros(0, np.float32), *(block.reshape(-1, frame).var(1) for block in padded)])
