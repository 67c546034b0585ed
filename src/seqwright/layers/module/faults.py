"""From an exception in the user's code to a finding on the user's own line."""

import inspect
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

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
    """Where a class or a function begins; or the layer's own key, if it is not the user's or has no source."""
    function = getattr(code, "__init__", None) if isinstance(code, type) else code
    compiled = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if compiled is None or _lies_in(compiled.co_filename, _NEVER_THE_USERS):
        return ()
    return Location.of(compiled.co_filename, compiled.co_firstlineno)


def _users_line(error: BaseException) -> Location | None:
    """The innermost line outside any library, or else in a library that the user has named."""
    if isinstance(error, SyntaxError) and error.filename:
        return Location.of(error.filename, error.lineno)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_standard(frame.filename)]
    for foreign in (_NEVER_THE_USERS + _INSTALLED, _NEVER_THE_USERS):
        for frame in reversed(frames):
            if not _lies_in(frame.filename, foreign):
                return Location.of(frame.filename, frame.lineno)
    return None


def _is_standard(file: str) -> bool:
    """The standard library's folder may hold that of the installed packages."""
    return file.startswith("<frozen") or (_lies_in(file, (_STANDARD,)) and not _lies_in(file, _INSTALLED))


def _lies_in(file: str, folders: tuple[Path, ...]) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)
