"""A user's module has its shape rule found by experiment."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import torch
from torch import nn

from seqwright.findings import Code, refusal
from seqwright.layers.shape import Shape, Window
from seqwright.layers.user_module.calling import (
    ModuleError,
    awakened,
    backward,
    call,
    failure,
    forward_of,
    random_batch,
)
from seqwright.settings import Record

_BATCH = 3  # unlike any usual batch size, so that a baked-in one shows
_USUAL_BATCHES = (32, 16, 64, 8, 128, 4, 256, 2, 1)
_STEPS = (60, 240, 960, 16)  # to try in turn, in case the module needs many steps, or takes only few
_LONGEST_STRIDE = 4096
_MOST_GUESSES = 24
_FADED = 1e-25  # a gradient this small is about to underflow: what lies further away counts too, but does not show


class Rule(Record):
    """A `Rule` is all that `check` and a model file need to know of a module without running it."""

    input_width: int
    width: int
    window: Window | None  # none if it pools time away
    left: int | None  # steps of context; none if unbounded
    right: int | None
    parameters: int
    steps: int  # a length at which it works, and at twice that unless it is the only one
    only_these_steps: bool

    def shape(self, before: Shape) -> Shape:
        shape = before.with_width(self.width)
        if not before.has_time:
            return shape
        if self.window is None:
            return replace(shape.seeing_all(ahead=True), has_time=False)
        left, right = (math.inf if reach is None else reach * before.stride for reach in (self.left, self.right))
        return replace(shape.through(self.window), left=before.left + left, right=before.right + right)


def count_parameters(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters() if not nn.parameter.is_lazy(each))


def find_rule(make: Callable[[], nn.Module], width: int, only_steps: int | None) -> Rule:
    """Find the rule. `make` gives a fresh module each time, since a lazy one keeps the sizes of its first call."""
    module, steps = _working(make, width, only_steps)
    name, at = type(module).__name__, forward_of(module)
    if lazy := [key for key, each in module.named_parameters() if nn.parameter.is_lazy(each)]:
        raise failure(f"the lazy `{lazy[0]}` of `{name}` is never used, so it has no size", at, "use it or remove it")
    awakened(module)

    @cache
    def sizes(length: int) -> tuple[int | None, int]:
        """Return the steps, if time remains, and the channels."""
        with torch.no_grad():
            values, lengths = call(module, random_batch([length], width))
        if values.ndim == 2:
            return None, values.shape[1]
        outputs = values.shape[1] if lengths is None else int(lengths[0])
        if outputs > values.shape[1]:
            message = f"`{name}` turns {length:,} steps into {values.shape[1]:,}, but returns the length {outputs:,}"
            raise failure(message, at, "return the new lengths, or only the values")
        return outputs, values.shape[2]

    fixed = only_steps is not None
    if not fixed and not works(module, 1, 2 * steps, width):
        # It takes one length, or has a table of positions. Then half leaves the room that the experiments need.
        fixed = not works(module, 1, steps // 2, width)
        steps = steps if fixed else steps // 2
    outputs, channels = sizes(steps)
    if not fixed and (other := sizes(2 * steps)[1]) != channels:
        message = (
            f"the last axis of what `{name}` returns is {channels:,} for {steps} steps, but {other:,} for {2 * steps}"
        )
        raise failure(message, at, "channels come last: after a convolution, go back with `.transpose(1, 2)`")
    window: Window | None = None
    context: tuple[int | None, int | None] = None, None
    if outputs is not None and not (outputs == 1 and (fixed or sizes(2 * steps)[0] == 1)):
        window = (
            _window(1, steps, outputs) if fixed else _fit_window(lambda length: sizes(length)[0] or 0, steps, module)
        )
        context = _context(module, width, window, [steps] if fixed else [steps, 4 * steps, 16 * steps])
    return Rule(
        input_width=width,
        width=channels,
        window=window,
        left=context[0],
        right=context[1],
        parameters=count_parameters(module),
        steps=steps,
        only_these_steps=fixed,
    )


def works(module: nn.Module, batch: int, steps: int, width: int) -> bool:
    """Return whether `module` runs on a batch of these sizes."""
    return _fault(module, batch, steps, width) is None


def _fault(module: nn.Module, batch: int, steps: int, width: int) -> ModuleError | None:
    try:
        with torch.no_grad():
            call(module.eval(), random_batch([steps] * batch, width))
    except ModuleError as error:
        return error
    return None


def _working(make: Callable[[], nn.Module], width: int, only_steps: int | None) -> tuple[nn.Module, int]:
    """Return a module, and a length at which it works for any batch. Or else the first fault, with its likely cause."""
    module = make()
    is_lazy = any(map(nn.parameter.is_lazy, module.parameters()))
    numbers = list(dict.fromkeys(_numbers_in(module, width)))[:_MOST_GUESSES]
    lengths = [only_steps] if only_steps else [*_STEPS, *numbers]
    first = _fault(module, _BATCH, lengths[0], width)
    for steps in lengths:
        if is_lazy and first:
            module = make()
        if not first or works(module, _BATCH, steps, width):
            # `squeeze()` without an axis fails only on a batch of one.
            if first := _fault(module, 1, steps, width) or _fault(module, 2, steps, width):
                lengths = [steps]
                break
            return module, steps
    assert first
    working = (size for size in dict.fromkeys([*_USUAL_BATCHES, _BATCH, *numbers]) if size <= max(_USUAL_BATCHES))
    batch = next((size for size in working if works(module, size, lengths[0], width)), None)
    if batch is None:
        raise first
    [finding] = first.findings
    if works(module, batch + 1, lengths[0], width):
        cause, help = "other batch sizes work", "let it take any batch size, 1 included: give `squeeze` its axis"
    else:
        cause = f"it works at a batch size of {batch} only"
        help = "take the batch size from `values.shape[0]`: the last batch is smaller, and a prediction may be alone"
    raise failure(f"{finding.message}; {cause}", finding.at, help) from first


def _numbers_in(module: nn.Module, width: int) -> Iterator[int]:
    """Return sizes that the module may have been written for: its attributes, its literals, and its weights' inputs."""
    found = [*vars(module).values(), *getattr(getattr(module.forward, "__code__", None), "co_consts", ())]
    for parameter in module.parameters():
        if not nn.parameter.is_lazy(parameter) and parameter.ndim > 1:
            found += [parameter.shape[1], parameter.shape[1] // width]
    return (number for number in found if type(number) is int and 1 < number <= _LONGEST_STRIDE)


def _window(stride: int, steps: int, outputs: int) -> Window:
    """Return the window for which `steps` is the shortest input that gives `outputs`."""
    span = steps - (outputs - 1) * stride
    return Window(max(span, 1), stride, 0, max(1 - span, 0))


def _fit_window(outputs: Callable[[int], int], steps: int, module: nn.Module) -> Window:
    def next_rise(start: int) -> int:
        reach = 1
        while outputs(start + reach) <= outputs(start) and reach < _LONGEST_STRIDE:
            reach *= 2
        return start + bisect_left(range(start, start + reach), True, key=lambda n: outputs(n) > outputs(start))

    tried = [steps, steps + 1, steps + 2, steps + 7, 2 * steps - 1, 2 * steps]
    if outputs(2 * steps) > outputs(steps):
        rise = next_rise(steps)
        window = _window(next_rise(rise) - rise, rise, outputs(rise))
        if all(window.lengths(length) == outputs(length) for length in tried):
            return window
    pairs = ", ".join(f"{length} into {outputs(length)}" for length in (steps, steps + 1, 2 * steps))
    message = f"`{type(module).__name__}` turns steps so: {pairs}; no kernel, stride and padding do that"
    help = "give one step for every so many, as a convolution does, or pool to (batch, channels)"
    raise refusal(Code.LENGTH_MISMATCH, message, forward_of(module), help)


def _context(module: nn.Module, width: int, window: Window, lengths: list[int]) -> tuple[int | None, int | None]:
    """Return how far a step's gradient reaches to each side. A side that nears the end is tried again on more steps."""
    found: dict[int, int | None] = {}
    with suppress(ModuleError):  # such as past the end of a table of positions
        for length in lengths:
            step = window.lengths(length) // 2
            centre, gradient = step * window.stride, _gradient(module, width, length, step)
            if not (read := gradient.nonzero()[:, 0].tolist()):
                break
            for side, (edge, room) in enumerate(((read[0], -centre), (read[-1], length - 1 - centre))):
                if gradient[edge] < _FADED:
                    found.setdefault(side, None)
                elif abs(edge - centre) < 0.75 * abs(room):
                    found.setdefault(side, edge - centre if side else centre - edge)
            if len(found) == 2:
                break
    return found.get(0), found.get(1)


def _gradient(module: nn.Module, width: int, length: int, step: int) -> torch.Tensor:
    """Return (time,): how much each input step matters to the output at `step`."""
    given = random_batch([length] * 4, width)  # several, so that a maximum or a dead unit rarely hides a step in all
    values = given.values.requires_grad_()
    result = call(module, given)[0][:, step]
    backward(module, result)
    return torch.zeros(length) if values.grad is None else values.grad.abs().amax((0, 2))
