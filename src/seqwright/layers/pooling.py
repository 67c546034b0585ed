"""These layers pool over a sliding window, or over all of time."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import model_validator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.base import Layer, Steps
from seqwright.layers.padding import Padding, padded_window
from seqwright.layers.shape import Shape, Window
from seqwright.layers.streaming import Carry, Slides, Streams
from seqwright.settings import Count, invalid

Weightless = Literal["mean", "max", "last", "ends"]
Pooling = Literal["mean", "max", "last", "ends", "attention"]


def pool(sequences: Sequences, how: Weightless) -> Sequences:
    """Return one step for each sequence, made of its real steps."""
    values, lengths = sequences.values, sequences.lengths[:, None, None]
    if how == "mean":
        pooled = values.sum(1, keepdim=True) / lengths
    elif how == "max":
        pooled = values.masked_fill(~sequences.mask(), -torch.inf).amax(1, keepdim=True)
    else:
        pooled = values.gather(1, (lengths - 1).expand(-1, 1, values.shape[2]))
    if how == "ends":
        half = values.shape[2] // 2
        pooled = torch.cat([pooled[:, :, :half], values[:, :1, half:]], 2)
    return _one_step(sequences, pooled)


def pooling_module(how: Pooling, width: int) -> nn.Module:
    """Build the module from `Sequences` of `width` channels to `Sequences` of one step."""
    return _AttentionPool(width) if how == "attention" else _Pool(how)


def _one_step(sequences: Sequences, pooled: Tensor) -> Sequences:
    return replace(sequences, values=pooled, lengths=torch.ones_like(sequences.lengths))


class Pool(Layer):
    """This layer pools over all of time, which leaves one vector a sequence."""

    kind = "pool"
    keeps_bounds = True

    how: Pooling = "mean"
    """`attention` is a mean weighted by a learned query, and starts as the plain mean. `ends` is for a bidirectional
    layer, where it takes each direction's result after the whole sequence: the last step's first half, and the first
    step's second.
    """

    def shape(self, before: Shape) -> Shape:
        return replace(before.require_time("`pool`").seeing_all(ahead=True), has_time=False)

    def build(self, before: Shape) -> nn.Module:
        return pooling_module(self.how, before.width)

    def knows_order(self, before: Shape) -> bool:
        return False  # even `last` sees one step, and the others as a set

    def reads(self, before: Shape, length: int, used: Steps) -> Steps:
        return np.arange(length) >= (length - 1 if self.how == "last" else 0)


class _Pool(Streams):
    def __init__(self, how: Weightless) -> None:
        super().__init__()
        self.how = how

    def forward(self, sequences: Sequences) -> Sequences:
        return pool(sequences, self.how)

    def can_stream(self) -> bool:
        return self.how != "ends"

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        """Return one step for all that has come so far, once anything has."""
        if self.how == "mean":
            return _running_mean(piece, torch.zeros_like(piece.values[:, :, :1]), carry)
        earlier, count = carry.take(piece.values, 1, piece.values.shape[2]), carry.take(piece.lengths)
        own = pool(replace(piece, lengths=piece.lengths.clamp(min=1)), self.how).values
        both = torch.where(count[:, None, None] > 0, own.maximum(earlier), own) if self.how == "max" else own
        pooled, count = (
            torch.where(piece.lengths[:, None, None] > 0, both, earlier),
            (count + piece.lengths).clamp(max=1),
        )
        carry.keep(pooled, count)
        return Sequences(pooled, count)


def _running_mean(piece: Sequences, scores: Tensor, carry: Carry) -> Sequences:
    """Return the mean of all steps so far, weighted by the softmax of their `scores` (batch, time, 1)."""
    earlier, peak, total = (carry.take(piece.values, 1, width) for width in (piece.values.shape[2], 1, 1))
    lowest = torch.finfo(scores.dtype).min / 2
    scores, peak = scores.masked_fill(~piece.mask(), lowest), peak.masked_fill(total == 0, lowest)
    highest = peak.maximum(scores.amax(1, keepdim=True))
    weights = (scores - highest).exp() * piece.mask()
    total = total * (peak - highest).exp() + weights.sum(1, keepdim=True)
    pooled = earlier + weights.mT @ (piece.values - earlier) / total.clamp(min=1)
    carry.keep(pooled, highest.masked_fill(total == 0, 0), total)
    return Sequences(pooled, (total[:, 0, 0] > 0).long())


class _AttentionPool(Streams):
    """This module takes a mean weighted by `softmax(query · step / sqrt(width))`. It starts as the plain mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(width, 1))
        self.scale = width**-0.5

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values
        scores = (values @ (self.query * self.scale)).masked_fill(~sequences.mask(), -torch.inf)
        return _one_step(sequences, scores.softmax(1).mT @ values)

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        return _running_mean(piece, piece.values @ (self.query * self.scale), carry)


