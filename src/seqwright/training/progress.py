"""A run shows its progress as a bar on a terminal, and as plain lines elsewhere."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TextColumn

from seqwright.findings import duration, number, safe_console
from seqwright.training.callbacks import Callback, StepResult
from seqwright.training.state import Scores

if TYPE_CHECKING:
    from seqwright.training.trainer import Trainer

_SECONDS_BETWEEN_LINES = 30


def listed_scores(metrics: Mapping[str, float | None]) -> str:
    """Write metrics on one line, each after its name."""
    return "  ".join(f"{name} {number(value)}" for name, value in metrics.items())


@contextmanager
def encoding_progress(quiet: bool) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that shows how many examples a frozen base model has encoded, and of how many."""
    console, started = safe_console(stderr=True), time.monotonic()
    printed_at, columns = -math.inf, (BarColumn(bar_width=20), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=console, transient=True, disable=quiet or not console.is_terminal)
    task = bar.add_task("")

    def show(done: int, total: int) -> None:
        nonlocal printed_at
        left = f", {duration((time.monotonic() - started) * (total - done) / done)} left" * (done > total / 20)
        status = f"running the base model once, into the cache: {done:,} of {total:,} examples{left}"
        bar.update(task, completed=done, total=total, description=status)
        if not bar.disable:
            bar.start()
        elif not quiet and time.monotonic() - printed_at > _SECONDS_BETWEEN_LINES:
            console.print(status, soft_wrap=True)
            printed_at = time.monotonic()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


class ProgressBar(Callback):
    """The `ProgressBar` shows the pace, the dev scores and the trainer's messages on standard error."""

    def __init__(self) -> None:
        self._console = safe_console(stderr=True)
        columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        disable = not self._console.is_terminal
        self._bar = Progress(*columns, console=self._console, transient=True, disable=disable, refresh_per_second=4)
        self._task = self._bar.add_task("", total=1.0)
        self._status = ""
        self._printed_at = time.monotonic()

    def on_train_begin(self, trainer: "Trainer") -> None:
        if not self._bar.disable:
            self._bar.start()

    def on_step_end(self, trainer: "Trainer", step: StepResult) -> None:
        state = trainer.state
        progress = trainer.plan.schedule.progress(state.step, state.seconds)
        seconds_left = state.seconds * (1 - progress) / max(progress, 1e-9)
        pace = f"{step.examples_per_second:,.0f} examples/s  {duration(seconds_left)} left"
        self._status = f"epoch {trainer.epoch:.1f}  step {state.step:,}  loss {number(step.mean_loss)}  {pace}"
        self._bar.update(self._task, completed=progress, description=self._status)
        if self._bar.disable and time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES:
            self.on_message(trainer, self._status)

    def on_evaluate(self, trainer: "Trainer", scores: Scores, is_best: bool) -> None:
        line = f"dev {listed_scores(scores.shown)}"
        if is_best and not trainer.evaluator.keeps_last:
            line += "  (best)"
        self.on_message(trainer, f"{self._status}  |  {line}" if self._status else line)

    def on_message(self, trainer: "Trainer", message: str) -> None:
        self._console.print(message, soft_wrap=True)
        self._printed_at = time.monotonic()

    def on_loop_end(self, trainer: "Trainer") -> None:
        if not self._bar.disable:
            self._bar.stop()

    def on_exception(self, trainer: "Trainer", error: BaseException) -> None:
        self.on_loop_end(trainer)
