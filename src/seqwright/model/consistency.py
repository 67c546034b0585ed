"""Whether the parts of a model file belong together. Its checksum only shows that nothing has changed them since."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, Location, RefusedError, dotted, quoted, refusal
from seqwright.layers.tree import entering_shapes
from seqwright.model.network import Network
from seqwright.model.own_modules import has_modules
from seqwright.model.spec import ModelSpec

_MOST_VALUES = 1_000_000
_DEEPEST = 100
_LONGEST_WINDOW = 2**22  # steps
_SPARE_NUMBERS = 2**24  # for the tensors that no file holds, such as a filter bank
_LEAST_COST = 2**10  # of a tensor, in numbers, so that very many small ones count too
_MAKERS = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_MISFIT = "its weights do not fit its settings"


def damaged(path: Path, message: str) -> RefusedError:
    return refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "copy it again from where it was trained")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Our code relies on what `check` has made sure of. Whatever fails on a file's content, the file is at fault."""
    try:
        yield
    except RefusedError as refused:
        if refused.findings[0].code == Code.MISSING_PACKAGE:
            raise RefusedError([replace(refused.findings[0], at=Location.of(path))]) from None
        raise damaged(path, f"this file is damaged: {refused.findings[0].message}") from None
    except ValidationError as error:
        first = error.errors()[0]
        message = f"this version of seqwright cannot read this file's {quoted(dotted(first['loc']))}: {first['msg']}"
        raise refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "upgrade seqwright, or copy it again") from None
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{quoted(repr(error), 200)} arose from its content"
        raise damaged(path, f"this file is damaged: {reason}") from error


def require_modest(config: Any) -> None:
    level, count = [config], 0
    for _ in range(_DEEPEST):
        sections = (each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list))
        level = [item for section in sections for item in section]
        count += len(level)
    if level or count > _MOST_VALUES:
        raise ValueError(f"its settings nest deeper than {_DEEPEST} levels or have over {_MOST_VALUES:,} values")
    json.dumps(config, ensure_ascii=False).encode(errors="surrogateescape")  # JSON can spell what is no character


def require_agreement(spec: ModelSpec) -> None:
    """Raises `ValueError`. Nothing is built, and no code of the user's runs."""
    architecture = spec.architecture
    if "test" not in spec.config["data"]:
        raise ValueError("its `data` is incomplete")
    if architecture.windows(spec.data) and not all(field.by_rows for field in architecture.fields.values()):
        raise ValueError("it cuts windows from fields that have no rows")
    for name, field in architecture.fields.items():
        if not field.agrees_with(spec.states[name], architecture.inputs):
            raise ValueError(f"the settings of {quoted(name)} are incomplete, or do not go with what was fitted")
    architecture.output.check_tables(spec.states[OUTPUT], spec.tables)


def restored_network(spec: ModelSpec, weights: Mapping[str, Tensor], path: Path) -> Network:
    """The network with the `weights` of the file at `path`, at a cost in proportion to them."""
    architecture = spec.architecture
    # A weight that several fields share may first be made for each of them.
    room = _SPARE_NUMBERS + 2 * len(architecture.fields) * sum(_cost(each.shape) for each in weights.values())
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
        if has_modules(architecture):  # they are trusted, and have findings of their own
            network = Network(architecture, spec.states)
        else:
            with blaming(path), _Allowance(room):
                _require_shapes(spec)
                network = Network(architecture, spec.states)
    if not network.accepts(weights):
        raise damaged(path, f"this file is damaged: {_MISFIT}")
    network.load_weights(weights)
    return network.eval()


def require_numbers(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if tensor.is_complex() or tensor.isnan().any():
            raise ValueError(f"{quoted(name)} holds values that are no real numbers")


def _require_shapes(spec: ModelSpec) -> None:
    architecture = spec.architecture
    if architecture.output.attach(architecture.sources(), Findings()).model_dump() != architecture.output.model_dump():
        raise ValueError("the settings of its output do not go with its layers")
    # Padding takes memory that no weight accounts for.
    for name in architecture.encoded:
        shapes = architecture.shapes(name)
        inner = entering_shapes(architecture.layers(name), shapes[0]).values()
        for window in {window for shape in (*shapes, *inner) for window in shape.windows}:
            if max(window.span, window.stride, window.before, window.after) > _LONGEST_WINDOW:
                raise ValueError(f"a layer of {quoted(name)} spans, skips or pads over {_LONGEST_WINDOW:,} steps")


def _cost(shape: Sequence[int]) -> int:
    return max(math.prod(shape), _LEAST_COST)


class _Allowance(TorchFunctionMode):
    """Refuses a tensor before it is made. The meta device would do too, but its first use imports for seconds."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self._left = numbers

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if args and func in _MAKERS:
            self._left -= _cost(args[0] if isinstance(args[0], Sequence) else args)
            if self._left < 0:
                raise ValueError(_MISFIT)
        return func(*args, **(kwargs or {}))