def require_real_steps(window: Window, key: str) -> None:
    """Refuse padding so wide that a window would hold nothing else."""
    if max(window.before, window.after) >= window.span:
        message = "some windows would hold nothing but padding"
        raise invalid(message, f"pad by less than the kernel, {window.span}", key=(key,))


class _SlidingPool(Layer):
    keeps_bounds = True

    kernel: Count = 2
    """The steps of a window."""
    stride: Count | None = None
    """The steps by which the window moves. By default, the kernel."""
    padding: Padding = "same"
    """In time: `same` or `causal`, which give `ceil(steps / stride)` steps; `valid` for none; a number of steps for
    each side; or `[before, after]`.
    """

    @model_validator(mode="after")
    def _every_window_holds_a_step(self) -> Self:
        require_real_steps(self.window, "padding")
        return self

    @property
    def window(self) -> Window:
        return padded_window(self.kernel, self.stride or self.kernel, self.padding)

    def shape(self, before: Shape) -> Shape:
        return before.require_time(f"`{self.kind}`").through(self.window)


class MaxPool(_SlidingPool):
    """This layer gives each channel's maximum over the real steps of a window that slides over time."""

    kind = "max_pool"

    def build(self, before: Shape) -> nn.Module:
        return MaxOverTime(self.window)


class MeanPool(_SlidingPool):
    """This layer gives each channel's mean in a window that slides over time."""

    kind = "mean_pool"

    count_padding: bool = False
    """Padding counts as zeros. Otherwise the mean is over the real values alone."""

    def build(self, before: Shape) -> nn.Module:
        return MeanOverTime(self.window, self.count_padding)


class StackSteps(Layer):
    """This layer sets the features of neighbouring steps side by side, which shortens the sequence and loses nothing
    but any steps that are left over at its end. A pyramid of LSTMs has one between its levels.
    """

    kind = "stack_steps"
    keeps_bounds = True

    count: Count = 2
    """So many steps become one."""

    def shape(self, before: Shape) -> Shape:
        window = Window(self.count, self.count, 0, 0)
        return before.require_time("`stack_steps`").through(window).with_width(self.count * before.width)

    def build(self, before: Shape) -> nn.Module:
        return _Stacked(Window(self.count, self.count, 0, 0))


class _Sliding(Slides):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window = window

    def padded(self, values: Tensor, fill: float) -> Tensor:
        """Return (batch, channels, padded time), with the channels still last in memory, where torch pools fastest."""
        return F.pad(values, (0, 0, self.window.before, self.window.after), value=fill).mT


class _Stacked(_Sliding):
    def forward(self, sequences: Sequences) -> Sequences:
        stacked = sequences.values.unfold(1, self.window.span, self.window.stride).mT.flatten(2)
        return sequences.with_masked(stacked, self.window.lengths(sequences.lengths))


class MaxOverTime(_Sliding):
    def forward(self, sequences: Sequences) -> Sequences:
        lowest = torch.finfo(sequences.values.dtype).min  # finite, so that masking makes it zero
        values = self.padded(sequences.values.masked_fill(~sequences.mask(), lowest), lowest)
        # With a height of one: `max_pool1d` fixes the length during export.
        pooled = F.max_pool2d(values[:, :, None], (1, self.window.span), (1, self.window.stride))[:, :, 0]
        return sequences.with_masked(pooled.mT.contiguous(), self.window.lengths(sequences.lengths))


class MeanOverTime(_Sliding):
    def __init__(self, window: Window, count_padding: bool) -> None:
        super().__init__(window)
        self.count_padding = count_padding

    def forward(self, sequences: Sequences) -> Sequences:
        span, stride = self.window.span, self.window.stride
        means = F.avg_pool1d(self.padded(sequences.values, 0), span, stride)
        if not self.count_padding:
            real_shares = F.avg_pool1d(self.padded(sequences.mask().to(means.dtype), 0), span, stride)
            means = means / real_shares.clamp(min=0.5 / span)
        return sequences.with_masked(means.mT.contiguous(), self.window.lengths(sequences.lengths))
