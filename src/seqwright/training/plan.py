"""Everything that a run needs, resolved: what `check` hands to the trainer."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from torch import Tensor

from seqwright.data import Split
from seqwright.data.batching import Batcher, Corpus
from seqwright.data.examples import Indices
from seqwright.data.lazy import narrowed
from seqwright.findings import Code, Key, refusal
from seqwright.model import Architecture, ModelSpec
from seqwright.model.lengths import front_steps
from seqwright.training.schedule import Schedule
from seqwright.training.settings import Train


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    settings: Train  # complete
    train: Split
    dev: Split
    batcher: Batcher
    schedule: Schedule
    run_dir: Path
    first_weights: Mapping[str, Tensor]  # those of `start_from`; else none
    written: Collection[Key]  # the keys that the config sets; all others are defaults

    @property
    def digests(self) -> dict[str, dict[str, str]]:
        return {"train": self.train.digests, "dev": self.dev.digests}

    @property
    def possible_lengths(self) -> int:
        """How many there are from the shortest training example's to the longest's."""
        return int(np.ptp(self.batcher.lengths)) + 1

    def updates(self, epoch: int) -> list[list[Indices]]:
        """The batches of each step of an epoch."""
        batches, together = self.batcher.shuffled(self.settings.seed, epoch), self.settings.accumulate
        return [batches[start : start + together] for start in range(0, len(batches), together)]


def weigh_corpora(train: Split, weights: Sequence[float] | None) -> list[Corpus]:
    """None without `weights`: each example then comes once an epoch."""
    if weights is None:
        return []
    if not (corpora := Corpus.weighted(train.places.corpus_sizes().tolist(), weights)):
        message = "no example is left of the corpora that have a weight"
        raise refusal(Code.NO_EXAMPLES, message, ("data", "weights"), "check their files, or give another a weight")
    return corpora


def plan_batches(
    architecture: Architecture, settings: Train, train: Split, corpora: Sequence[Corpus] = ()
) -> tuple[Batcher, Schedule]:
    """The schedule holds the settings with every default filled in."""
    steps = {name: narrowed(own) for name, own in front_steps(architecture, train).items()}
    numbers = sum(
        max(train[name].lengths.mean(), steps[name].mean() * input.shape().width)  # audio is largest as samples
        for name, input in architecture.inputs.items()
    )
    settings = settings.for_examples(len(train), numbers, architecture.output.default_selection())
    assert settings.batch_size
    limited = [steps[name] for name, field in architecture.fields.items() if field.unit == settings.batch_unit]
    costs = reduce(np.maximum, limited) if limited else None
    batcher = Batcher(list(steps.values()), settings.batch_size, costs, corpora)
    steps_per_epoch = math.ceil(len(batcher) / settings.accumulate)
    return batcher, Schedule(settings.for_epoch(steps_per_epoch), steps_per_epoch)
