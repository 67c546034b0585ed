"""This module decodes what phones, browsers and cameras record, and libsndfile does not read. It needs PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from seqwright.findings import require_extra

# FFmpeg is told the container. Left to guess, it would also follow playlists to other files and to the network.
_CONTAINERS = {
    "mp4": rb"....ftyp(?!heic|heix|mif1|avif)",  # those brands are pictures
    "matroska": rb"\x1a\x45\xdf\xa3",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "amr": rb"#!AMR",
    "asf": rb"\x30\x26\xb2\x75",
    "avi": rb"RIFF....AVI ",
    "caf": rb"caff\0",
}
_LEAD = 0.5  # seconds that are decoded before a segment, as a frame depends on those before it
_NEAR = 5  # seconds, up to which decoding on is quicker than seeking
_SLACK = 0.25  # seconds by which a sound file may end before its stated duration


def container_of(file: IO[bytes]) -> str | None:
    """Return FFmpeg's name for the container of a file, if it is one that we decode."""
    file.seek(0)
    if len(head := file.read(16)) == 16 and head.startswith(b"ID3"):
        file.seek(10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=True)))
        head = file.read(16)
    file.seek(0)
    return next((name for name, magic in _CONTAINERS.items() if re.match(magic, head, re.DOTALL)), None)


class MediaSound:
    """A `MediaSound` is the first audio track of a container. Damage is raised as a `ValueError`."""

    def __init__(self, file: IO[bytes], container: str) -> None:
        require_extra("media", "a recording in AAC, WebM or a video", "av")
        self._file, self._kind = file, container
        self._container: Any = None
        self._position: int | None = 0  # of the next frame; none once the packets were gone through for their times
        self._held: NDArray[np.float32]  # decoded, but not yet read
        self._blocks: Iterator[Any]
        with _translated_errors("it is damaged or cut short"):
            self._rewind()
            frames = self._decoded()
            if (first := next(frames, None)) is None:
                raise ValueError("its sound track is empty")
        self.sample_rate: int = first.sample_rate
        self.channels: int = first.layout.nb_channels
        self._layout, self._origin = first.layout, first.time or 0.0  # the latter is the time of the first sample
        self._restart(chain([first], frames), 0)

    @property
    def frames(self) -> int:
        return self._extent[0]

    @property
    def is_cut_short(self) -> bool:
        return self._extent[1]

    def seek(self, frame: int) -> None:
        if self._position is None or not 0 <= frame - self._position <= _NEAR * self.sample_rate:
            with _translated_errors("it is damaged"):
                if (lead := frame / self.sample_rate - _LEAD) > 0:
                    self._container.seek(int((self._origin + lead) / self._stream.time_base), stream=self._stream)
                else:
                    self._rewind()
                frames = self._decoded()
                if (first := next(frames, None)) is None:
                    self._restart(frames, frame)
                else:
                    self._restart(chain([first], frames), round(((first.time or 0) - self._origin) * self.sample_rate))
        while self._position is not None and self._position < frame:
            if not len(self.read(min(frame - self._position, self.sample_rate))):
                break

    def read(self, count: int) -> NDArray[np.float32]:
        """Return up to `count` further frames, as (frames, channels)."""
        if self._position is None:
            self.seek(0)
        parts, size = [self._held], len(self._held)
        with _translated_errors("it is damaged"):
            while size < count and (block := next(self._blocks, None)) is not None:
                parts.append(block)
                size += len(block)
        samples, self._held = np.split(np.concatenate(parts), [count])
        self._position = (self._position or 0) + len(samples)
        return samples

    def close(self) -> None:
        self._container.close()

    def _rewind(self) -> None:
        """Open the container afresh, as not every one can seek to its very start."""
        import av

        if self._container is not None:
            self._container.close()
        self._file.seek(0)
        self._container = av.open(self._file, "r", format=self._kind, metadata_errors="ignore")
        if not self._container.streams.audio:
            raise ValueError("it has no sound track")
        self._stream = self._container.streams.audio[0]

    def _restart(self, frames: Iterator[Any], position: int) -> None:
        import av

        to_floats = av.AudioResampler("flt", self._layout, self.sample_rate)
        converted = (each for frame in frames for each in to_floats.resample(frame))
        self._blocks = (each.to_ndarray().reshape(-1, self.channels) for each in converted)
        self._held = np.zeros((0, self.channels), np.float32)
        self._position = position

    def _decoded(self) -> Iterator[Any]:
        """Decode the packets. The last one of a file that is cut short is only a part, which is no further fault."""
        import av

        packets: Iterator[Any] = chain(self._container.demux(self._stream), [None])
        for packet, following in pairwise(packets):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                if following is not None and following.size:
                    raise

    @cached_property
    def _extent(self) -> tuple[int, bool]:
        """Go through the packets without decoding them: a browser states no duration, and others a wrong one."""
        ends, last = dict[int, int](), None
        self._position = None
        with _translated_errors("it is damaged"):
            self._rewind()
            container, stream = self._container, self._stream
            for packet in container.demux():
                if packet.size and packet.pts is not None:
                    index = packet.stream_index
                    ends[index] = max(ends.get(index, 0), packet.pts + (packet.duration or 0))
                    last = packet if index == stream.index else last
        seconds = {index: float(end * container.streams[index].time_base) for index, end in ends.items()}
        if self._kind == "aac":  # it states no duration, but each packet states its size
            is_cut = last is not None and (int.from_bytes(bytes(last)[3:6]) >> 5) % 2**13 > last.size
        else:
            stated = 0 if self._kind == "amr" else (container.duration or 0) / 1e6
            is_cut = stated > max(seconds.values(), default=0) + _SLACK or (last is not None and last.is_corrupt)
        return max(round((seconds.get(stream.index, 0) - self._origin) * self.sample_rate), 0), is_cut


@contextmanager
def _translated_errors(reason: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise ValueError(f"{reason} ({error.strerror})") from None
