"""The ways in which the learning rate falls."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

from seqwright.settings import Choice, Count, OneOf, Positive, Settings


@dataclass(frozen=True)
class Moment:
    step: int  # earlier updates
    progress: float  # the share of the budget that is spent
    warm_at: float  # the share at which warm-up ends

    @property
    def past_warmup(self) -> float:
        """From 0 at the end of warm-up to 1 at the end of the budget."""
        return max(self.progress - self.warm_at, 0) / max(1 - self.warm_at, 1e-9)


class Decay(Choice):
    @abstractmethod
    def at(self, now: Moment) -> float: ...


class Linear(Decay):
    kind = "linear"

    def at(self, now: Moment) -> float:
        return 1 - now.past_warmup


class Cosine(Decay):
    kind = "cosine"

    def at(self, now: Moment) -> float:
        return (1 + math.cos(math.pi * now.past_warmup)) / 2


class QuarterCosine(Decay):
    kind = "quarter_cosine"

    def at(self, now: Moment) -> float:
        return math.cos(math.pi / 2 * now.progress)


class InverseSqrt(Decay):
    kind = "inverse_sqrt"

    def at(self, now: Moment) -> float:
        return math.sqrt(min(now.warm_at / now.progress, 1) if now.warm_at else 1 / (now.step + 1))


class Exponential(Decay):
    kind = "exponential"

    every: Count  # steps, in which the rate changes smoothly by `factor`
    factor: Positive

    def at(self, now: Moment) -> float:
        return math.exp(min(math.log(self.factor) * (now.step + 1) / self.every, 700))


class Constant(Decay):
    kind = "none"

    def at(self, now: Moment) -> float:
        return 1.0


AnyDecay = Annotated[Decay, OneOf("decay", [Linear, Cosine, QuarterCosine, InverseSqrt, Exponential, Constant])]


class Halving(Settings):
    """On top of any decay."""

    from_epoch: Count  # counted from 1
    every: Count | None = None  # epochs; without it, the rate is halved once

    def at(self, epoch: int) -> float:
        if epoch < self.from_epoch:
            return 1.0
        return 0.5 ** (1 + ((epoch - self.from_epoch) // self.every if self.every else 0))
