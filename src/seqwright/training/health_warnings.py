"""A callback looks for signs that a run is going wrong although it goes on. It never changes the run."""

import statistics
import time
import weakref

import numpy as np
import torch

from seqwright.data import OUTPUT, Split
from seqwright.data.examples import Indices
from seqwright.data.field import Augments
from seqwright.findings import Code, Finding, Key, Location, Severity, duration, number
from seqwright.inference.evaluation import predict_split, score_split
from seqwright.model import Network
from seqwright.model.length_checks import long_enough
from seqwright.outputs.capabilities import Previewable, WritesText
from seqwright.training.callbacks import Callback, StepResult
from seqwright.training.plan import Plan
from seqwright.training.state import TrainerState
from seqwright.training.trainer import Trainer

_WINDOW = 10  # steps, whose median loss counts: single spikes pass
_WINDOWS_TO_DIVERGE = 3
_WORSE_THAN_GUESSING = 1.2  # times the untrained loss
_STEPS_FOR_LOSS = 4000  # of the examples on which two networks are compared
# CTC gives blanks for a while in any run. So the output is looked at only so many steps after the warm-up, or after
# such a share of the budget, and not in a trial run.
_STEPS_TO_LOOK, _SHARE_TO_LOOK, _FEWEST_STEPS_TO_LOOK = 3000, 0.5, 100
_EXAMPLES_TO_SEARCH, _EXAMPLES_TO_LOOK_AT = 16, 200
_FEWEST_SECONDS = 10


class Monitor(Callback):
    """The `Monitor` warns, once each, of a diverging loss, a constant output, and time that is not spent learning."""

    def on_train_begin(self, trainer: Trainer) -> None:
        self._plan, self._network = trainer.plan, trainer.learner.network
        self._trainer = weakref.proxy(trainer)  # a cycle would keep the optimizer's memory after the run
        self._reported: set[Code] = set()
        self._untrained = self._lowest = self._untrained_loss(trainer.state.step)
        self._losses: list[float] = []
        self._high_windows = 0
        self._has_checked_output = False
        self._loading = self._evaluating = 0.0  # seconds
        self._started = time.monotonic()
        self._step_ended: float | None = None
        self._first_step = trainer.state.step

    def on_step_begin(self, trainer: Trainer) -> None:
        if self._step_ended is not None:
            self._evaluating += time.monotonic() - self._step_ended

    def on_step_end(self, trainer: Trainer, step: StepResult) -> None:
        state, update = trainer.state, step.update
        self._loading += update.loading_seconds
        self._losses.append(update.loss / update.weight)
        if len(self._losses) == _WINDOW:
            self._check_loss(statistics.median(self._losses), state.step, step.learning_rate)
            self._losses.clear()
            self._check_time(state.step - self._first_step)
        if not self._has_checked_output and state.step >= _FEWEST_STEPS_TO_LOOK and self._is_long_after_warm_up(state):
            self._has_checked_output = True
            self._check_output(state.step)
        self._step_ended = time.monotonic()

    def _untrained_loss(self, step: int) -> float:
        """Return the training loss of untrained weights, and warn if a restored model's is well above it."""
        plan = self._plan
        if step and (warning := worse_than_guessing(plan, self._network, step)):
            self._trainer.warn(warning)
        if step or plan.settings.start_from:
            return _guessing_loss(plan, self._network.device)
        return _sample_loss(plan, self._network)

    def _check_loss(self, level: float, step: int, rate: float) -> None:
        """Warn once the loss has doubled, and has also given back half of all that was gained."""
        is_high = level > max(2 * self._lowest, (self._lowest + self._untrained) / 2, 0.01)
        self._high_windows, self._lowest = (self._high_windows + 1) * is_high, min(self._lowest, level)
        if self._high_windows == _WINDOWS_TO_DIVERGE:
            message = (
                f"by step {step:,} the loss has risen from {number(self._lowest)} to {number(level)}, and has been "
                f"that high for {_WINDOW * _WINDOWS_TO_DIVERGE} steps; untrained weights have {number(self._untrained)}"
            )
            lower = min(rate / 3, self._plan.settings.optimizer.advised_rate())
            help = f"the rate is now {rate:.3g}: start again with `learning_rate: {lower:.2g}`, or with a larger batch"
            self._report("warning", Code.DIVERGING, message, ("train", "learning_rate"), help)

    def _is_long_after_warm_up(self, state: TrainerState) -> bool:
        schedule = self._plan.schedule
        progress = schedule.progress(state.step, state.seconds)
        since = progress - schedule.warm_at(state.step, state.seconds)
        return since >= _SHARE_TO_LOOK or since * state.step >= _STEPS_TO_LOOK * progress

    def _check_output(self, step: int) -> None:
        output, plan = self._plan.spec.architecture.output, self._plan
        if not isinstance(output, Previewable):
            return
        sample = dev_sample(plan, _EXAMPLES_TO_SEARCH if isinstance(output, WritesText) else _EXAMPLES_TO_LOOK_AT)
        with torch.random.fork_rng(devices=[]):
            values = [each.value for each in predict_split(self._network, plan.spec.without_tables(), sample)]
        if same := output.sameness(values, output.true_values(sample[OUTPUT], plan.spec.states[OUTPUT])):
            examples = f"{len(sample):,} different dev examples"
            message = f"at step {step:,}, long after the warm-up, the answer to {examples} is {same}"
            help = (
                "try a tenth or ten times the `learning_rate`; check that the inputs hold what the target needs, "
                "and that the model can learn a few examples by heart"
            )
            self._report("warning", Code.CONSTANT_OUTPUT, message, ("train", "learning_rate"), help)

    def _check_time(self, steps: int) -> None:
        if (total := time.monotonic() - self._started) < _FEWEST_SECONDS:
            return
        loading, evaluating = self._loading / total, self._evaluating / total
        # A run that resumes just before an evaluation has not yet done the steps that pay for it.
        if loading > 0.5 or (evaluating > 0.5 and steps >= (self._plan.settings.evaluate_every or 0)):
            message = (
                f"of {duration(total)} on `{self._network.device}`, {loading:.0%} went into loading batches, "
                f"{evaluating:.0%} into evaluating and saving, and {1 - loading - evaluating:.0%} into learning"
            )
            self._report("note", Code.SLOW_RUN, message, *self._speed_help(evaluating))

    def _speed_help(self, evaluating: float) -> tuple[Key, str]:
        settings, fields = self._plan.settings, self._plan.spec.architecture.fields
        if evaluating > 0.5 and settings.evaluate_every:
            every = settings.evaluate_every * round(9 * evaluating / max(1 - evaluating, 0.001))  # for a tenth
            return ("train", "evaluate_every"), f"set `evaluate_every: {every}`, or use less dev data"
        if evaluating > 0.5:
            return ("train", "evaluate_minutes"), "raise `evaluate_minutes`, or use less dev data"
        if varied := [name for name, field in fields.items() if isinstance(field, Augments) and field.varies()]:
            return ("data", "train"), f"`{varied[0]}` is sampled or perturbed anew for each batch: try without that"
        return ("data", "train"), "set SEQWRIGHT_CACHE to a folder on a fast local disk"

    def _report(self, severity: Severity, code: Code, message: str, at: Location | Key, help: str) -> None:
        if code not in self._reported:
            self._reported.add(code)
            self._trainer.warn(Finding(severity, code, message, at, help))


