"""These experiments show what a user's module must not do, though it runs."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, Findings, Severity, listed
from seqwright.layers.base import Bounds
from seqwright.layers.user_module.calling import ModuleError, backward, call, definition, forward_of, random_batch
from seqwright.layers.user_module.probe import Rule, works

_TOLERANCE = 1e-3  # of the largest result; rounding stays far below it
_ROUNDING = 1e-6  # likewise
_EXAMPLES_TO_COMPARE, _SIZES_TO_COMPARE = 8, (1, 10, 1000)  # a threshold or a dead unit may hide small values
_TRAINING_PASSES = 8  # a module may leave out a part at random


def check_conduct(module: nn.Module, rule: Rule, findings: Findings, *, data_has_padding: bool) -> None:
    """Report each such fault. `module` is used up: its statistics and gradients change."""
    name, at = type(module).__name__, forward_of(module)
    if _is_constant(module.eval(), rule):
        message = f"what `{name}` gives does not depend on its input, so nothing can be learnt through it"
        help = "look for a softmax or a norm over an axis of size 1, or a sum over what a softmax has just normalised"
        findings.add("error", Code.CONSTANT_OUTPUT, message, at, help)
        return
    if _mixes_examples(module, rule):
        message = f"in evaluation, what `{name}` gives for one example changes with the others in its batch"
        help = "look for a reshape where a permute is meant, a missing `batch_first=True`, or a statistic over axis 0"
        findings.add("error", Code.MIXES_EXAMPLES, message, at, help)
    elif not rule.only_these_steps and _depends_on_padding(module, rule):
        severity: Severity = "error" if data_has_padding else "note"
        message = f"what `{name}` gives for an example changes with the padding after it" + (
            "" if data_has_padding else "; the training examples are all equally long, but others may not be"
        )
        help = (
            "use `lengths`: mask a softmax, a mean or attention over time, pack the input of a backward LSTM, "
            "and set the padding to zero before each convolution"
        )
        findings.add(severity, Code.DEPENDS_ON_PADDING, message, at, help)
    if unused := _without_gradient(module, rule):
        message = f"no gradient reaches {listed(unused, 8)} of `{name}`, so training would leave that as it starts"
        help = "use it in `forward` without `detach` or `no_grad`, remove it, or freeze it by `requires_grad_(False)`"
        findings.add("warning", Code.NO_GRADIENT, message, at, help)
    if hidden := list(_unregistered(module)):
        message = f"`{name}` keeps weights in the plain {listed(hidden)}, where they are neither trained nor saved"
        help = "use `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`"
        findings.add("warning", Code.NO_GRADIENT, message, definition(type(module)), help)


def takes_time_for_channels(module: nn.Module, rule: Rule) -> bool:
    """Return whether it reads time as channels. With as many steps as channels, that fails nowhere."""
    is_square = rule.only_these_steps and rule.steps == rule.input_width
    return is_square and works(module, 2, rule.steps, rule.input_width + 1)


def bounds_of(module: nn.Module, rule: Rule) -> Bounds | None:
    """Return the bounds of a module that ends in a softmax or its logarithm. No other bound shows in a few results."""
    results = _results(module.eval(), random_batch([rule.steps] * 3, rule.input_width))
    for bounds, shares in (((0.0, 1.0), results), ((-math.inf, 0.0), results.exp())):
        if (shares >= 0).all() and not _differ(shares.sum(-1), torch.ones_like(shares[..., 0])):
            return bounds
    return None


@torch.no_grad()
def _results(module: nn.Module, given: Sequences) -> Tensor:
    with torch.random.fork_rng(devices=[]):  # the same draws each time, should it draw any in evaluation
        return call(module, given)[0]


def _differ(first: Tensor, second: Tensor, tolerance: float = _TOLERANCE) -> bool:
    scale = float(first.nan_to_num(0, 0, 0).abs().max())
    return first.shape != second.shape or not torch.allclose(first, second, 0, tolerance * scale, equal_nan=True)


def _is_constant(module: nn.Module, rule: Rule) -> bool:
    """Return whether inputs of other values, levels and sizes all give the same results."""
    given = random_batch([rule.steps] * _EXAMPLES_TO_COMPARE, rule.input_width)
    usual = _results(module, given)
    for size in _SIZES_TO_COMPARE:
        values = size * (torch.randn_like(given.values) + torch.randn_like(given.values[:, :1]))
        try:
            if _differ(usual, _results(module, given.with_values(values)), _ROUNDING):
                return False
        except ModuleError:  # to refuse such values, it must have read them
            return False
    return True


def _mixes_examples(module: nn.Module, rule: Rule) -> bool:
    """Return whether an example's result changes with its neighbours, on either side of it."""
    given = random_batch([rule.steps] * 3, rule.input_width)
    others = 1 + 2 * torch.randn_like(given.values)
    others[1] = given.values[1]
    return _differ(_results(module, given)[1], _results(module, given.with_values(others))[1])


def _depends_on_padding(module: nn.Module, rule: Rule) -> bool:
    for length in (rule.steps, rule.steps + 1):  # with a stride, only some lengths have a window across their end
        given = random_batch([length, 2 * rule.steps], rule.input_width)
        alone = _results(module, Sequences(given.values[:1, :length], given.lengths[:1]))[0]
        real = slice(rule.window and rule.window.lengths(length))
        if _differ(alone[real], _results(module, given)[0, real]):
            return True
    return False


def _without_gradient(module: nn.Module, rule: Rule) -> list[str]:
    """Return the parameters that no gradient reaches.

    A gradient of zero is no fault: that of a bias before a norm is one.
    """
    module.train().zero_grad()
    unused: list[str] = []
    for _ in range(_TRAINING_PASSES):
        given = random_batch([rule.steps] * 4, rule.input_width)
        given.values.requires_grad_()  # as after any layer with weights
        backward(module, call(module, given)[0])
        unused = [name for name, each in module.named_parameters() if each.requires_grad and each.grad is None]
        if not unused:
            break
    return unused


def _unregistered(module: nn.Module) -> Iterator[str]:
    known = set(module.parameters())
    for prefix, part in module.named_modules():
        for name, held in vars(part).items():
            items = held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ()
            weights = (item.parameters() if isinstance(item, nn.Module) else [item] for item in items)
            if any(isinstance(each, nn.Parameter) and each not in known for some in weights for each in some):
                yield f"{prefix}.{name}".lstrip(".")
