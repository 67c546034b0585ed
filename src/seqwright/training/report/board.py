"""The run's log, mirrored as TensorBoard scalars."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqwright.findings import Findings, require_extra
from seqwright.training.metrics_log import numbers_in
from seqwright.training.settings import Train

_SUFFIX = ".seqwright"  # the folder may hold the user's events too
_SECONDS_BETWEEN_FLUSHES = 5


def check_tensorboard(settings: Train, findings: Findings) -> None:
    if settings.tensorboard:
        with findings.scope("train", "tensorboard"):
            require_extra("tensorboard", "a TensorBoard log", "tensorboard")


class Board:
    def __init__(self, folder: Path, log: Path, seconds: float) -> None:
        """The events are written anew from the `log`, which has lost the steps that a resumed run takes again."""
        from torch.utils.tensorboard import SummaryWriter

        for earlier in folder.glob(f"events.*{_SUFFIX}"):
            earlier.unlink()
        self._writer = SummaryWriter(folder, purge_step=0, flush_secs=_SECONDS_BETWEEN_FLUSHES, filename_suffix=_SUFFIX)
        self._clock_zero = time.time() - seconds
        self._last_steps: dict[str, int] = {}
        with log.open("rb") as lines:
            for line in lines:
                self.add(json.loads(line))

    def add(self, record: Mapping[str, Any]) -> None:
        step, sections = record["step"], {name: own for name, own in record.items() if isinstance(own, dict)}
        for tag, value in numbers_in(sections):
            # TensorBoard groups its charts by a name's first part.
            name = f"{tag[2]}/{tag[1]}" if tag[0] == "layers" else "/".join(tag)
            if self._last_steps.get(name) != step:
                self._writer.add_scalar(name, value, step, self._clock_zero + record["seconds"])
                self._last_steps[name] = step

    def close(self) -> None:
        self._writer.close()
