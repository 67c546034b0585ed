"""The user's module is called and held to its contract here. An exception becomes a finding on the user's own line."""

import inspect
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, Key, Location, RefusedError, refusal

CONTRACT = (
    "`forward(values, lengths)` gets (batch, time, channels) and (batch,), "
    "and returns (batch, time, channels), that and its lengths, or (batch, channels)"
)

_NEVER_THE_USERS = Path(__file__).parents[2], Path(torch.__file__).parent
_INSTALLED = tuple(Path(sysconfig.get_path(name)) for name in ("purelib", "platlib"))
_STANDARD = Path(sysconfig.get_path("stdlib"))


class ModuleError(RefusedError):
    """The user's code has raised, or has broken its contract."""


def failure(message: str, at: Location | Key, help: str) -> ModuleError:
    """Return the error for a module that has failed."""
    return ModuleError(refusal(Code.MODULE_FAILED, message, at, help).findings)


@contextmanager
def blamed(what: str, otherwise: Location | Key, help: str) -> Iterator[None]:
    """Turn whatever the block raises into a finding that begins with `what`."""
    try:
        yield
    except (RefusedError, MemoryError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:  # a script may exit when it is imported
        text = error.msg if isinstance(error, SyntaxError) else next(iter(str(error).splitlines()), "")
        message = f"{what}: {type(error).__name__}" + (f": {text}" if text else "")
        raise failure(message, _users_line(error) or otherwise, help) from error


def definition(code: Any) -> Location | Key:
    """Return where a class or a function begins; or the layer's own key, if it is not the user's or has no source."""
    function = getattr(code, "__init__", None) if isinstance(code, type) else code
    compiled = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if compiled is None or _lies_in(compiled.co_filename, _NEVER_THE_USERS):
        return ()
    return Location.of(compiled.co_filename, compiled.co_firstlineno)


def _users_line(error: BaseException) -> Location | None:
    """Return the innermost line outside any library, or else in a library that the user has named."""
    if isinstance(error, SyntaxError) and error.filename:
        return Location.of(error.filename, error.lineno)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_standard(frame.filename)]
    for foreign in (_NEVER_THE_USERS + _INSTALLED, _NEVER_THE_USERS):
        for frame in reversed(frames):
            if not _lies_in(frame.filename, foreign):
                return Location.of(frame.filename, frame.lineno)
    return None


def _is_standard(file: str) -> bool:
    """Return whether `file` is the standard library's, whose folder may hold that of the installed packages."""
    return file.startswith("<frozen") or (_lies_in(file, (_STANDARD,)) and not _lies_in(file, _INSTALLED))


def _lies_in(file: str, folders: tuple[Path, ...]) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)


def call(module: nn.Module, given: Sequences) -> tuple[Tensor, Tensor | None]:
    """Return the values, with or without time, and the lengths if the module returns any."""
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
    """Take the gradient of a random mix of `result`: a plain sum may be constant, as after a norm."""
    if result.requires_grad:
        help = "write `x = x + y` for `x += y`, and drop `inplace=True`, where a gradient needs the old value"
        with blamed(f"the gradient of `{type(module).__name__}` fails", forward_of(module), help):
            (result * torch.randn_like(result)).sum().backward()


def forward_of(module: nn.Module) -> Location | Key:
    """Return where the module's `forward` is defined."""
    return definition(type(module).forward)


def random_batch(lengths: Sequence[int], width: int) -> Sequences:
    """Return random sequences of these `lengths`."""
    values = torch.randn(len(lengths), max(lengths), width)
    return Sequences(values, torch.tensor(lengths)).with_masked(values)


@contextmanager
def experiment() -> Iterator[None]:
    """Use real tensors and the same random numbers, whatever the caller has set, and leave its generator as it is."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


def awakened(module: nn.Module) -> nn.Module:
    """Return `module` with noise for weights that start at zero, which would hide what the module does once trained."""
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
