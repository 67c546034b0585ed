"""A run's progress, as the user sees it and as its log keeps it."""

import json
import math
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from seqwright.files import reading
from seqwright.findings import Code, Finding, Location, counted
from seqwright.training.learner import Update
from seqwright.training.progress import Display
from seqwright.training.run_folder import RunFolder
from seqwright.training.state import TrainerState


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


# Such as ("dev", "loss") or ("layers", "x.0.conv", "update_ratio").
Tag = tuple[str, ...]


@dataclass
class Series:
    steps: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where undefined


@dataclass
class History:
    series: defaultdict[Tag, Series] = field(default_factory=lambda: defaultdict(Series))
    faults: list[Finding] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        """A last line that is still being written, or was cut off, is no fault."""
        history, damaged = cls(), []
        with reading(path) as file:
            for number, line in enumerate(file, 1):
                if line.strip() and not history._add(line) and line.endswith(b"\n"):
                    damaged.append(number)
        if damaged:
            message = f"this line is no record of a run; the report leaves out {counted(len(damaged), 'such line')}"
            help = "leave it as it is: a run that resumes counts on this file's size"
            history.faults.append(Finding("warning", Code.MALFORMED_LINE, message, Location.of(path, damaged[0]), help))
        return history

    def _add(self, line: bytes) -> bool:
        try:
            record = json.loads(line, parse_int=float)
        except ValueError:
            return False
        if not isinstance(record, dict) or not isinstance(step := record.get("step"), float) or not math.isfinite(step):
            return False
        for tag, value in numbers_in(record):
            series = self.series[tag]
            series.steps.append(step)
            series.values.append(value)
        return True

    def names(self, section: str) -> list[str]:
        """Those under `dev`, say, in the order of the log."""
        return list(dict.fromkeys(tag[1] for tag in self.series if tag[0] == section and len(tag) > 1))

    def last(self, *tag: str) -> float | None:
        value = values[-1] if (values := self.series.get(tag, Series()).values) else math.nan
        return value if math.isfinite(value) else None


def numbers_in(record: Mapping[str, Any], prefix: Tag = ()) -> Iterator[tuple[Tag, float]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from numbers_in(value, (*prefix, name))
        elif value is None or isinstance(value, float | int):
            yield (*prefix, name), math.nan if value is None else value
