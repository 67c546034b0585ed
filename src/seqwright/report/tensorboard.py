"""A callback mirrors the run's log as TensorBoard scalars."""

import json
import time
from collections.abc import Mapping
from typing import Any

from seqwright.findings import Findings, require_extra
from seqwright.model.run_file_names import TENSORBOARD
from seqwright.report.reporter import BestEffortCallback
from seqwright.training.callbacks import TrainingResult
from seqwright.training.metrics_log import numbers_in
from seqwright.training.settings import Train
from seqwright.training.trainer import Trainer

_SUFFIX = ".seqwright"  # the folder may hold the user's events too
_SECONDS_BETWEEN_FLUSHES = 5


def check_tensorboard(settings: Train, findings: Findings) -> None:
    """Report a missing extra, if `train` asks for TensorBoard."""
    if settings.tensorboard:
        with findings.scope("train", "tensorboard"):
            require_extra("tensorboard", "a TensorBoard log", "tensorboard")


class TensorBoardLogger(BestEffortCallback):
    """The `TensorBoardLogger` writes each number of the run's log as a scalar."""

    def __init__(self) -> None:
        self._writer: Any = None
        self._last_steps: dict[str, int] = {}

    def on_train_begin(self, trainer: Trainer) -> None:
        """Write the events anew from the log, which has lost the steps that a resumed run takes again."""
        self._folder, self._clock_zero = trainer.folder.path / TENSORBOARD, time.time() - trainer.state.seconds
        with self.best_effort(trainer, self._folder):
            from torch.utils.tensorboard import SummaryWriter

            for earlier in self._folder.glob(f"events.*{_SUFFIX}"):
                earlier.unlink()
            self._writer = SummaryWriter(
                self._folder, purge_step=0, flush_secs=_SECONDS_BETWEEN_FLUSHES, filename_suffix=_SUFFIX
            )
            with trainer.folder.log.open("rb") as lines:
                for line in lines:
                    self._add(json.loads(line))

    def on_log(self, trainer: Trainer, record: dict[str, Any]) -> None:
        if not self.has_failed:
            with self.best_effort(trainer, self._folder):
                self._add(record)

    def on_train_end(self, trainer: Trainer, result: TrainingResult) -> None:
        self._close(trainer)

    def on_exception(self, trainer: Trainer, error: BaseException) -> None:
        self._close(trainer)

    def _close(self, trainer: Trainer) -> None:
        if self._writer:
            with self.best_effort(trainer, self._folder):
                self._writer.close()

    def _add(self, record: Mapping[str, Any]) -> None:
        step, sections = record["step"], {name: own for name, own in record.items() if isinstance(own, dict)}
        for tag, value in numbers_in(sections):
            # TensorBoard groups its charts by a name's first part.
            name = f"{tag[2]}/{tag[1]}" if tag[0] == "layers" else "/".join(tag)
            if self._last_steps.get(name) != step:
                self._writer.add_scalar(name, value, step, self._clock_zero + record["seconds"])
                self._last_steps[name] = step
