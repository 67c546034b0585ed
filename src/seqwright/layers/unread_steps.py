"""This check finds the steps of its input that a chain of layers never reads."""

from collections.abc import Sequence

import numpy as np

from seqwright.findings import Code, Findings, Key, counted
from seqwright.layers.base import Layer, Lengths, Steps
from seqwright.layers.containers import chain_shapes
from seqwright.layers.shape import Shape

_LENGTHS_TRIED = 8  # what a stride leaves over depends on the length


def note_unread_steps(
    layers: Sequence[Layer], before: Shape, lengths: Lengths, findings: Findings, *, takes_last: bool = False
) -> None:
    """Note any such steps, for inputs of these `lengths`. With `takes_last`, only the chain's last step is used."""
    shapes = chain_shapes(layers, before.restarted())
    # Any stride leaves a few steps over. That matters only to a result that is meant to be up to date.
    causal = any(shape.stride > 1 and shape.right == 0 and shape.left > 0 for shape in shapes) and not before.windows
    for length in np.unique(lengths)[::-1][:_LENGTHS_TRIED].tolist():
        if not (outputs := shapes[-1].lengths(length)):
            return
        read = np.arange(outputs) >= (outputs - 1 if takes_last else 0)
        wants_newest = causal or takes_last
        at: Key = ()
        for index, layer in reversed(list(enumerate(layers))):
            if read.all():
                at = (index, layer.kind)
            read = layer.reads(shapes[index], shapes[index].lengths(length), read)
            if shapes[index].has_time and not shapes[index + 1].has_time:
                wants_newest |= not read.all()
        if parts := _unread(read, shapes[-1].stride, wants_newest):
            message = (
                f"of {counted(length, 'step')}, the layers never read {', nor '.join(parts)}: {(~read).sum():,} in all"
            )
            findings.add("note", Code.UNREAD_STEPS, message, at, _help(read))
            return


def _unread(read: Steps, stride: int, wants_newest: bool) -> list[str]:
    """Return the unread steps in words; nothing if they are only what a stride leaves over."""
    if not read.any():
        return ["any"]
    first, last = np.flatnonzero(read)[[0, -1]].tolist()
    between, left_over = read[first : last + 1], len(read) - 1 - last
    if between.all() and not first and not (left_over and wants_newest):
        return []
    parts = [f"the first {first:,}"] if first else []
    if not between.all():
        middle = between[len(between) // 2 :][:stride]
        regular = len(between) > 4 * stride > 4 and not middle.all()
        parts.append(f"{(~middle).sum():,} in every {stride:,}" if regular else f"{(~between).sum():,} in between")
    return parts + ([f"the last {left_over:,}"] if left_over else [])


def _help(read: Steps) -> str:
    used = np.flatnonzero(read)
    if len(used) and used[-1] - used[0] >= len(used):
        return (
            "to read all, use a kernel at least as long as the stride, and a dilation with no factor in common with it"
        )
    if not read[-1]:
        return "to read the newest steps, use stride 1, or pad after them: `padding: [before, after]`"
    return "only the last step's result is used: widen the receptive field, or pool by `mean` or `attention`"
