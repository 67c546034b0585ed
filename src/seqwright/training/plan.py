"""`check` hands the trainer a `Plan`: the data, the batches and the schedule, with every default resolved."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from seqwright.data import OUTPUT, Split
from seqwright.data.batching import Batcher, Corpus
from seqwright.data.examples import Indices
from seqwright.data.lazy import Mapped, narrowed
from seqwright.findings import Code, Findings, Key, Severity, counted, refusal
from seqwright.model import Architecture, ModelSpec
from seqwright.model.length_checks import front_steps
from seqwright.training import fine_tuning
from seqwright.training.schedule import Schedule
from seqwright.training.settings import Train

_USUAL_EMBEDDING = 128
_EVALUATIONS_OF_A_FORECAST = 6  # its windows overlap, so an epoch is no useful measure


@dataclass(frozen=True)
class Plan:
    """A `Plan` holds everything that a run needs."""

    spec: ModelSpec
    settings: Train  # complete
    train: Split
    dev: Split
    batcher: Batcher
    schedule: Schedule
    run_dir: Path
    first_weights: Mapping[str, Tensor]  # those of `start_from`, of base models and of word vectors
    written: Collection[Key]  # the keys that the config sets; all others are defaults
    latest: Split | None = None  # of a forecast, the windows of the training and the dev data together

    @property
    def digests(self) -> dict[str, dict[str, str]]:
        return {"train": self.train.digests, "dev": self.dev.digests}

    @property
    def possible_lengths(self) -> int:
        """Count the lengths from the shortest training example's to the longest's."""
        return int(np.ptp(self.batcher.lengths)) + 1

    def updates(self, epoch: int) -> Sequence[Sequence[Indices]]:
        """Return the batches of each step of an epoch."""
        batches, together = self.batcher.shuffled(self.settings.seed, epoch), self.settings.accumulate
        return Mapped(lambda start: batches[start : start + together], range(0, len(batches), together))


class StepBatches:
    """`StepBatches` gives the batches of any step of a run, and shuffles each epoch only once."""

    def __init__(self, plan: Plan) -> None:
        self._per_epoch, self._epoch = plan.schedule.steps_per_epoch, lru_cache(1)(plan.updates)

    def __getitem__(self, step: int) -> Sequence[Indices]:
        epoch, index = divmod(step, self._per_epoch)
        return self._epoch(epoch)[index]


def weigh_corpora(train: Split, weights: Sequence[float] | None) -> list[Corpus]:
    """Return the corpora to draw from. There are none without `weights`, as each example then comes once an epoch."""
    if weights is None:
        return []
    if not (corpora := Corpus.weighted(train.places.corpus_sizes().tolist(), weights)):
        message = "no example is left of the corpora that have a weight"
        raise refusal(Code.NO_EXAMPLES, message, ("data", "weights"), "check their files, or give another a weight")
    return corpora


def plan_batches(
    architecture: Architecture, settings: Train, train: Split, corpora: Sequence[Corpus] = ()
) -> tuple[Batcher, Schedule]:
    """Return the batcher and the schedule, which holds the settings with every default filled in."""
    steps = {name: narrowed(own) for name, own in front_steps(architecture, train).items()}
    numbers = sum(
        max(train[name].lengths.mean(), steps[name].mean() * input.shape().width)  # audio is largest as samples
        for name, input in architecture.inputs.items()
    )
    numbers = numbers or (1 + steps[OUTPUT].mean()) * _USUAL_EMBEDDING  # of a language model
    evaluations = None
    if forecast := architecture.window_forecast:
        settings, evaluations = settings.suggested(forecast.training_defaults(len(train))), _EVALUATIONS_OF_A_FORECAST
        # Short windows are those from the start of a series. Batches by length would set them apart from the rest.
        steps = {name: np.full_like(own, own.max()) for name, own in steps.items()}
    settings = settings.for_examples(len(train), numbers, architecture.output.metric_set().select_by)
    assert settings.batch_size
    limited = [steps[name] for name, field in architecture.fields.items() if field.unit == settings.batch_unit]
    costs = reduce(np.maximum, limited) if limited else None
    batcher = Batcher(list(steps.values()), settings.batch_size, costs, corpora)
    steps_per_epoch = math.ceil(len(batcher) / settings.accumulate)
    if architecture.bases and not forecast:
        settings = settings.suggested({"steps": fine_tuning.usual_steps(architecture, steps_per_epoch)})
    if architecture.bases:
        evaluations = fine_tuning.usual_evaluations(architecture)
    return batcher, Schedule(settings.for_epoch(steps_per_epoch, evaluations), steps_per_epoch)


_WORRYING_SHARE = 0.1
_FAR = 30  # times outside all lengths, a limit is nearer to them in another unit


def within_limits(architecture: Architecture, settings: Train, train: Split, findings: Findings) -> NDArray[np.bool_]:
    """Return which examples the limits on lengths leave, and report the others."""
    kept = np.ones(len(train), np.bool_)
    for name, limits in settings.lengths.items():
        step = float(architecture.step_duration(name))
        lengths, unit = train[name].lengths * step, "" if step == 1 else " s"
        lengths.round(9, out=lengths)
        for key, limit in (("min", limits.min), ("max", limits.max or math.inf)):
            outside = lengths < limit if key == "min" else lengths > limit
            if not (outside & kept).any():
                continue
            kept &= ~outside
            first = int(outside.argmax())
            message = (
                f"this limit of {limit:g}{unit} leaves out {outside.sum():,} of "
                f"{counted(len(train), 'training example')}, such as {train[name].places[first]}, of length "
                f"{lengths[first]:.4g}{unit}; the lengths of `{name}` run from {lengths.min():.4g} to "
                f"{lengths.max():.4g}{unit}"
            )
            help = "move or remove the limit to train on them"
            if unit and not lengths.min() / _FAR < limit < lengths.max() * _FAR:
                help = (
                    "it may be off by a factor of 1,000: `lengths` counts seconds, and wav2letter's flags milliseconds"
                )
            share = outside.mean()
            severity: Severity = "error" if not kept.any() else "warning" if share > _WORRYING_SHARE else "note"
            findings.add(severity, Code.LEFT_OUT, message, ("train", "lengths", name, key), help)
    return kept
