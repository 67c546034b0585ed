"""Calling the user's module, and holding what it returns to the contract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Key, Location
from seqwright.layers.module.faults import CONTRACT, blamed, definition, failure


def call(module: nn.Module, given: Sequences) -> tuple[Tensor, Tensor | None]:
    """The values, with or without time, and the lengths if the module returns any."""
    # Copies, because the module may work in place on what a skip still needs.
    values, lengths = given.values.clone(), given.lengths.clone()
    if torch.compiler.is_compiling():  # sizes are symbols, and to print one would fix it
        return _parts(module(values, lengths))
    name, shape = type(module).__name__, tuple(values.shape)
    with blamed(f"`{name}` fails on values of {shape}", forward_of(module), CONTRACT):
        result = module(values, lengths)
    values, returned_lengths = _parts(result)
    if not isinstance(values, Tensor) or not values.is_floating_point() or values.ndim not in (2, 3):
        fault = _described(values)
    elif len(values) != shape[0] or not values.numel():
        fault = f"{tuple(values.shape)}, which is not a result for each of the examples"
    elif returned_lengths is not None and not _are_lengths(returned_lengths, shape[0]):
        fault = f"{_described(returned_lengths)} in the place of the lengths"
    else:
        return values, returned_lengths
    raise failure(f"for values of {shape}, `{name}` returns {fault}", forward_of(module), CONTRACT)


def backward(module: nn.Module, result: Tensor) -> None:
    """The gradient of a random mix of `result`: a plain sum may be constant, as after a norm."""
    if result.requires_grad:
        help = "write `x = x + y` for `x += y`, and drop `inplace=True`, where a gradient needs the old value"
        with blamed(f"the gradient of `{type(module).__name__}` fails", forward_of(module), help):
            (result * torch.randn_like(result)).sum().backward()


def forward_of(module: nn.Module) -> Location | Key:
    return definition(type(module).forward)


def random_batch(lengths: Sequence[int], width: int) -> Sequences:
    values = torch.randn(len(lengths), max(lengths), width)
    return Sequences(values, torch.tensor(lengths)).with_masked(values)


@contextmanager
def experiment() -> Iterator[None]:
    """Real tensors and the same random numbers, whatever the caller has set; the caller's generator stays as it is."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


def awakened(module: nn.Module) -> nn.Module:
    """With noise for weights that start at zero, which would hide what the module does once trained."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.requires_grad and not parameter.any():
                parameter.normal_(0, 0.1)
    return module


def _parts(result: Any) -> tuple[Any, Any]:
    return (result[0], result[1]) if isinstance(result, tuple | list) and len(result) == 2 else (result, None)


def _are_lengths(lengths: Any, batch: int) -> bool:
    return isinstance(lengths, Tensor) and lengths.shape == (batch,)


def _described(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of {tuple(value.shape)}"
    return "nothing" if value is None else f"a `{type(value).__name__}`"
