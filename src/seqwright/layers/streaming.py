"""A module can take a sequence in pieces, and carry what it needs from one to the next, at a cost that never grows.

Pieces are `Sequences` like any other, so a batch is several streams, each at its own place. All that is carried has a
fixed size and starts as zeros, and no shape depends on the data. So the same code runs in Python and is exported.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.shape import Shape, Window


class Carry:
    """A `Carry` is the state during one piece. Each module calls `take` and then `keep`, in a fixed order."""

    def __init__(self, earlier: Sequence[Tensor], is_last: Tensor) -> None:
        """`earlier` is what the piece before has `kept`, or empty at the start. `is_last` is (batch,)."""
        self._earlier, self.is_last = iter(earlier), is_last
        self.kept: list[Tensor] = []

    def take(self, like: Tensor, *sizes: int) -> Tensor:
        """Return the next part of the state: (batch, *sizes), of the type of `like`."""
        part = next(self._earlier, None)
        return like.new_zeros(like.shape[0], *sizes) if part is None else part

    def keep(self, *parts: Tensor) -> None:
        self.kept += parts

    def queued(self, piece: Sequences, room: int) -> Sequences:
        """Take the steps that are held, of which there is `room` for so many, and put the `piece` behind them."""
        held, count = self.take(piece.values, room, *piece.values.shape[2:]), self.take(piece.lengths)
        places = torch.arange(room + piece.values.shape[1], device=count.device)
        sources = torch.where(places < count[:, None], places, places + (room - count[:, None]))
        return _gathered(torch.cat([held, piece.values], 1), sources, count + piece.lengths)

    def part(self, sequences: Sequences, start: Tensor, stop: Tensor, most: int) -> Sequences:
        """Return each example's steps from `start` to `stop`, of which there are so many at `most`."""
        return _gathered(sequences.values, start[:, None] + torch.arange(most, device=start.device), stop - start)


class SingleCarry(Carry):
    """This `Carry` is for a batch of one that is not exported. It slices, which takes a fraction of the time."""

    def queued(self, piece: Sequences, room: int) -> Sequences:
        held, count = self.take(piece.values, 0, *piece.values.shape[2:]), self.take(piece.lengths)
        parts = [held[:, : int(count)], piece.values[:, : int(piece.lengths)]]
        if (lacking := room + 1 - parts[0].shape[1] - parts[1].shape[1]) > 0:  # a window needs its whole span
            parts.append(held.new_zeros(1, lacking, *held.shape[2:]))
        return Sequences(torch.cat(parts, 1), count + piece.lengths)

    def part(self, sequences: Sequences, start: Tensor, stop: Tensor, most: int) -> Sequences:
        values = sequences.values[:, int(start) : int(stop)]
        return Sequences(values if values.shape[1] else values.new_zeros(1, 1, *values.shape[2:]), stop - start)


class Streams(nn.Module):
    """Such a module can take pieces. By default it treats each step by itself, and so carries nothing."""

    def can_stream(self) -> bool:
        return True

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        """Return the steps of the result that this piece has made final."""
        result: Sequences = self(piece)
        return result


def can_stream(module: nn.Module) -> bool:
    """Tell whether `stream` takes this module. One that says nothing of it, such as a user's own, cannot."""
    if isinstance(module, nn.Sequential | nn.ModuleList):
        return all(map(can_stream, module))
    return module.can_stream() if isinstance(module, Streams) else isinstance(module, nn.Identity)


def stream(module: nn.Module, piece: Sequences, carry: Carry) -> Sequences:
    """Pass a piece through a module that `can_stream`."""
    for part in module if isinstance(module, nn.Sequential) else ():
        piece = stream(part, piece, carry)
    return module.stream(piece, carry) if isinstance(module, Streams) else piece


class Slides(Streams):
    """Such a module slides a window over time. It runs again on the steps that its next results still read."""

    window: Window

    def alone(self, steps: Sequences) -> Sequences:
        """Do as `forward` for one example, most likely a short one. The result's padding may hold anything."""
        result: Sequences = self(steps)
        return result

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        window = self.window
        stride, ahead, behind = window.stride, window.span - 1 - window.before, -(-window.before // window.stride)
        room = max(ahead + behind * stride, stride)
        steps, given = carry.queued(piece, room), carry.take(piece.lengths)  # of the results of these steps
        results: Sequences = self.alone(steps) if isinstance(carry, SingleCarry) else self(steps)
        whole = ((steps.lengths + (stride - 1 - ahead)).clamp(min=0) // stride).minimum(results.lengths)
        ready = torch.where(carry.is_last, results.lengths, whole).maximum(given)
        # Steps go in whole strides, and one always stays, as no steps at all would give no result.
        dropped = (ready - behind).minimum((steps.lengths - 1).clamp(min=0) // stride).clamp(min=0)
        rest = carry.part(steps, dropped * stride, steps.lengths, room)
        carry.keep(rest.values, rest.lengths, ready - dropped)
        most = (piece.values.shape[1] + window.after + max(-ahead, 0) + stride - 1) // stride
        return carry.part(results, given, ready, most)


def backlog(shapes: Iterable[Shape]) -> int:
    """Return how many steps ways with these shapes, each counted from where they parted, may run ahead of another."""
    most = 0
    for shape in (shape for shape in shapes if shape.has_time and math.isfinite(shape.right)):
        if shape.right or any(window.span - 1 != window.before for window in shape.windows):
            padding, stride = 0, 1
            for window in shape.windows:
                padding, stride = padding + (window.before + window.after) * stride, stride * window.stride
            most = max(most, math.ceil((max(shape.right, 0) + padding) / stride) + 1)
    return most


def in_step(pieces: Sequence[Sequences], room: int, carry: Carry) -> Sequence[Sequences]:
    """Return the steps that all these ways have reached, and hold back the others, of which `room` is the most."""
    if not room:
        return pieces
    queues = [carry.queued(piece, room) for piece in pieces]
    ready = torch.stack([queue.lengths for queue in queues]).amin(0)
    most = 1
    for piece, queue in zip(pieces, queues, strict=True):
        rest, most = carry.part(queue, ready, queue.lengths, room), torch.sym_max(most, piece.values.shape[1])
        carry.keep(rest.values, rest.lengths)
    return [carry.part(queue, torch.zeros_like(ready), ready, most) for queue in queues]


def positions(piece: Sequences, carry: Carry) -> Tensor:
    """Return (batch, time): the place of each step in its whole stream."""
    first = carry.take(piece.lengths)
    carry.keep(first + piece.lengths)
    return first[:, None] + torch.arange(piece.values.shape[1], device=first.device)


def _gathered(values: Tensor, sources: Tensor, lengths: Tensor) -> Sequences:
    sources = sources.clamp(max=values.shape[1] - 1)
    chosen = values.gather(1, sources[:, :, None].expand(-1, -1, values.shape[2]) if values.ndim == 3 else sources)
    return Sequences(chosen, lengths).with_masked(chosen)
