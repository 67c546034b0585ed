"""How far a run has come, and the learning rate there."""

import math
from dataclasses import dataclass

from seqwright.training.settings import Train


@dataclass(frozen=True)
class Schedule:
    settings: Train  # complete
    steps_per_epoch: int

    @property
    def steps(self) -> int | None:
        """The most that the budget allows; none if only the clock limits it."""
        limits = [self.settings.steps, self.settings.epochs and self.settings.epochs * self.steps_per_epoch]
        return min(filter(None, limits), default=None)

    def progress(self, steps: float, seconds: float) -> float:
        """The share of the budget that is spent."""
        minutes = self.settings.minutes
        return min(1.0, max(steps / (self.steps or math.inf), seconds / 60 / (minutes or math.inf)))

    def rate(self, step: int, seconds: float) -> float:
        """For the update after `step` earlier ones. It is taken mid-step, so neither the first nor the last is zero."""
        settings, middle = self.settings, step + 0.5
        assert settings.learning_rate
        progress = max(self.progress(middle, seconds), 1e-9)
        warm_at = settings.warmup if settings.warmup < 1 else progress * settings.warmup / middle
        if progress < warm_at:
            return settings.learning_rate * progress / warm_at
        decayed = (progress - warm_at) / max(1 - warm_at, 1e-9)
        factors = {
            "linear": 1 - decayed,
            "cosine": (1 + math.cos(math.pi * decayed)) / 2,
            "inverse_sqrt": math.sqrt(warm_at / progress if warm_at else 1 / (step + 1)),
            "none": 1.0,
        }
        return settings.learning_rate * factors[settings.decay]
