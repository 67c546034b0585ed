"""Cutting signals into tiles, and adding tiles back into signals.

A signal is (examples, frames, channels), with either of its last two axes innermost in memory. Every copy here keeps
that order, since a matrix product transposes for free and a copy does not.
"""

from torch import Tensor

from seqwright.ops.conv.workspace import Buffer, allocate


def is_channels_last(signal: Tensor) -> bool:
    return signal.stride(2) <= signal.stride(1)


def new_signal(like: Tensor, frames: int, channels: int) -> Tensor:
    """An uninitialised signal with as many examples as `like`, and in its order."""
    if is_channels_last(like):
        return allocate(len(like), frames, channels)
    return allocate(len(like), channels, frames).mT


class Tiler:
    """Moves between signals and tiles that start `hop` frames apart. Frames beyond a signal's ends count as zeros.

    Tiles are held as a matrix (frames of a tile, examples * tiles * channels), valid until the next one is made.
    """

    def __init__(self, hop: int, span_buffer: Buffer, tile_buffer: Buffer) -> None:
        self._hop = hop
        self._span_buffer = span_buffer
        self._tile_buffer = tile_buffer

    def empty(self, signal: Tensor, count: int, length: int) -> Tensor:
        """Room for `count` tiles of `length` frames from each example."""
        columns = len(signal) * count * signal.shape[2]
        if is_channels_last(signal):
            return self._tile_buffer.shaped(length, columns)
        return self._tile_buffer.shaped(columns, length).T

    def cut(self, signal: Tensor, start: int, count: int, length: int) -> Tensor:
        """Copy out `count` tiles of `length` frames, the first of them at frame `start`."""
        span = self._span(signal, count, length)
        inside, source = _overlap(signal, start, span.shape[1])
        span[:, : inside.start].zero_()
        span[:, inside].copy_(source)
        span[:, inside.stop :].zero_()

        tiles = self.empty(signal, count, length)
        windows = span.unfold(1, length, self._hop)  # (examples, tiles, channels, frames)
        tiles.T.view(windows.shape).copy_(windows)
        return tiles

    def add(self, tiles: Tensor, signal: Tensor, start: int, count: int) -> None:
        """The transpose of `cut`: add each tile to the frames that it covers."""
        length, hop = len(tiles), self._hop
        span = self._span(signal, count, length)
        windows = span.unfold(1, length, hop)
        # Windows overlap, but the same `hop` frames of each do not.
        (head, *rest), (tile_head, *tile_rest) = windows.split(hop, -1), tiles.T.view(windows.shape).split(hop, -1)
        head.copy_(tile_head)
        span[:, count * hop :].zero_()
        for part, tile_part in zip(rest, tile_rest, strict=True):
            part.add_(tile_part)

        inside, target = _overlap(signal, start, span.shape[1])
        target.add_(span[:, inside])

    def _span(self, signal: Tensor, count: int, length: int) -> Tensor:
        """Room for all the frames that the tiles cover."""
        examples, _, channels = signal.shape
        frames = (count - 1) * self._hop + length
        if is_channels_last(signal):
            return self._span_buffer.shaped(examples, frames, channels)
        return self._span_buffer.shaped(examples, channels, frames).mT


def _overlap(signal: Tensor, start: int, frames: int) -> tuple[slice, Tensor]:
    """Where a span of frames from `start` meets the signal: the place in the span, and that part of the signal."""
    part = signal[:, max(start, 0) : max(start + frames, 0)]
    first = max(-start, 0)
    return slice(first, first + part.shape[1]), part
