"""A run's `metrics.jsonl` is written here, and read back as one series for each thing that it records."""

import json
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from seqwright.files import reading, writing
from seqwright.findings import Code, Finding, Location, counted
from seqwright.training.callbacks import Callback
from seqwright.training.trainer import Trainer

# Such as ("dev", "loss") or ("layers", "x.0.conv", "update_ratio").
Tag = tuple[str, ...]


class MetricsLogger(Callback):
    """The `MetricsLogger` appends each record to the run's `metrics.jsonl`."""

    def on_log(self, trainer: Trainer, record: dict[str, Any]) -> None:
        with writing(trainer.folder.log), trainer.folder.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


@dataclass
class Series:
    """A `Series` holds the values of one logged number, each with its step."""

    steps: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where undefined


@dataclass
class History:
    """A `History` holds a run's log by tag, and the findings on its damaged lines."""

    series: defaultdict[Tag, Series] = field(default_factory=lambda: defaultdict(Series))
    faults: list[Finding] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a log. A last line that is still being written, or was cut off, is no fault."""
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
        """Return the names under a section such as `dev`, in the order of the log."""
        return list(dict.fromkeys(tag[1] for tag in self.series if tag[0] == section and len(tag) > 1))

    def last(self, *tag: str) -> float | None:
        value = values[-1] if (values := self.series.get(tag, Series()).values) else math.nan
        return value if math.isfinite(value) else None


def numbers_in(record: Mapping[str, Any], prefix: Tag = ()) -> Iterator[tuple[Tag, float]]:
    """Yield each number of a record with its tag. An undefined one is NaN."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from numbers_in(value, (*prefix, name))
        elif value is None or isinstance(value, float | int):
            yield (*prefix, name), math.nan if value is None else value
