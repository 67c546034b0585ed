"""What the user sees during a run: a progress bar on a terminal, plain lines elsewhere."""

import time
from collections.abc import Mapping
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 30


def duration(seconds: float) -> str:
    if (days := seconds / timedelta(days=1).total_seconds()) >= 2:
        return f"{days:,.0f} days"
    return f"{seconds:.0f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"


def listed_scores(metrics: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {number(value)}" for name, value in metrics.items())


class Display:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
        columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        disable = quiet or not self._console.is_terminal
        self._bar = Progress(*columns, console=self._console, transient=True, disable=disable, refresh_per_second=4)
        self._task = self._bar.add_task("", total=1.0)
        self._status = ""
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(line)
        self._last_line = time.monotonic()

    def step(self, step: int, epoch: float, loss: float, speed: float, progress: float, seconds_left: float) -> None:
        pace = f"{speed:,.0f} examples/s  {duration(seconds_left)} left"
        self._status = f"epoch {epoch:.1f}  step {step:,}  loss {number(loss)}  {pace}"
        self._bar.update(self._task, completed=progress, description=self._status)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.say(self._status)

    def evaluation(self, metrics: Mapping[str, float | None], is_best: bool) -> None:
        self.say(f"{self._status}  |  dev {listed_scores(metrics)}{'  (best)' * is_best}".lstrip(" |"))
