"""A dry run that has passed is remembered, for as long as nothing changes that could change its outcome."""

import hashlib
import platform
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seqwright.cache import recall, remember
from seqwright.data import Array, Stored
from seqwright.model.architecture import dump_states
from seqwright.model.custom_modules import has_modules
from seqwright.ops.devices import device_name
from seqwright.training import Plan

_KIND = "dry-runs"
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measurements:
    """`Measurements` are what a dry run has found. Sizes are in bytes."""

    seconds_per_step: float
    seconds_to_encode: float  # by frozen base models
    features_size: int  # of what those give
    run_size: int  # of the model, its snapshots and the checkpoints
    peak_memory: int
    enough_room: int  # for the batches; with less, the dry run might have failed


class DryRunCache:
    """This is the cache's entry for one plan on this machine. Failures are never kept, so each is found anew."""

    def __init__(self, plan: Plan) -> None:
        # A user's module may read any file, and a finding on `minutes` depends on the machine's load right now.
        is_repeatable = not has_modules(plan.spec.architecture) and not plan.settings.minutes
        self._plan, self._key = plan, [_surroundings(plan), _content(plan)] if is_repeatable else None

    def load(self, room: int) -> Measurements | None:
        """Return what the same dry run has measured, unless memory has become too short to rely on it."""
        found = self._key and recall(_KIND, self._key)
        return Measurements(**found) if found and found["enough_room"] <= room else None

    def save(self, measured: Measurements) -> None:
        """The entry lasts as long as the prepared data does, and our own code, which may change under one version."""
        if self._key:
            prepared = [each.metadata.path.with_suffix(".index") for each in _fields(self._plan) if each.metadata.path]
            remember(_KIND, self._key, asdict(measured), [*prepared, *_PACKAGE.rglob("*.py")])


def _surroundings(plan: Plan) -> list[Any]:
    packages = sorted(each.name for folder in sys.path for each in Path(folder).glob("*.dist-info"))  # with versions
    machine = [platform.node(), device_name(plan.settings.torch_device()), torch.get_num_threads()]
    return [str(_PACKAGE), sys.version, packages, machine, torch.are_deterministic_algorithms_enabled()]


def _content(plan: Plan) -> list[Any]:
    arrays = hashlib.sha256()
    for array in _arrays(plan):
        arrays.update(np.ascontiguousarray(array).data)
    places = [str(each.metadata.path) for each in _fields(plan)]
    return [plan.spec.config, dump_states(plan.spec.states), plan.digests, places, arrays.hexdigest()]


def _arrays(plan: Plan) -> Iterator[Array]:
    """Yield which examples are in view, the lexicon and language model, and the weights that the run starts with."""
    for field in _fields(plan):
        yield from (field.starts, field.lengths)
    for table in plan.spec.tables.values():
        yield from table.values()
    for weight in plan.first_weights.values():
        yield weight.detach().cpu().flatten().view(torch.uint8).numpy()


def _fields(plan: Plan) -> list[Stored]:
    return [*plan.train.fields.values(), *plan.dev.fields.values()]
