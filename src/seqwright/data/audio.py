"""This module reads recordings, or segments of them, in the model's format: one channel, at its sample rate."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from seqwright.data.media import MediaSound, container_of

AUDIO_SUFFIX = r"\.(?i:wav|flac|ogg|oga|opus|mp3|sph|aiff?|au|caf|m4[abv]|mp4|aac|web[ma]|mk[av]|mov|3gpp?|amr|wma|avi)"

_BLOCK = 2**20  # samples
_OPPOSED = -0.5  # a channel that correlates less with the loudest one is wired the other way round
_SLACK = 0.1  # seconds by which a listed duration may be rounded
_NEAR = 5  # seconds, up to which decoding on is quicker than seeking
_MOST_OPEN = 32  # recordings whose segments are being read
# How libsndfile logs a chunk of samples that the file is too short for.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.M)
_UNKNOWN_SIZE = 0x7FFF0000  # from here on, a size stands for "unknown", as in a file that was written to a pipe


class AudioError(Exception):
    """An `AudioError` says why a recording cannot be used."""


class SegmentError(AudioError):
    """This is raised for a segment that does not lie within its recording."""


class Recording(NamedTuple):
    """A `Recording` is an audio file, or the segment of it that lasts `duration` seconds from `offset` on."""

    path: Path
    offset: float = 0.0
    duration: float | None = None  # to the end
    channel: int | None = None  # from 0; by default all are mixed
    embedded: Callable[[], bytes] | None = None  # gives the audio file, if it is only a part of the one at `path`

    @property
    def is_segment(self) -> bool:
        return self.embedded is None and bool(self.offset or self.duration is not None)


class AudioInfo(NamedTuple):
    """This is what a recording's header says."""

    sample_rate: int
    channels: int
    seconds: float  # of the segment
    is_cut_short: bool  # whether the file ends before its header says so


class _Header(NamedTuple):
    sample_rate: int
    channels: int
    frames: int
    is_cut_short: bool


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read of a file that it takes for seekable, which spoils the next frames of an MP3."""

    def seekable(self) -> bool:
        return False


class _PlainSound:
    """A `_PlainSound` is a file that libsndfile reads, with the methods of a `MediaSound`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._head, self._size = file.read(2**12), file.seek(0, io.SEEK_END)
        file.seek(0)
        # By descriptor, so that the content decides the format and not the suffix.
        self._sound = _Stream(file if isinstance(file, io.BytesIO) else file.fileno(), closefd=False)
        self.sample_rate: int = self._sound.samplerate
        self.channels: int = self._sound.channels
        self._position = 0  # of the next frame
        # A stream's header may claim any length, so we believe no more than a byte for 1,000 samples.
        self.frames: int = min(self._sound.frames, 1000 * self._size)

    @property
    def is_cut_short(self) -> bool:
        if self._sound.format == "MP3":  # encoders state the number of frames and of bytes in the first frame
            stated = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", self._head, re.DOTALL)
            return stated is not None and 0.98 * int.from_bytes(stated[1]) > self._size
        log = self._sound.extra_info
        if self._sound.format == "OGG":
            return "Junk after the last page" in log and "lacks an end-of-stream" in log
        chunk = _SHORT_CHUNK.search(log)
        return chunk is not None and int(chunk[2]) < 0.98 * int(chunk[1]) and int(chunk[1]) < _UNKNOWN_SIZE

    def seek(self, frame: int) -> None:
        is_packed = self._sound.format in ("OGG", "MP3")
        if not 0 <= frame - self._position <= _NEAR * self.sample_rate * is_packed:
            if self._sound.format == "OGG":  # libsndfile misses the place if it seeks a little way from another one
                self._sound.seek(0)
            # A frame of an MP3 borrows bits from those before it.
            self._position = self._sound.seek(max(frame - self.sample_rate * is_packed, 0))
        self.read(frame - self._position)

    def read(self, count: int) -> NDArray[np.float32]:
        count = min(count, max(self._sound.frames - self._position, 0))
        block = np.asarray(self._sound.read(count, "float32", always_2d=True))
        self._position += len(block)
        return block

    def close(self) -> None:
        self._sound.close()


_Sound = _PlainSound | MediaSound


