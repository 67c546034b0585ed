"""This module convolves with stride 1 and dilation 1 in overlapping tiles, and computes the gradients.

Once the tiles and the kernels are transformed, mixing the channels is one matrix product for each of a tile's
products, whatever the kernel's length. The backward pass runs the same steps transposed. It transforms the input and
the weights again rather than keep them, as they would take several times the memory of the originals.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.grad import conv1d_input, conv1d_weight

from seqwright.ops.allocator import allocate
from seqwright.ops.conv import workspace
from seqwright.ops.conv.plan import Plan, Transform, num_products, transforms
from seqwright.ops.conv.workspace import Buffer
from seqwright.ops.dispatch import Function


def is_channels_last(signal: Tensor) -> bool:
    """Return whether the channels of `signal` are innermost in memory.

    A signal is (examples, frames, channels), with either of its last two axes innermost. Every copy here keeps that
    order, since a matrix product transposes for free and a copy does not.
    """
    return signal.stride(2) <= signal.stride(1)


def new_signal(like: Tensor, frames: int, channels: int) -> Tensor:
    """Return an uninitialised signal with as many examples as `like`, and in its order."""
    if is_channels_last(like):
        return allocate(len(like), frames, channels)
    return allocate(len(like), channels, frames).mT


class Tiler:
    """A `Tiler` moves between signals and tiles that start `hop` frames apart. Frames beyond a signal's ends count as
    zeros.

    Tiles are held as a matrix (frames of a tile, examples * tiles * channels), valid until the next one is made.
    """

    def __init__(self, hop: int, span_buffer: Buffer, tile_buffer: Buffer) -> None:
        self._hop = hop
        self._span_buffer = span_buffer
        self._tile_buffer = tile_buffer

    def empty(self, signal: Tensor, count: int, length: int) -> Tensor:
        """Return room for `count` tiles of `length` frames from each example."""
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
        """Add each tile to the frames that it covers, which is the transpose of `cut`."""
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
        """Return room for all the frames that the tiles cover."""
        examples, _, channels = signal.shape
        frames = (count - 1) * self._hop + length
        if is_channels_last(signal):
            return self._span_buffer.shaped(examples, frames, channels)
        return self._span_buffer.shaped(examples, channels, frames).mT


def _overlap(signal: Tensor, start: int, frames: int) -> tuple[slice, Tensor]:
    """Return where a span of frames from `start` meets the signal: the place in the span, and the signal's part."""
    part = signal[:, max(start, 0) : max(start + frames, 0)]
    first = max(-start, 0)
    return slice(first, first + part.shape[1]), part


_SHORT_KERNEL = 16


def tiled_conv1d(input: Tensor, weight: Tensor, bias: Tensor | None, padding: int, plan: Plan) -> Tensor:
    """Convolve (batch, frames, channels), with `padding` zeros at each end."""
    output: Tensor = _TiledConv1d.apply(input, weight, bias, padding, plan)
    return output


class _TiledConv1d(Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, padding: int, plan: Plan) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.padding, ctx.plan = padding, plan
        output = new_signal(input, plan.shape.frames, plan.shape.out_channels)
        if bias is None:
            output.zero_()
        else:
            output.copy_(bias)
        _Pass(plan, padding).forward(input, weight, output)
        return output.detach()  # autograd forbids changing a view in place if a custom function made it

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        input, weight = ctx.saved_tensors
        needs_input, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        grad_input: Tensor | None
        grad_weight: Tensor | None
        if torch.is_grad_enabled():
            grad_input, grad_weight = _differentiable_gradients(input, weight, grad_output, ctx.padding)
        else:
            grad_input = new_signal(input, *input.shape[1:]).zero_() if needs_input else None
            grad_weight = allocate(*weight.shape).zero_() if needs_weight else None
            if needs_input or needs_weight:
                _Pass(ctx.plan, ctx.padding).backward(input, weight, grad_output, grad_input, grad_weight)
        return grad_input, grad_weight, grad_output.sum((0, 1)) if needs_bias else None, None, None


def _differentiable_gradients(
    input: Tensor, weight: Tensor, grad_output: Tensor, padding: int
) -> tuple[Tensor, Tensor]:
    """Return torch's own gradients, for callers who will differentiate them again."""
    input, grad_output = input.mT, grad_output.mT
    grad_input = conv1d_input(input.shape, weight, grad_output, padding=padding)
    return grad_input.mT, conv1d_weight(input, weight.shape, grad_output, padding=padding)


class _Chunk(NamedTuple):
    """A `_Chunk` holds the tiles that are transformed together."""

    examples: slice
    start: int  # the first output frame
    num_tiles: int  # in each example


