"""Reading recordings in the model's format: one channel, at its sample rate."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

_BLOCK = 2**20  # samples


class AudioError(Exception):
    """Why a recording cannot be used."""


def is_audio(content: bytes) -> bool:
    try:
        soundfile.info(io.BytesIO(content))
    except soundfile.SoundFileError:
        return False
    return True


def audio_format(path: Path) -> tuple[int, int]:
    """The sample rate and the number of channels, from the header alone."""
    with _opened(path) as sound:
        return sound.samplerate, sound.channels


def read_audio(path: Path, sample_rate: int) -> NDArray[np.float32]:
    """(samples,), nominally between -1 and 1."""
    with _opened(path) as sound:
        # In blocks, as a damaged header may claim any length.
        blocks = [np.zeros(0, np.float32)]
        while len(block := sound.read(_BLOCK, dtype="float32", always_2d=True)):
            blocks.append(block.mean(axis=1))
        samples, rate = np.concatenate(blocks), sound.samplerate
    if not np.isfinite(samples).all():
        raise AudioError("it holds samples that are not finite")
    return samples if rate == sample_rate else soxr.resample(samples, rate, sample_rate)


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # By descriptor, so that the content decides the format and not the suffix.
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise AudioError(error.error_string.rstrip(".").lower()) from None
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
