"""The training loop, as the leading process runs it, never asks which kind of input or output it trains."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from torch import Tensor

from seqwright.findings import Code, Finding, Location, RefusedError, counted, log
from seqwright.model.file import read_without_code
from seqwright.training.averaging import MovingAverage, standing_in
from seqwright.training.callbacks import Callback, StepResult, TrainingResult
from seqwright.training.distributed.follower import synchronize
from seqwright.training.distributed.group import FINISHED, INTERRUPTED, ProcessGroup
from seqwright.training.learner import Learner, Update
from seqwright.training.nonfinite import require_finite_weights
from seqwright.training.plan import StepBatches
from seqwright.training.progress import listed_scores
from seqwright.training.resuming import spent_budget, what_is_left
from seqwright.training.run_folder import OnChange, RunFolder
from seqwright.training.signals import SignalHandler
from seqwright.training.state import Evaluator, Scores, TrainerState

_STEPS_BETWEEN_RECORDS = 100
_SECONDS_BETWEEN_CHECKPOINTS = 600  # at most; each evaluation writes one as well


@dataclass
class _RunningTotals:
    """These totals cover the steps since the last record in the log."""

    started: float = field(default_factory=time.monotonic)
    loss: float = 0.0
    weight: float = 0.0
    examples: int = 0

    def add(self, update: Update, rate: float) -> StepResult:
        self.loss += update.loss
        self.weight += update.weight
        self.examples += update.examples
        speed = self.examples / max(time.monotonic() - self.started, 1e-9)
        return StepResult(update, rate, self.loss / self.weight, speed)


class Trainer:
    """A `Trainer` takes steps, evaluates, and saves models and checkpoints. All else is left to its callbacks.

    Whatever it does between two checkpoints, it does again in the same way if it is resumed from the first.
    `settle` gives a finding its place in the user's config, and applies `allow`.
    """

    def __init__(
        self,
        folder: RunFolder,
        on_change: OnChange,
        group: ProcessGroup,
        callbacks: Sequence[Callback],
        settle: Callable[[Finding], Finding],
    ) -> None:
        self.plan, self.folder, self.group = folder.plan, folder, group
        self.learner = Learner(self.plan, group)
        self.state, saved_tensors = folder.open(self.learner, on_change)
        synchronize(self.learner)
        self.average = MovingAverage(self.learner.network, self.plan.settings.moving_average, saved_tensors)
        self.evaluator = Evaluator(self.plan)
        self._callbacks, self._settle = callbacks, settle
        self._batches = StepBatches(self.plan)
        self._totals = _RunningTotals()
        self._signals = SignalHandler()
        self._saved_state, self._saved_at = self.state, time.monotonic()
        self._clock_zero = self._saved_at - self.state.seconds

    @property
    def epoch(self) -> float:
        return round(self.state.step / self.plan.schedule.steps_per_epoch, 3)

    @property
    def goes_on(self) -> bool:
        """Return whether another step will follow."""
        return not self._is_finished() and not self._signals.requested

    def train(self) -> None:
        """Train until the budget or the patience is spent. After a signal, save and raise `KeyboardInterrupt`."""
        with self.ending_on_error(), self._signals.deferred(), self._naming_the_checkpoint():
            self._begin()
            while not self._is_finished():
                if self._signals.requested:
                    self._stop()
                self._step()
            if self._is_out_of_patience():
                waited = counted(self.state.evaluations_without_gain, "evaluation")
                self.say(f"stopping early: no gain in {self.evaluator.stop_by} in {waited}")
            for callback in self._callbacks:
                callback.on_loop_end(self)
            self._try_the_mean()
            if self._signals.requested:
                self._stop()
            self.group.agree_on_step(FINISHED)

    def finish(self, result: TrainingResult) -> None:
        """Hand the final model and its scores to the callbacks."""
        for callback in self._callbacks:
            callback.on_train_end(self, result)

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """Tell the callbacks of whatever the block raises."""
        try:
            yield
        except BaseException as error:
            for callback in self._callbacks:
                callback.on_exception(self, error)
            raise

    def say(self, message: str) -> None:
        """Give the user a line of progress."""
        for callback in self._callbacks:
            callback.on_message(self, message)

    def warn(self, finding: Finding) -> None:
        """Give a warning or a note, which does not stop the run."""
        settled = self._settle(finding)
        log([settled])
        for callback in self._callbacks:
            callback.on_finding(self, settled)

    def _log(self, **entries: Any) -> None:
        record = {"step": self.state.step, "epoch": self.epoch, "seconds": round(self.state.seconds, 2), **entries}
        for callback in self._callbacks:
            callback.on_log(self, record)
        self._totals = _RunningTotals()

    def _begin(self) -> None:
        for callback in self._callbacks:
            callback.on_train_begin(self)
        if self.state.best is None and self.state.evaluated_at and self.folder.model.exists():
            self._rescore_the_kept_model()
        state = self.state
        if not state.evaluation_due and (warning := spent_budget(self.plan, state)):
            self.warn(warning)
        elif state.step:
            message = f"resuming {Location.of(self.folder.path)} {what_is_left(self.plan, state)}"
            if state.best and not self.evaluator.keeps_last:
                message += f"; the best model so far is from step {state.best_step:,}"
            self.say(message)
        has_a_model = self._is_finished() or self.plan.spec.architecture.starts_fitted
        if state.evaluation_due or (state.best is None and has_a_model):
            self._evaluate()

    def _rescore_the_kept_model(self) -> None:
        """Score the kept model again, as changed settings or dev data have outdated its score."""
        scores = self._score(read_without_code(self.folder.selected).weights)
        self.state = self.state.updated(best=scores.selecting, last_gain=scores.stopping)
        self._log(rescored=scores.metrics)
        self._save_checkpoint()

    @contextmanager
    def _naming_the_checkpoint(self) -> Iterator[None]:
        """Add to a `non-finite-loss` error which checkpoint the run can go on from."""
        try:
            yield
        except RefusedError as refused:
            first, *_ = refused.findings
            if first.code != Code.NON_FINITE_LOSS or not self._saved_state.step:
                raise
            kept = f"the checkpoint of step {self._saved_state.step:,} is untouched, and `--resume` goes on from it"
            raise RefusedError([replace(first, help=f"{first.help}; {kept}")]) from None

    def _step(self) -> None:
        for callback in self._callbacks:
            callback.on_step_begin(self)
        step = self.state.step
        rate = self.plan.schedule.rate(step, self.state.seconds)
        # The clock is read before the step, so that one which will be logged can be measured.
        after = self.state.updated(step=step + 1, seconds=self._seconds())
        evaluates = self._is_time_to_evaluate(after)
        self.learner.measures = logs = evaluates or after.step % _STEPS_BETWEEN_RECORDS == 0

        *_, another_wants_to_stop = self.group.agree_on_step(step, rate)
        update = self.learner.update(self._batches[step], step, rate)
        self.average.update(after.step)
        self.state = after.updated(evaluation_due=evaluates)
        if another_wants_to_stop:
            self._signals.requested = True

        result = self._totals.add(update, rate)
        if logs:
            train = {
                "loss": result.mean_loss,
                "learning_rate": rate,
                "gradient_norm": update.gradient_norm,
                "examples_per_second": round(result.examples_per_second, 1),
            }
            self._log(train=train, layers=update.layers or {})
        for callback in self._callbacks:
            callback.on_step_end(self, result)
        self._evaluate_or_save_if_due()

    def _is_time_to_evaluate(self, state: TrainerState) -> bool:
        steps, minutes = self.plan.settings.evaluate_every, self.plan.settings.evaluate_minutes
        return (
            self.plan.schedule.progress(state.step, state.seconds) >= 1
            or state.step % (steps or math.inf) == 0
            or state.seconds - state.evaluated_at >= 60 * (minutes or math.inf)
        )

    def _evaluate_or_save_if_due(self) -> None:
        every, evaluates = self.plan.settings.checkpoint_every, self.state.evaluation_due
        is_milestone = self.state.step % every == 0 if every else evaluates
        is_overdue = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        if is_milestone or evaluates or is_overdue or self._signals.requested:
            require_finite_weights(self.learner.layers, self.state.step)
        if is_milestone:
            for callback in self._callbacks:
                callback.on_milestone(self)
        if evaluates:
            self._evaluate()
        elif is_milestone or is_overdue:
            self._save_checkpoint()

    def _evaluate(self) -> None:
        """Score the dev data, keep the model if it is the best so far, and write a checkpoint."""
        self.state = self.state.updated(evaluation_due=True)
        if not self.folder.checkpoint.exists():  # a model with no checkpoint would pass for another run's
            self._save_checkpoint()
        weights = self.average.weights()
        scores = self._score(weights)
        if is_best := self.evaluator.is_best(scores, self.state):
            self._keep(weights, scores, is_mean=False)
        self.state = self.evaluator.with_patience_counted(scores, self.state)
        self.state = self.state.updated(evaluation_due=False, evaluated_at=self._seconds())
        self._log(dev=scores.metrics)
        self._save_checkpoint()
        for callback in self._callbacks:
            callback.on_evaluate(self, scores, is_best)

    def _try_the_mean(self) -> None:
        """Score the mean of the last snapshots, and keep it unless the best model is better."""
        count, best = self.plan.settings.average_last, self.state.best
        steps = tuple(self.folder.snapshots.steps()[-count:]) if count else ()
        if count > 1 and len(steps) == 1:
            self.say("one snapshot makes no mean; a lower `checkpoint_every` gives more")
        if len(steps) < 2 or steps == self.state.averaged:
            return
        weights = self.folder.snapshots.mean(steps)
        scores = self._score(weights)
        if is_kept := self.evaluator.keeps_last or best is None or scores.selecting[0] >= best[0]:
            self._keep(weights, scores, is_mean=True)
        self.state = self.state.updated(averaged=steps)
        self._log(mean=scores.metrics, snapshots=steps, kept=is_kept)
        self._save_checkpoint()
        outcome = "it becomes the model" if is_kept else "the best model is better, and stays"
        self.say(f"mean of the last {len(steps)} snapshots: dev {listed_scores(scores.shown)}; {outcome}")

    def _score(self, weights: Mapping[str, Tensor]) -> Scores:
        try:
            with standing_in(self.learner.network, weights), self._signals.at_once():
                return self.evaluator.score(self.learner.network)
        except KeyboardInterrupt:
            self._stop()

    def _keep(self, weights: Mapping[str, Tensor], scores: Scores, is_mean: bool) -> None:
        self.folder.save_model(weights)
        self.state = self.state.updated(best=scores.selecting, best_step=self.state.step, best_is_mean=is_mean)

    def _save_checkpoint(self) -> None:
        if renews_model := self.evaluator.keeps_last and self.state.best_step != self.state.step:
            self.state = self.state.updated(best_step=self.state.step, best_is_mean=False)
        tensors = self.learner.optimizer_tensors() | self.average.tensors()
        fixed, weights = self.learner.network.fixed_weights(), self.learner.network.weights()
        self.folder.save_checkpoint({name: weights[name] for name in weights if name not in fixed}, tensors, self.state)
        if renews_model:
            self.folder.save_model(self.average.weights())
        self._saved_state, self._saved_at = self.state, time.monotonic()
        for callback in self._callbacks:
            callback.on_checkpoint(self)

    def _stop(self) -> NoReturn:
        if self.state != self._saved_state:
            self._save_checkpoint()
        if self.state.step:
            self.say(f"saved after step {self.state.step:,}")
        self.group.agree_on_step(INTERRUPTED)
        raise KeyboardInterrupt

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def _is_out_of_patience(self) -> bool:
        return self.state.evaluations_without_gain >= (self.plan.settings.patience or math.inf)

    def _is_finished(self) -> bool:
        return self.plan.schedule.progress(self.state.step, self.state.seconds) >= 1 or self._is_out_of_patience()
