"""The learning rate follows a schedule: a warm-up, and then one of these decays."""

import math
from abc import abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import model_validator

from seqwright.settings import Choice, Count, NonNegative, OneOf, Positive, Role, Settings, Whole, invalid

if TYPE_CHECKING:
    from seqwright.training.settings import Train


@dataclass(frozen=True)
class Moment:
    """A `Moment` says how far a run has come, for a decay to read."""

    step: int  # earlier updates, by the schedule's clock
    progress: float  # the share of the budget that is spent
    warm_at: float  # the share at which warm-up ends

    @property
    def past_warmup(self) -> float:
        """Return a share that goes from 0 at the end of warm-up to 1 at the end of the budget."""
        return max(self.progress - self.warm_at, 0) / max(1 - self.warm_at, 1e-9)


class Decay(Choice):
    """A `Decay` is a way in which the learning rate falls from its peak."""

    default_role = Role.TRAINING

    @abstractmethod
    def at(self, now: Moment) -> float:
        """Return the share of the peak rate."""


class Linear(Decay):
    """The rate falls in a line to 0, over the budget that the warm-up leaves."""

    kind = "linear"

    def at(self, now: Moment) -> float:
        return 1 - now.past_warmup


class Cosine(Decay):
    """The rate falls along half a cosine wave: over the budget that the warm-up leaves, or over `steps`."""

    kind = "cosine"

    steps: Count | None = None
    """The length of the fall. By default, the budget that the warm-up leaves."""
    after: Whole = 0
    """The step at which the fall starts. It needs `steps`."""
    floor: NonNegative = 0.0
    """The share of the peak that the rate falls to."""
    rebounds: bool = False
    """Follow the wave on past `steps`, instead of staying at the floor. It needs `steps`."""

    @model_validator(mode="after")
    def _has_steps(self) -> Self:
        if not self.steps and (self.after or self.rebounds):
            raise invalid("`after` and `rebounds` need `steps`", "add `steps`, the length of the fall")
        return self

    def at(self, now: Moment) -> float:
        if now.progress < now.warm_at:
            return 1.0
        phase = max(now.step - self.after, 0) / self.steps if self.steps else now.past_warmup
        height = (1 + math.cos(math.pi * (phase if self.rebounds else min(phase, 1)))) / 2
        return self.floor + (1 - self.floor) * height


class QuarterCosine(Decay):
    """The rate is the peak times `cos(π/2 * the share of the budget that is spent)`."""

    kind = "quarter_cosine"

    def at(self, now: Moment) -> float:
        return math.cos(math.pi / 2 * now.progress)


class InverseSqrt(Decay):
    """The rate is the peak times `sqrt(warmup / s)` after `s` steps, as in the Transformer paper; with no warm-up,
    `1 / sqrt(s + 1)`."""

    kind = "inverse_sqrt"

    def at(self, now: Moment) -> float:
        return math.sqrt(min(now.warm_at / now.progress, 1) if now.warm_at else 1 / (now.step + 1))


class Exponential(Decay):
    """The rate is the peak times `factor ** ((s + 1 - after) / every)` after `s` steps."""

    kind = "exponential"

    every: Positive
    """The steps in which the rate changes by `factor`."""
    factor: Positive
    """What the rate is multiplied by in `every` steps."""
    after: NonNegative = 0
    """Steps before the decay starts."""
    staircase: bool = False
    """Change the rate once in `every` steps, instead of a little at each."""

    def at(self, now: Moment) -> float:
        periods = max(now.step + 1 - self.after, 0) / self.every
        return math.exp(min(math.log(self.factor) * (math.floor(periods) if self.staircase else periods), 700))