class _Pass:
    """A `_Pass` is one forward or backward pass, in the thread's workspace.

    Transformed signals are (products, tiles, channels), and transformed weights (products, out, in).
    """

    def __init__(self, plan: Plan, padding: int) -> None:
        self._plan = plan
        self._padding = padding
        self._transforms = transforms(plan.tile, plan.shape.kernel)
        self._products = num_products(plan.tile)
        self._in_blocks = _blocks(plan.shape.in_channels, plan.in_block)
        self._out_blocks = _blocks(plan.shape.out_channels, plan.out_block)

        buffers = workspace.borrow(*buffer_sizes(plan))
        span, tile, self._inputs, self._outputs, self._weights, self._kernels, self._grad_inputs = buffers
        self._tiler = Tiler(plan.hop, span, tile)

    def forward(self, input: Tensor, weight: Tensor, output: Tensor) -> None:
        """Add the convolution to `output`."""
        for chunk, ins in itertools.product(self._chunks(), self._in_blocks):
            x = self._transform(input[..., ins], chunk, self._padding, self._transforms.input, self._inputs)
            for outs in self._out_blocks:
                w = self._transform_weight(weight[outs, ins])
                y = torch.bmm(x, w.mT, out=self._outputs.shaped(self._products, x.shape[1], w.shape[1]))
                self._add_transposed(y, output[..., outs], chunk, 0, self._transforms.output)

    def backward(
        self, input: Tensor, weight: Tensor, grad_output: Tensor, grad_input: Tensor | None, grad_weight: Tensor | None
    ) -> None:
        """Add the gradients to `grad_input` and `grad_weight`, where given."""
        for chunk, ins in itertools.product(self._chunks(), self._in_blocks):
            if grad_weight is not None:
                x = self._transform(input[..., ins], chunk, self._padding, self._transforms.input, self._inputs)
            for outs in self._out_blocks:
                dy = self._transform(grad_output[..., outs], chunk, 0, self._transforms.output, self._outputs)
                if grad_input is not None:
                    w = self._transform_weight(weight[outs, ins])
                    dx = self._grad_inputs.shaped(self._products, dy.shape[1], w.shape[2])
                    dx.baddbmm_(dy, w, beta=0 if outs.start == 0 else 1)
                if grad_weight is not None:
                    dw = torch.bmm(dy.mT, x, out=self._weights.shaped(self._products, dy.shape[2], x.shape[2]))
                    self._add_transposed_weight(dw, grad_weight[outs, ins])
            if grad_input is not None:
                self._add_transposed(dx, grad_input[..., ins], chunk, self._padding, self._transforms.input)

    def _chunks(self) -> Iterator[_Chunk]:
        plan = self._plan
        for examples in _blocks(plan.shape.batch, plan.chunk_examples):
            for tiles in _blocks(plan.num_tiles, plan.chunk_tiles):
                yield _Chunk(examples, tiles.start * plan.hop, tiles.stop - tiles.start)

    def _transform(self, signal: Tensor, chunk: _Chunk, padding: int, transform: Transform, buffer: Buffer) -> Tensor:
        tiles = self._tiler.cut(signal[chunk.examples], chunk.start - padding, chunk.num_tiles, transform.frames)
        factors = buffer.shaped(self._products, tiles.shape[1])
        transform.apply(tiles, out=factors)
        return factors.view(self._products, -1, signal.shape[2])

    def _add_transposed(
        self, factors: Tensor, signal: Tensor, chunk: _Chunk, padding: int, transform: Transform
    ) -> None:
        signal = signal[chunk.examples]
        tiles = self._tiler.empty(signal, chunk.num_tiles, transform.frames)
        transform.apply_transposed(factors.flatten(1), out=tiles)
        self._tiler.add(tiles, signal, chunk.start - padding, chunk.num_tiles)

    def _transform_weight(self, weight: Tensor) -> Tensor:
        if not weight.is_contiguous():
            weight = self._kernels.shaped(*weight.shape).copy_(weight)
        factors = self._weights.shaped(self._products, *weight.shape[:2])
        self._transforms.weight.apply(weight.flatten(0, 1).T, out=factors.flatten(1))
        return factors

    def _add_transposed_weight(self, factors: Tensor, weight: Tensor) -> None:
        if weight.shape[2] < _SHORT_KERNEL:  # BLAS is slow to write short rows, so write the transpose
            kernels = self._kernels.shaped(weight.shape[2], *weight.shape[:2]).permute(1, 2, 0)
        else:
            kernels = self._kernels.shaped(*weight.shape)
        self._transforms.weight.apply_transposed(factors.flatten(1), out=kernels.flatten(0, 1).T)
        weight.add_(kernels)


def buffer_sizes(plan: Plan) -> tuple[int, ...]:
    """Return the number of the elements in each of a pass's buffers."""
    products, tiles = num_products(plan.tile), plan.chunk_examples * plan.chunk_tiles
    frames = tiles * plan.tile * max(plan.in_block, plan.out_block)
    inputs, outputs = tiles * products * plan.in_block, tiles * products * plan.out_block
    pairs = plan.in_block * plan.out_block
    return frames, frames, inputs, outputs, pairs * products, pairs * plan.shape.kernel, inputs


def _blocks(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
