"""This module finds recordings that can be decoded, but are silent, cut off or of another loudness."""

import math
from collections.abc import Sequence

import numpy as np

from seqwright.data import Array, Places, Stored
from seqwright.data.drift import sample_of
from seqwright.findings import Code, Findings, Severity, counted

_MOST_HEARD = 20_000  # recordings
_GLIMPSE = 64  # samples
_WORRYING_SHARE = 0.25  # a few silent clips may be meant as examples of silence
_OTHER_UNIT = 100  # a factor
_OTHER_LOUDNESS = 20  # dB
_CUT_OFF, _LEAST_LOSS = 0.5, 0.25  # a share of the listed duration, and seconds


def report_silence(recordings: Stored, findings: Findings) -> None:
    """Report recordings of nothing but zeros. A glimpse of the middle settles it for nearly every one."""
    heard = np.flatnonzero(recordings.lengths)[:: 1 + len(recordings) // _MOST_HEARD]
    middles = recordings.starts[heard] + recordings.lengths[heard] // 2
    ends = np.minimum(middles + _GLIMPSE, recordings.starts[heard] + recordings.lengths[heard])
    glimpses = map(recordings.values.read, middles.tolist(), ends.tolist())
    suspects = (index for index, glimpse in zip(heard.tolist(), glimpses, strict=True) if not glimpse.any())
    if silent := [index for index in suspects if not recordings[index].any()]:
        message = f"every sample of this recording is 0; {len(silent):,} of {counted(len(heard), 'recording')} silent"
        help = "unless it is meant as silence, convert it again"
        severity: Severity = "warning" if len(silent) > _WORRYING_SHARE * len(heard) else "note"
        findings.add(severity, Code.SUSPECT_AUDIO, message, recordings.places[silent[0]], help)


def compare_durations(seconds: Array, sizes: Sequence[float], places: Places, findings: Findings) -> None:
    """Compare the recordings with the `sizes` that a list gives, by convention milliseconds. A 0 says nothing."""
    if not len(known := np.flatnonzero((seconds > 0) & np.isfinite(sizes) & np.not_equal(sizes, 0))):
        return
    listed, seconds = np.array(sizes)[known], seconds[known]
    per_second = float(np.median(listed / seconds))
    if abs(math.log(per_second / 1000)) > math.log(_OTHER_UNIT):
        message = (
            f"this recording lasts {1000 * seconds[0]:,.0f} ms but is listed with {listed[0]:g}: the list's durations "
            f"are off by a factor of about {float(f'{max(per_second / 1000, 1000 / per_second):.1g}'):,.0f}"
        )
        help = "nothing to do: limits and batches go by the recordings themselves"
        findings.add("note", Code.SUSPECT_AUDIO, message, places[int(known[0])], help)
    # Many lists hold one made-up number throughout, which tells nothing of any recording.
    expected = listed / per_second
    is_measured = np.isclose(expected, seconds, rtol=0.1).mean() > 0.75 and listed.min() < listed.max()
    short = np.flatnonzero((seconds < _CUT_OFF * expected) & (expected - seconds > _LEAST_LOSS))
    if is_measured and len(short):
        message = (
            f"this recording lasts {seconds[short[0]]:.3g} s, but the list says {expected[short[0]]:.3g} s; "
            f"{len(short):,} of {counted(len(sizes), 'recording')} under half as long as listed"
        )
        help = "it may be cut off, and lack most of its words: copy it again, or correct the list"
        findings.add("warning", Code.SUSPECT_AUDIO, message, places[int(known[short[0]])], help)


def other_loudness(train: Stored, other: Stored) -> str | None:
    def decibels(field: Stored) -> float:
        levels = [np.sqrt(np.mean(np.square(samples))) for samples in sample_of(field, 30) if len(samples)]
        return float(20 * np.log10(max(np.median(levels or [0]), 1e-7)))

    change = decibels(other) - decibels(train)
    if abs(change) <= _OTHER_LOUDNESS:
        return None
    return f"the recordings here are {abs(change):.0f} dB {'louder' if change > 0 else 'quieter'} than in training"
