"""A user's module comes from an import path, a class or an instance. Only `imported` runs code from a file."""

import copy
import hashlib
import importlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from torch import Tensor, nn
from torch.nn.parameter import UninitializedBuffer

from seqwright.findings import Code, Location, listed, refusal, suggestion
from seqwright.layers.user_module.calling import blamed, definition, failure

# An instance; or a class or a function that makes one, maybe as a `functools.partial` with its arguments.
Given = nn.Module | Callable[..., nn.Module]

# What torch's own layers call the width of their input.
WIDTH_PARAMETERS = ("in_channels", "in_features", "input_size")


def name_of(given: Given) -> str:
    maker = given.func if isinstance(given, partial) else given
    return getattr(maker, "__name__", type(maker).__name__)


def import_path(given: Given) -> tuple[str, Path | None] | None:
    """Return how another process finds this class or function, and the folder to look in; none if it cannot."""
    if isinstance(given, nn.Module | partial) or not hasattr(given, "__qualname__"):
        return None
    module = sys.modules.get(given.__module__)
    file = getattr(module, "__file__", None)
    if not file or given.__module__ == "__main__" or getattr(module, given.__qualname__, None) is not given:
        return None
    is_lone_file = "." not in given.__module__ and Path(file).name == f"{given.__module__}.py"
    return f"{given.__module__}:{given.__qualname__}", Path(file).parent if is_lone_file else None


def survives_json(arguments: Mapping[str, Any]) -> bool:
    try:
        return bool(json.loads(json.dumps(arguments, allow_nan=False)) == arguments)
    except (TypeError, ValueError):
        return False


def file_of(path: str, folder: Path) -> Path:
    """Return the file in `folder` that the import path would name."""
    module = path.rpartition(":")[0]
    return folder / (module if module.endswith(".py") else f"{module}.py")


def imported(path: str, folder: Path) -> Given:
    """Return what `FILE.py:NAME` or `MODULE:NAME` names. `folder` is searched before `sys.path`."""
    module_name, _, name = path.rpartition(":")
    folders = [folder, *map(Path, sys.path)] if module_name.endswith(".py") else [folder]
    file = next((file for each in folders if (file := file_of(path, each)).is_file()), None)
    if file is None and module_name.endswith(".py"):
        message = f"`{Location.of(file_of(path, folder))}` does not exist"
        raise refusal(Code.MISSING_FILE, message, ("import",), "correct the path; it is relative to the config")
    help = "it must import without an error, from beside the config or from `sys.path`"
    with (
        blamed(f"`{module_name}` cannot be imported", ("import",), help),
        _first_on_path(file.parent if file else folder),
    ):
        module = _run_file(file) if file else importlib.import_module(module_name)
    try:
        found: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, nn.Module)]
        raise failure(
            f"`{module_name}` has no `{name}`", ("import",), suggestion(name, known, "modules there")
        ) from None
    return cast(Given, found)


def _run_file(file: Path) -> ModuleType:
    """Run a file's code anew.

    Python's own caches go by name and time, so they would mistake another folder's file, or miss a quick edit.
    """
    source = file.read_bytes()
    name = f"{file.stem}_{hashlib.sha256(bytes(file) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _first_on_path(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def instantiate(given: Given, arguments: Mapping[str, Any], width: int) -> nn.Module:
    """Return a module of our own on the CPU: a copy of an instance, or a new one for inputs of `width` channels."""
    if isinstance(given, nn.Module):
        with blamed(
            f"this `{name_of(given)}` cannot be copied", (), "pass its class instead, or let it hold no open resource"
        ):
            return _copied(given).cpu()
    maker = given.func if isinstance(given, partial) else given
    help = (
        f"give its `arguments`; the input's width goes to a parameter with one of the names {listed(WIDTH_PARAMETERS)}"
    )
    with blamed(f"`{name_of(given)}` cannot be made", definition(maker), help):
        made = partial(given, **arguments)
        stated = inspect.signature(maker).bind_partial(*made.args, **made.keywords)
        offered = [name for name in WIDTH_PARAMETERS if name in stated.signature.parameters]
        module = made(**{name: width for name in offered if name not in stated.arguments})
    if not isinstance(module, nn.Module):
        message = f"`{name_of(given)}` gives a `{type(module).__name__}`, which is no `torch.nn.Module`"
        raise failure(message, definition(maker), "derive the class from `torch.nn.Module`")
    return module


def _copied(module: nn.Module) -> nn.Module:
    # `deepcopy` refuses a lazy buffer, and a tensor computed from parameters, such as `weight_norm` leaves behind.
    copies: dict[int, Any] = {
        id(each): UninitializedBuffer() for each in module.buffers() if nn.parameter.is_lazy(each)
    }
    for part in module.modules():
        computed = (each for each in vars(part).values() if isinstance(each, Tensor) and not each.is_leaf)
        copies |= {id(each): each.detach().clone() for each in computed}
    return copy.deepcopy(module, copies)