def worse_than_guessing(plan: Plan, restored: Network, step: int) -> Finding | None:
    """Warn if the network that was `restored` from a checkpoint has a loss well above that of untrained weights."""
    loss, untrained = _sample_loss(plan, restored), _guessing_loss(plan, restored.device)
    if loss <= max(_WORSE_THAN_GUESSING * untrained, 0.01):
        return None
    message = (
        f"the model restored from step {step:,} has a training loss of {number(loss)}, "
        f"where untrained weights have {number(untrained)}"
    )
    help = "it has diverged, or learnt from other data: pass `--restart`, perhaps with a lower `learning_rate`"
    return Finding("warning", Code.WORSE_THAN_GUESSING, message, Location.of(plan.run_dir), help)


def _guessing_loss(plan: Plan, device: torch.device) -> float:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = Network(plan.spec.architecture, plan.spec.states)
        network.load_weights(
            {name: plan.first_weights[name] for name in network.base_weights().keys() & plan.first_weights}
        )
        return _sample_loss(plan, network.to(device))


def _sample_loss(plan: Plan, network: Network) -> float:
    """Return a network's loss on some training examples, the same ones each time."""
    order = np.random.default_rng(0).integers(len(plan.train), size=_EXAMPLES_TO_LOOK_AT)
    sample = plan.train.take(order[: 1 + np.searchsorted(plan.batcher.lengths[order].cumsum(), _STEPS_FOR_LOSS)])
    loss = score_split(network, plan.spec, sample, only="loss")["loss"]
    return float("inf") if loss is None else float(loss)


def dev_sample(plan: Plan, count: int) -> Split:
    """Return up to `count` dev examples, the same ones each time."""
    return plan.dev.take(dev_sample_indices(plan, count))


def dev_sample_indices(plan: Plan, count: int) -> Indices:
    """Return the indices of up to `count` dev examples that are long enough for the network."""
    usable = np.flatnonzero(long_enough(plan.spec.architecture, plan.dev))
    return np.sort(np.random.default_rng(0).permutation(usable)[:count])
