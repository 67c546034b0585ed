"""Everything that a run needs, resolved: what `check` hands to the trainer."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqwright.data import Split
from seqwright.data.batching import Batcher
from seqwright.data.examples import Indices
from seqwright.model import Architecture, Blueprint
from seqwright.model.lengths import front_steps
from seqwright.training.schedule import Schedule
from seqwright.training.settings import Train


@dataclass(frozen=True)
class Plan:
    blueprint: Blueprint
    settings: Train  # complete
    train: Split
    dev: Split
    batcher: Batcher
    schedule: Schedule
    run_dir: Path

    def updates(self, epoch: int) -> list[list[Indices]]:
        """The batches of each step of an epoch."""
        batches, together = self.batcher.shuffled(self.settings.seed, epoch), self.settings.accumulate
        return [batches[start : start + together] for start in range(0, len(batches), together)]


def plan_batches(architecture: Architecture, settings: Train, train: Split) -> tuple[Batcher, Schedule]:
    """The schedule holds the settings with every default filled in."""
    settings = settings.for_examples(len(train), architecture.output.default_selection())
    assert settings.batch_size
    steps = front_steps(architecture, train)
    counted = [steps[name] for name, field in architecture.fields.items() if field.unit == settings.batch_unit]
    costs = np.max(counted, axis=0) if counted else None
    batcher = Batcher(list(steps.values()), settings.batch_size, costs)
    steps_per_epoch = math.ceil(len(batcher) / settings.accumulate)
    return batcher, Schedule(settings.for_epoch(steps_per_epoch), steps_per_epoch)
