"""The dry run is the whole run in miniature, on a model of its own, so that what would fail at the end fails now."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from seqwright.cache import cache_folder
from seqwright.checks import memory
from seqwright.checks.dry_run_cache import DryRunCache, Measurements
from seqwright.data.examples import Indices
from seqwright.files import free_disk, writing
from seqwright.findings import Code, Location, in_bytes, refusal
from seqwright.inference import Model
from seqwright.inference.evaluation import evaluate_split, predict_split, score_split, too_long_at_once
from seqwright.inference.model import load_own
from seqwright.model import MODEL_FILE
from seqwright.model.length_checks import front_steps, long_enough
from seqwright.ops.devices import is_out_of_memory
from seqwright.ops.torch_state import forked_random_state
from seqwright.training import Plan
from seqwright.training.feature_cache import cost_of_caching, frozen_inputs, with_made_up_features
from seqwright.training.learner import Learner
from seqwright.training.run_folder import RunFolder

# Batches are timed at these ranks by size, a round at a time, until that has taken long enough to trust.
_ROUNDS = ((9, 3, 15), (1, 7, 13), (5, 11, 17))  # of 18
_SECONDS_OF_TIMING = 2  # a quarter of this will do once every round has had its turn
_SECONDS_OF_A_ROUND = 3  # after which it ends early; its first batch is a typical one
_EVALUATION_COST = 1 / 3  # of a training step on the same examples
_AMPLE = 2  # times the memory that a dry run has taken: with so much free, it would pass again


@dataclass(frozen=True)
class RunEstimate:
    """A `RunEstimate` says how long a run will take, and how much memory and disk."""

    steps_per_epoch: int
    steps: int
    epochs: float
    seconds_per_step: float
    seconds: float  # with a frozen base model's one pass, a forecast's refit, and the evaluations but for their search
    peak_memory: int  # bytes, on the device that trains
    cache_size: int  # bytes of prepared data
    free_disk: int  # bytes beside the cache


def dry_run_training(plan: Plan, cache_size: int) -> RunEstimate:
    """Rehearse the run, unless the cache has seen the same pass. Free memory and disk are looked at either way."""
    room, cache = memory.room_for_batches(plan), DryRunCache(plan)
    if not (measured := cache.load(room)):
        cache.save(measured := _rehearse(with_made_up_features(plan), room))
    _require_disk(plan, measured)

    with_evaluations = measured.seconds_per_step * (1 + _evaluation_share(plan))
    in_time = plan.settings.minutes and max(1, round(60 * plan.settings.minutes / with_evaluations))
    steps, per_epoch = int(min(filter(None, [plan.schedule.steps, in_time]))), plan.schedule.steps_per_epoch
    refitting = plan.settings.refit * steps * measured.seconds_per_step if plan.latest else 0  # at most
    return RunEstimate(
        steps_per_epoch=per_epoch,
        steps=steps,
        epochs=steps / per_epoch,
        seconds_per_step=measured.seconds_per_step,
        seconds=measured.seconds_to_encode + steps * with_evaluations + refitting,
        peak_memory=max(measured.peak_memory, memory.peak_memory(plan.settings.torch_device())),
        cache_size=cache_size + measured.features_size,
        free_disk=free_disk(cache_folder()),
    )


def _rehearse(plan: Plan, room: int) -> Measurements:
    """Take real steps on the costliest batches, time some more, and then evaluate, save, load and predict."""
    batches, counted = plan.batcher.shuffled(plan.settings.seed, 0), 0.0
    with forked_random_state(plan.settings.torch_device()), torch.enable_grad():
        learner = Learner(plan)
        for batch in (*memory.costliest(plan, batches), np.array([plan.batcher.lengths.argmin()])):
            with _in_memory(plan, batch, room):
                counted = max(counted, memory.require_room(learner, batch, room))
                learner.update([batch], 0, plan.schedule.rate(0, 0))
        seconds_per_step = _seconds_per_batch(learner, batches) * len(batches) / plan.schedule.steps_per_epoch
        model = Model(plan.spec, learner.network)
        seconds_to_encode, features_size = cost_of_caching(plan, model.network)
        _evaluate_longest(model, plan)
        run_size = _run_size(plan, _evaluate_save_and_predict(model, plan), learner)
    peak = memory.peak_memory(learner.device)
    enough_room = min(room, int(_AMPLE * max(counted, peak)))
    return Measurements(seconds_per_step, seconds_to_encode, features_size, run_size, peak, enough_room)


@contextmanager
def _in_memory(plan: Plan, batch: Indices, room: int) -> Iterator[None]:
    """Refuse a step that takes more memory than was counted for it."""
    try:
        with memory.capped():
            yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise memory.too_large(plan, batch, room, math.inf, len(batch) / 4) from None


def _seconds_per_batch(learner: Learner, batches: Sequence[Indices]) -> float:
    plan, sample = learner.plan, batches[:1000]  # they come in random order
    by_size = sorted(sample, key=lambda batch: memory.padded_steps(plan, batch))
    sizes = np.array([memory.padded_steps(plan, batch) for batch in by_size])
    paces: list[float] = []  # seconds for each padded step, a round at a time
    started = time.monotonic()
    for ranks in cycle(_ROUNDS):
        chosen, before = [rank * len(by_size) // 18 for rank in ranks], time.monotonic()
        steps = 0
        for index in chosen:
            learner.update([by_size[index]], 0, plan.schedule.rate(0, 0))
            steps += sizes[index]
            if time.monotonic() - before > _SECONDS_OF_A_ROUND:
                break
        paces.append((time.monotonic() - before) / steps)
        if time.monotonic() - started > _SECONDS_OF_TIMING / (1 if len(paces) < len(_ROUNDS) else 4):
            break
    return float(np.median(paces) * sizes.mean())


def _evaluation_share(plan: Plan) -> float:
    """Return the time of the evaluations as a share of that of the steps."""
    if not (every := plan.settings.evaluate_every):
        return 0
    return _EVALUATION_COST * len(plan.dev) / len(plan.train) * plan.schedule.steps_per_epoch / every


def _evaluate_longest(model: Model, plan: Plan) -> None:
    """Evaluate the longest dev example if it is longer than any in training, which limits may have cut short."""
    lengths = np.sum(list(front_steps(plan.spec.architecture, plan.dev).values()), 0)
    longest = plan.dev.take(lengths.argmax(keepdims=True))
    if lengths.max() <= plan.batcher.lengths.max() or too_long_at_once(plan.spec, longest):
        return
    try:
        with memory.capped():
            score_split(model.network, plan.spec, longest, only="loss")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message = f"this dev example, of {lengths.max():,} steps in all, does not fit in memory"
        raise refusal(Code.OUT_OF_MEMORY, message, longest.places[0], "shorten it, or remove it") from None


def _evaluate_save_and_predict(model: Model, plan: Plan) -> int:
    """Evaluate, save, load and predict, and return the size of the model's file.

    This takes the two shortest dev examples, as an untrained search runs to its limit.
    """
    architecture = plan.spec.architecture
    usable = np.flatnonzero(long_enough(architecture, plan.dev))
    sample = plan.dev.take(usable[np.argsort(plan.dev[next(iter(architecture.given_fields))].lengths[usable])[:2]])
    evaluate_split(model.network, plan.spec, sample)
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, MODEL_FILE))
        size, loaded = Path(folder, MODEL_FILE).stat().st_size, load_own(folder, plan.spec)
    predict_split(loaded.to(model.network.device).network, loaded.spec, sample)
    return size


def _run_size(plan: Plan, model_size: int, learner: Learner) -> int:
    """Return the bytes of the model, its snapshots and three checkpoints: the last two, and one being written."""
    fixed = sum(tensor.nbytes for tensor in learner.network.fixed_weights().values())
    checkpoint = model_size - fixed + sum(tensor.nbytes for tensor in learner.optimizer_tensors().values())
    return model_size * (1 + max(plan.settings.keep_snapshots, plan.settings.average_last)) + 3 * checkpoint


def _require_disk(plan: Plan, measured: Measurements) -> None:
    if (size := measured.features_size) > (free := free_disk(cache_folder())):
        message = f"the base model's features take {in_bytes(size)}, but the cache's disk has {in_bytes(free)} free"
        help = f"set SEQWRIGHT_CACHE to a folder on a larger disk, or free some space for `{cache_folder()}`"
        raise refusal(Code.OUT_OF_DISK, message, ("inputs", frozen_inputs(plan)[0], "base_model"), help)
    if (size := measured.run_size) > (free := free_disk(plan.run_dir) + RunFolder(plan).size()):
        message = f"the run's model and checkpoints take {in_bytes(size)}, but its disk has {in_bytes(free)} free"
        raise refusal(Code.OUT_OF_DISK, message, Location.of(plan.run_dir), "free some space, or set another `run_dir`")
