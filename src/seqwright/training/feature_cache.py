"""A frozen base model encodes each example once, into the cache. Training then reads those features."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from seqwright.cache import Manifest, cached
from seqwright.data import Array, Examples, Split, Stored
from seqwright.data.examples import Indices
from seqwright.data.memmap import Dense
from seqwright.inference.evaluation import too_long_at_once
from seqwright.model import Network
from seqwright.model.length_checks import long_enough
from seqwright.training.fine_tuning import picks_cpu_bfloat16
from seqwright.training.plan import Plan

_STEPS_PER_BATCH = 600  # padded; more is no faster on a CPU
_EXAMPLES_SORTED = 64  # at a time, by length
_HALF = np.float16  # the rounding is far below what dropout does, and halves the disk
_LARGEST = float(np.finfo(_HALF).max)

# It hears of the examples that have been encoded so far, and of their number in all.
Progress = Callable[[int, int], None]


def frozen_inputs(plan: Plan) -> list[str]:
    return [name for name, base in plan.spec.architecture.bases.items() if base.is_cached]


def with_cached_features(plan: Plan, progress: Progress = lambda done, total: None) -> Plan:
    """Return the plan with the features of its frozen base models, which are computed unless the cache has them."""
    if not (names := frozen_inputs(plan)):
        return plan
    network = _frozen_network(plan)
    splits, done, total = {"train": plan.train, "dev": plan.dev}, 0, len(names) * (len(plan.train) + len(plan.dev))

    def counted(arrays: Iterator[Array]) -> Iterator[Array]:
        nonlocal done
        for array in arrays:
            progress(done := done + 1, total)
            yield array

    for name in names:
        module, base = network.module_of(name), plan.spec.architecture.bases[name]
        weights = hashlib.sha256()
        for tensor in module.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy())
        for role, split in (("train", plan.train), ("dev", plan.dev)):
            stored, in_bfloat16 = split[name], role == "train" and _may_round(plan)

            def write(
                folder: Path, split: Split = split, name: str = name, in_bfloat16: bool = in_bfloat16
            ) -> Manifest:
                arrays = counted(_features(plan, network.module_of(name), name, split, in_bfloat16))
                Stored.pack(arrays, Examples(range(len(split)), split[name].places), None, folder / "features")
                return Manifest([], [])

            views = hashlib.sha256(stored.starts.astype(np.int64).tobytes() + stored.lengths.tobytes()).hexdigest()
            settings = base.model_dump(mode="json", exclude={"name"})
            left_out = np.flatnonzero(_steps(plan, name, split) == 0).tolist()  # this depends on the training data
            key = [stored.digest, views, weights.hexdigest(), settings, in_bfloat16, *left_out]
            features = cached("data", key, write, lambda folder, _: Stored.open(folder / "features"))
            splits[role] = Split({**splits[role].fields, name: replace(stored, features=features)})
    return replace(plan, **splits)  # type: ignore[arg-type]


def with_made_up_features(plan: Plan) -> Plan:
    """Return the plan with noise in place of the cached features, for a dry run that costs what a real step does."""
    splits = {"train": plan.train, "dev": plan.dev}
    for name in frozen_inputs(plan):
        shape = plan.spec.architecture.inputs[name].shape()
        for role, split in splits.items():
            steps = _steps(plan, name, split)
            noise = np.random.default_rng(0).standard_normal((steps.max(initial=0), shape.width), np.float32)
            features = replace(
                split[name], values=Dense(noise.astype(_HALF)), starts=np.zeros_like(steps), lengths=steps
            )
            splits[role] = Split({**split.fields, name: replace(split[name], features=features)})
    return replace(plan, **splits)  # type: ignore[arg-type]


def cost_of_caching(plan: Plan, network: Network) -> tuple[float, int]:
    """Return about the seconds and the bytes that the features take, from a trial on a few examples."""
    seconds, size = 0.0, 0
    for name in frozen_inputs(plan):
        shape, lengths = plan.spec.architecture.inputs[name].shape(), plan.train[name].lengths
        size += sum(int(_steps(plan, name, each).sum()) for each in (plan.train, plan.dev)) * shape.width * 2
        around = np.argsort(lengths, kind="stable")[len(lengths) // 2 :]
        trial = around[: 1 + np.searchsorted(_steps(plan, name, plan.train)[around].cumsum(), _STEPS_PER_BATCH // 2)]
        for split, in_bfloat16 in ((plan.train, _may_round(plan)), (plan.dev, False)):
            for _ in range(2):  # the first call also sets up the kernels
                started = time.monotonic()
                _encoded(network.module_of(name), plan.train[name].take(trial), in_bfloat16)
            seconds += (time.monotonic() - started) * split[name].lengths.sum() / lengths[trial].sum()
    return seconds, size


def _frozen_network(plan: Plan) -> Network:
    network = Network(plan.spec.architecture, plan.spec.states)
    network.load_weights(plan.first_weights)
    return network.to(plan.settings.torch_device()).eval()


def _may_round(plan: Plan) -> bool:
    """Tell whether the training data's features are computed in bfloat16. Those of dev never are."""
    return picks_cpu_bfloat16(plan.settings) or plan.settings.in_bfloat16()


def _steps(plan: Plan, name: str, split: Split) -> Indices:
    """Count the features of each example. One that the network never takes whole has none."""
    steps = plan.spec.architecture.inputs[name].shape().lengths(split[name].lengths)
    steps = steps * long_enough(plan.spec.architecture, split)
    steps[too_long_at_once(plan.spec, split) if split is plan.dev else []] = 0
    return np.asarray(steps, np.int64)


def _features(plan: Plan, module: nn.Module, name: str, split: Split, in_bfloat16: bool) -> Iterator[Array]:
    steps, width = _steps(plan, name, split), plan.spec.architecture.inputs[name].shape().width
    for start in range(0, len(split), _EXAMPLES_SORTED):
        indices = np.arange(start, min(start + _EXAMPLES_SORTED, len(split)))
        pending = [each for each in indices[np.argsort(-split[name].lengths[indices], kind="stable")] if steps[each]]
        found: dict[int, Array] = {}
        while pending:
            count = max(1, _STEPS_PER_BATCH // max(int(steps[pending[0]]), 16))
            batch, pending = np.array(pending[:count]), pending[count:]
            found.update(zip(batch.tolist(), _encoded(module, split[name].take(batch), in_bfloat16), strict=True))
        yield from (found.get(index, np.zeros((0, width), _HALF)) for index in indices.tolist())


@torch.no_grad()
def _encoded(module: nn.Module, examples: Stored, in_bfloat16: bool) -> list[Array]:
    device = next(module.parameters()).device
    with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
        encoded = module(examples.padded().to(device))
    values = encoded.values.float().clamp(-_LARGEST, _LARGEST).cpu().numpy().astype(_HALF)
    return [rows[:length] for rows, length in zip(values, encoded.lengths.tolist(), strict=True)]
