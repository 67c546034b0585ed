"""Weights are averaged in three ways: as a moving average, over a run's snapshots, and over model files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from seqwright.files import writing
from seqwright.findings import Code, Location, dotted, listed, refusal
from seqwright.inference.model import Model
from seqwright.model import Network
from seqwright.model.file import SavedModel, model_file, read_without_code, write_model_file
from seqwright.model.run_file_names import SNAPSHOTS
from seqwright.ops.torch_state import standard_torch_state
from seqwright.training.plan import Plan

MOVING_AVERAGE = "moving_average/"


@contextmanager
def standing_in(network: Network, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Let `network` have `weights` for the length of the block."""
    live = network.weights()
    if all(weights[name] is tensor for name, tensor in live.items()):
        yield
        return
    live = {name: tensor.detach().clone() for name, tensor in live.items()}
    try:
        network.load_weights(weights)
        yield
    finally:
        network.load_weights(live)


class MovingAverage:
    """A `MovingAverage` follows a network's weights. With a `decay` of 0 it is the live weights themselves."""

    def __init__(self, network: Network, decay: float, saved: Mapping[str, Tensor]) -> None:
        self._network, self._decay, fixed = network, decay, network.fixed_weights()
        self._means = {
            name: saved.get(MOVING_AVERAGE + name, tensor).detach().to(tensor.device, copy=True)
            for name, tensor in network.weights().items()
            if decay and tensor.is_floating_point() and name not in fixed
        }

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Take in the weights after so many `steps`. It forgets faster at first, to lose the random start."""
        if self._means:
            live, decay = self._network.weights(), min(self._decay, (1 + steps) / (10 + steps))
            torch._foreach_lerp_(list(self._means.values()), [live[name] for name in self._means], 1 - decay)

    def weights(self) -> dict[str, Tensor]:
        return self._network.weights() | self._means

    def tensors(self) -> dict[str, Tensor]:
        """Return what a checkpoint keeps of it."""
        return {MOVING_AVERAGE + name: tensor for name, tensor in self._means.items()}


@standard_torch_state()
def average_models(paths: Sequence[str | os.PathLike[str]], trust_code: bool = False) -> Model:
    """Return the last of the model files or runs at `paths`, with the mean of all their weights."""
    if not paths:
        raise ValueError("name at least one model")
    model = Model.load(paths[-1], trust_code=trust_code)
    states = {name: state.without_bookkeeping() for name, state in model.spec.states.items()}

    def weights(path: str | os.PathLike[str]) -> Mapping[str, Tensor]:
        contents = read_without_code(file := model_file(path))
        changed = contents.spec.network_changes(model.spec.architecture)
        if changed or not model.network.accepts(contents.weights):
            other = "network"
        elif {name: state.without_bookkeeping() for name, state in contents.spec.states.items()} != states:
            other = "vocabulary, scaling or set of classes"
        else:
            return contents.weights
        message = f"this model has another {other} than `{Location.of(model_file(paths[-1]))}`"
        message += f"; changed: {listed(map(dotted, changed), 5)}" if changed else ""
        raise refusal(Code.CHECKPOINT_MISMATCH, message, Location.of(file), "average the snapshots of one run")

    model.network.load_weights(mean_weights(map(weights, paths)))
    return model


def mean_weights(models: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Average one model at a time, in float64, so that a weight which all share is kept. Counts are the last's."""
    sums: dict[str, Tensor] = {}
    for count, weights in enumerate(models, 1):  # noqa: B007
        sums = {name: sums.get(name, 0) + tensor.double() for name, tensor in weights.items()}
    return {
        name: (sums[name] / count).to(last.dtype) if last.is_floating_point() else last
        for name, last in weights.items()
    }


def snapshot_files(run_dir: Path) -> list[Path]:
    """Return the snapshots of a run, oldest first."""
    return list(_by_step(run_dir / SNAPSHOTS).values())


def _by_step(folder: Path) -> dict[int, Path]:
    named = ((re.fullmatch(r"step-([0-9]+)", path.stem), path) for path in folder.glob("step-*.safetensors"))
    return dict(sorted((int(match[1]), path) for match, path in named if match))


class Snapshots:
    """`Snapshots` are models from along a run, of which the latest few are kept."""

    def __init__(self, plan: Plan) -> None:
        self._spec, self._folder = plan.spec, plan.run_dir / SNAPSHOTS
        self._kept = max(plan.settings.keep_snapshots, plan.settings.average_last)

    def steps(self) -> list[int]:
        return list(_by_step(self._folder))

    def take(self, step: int, weights: Mapping[str, Tensor]) -> None:
        if self._kept and step not in self.steps():
            write_model_file(self._folder / f"step-{step}.safetensors", SavedModel(self._spec, weights, {}))

    def prune(self, step: int) -> None:
        """Remove the oldest, and those after the checkpoint at `step`, whose steps will be taken again."""
        files = _by_step(self._folder)
        kept = [own for own in files if own <= step][-self._kept :]  # all, for a run that takes no more
        for own in files.keys() - kept:
            with writing(files[own]):
                files[own].unlink()

    def mean(self, steps: Iterable[int]) -> dict[str, Tensor]:
        files = _by_step(self._folder)
        return mean_weights(read_without_code(files[step]).weights for step in steps)