class Converter:
    """A `Converter` mixes the blocks of one recording down to one channel, and brings them to another rate."""

    def __init__(self, rate: int, target_rate: int) -> None:
        self._resampler = None if rate == target_rate else soxr.ResampleStream(rate, target_rate, 1)
        self._signs: NDArray[np.float32] | None = None

    def convert(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map the next (frames, channels) to samples."""
        if not np.isfinite(block).all():
            raise AudioError("it holds samples that are not finite")
        if self._signs is None and block.shape[1] > 1 and np.ptp(block, axis=0).any():
            self._signs = _polarities(block)
        samples = (block if self._signs is None else block * self._signs).mean(axis=1)
        return np.asarray(self._resampler.resample_chunk(samples) if self._resampler else samples)

    def flush(self) -> NDArray[np.float32]:
        """Return the samples that are still held back at the end."""
        nothing = np.zeros(0, np.float32)
        return np.asarray(self._resampler.resample_chunk(nothing, last=True) if self._resampler else nothing)


class AudioReader:
    """An `AudioReader` reads many recordings in turn.

    Opening a long compressed file, or finding a place in it for the first time, may cost as much as reading it through.
    So it remembers the header of each file that has segments, and keeps the latest of them open.
    """

    def __init__(self) -> None:
        self._headers: dict[Path, _Header] = {}
        self._open: dict[Path, tuple[_Sound, ExitStack]] = {}  # the latest last

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def info(self, recording: Recording) -> AudioInfo:
        if (header := self._headers.get(recording.path)) is None:
            with self._opened(recording) as sound:
                header = self._header(recording, sound)
        start, stop = _span(recording, header)
        seconds = ((header.frames if stop is None else stop) - start) / header.sample_rate
        channels = header.channels if recording.channel is None else 1
        return AudioInfo(header.sample_rate, channels, seconds, header.is_cut_short)

    def read(self, recording: Recording, sample_rate: int) -> Iterator[NDArray[np.float32]]:
        """Decode samples, nominally between -1 and 1, in blocks: a recording may be hours long, whatever it says.

        Of a segment, only the segment is decoded.
        """
        with self._opened(recording) as sound:
            start, stop = 0, None
            if recording.offset or recording.duration is not None or recording.channel is not None:
                start, stop = _span(recording, self._header(recording, sound))
                sound.seek(start)
            channel, converter = recording.channel, Converter(sound.sample_rate, sample_rate)
            size = max(1, _BLOCK * min(sound.sample_rate, sample_rate) // sample_rate)
            while len(block := sound.read(size if stop is None else min(size, stop - start))):
                start += len(block)
                yield converter.convert(block if channel is None else block[:, channel : channel + 1])
            yield converter.flush()

    def _header(self, recording: Recording, sound: _Sound) -> _Header:
        header = self._headers.get(recording.path)
        header = header or _Header(sound.sample_rate, sound.channels, sound.frames, sound.is_cut_short)
        if recording.is_segment:
            self._headers[recording.path] = header
        return header

    @contextmanager
    def _opened(self, recording: Recording) -> Iterator[_Sound]:
        try:
            kept = self._open.pop(recording.path, None) if recording.is_segment else None
            sound, resources = kept or _open(recording)
            with resources:
                yield sound
                if recording.is_segment:
                    self._open[recording.path] = sound, resources.pop_all()
            if len(self._open) > _MOST_OPEN:
                self._open.pop(next(iter(self._open)))[1].close()
        except soundfile.LibsndfileError as error:
            raise AudioError(error.error_string.rstrip(".").lower()) from None
        except (OSError, ValueError) as error:
            raise AudioError(str(getattr(error, "strerror", error)).lower()) from None


def _open(recording: Recording) -> tuple[_Sound, ExitStack]:
    """Return the decoder of a recording, and what closes it."""
    with ExitStack() as resources:
        file: IO[bytes]
        if recording.embedded:
            file = io.BytesIO(recording.embedded())
        else:
            file = resources.enter_context(recording.path.open("rb", buffering=0))
        container = container_of(file)
        sound: _Sound
        try:
            sound = _PlainSound(file) if container in (None, "caf") else MediaSound(file, str(container))
        except soundfile.LibsndfileError:
            if container is None:
                raise
            file.seek(0)
            sound = MediaSound(file, container)  # a CAF file that holds AAC
        return resources.enter_context(closing(sound)), resources.pop_all()


def is_audio(path: Path) -> bool:
    """Tell a recording by its header. A pipe is not looked into, as it can be read only once."""
    with suppress(OSError, ValueError, soundfile.LibsndfileError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                if container_of(file) is None:
                    _PlainSound(file).close()
                return True
    return False


def has_audio_suffix(name: str) -> bool:
    return bool(re.search(f"{AUDIO_SUFFIX}$", name))


def is_audio_or_named_so(path: Path) -> bool:
    return has_audio_suffix(path.name) or is_audio(path)


def read_audio(recording: Recording, sample_rate: int) -> Iterator[NDArray[np.float32]]:
    """Decode a single recording, as `AudioReader.read` does."""
    with AudioReader() as reader:
        yield from reader.read(recording, sample_rate)


def as_wav(samples: NDArray[np.float32], sample_rate: int) -> bytes:
    """Return the content of a file that gives these very `samples` back."""
    soundfile.write(file := io.BytesIO(), samples, sample_rate, "FLOAT", format="WAV")
    return file.getvalue()


def _polarities(block: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return -1 for each channel that would cancel the loudest one in their mean, and else 1."""
    covariance = np.cov(block.T)
    power = np.diag(covariance)
    loudest = int(np.argmax(power >= power.max() / 2))  # of channels about as loud, the first
    return np.where(covariance[loudest] < _OPPOSED * np.sqrt(power * power[loudest]), -1, 1).astype(np.float32)


def _span(recording: Recording, header: _Header) -> tuple[int, int | None]:
    """Return the frames at which a segment starts and stops."""
    offset, duration, rate = recording.offset, recording.duration, header.sample_rate
    seconds = header.frames / rate
    if recording.channel is not None and recording.channel >= header.channels:
        raise SegmentError(f"it has no channel {recording.channel}, counting from 0")
    # A clip that is as long as its segment has been cut already, and the offset is that in the original.
    if (not offset and duration is None) or (
        duration is not None and offset >= 0 and abs(seconds - duration) <= _SLACK < offset
    ):
        return 0, None
    end = seconds if duration is None else offset + duration
    if not 0 <= offset < min(end, seconds) or end > seconds + max(_SLACK, (end - offset) / 2):
        lasts = "is cut short at" if header.is_cut_short else "lasts"
        raise SegmentError(f"it {lasts} {seconds:.6g} s, but this segment runs from {offset:.6g} to {end:.6g} s")
    return round(offset * rate), min(round(end * rate), header.frames)
