"""This module reads recordings, or segments of them, in the model's format: one channel, at its sample rate."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

AUDIO_SUFFIX = r"\.(?i:wav|flac|ogg|oga|opus|mp3|sph|aiff?|au|caf|m4a)"

_BLOCK = 2**20  # samples
_OPPOSED = -0.5  # a channel that correlates less with the loudest one is wired the other way round
_SLACK = 0.1  # seconds by which a listed duration may be rounded


class AudioError(Exception):
    """An `AudioError` says why a recording cannot be used."""


class SegmentError(AudioError):
    """This is raised for a segment that does not lie within its recording."""


class Recording(NamedTuple):
    """A `Recording` is an audio file, or the segment of it that lasts `duration` seconds from `offset` on."""

    path: Path
    offset: float = 0.0
    duration: float | None = None  # to the end


class AudioInfo(NamedTuple):
    """This is what a recording's header says."""

    sample_rate: int
    channels: int
    seconds: float  # of the segment


def is_audio(path: Path) -> bool:
    """Tell a recording by its header. A pipe is not looked into, as it can be read only once."""
    with suppress(AudioError):
        return path.is_file() and bool(audio_info(Recording(path)))
    return False


def is_audio_or_named_so(path: Path) -> bool:
    return bool(re.fullmatch(AUDIO_SUFFIX, path.suffix)) or is_audio(path)


def audio_info(recording: Recording) -> AudioInfo:
    with _opened(recording.path) as sound:
        start, stop = _span(recording, sound)
        # A stream's header may claim any length, so we believe no more than a byte for 100 samples.
        frames = min(sound.frames if stop is None else stop, 100 * recording.path.stat().st_size) - start
        return AudioInfo(sound.samplerate, sound.channels, max(frames, 0) / sound.samplerate)


def read_audio(recording: Recording, sample_rate: int) -> Iterator[NDArray[np.float32]]:
    """Decode samples, nominally between -1 and 1, in blocks: a recording may be hours long, whatever its header says.

    Of a segment, only the segment is decoded.
    """
    with _opened(recording.path) as sound:
        start, stop = _span(recording, sound)
        if start:
            sound.seek(start)
        resampler = None if sound.samplerate == sample_rate else soxr.ResampleStream(sound.samplerate, sample_rate, 1)
        size, signs = max(1, _BLOCK * min(sound.samplerate, sample_rate) // sample_rate), None
        while len(block := sound.read(size if stop is None else min(size, stop - start), "float32", always_2d=True)):
            start += len(block)
            if not np.isfinite(block).all():
                raise AudioError("it holds samples that are not finite")
            if signs is None and sound.channels > 1 and np.ptp(block, axis=0).any():
                signs = _polarities(block)
            samples = (block if signs is None else block * signs).mean(axis=1)
            yield resampler.resample_chunk(samples) if resampler else samples
        last = np.zeros(0, np.float32)
        yield resampler.resample_chunk(last, last=True) if resampler else last


def _polarities(block: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return -1 for each channel that would cancel the loudest one in their mean, and else 1."""
    covariance = np.cov(block.T)
    power = np.diag(covariance)
    loudest = int(np.argmax(power >= power.max() / 2))  # of channels about as loud, the first
    return np.where(covariance[loudest] < _OPPOSED * np.sqrt(power * power[loudest]), -1, 1).astype(np.float32)


def _span(recording: Recording, sound: soundfile.SoundFile) -> tuple[int, int | None]:
    """Return the frames at which a segment starts and stops."""
    _, offset, duration = recording
    seconds = sound.frames / sound.samplerate
    # A clip that is as long as its segment has been cut already, and the offset is that in the original.
    if (not offset and duration is None) or (
        duration is not None and offset >= 0 and abs(seconds - duration) <= _SLACK < offset
    ):
        return 0, None
    end = seconds if duration is None else offset + duration
    if not 0 <= offset < min(end, seconds) or end > seconds + max(_SLACK, (end - offset) / 2):
        raise SegmentError(f"it lasts {seconds:.6g} s, but this segment runs from {offset:.6g} to {end:.6g} s")
    return round(offset * sound.samplerate), min(round(end * sound.samplerate), sound.frames)


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # By descriptor, so that the content decides the format and not the suffix.
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise AudioError(error.error_string.rstrip(".").lower()) from None
    except (OSError, ValueError) as error:
        raise AudioError(str(getattr(error, "strerror", error)).lower()) from None