class InverseTime(Decay):
    """The rate is the peak divided by `1 + growth * s / every` after `s` steps."""

    kind = "inverse_time"

    every: Positive
    """The steps in which the divisor grows by `growth`."""
    growth: NonNegative = 1.0
    """What is added to the divisor in `every` steps."""
    staircase: bool = False
    """Change the rate once in `every` steps, instead of a little at each."""

    def at(self, now: Moment) -> float:
        return 1 / (1 + self.growth * (now.step // self.every if self.staircase else now.step / self.every))


class Polynomial(Decay):
    """The rate falls from the peak to `floor` as `(1 - s / steps) ** power` after `s` steps."""

    kind = "polynomial"

    steps: Count
    """The length of the fall."""
    power: Positive = 1.0
    """With 1 the rate falls in a line, and with more it falls faster at first."""
    floor: NonNegative = 0.0
    """The share of the peak that the rate falls to."""
    cycles: bool = False
    """Each time that the rate reaches the floor, lengthen the fall by `steps`."""

    def at(self, now: Moment) -> float:
        length = self.steps * (max(math.ceil(now.step / self.steps), 1) if self.cycles else 1)
        return self.floor + (1 - self.floor) * math.pow(max(1 - now.step / length, 0), self.power)


class Piecewise(Decay):
    """The rate is the peak times a factor that changes at given steps, as in `{after: [1000], factors: [1, 0.1]}`."""

    kind = "piecewise"

    after: list[Count]
    """The numbers of steps after which the next factor holds, in rising order."""
    factors: list[NonNegative]
    """Shares of the peak: one for the start, and one for each number in `after`."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.after != sorted(set(self.after)):
            raise invalid("the steps in `after` do not rise", "list them in rising order", key=("after",))
        if len(self.factors) != len(self.after) + 1:
            help = "give one for the start, and one for each number in `after`"
            raise invalid(f"expected {len(self.after) + 1} factors, not {len(self.factors)}", help, key=("factors",))
        return self

    def at(self, now: Moment) -> float:
        return self.factors[bisect_right(self.after, now.step)]


class Constant(Decay):
    """The rate stays at its peak."""

    kind = "none"

    def at(self, now: Moment) -> float:
        return 1.0


AnyDecay = Annotated[
    Decay,
    OneOf(
        "decay", [Linear, Cosine, QuarterCosine, InverseSqrt, Exponential, InverseTime, Polynomial, Piecewise, Constant]
    ),
]


class Clock(Settings):
    """The clock says how warm-up and decay count steps."""

    default_role = Role.TRAINING

    delay: Whole = 0
    """Steps for which the schedule is held at its start."""
    every: Count = 1
    """After that, the schedule moves on by one step in so many."""
    offset: NonNegative = 0.5
    """Warm-up, `inverse_sqrt` and shares of the budget are read at the step plus this. In mid-step, neither the first
    rate nor the last is zero; the Transformer paper's schedule has 1."""

    def ticks(self, step: int) -> int:
        return max(step - self.delay, 0) // self.every


class Halving(Settings):
    """The rate is halved in certain epochs, on top of any decay."""

    default_role = Role.TRAINING

    from_epoch: Count
    """The first epoch with half the rate, counted from 1."""
    every: Count | None = None
    """Halve it again after every so many epochs. By default it is halved once."""

    def at(self, epoch: int) -> float:
        if epoch < self.from_epoch:
            return 1.0
        return 0.5 ** (1 + ((epoch - self.from_epoch) // self.every if self.every else 0))


@dataclass(frozen=True)
class Schedule:
    """A `Schedule` knows how far a run has come, and the learning rate there."""

    settings: "Train"  # complete
    steps_per_epoch: int

    @property
    def steps(self) -> int | None:
        """Return the most steps that the budget allows, or none if only the clock limits it."""
        limits = [self.settings.steps, self.settings.epochs and self.settings.epochs * self.steps_per_epoch]
        return min(filter(None, limits), default=None)

    def progress(self, steps: float, seconds: float) -> float:
        """Return the share of the budget that is spent."""
        minutes = self.settings.minutes
        return min(1.0, max(steps / (self.steps or math.inf), seconds / 60 / (minutes or math.inf)))

    def warm_at(self, steps: float, seconds: float) -> float:
        """Return the share of the budget at which warm-up ends, as it looks after so many `steps` and `seconds`."""
        warmup = self.settings.warmup
        return warmup if warmup < 1 else (self.progress(steps, seconds) or 1e-30) * (warmup / steps)

    def rate(self, step: int, seconds: float) -> float:
        """Return the learning rate for the update after `step` earlier ones."""
        settings, ticks = self.settings, self.settings.clock.ticks(step)
        assert settings.learning_rate
        position = max(ticks + settings.clock.offset, 1e-30)
        progress = self.progress(position, seconds) or 1e-30
        warm_at = self.warm_at(position, seconds)
        warmed = min(progress / warm_at, 1) if warm_at else 1
        rate = settings.warmup_from + (settings.learning_rate - settings.warmup_from) * warmed
        halved = settings.halve.at(step // self.steps_per_epoch + 1) if settings.halve else 1
        return max(rate * settings.decay.at(Moment(ticks, progress, warm_at)) * halved, settings.min_learning_rate)
