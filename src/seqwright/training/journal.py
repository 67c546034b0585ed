"""A run's progress, as the user sees it and as its log keeps it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from seqwright.training.display import Display
from seqwright.training.learner import Update
from seqwright.training.position import TrainerState
from seqwright.training.run_folder import RunFolder


@dataclass
class _Tally:
    """The steps since the last record in the log."""

    started: float = field(default_factory=time.monotonic)
    loss: float = 0.0
    weight: float = 0.0
    examples: int = 0

    def add(self, update: Update) -> None:
        self.loss, self.weight = self.loss + update.loss, self.weight + update.weight
        self.examples += update.examples

    @property
    def speed(self) -> float:
        return self.examples / max(time.monotonic() - self.started, 1e-9)


class MetricsLogger:
    def __init__(self, folder: RunFolder, display: Display, on_record: Callable[[dict[str, Any]], object]) -> None:
        self._on_record = on_record
        self._folder, self._display, self._schedule = folder, display, folder.plan.schedule
        self._tally = _Tally()

    def step(self, update: Update, position: TrainerState, rate: float, records: bool) -> None:
        tally, progress = self._tally, self._schedule.progress(position.step, position.seconds)
        tally.add(update)
        loss, seconds_left = tally.loss / tally.weight, position.seconds * (1 - progress) / max(progress, 1e-9)
        self._display.step(position.step, self._epoch(position), loss, tally.speed, progress, seconds_left)
        if records:
            train = {
                "loss": loss,
                "learning_rate": rate,
                "gradient_norm": update.gradient_norm,
                "examples_per_second": round(tally.speed, 1),
            }
            self.record(position, train=train, layers=update.layers or {})

    def record(self, position: TrainerState, **entries: Any) -> None:
        where = {"step": position.step, "epoch": self._epoch(position), "seconds": round(position.seconds, 2)}
        self._folder.record(where | entries)
        self._on_record(where | entries)
        self._tally = _Tally()

    def _epoch(self, position: TrainerState) -> float:
        return round(position.step / self._schedule.steps_per_epoch, 3)
