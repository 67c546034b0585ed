"""The training loop, as the leader runs it. It never asks which kind of input or output it trains."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import NoReturn

import torch
from torch import Tensor

from seqwright.export import Export
from seqwright.findings import Code, Finding, Location, RefusedError, counted, log
from seqwright.inference import Model
from seqwright.inference.evaluation import tune_search
from seqwright.model import LayerSummary
from seqwright.model.file import read_without_code
from seqwright.ops.memory import keep_freed_memory
from seqwright.outputs.capabilities import UsesTables
from seqwright.training.averaging import MovingAverage, standing_in
from seqwright.training.distributed.group import FINISHED, INTERRUPTED, ProcessGroup, is_leader, joined, under_torchrun
from seqwright.training.distributed.launch import launched
from seqwright.training.distributed.worker import Steps, follow, synchronize
from seqwright.training.learner import Learner
from seqwright.training.metrics_log import MetricsLogger
from seqwright.training.monitor import Monitor, Tell
from seqwright.training.nonfinite import require_finite_weights
from seqwright.training.plan import Plan
from seqwright.training.progress import Display, listed_scores
from seqwright.training.report import Reporter
from seqwright.training.resuming import spent_budget, what_is_left
from seqwright.training.run_folder import OnChange, RunFolder
from seqwright.training.signals import SignalHandler
from seqwright.training.state import Evaluator, Scores, TrainerState
from seqwright.training.summary import give_verdict

_STEPS_BETWEEN_RECORDS = 100
_SECONDS_BETWEEN_CHECKPOINTS = 600  # at most; each evaluation writes one as well


class Trainer:
    """Whatever it does between two checkpoints, it does again in the same way if it is resumed from the first."""

    def __init__(
        self,
        folder: RunFolder,
        on_change: OnChange,
        team: ProcessGroup,
        display: Display,
        reporter: Reporter,
        on_best: Callable[[], object],
        tell: Tell,
    ) -> None:
        self.plan, self.folder, self.team, self.display, self._on_best = folder.plan, folder, team, display, on_best
        self.learner = Learner(self.plan, team)
        self.position, saved = folder.open(self.learner, on_change)
        synchronize(self.learner)
        self._average = MovingAverage(self.learner.network, self.plan.settings.moving_average, saved)
        self._steps, self._judge, self._reporter = Steps(self.plan), Evaluator(self.plan), reporter
        self._journal = MetricsLogger(folder, display, reporter.recorded)
        self._tell, self._watch = tell, Monitor(self.plan, self.learner.network, self.position, tell)
        self._interruptions = SignalHandler()
        self._saved, self._last_saved = self.position, time.monotonic()
        self._clock_zero = self._last_saved - self.position.seconds

    def train(self) -> None:
        """Raises `KeyboardInterrupt` once a signal has made it save and stop."""
        with self._interruptions.deferred(), self._naming_the_checkpoint():
            self._begin()
            while not self._finished():
                if self._interruptions.requested:
                    self._stop()
                self._step()
            if self._out_of_patience():
                waited = counted(self.position.evaluations_without_gain, "evaluation")
                self.display.say(f"stopping early: no gain in {self._judge.stop_by} in {waited}")
            self.folder.snapshots.take(self.position.step, self._average.weights())
            self.folder.snapshots.prune(self.position.step)
            self._try_the_mean()
            if self._interruptions.requested:
                self._stop()
            self.team.order(FINISHED)

    def _begin(self) -> None:
        self._reporter.begin(self.position)
        if self.position.best is None and self.position.evaluated_at and self.folder.model.exists():
            self._rescore_the_kept_model()
        position = self.position
        if not position.evaluation_due and (warning := spent_budget(self.plan, position)):
            self._tell(warning)
        elif position.step:
            best = f"; the best model so far is from step {position.best_step:,}" * (not self._judge.keeps_last)
            where = f"{Location.of(self.folder.path)} {what_is_left(self.plan, position)}"
            self.display.say(f"resuming {where}{best if position.best else ''}")
        has_a_model = self._finished() or self.plan.spec.architecture.output.starts_fitted
        if position.evaluation_due or (position.best is None and has_a_model):
            self._evaluate()

    def _rescore_the_kept_model(self) -> None:
        """Score the kept model again, as changed settings or dev data have outdated its score."""
        scores = self._score(read_without_code(self.folder.model).weights)
        self.position = self.position.moved(best=scores.selecting, last_gain=scores.stopping)
        self._journal.record(self.position, rescored=scores.metrics)
        self._save()

    @contextmanager
    def _naming_the_checkpoint(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as refused:
            first, *_ = refused.findings
            if first.code != Code.NON_FINITE_LOSS or not self._saved.step:
                raise
            kept = f"the checkpoint of step {self._saved.step:,} is untouched, and `--resume` goes on from it"
            raise RefusedError([replace(first, help=f"{first.help}; {kept}")]) from None

    def _step(self) -> None:
        settings, step = self.plan.settings, self.position.step
        rate = self.plan.schedule.rate(step, self.position.seconds)
        # The clock is read before the step, so that one which will be recorded can be measured.
        after = self.position.moved(step=step + 1, seconds=self._seconds())
        evaluates = self._evaluates(after)
        self.learner.measures = records = evaluates or after.step % _STEPS_BETWEEN_RECORDS == 0
        *_, another_wants_to_stop = self.team.order(step, rate)
        update = self.learner.update(self._steps[step], step, rate)
        self._average.update(after.step)
        self.position = after.moved(evaluation_due=evaluates)
        self._journal.step(update, self.position, rate, records)
        self._watch.step(update, self.position, rate)
        if another_wants_to_stop:
            self._interruptions.requested = True

        is_marked = after.step % settings.checkpoint_every == 0 if settings.checkpoint_every else evaluates
        is_due = time.monotonic() - self._last_saved > _SECONDS_BETWEEN_CHECKPOINTS
        if not (is_marked or evaluates or is_due or self._interruptions.requested):
            return
        with self._watch.evaluating():
            require_finite_weights(self.learner.layers, after.step)
            if is_marked:
                self.folder.snapshots.take(after.step, self._average.weights())
            if evaluates:
                self._evaluate()
            elif is_marked or is_due:
                self._save()

    def _evaluates(self, position: TrainerState) -> bool:
        steps, minutes = self.plan.settings.evaluate_every, self.plan.settings.evaluate_minutes
        return (
            self.plan.schedule.progress(position.step, position.seconds) >= 1
            or position.step % (steps or math.inf) == 0
            or position.seconds - position.evaluated_at >= 60 * (minutes or math.inf)
        )

    def _evaluate(self) -> None:
        """Score the dev data, keep the model if it is the best so far, and write a checkpoint."""
        self.position = self.position.moved(evaluation_due=True)
        if not self.folder.checkpoint.exists():  # a model with no checkpoint would pass for another run's
            self._save()
        scores = self._score(weights := self._average.weights())
        if is_best := self._judge.is_best(scores, self.position):
            self._keep(weights, scores, is_mean=False)
        self.position = self._judge.with_patience_counted(scores, self.position)
        self.position = self.position.moved(evaluation_due=False, evaluated_at=self._seconds())
        self._journal.record(self.position, dev=scores.metrics)
        self._save()
        self.display.evaluation(scores.shown, is_best and not self._judge.keeps_last)
        if not self._finished() and not self._interruptions.requested:
            self._reporter.evaluated(self.position)
            if is_best:
                self._on_best()

    def _try_the_mean(self) -> None:
        count, best = self.plan.settings.average_last, self.position.best
        steps = tuple(self.folder.snapshots.steps()[-count:]) if count else ()
        if count > 1 and len(steps) == 1:
            self.display.say("one snapshot makes no mean; a lower `checkpoint_every` gives more")
        if len(steps) < 2 or steps == self.position.averaged:
            return
        scores = self._score(weights := self.folder.snapshots.mean(steps))
        if is_kept := self._judge.keeps_last or best is None or scores.selecting[0] >= best[0]:
            self._keep(weights, scores, is_mean=True)
        self.position = self.position.moved(averaged=steps)
        self._journal.record(self.position, mean=scores.metrics, snapshots=steps, kept=is_kept)
        self._save()
        outcome = "it becomes the model" if is_kept else "the best model is better, and stays"
        self.display.say(f"mean of the last {len(steps)} snapshots: dev {listed_scores(scores.shown)}; {outcome}")

    def _score(self, weights: Mapping[str, Tensor]) -> Scores:
        try:
            with standing_in(self.learner.network, weights), self._interruptions.at_once():
                return self._judge.score(self.learner.network)
        except KeyboardInterrupt:
            self._stop()

    def _keep(self, weights: Mapping[str, Tensor], scores: Scores, is_mean: bool) -> None:
        self.folder.save_model(weights)
        self.position = self.position.moved(best=scores.selecting, best_step=self.position.step, best_is_mean=is_mean)

    def _save(self) -> None:
        if renews_model := self._judge.keeps_last and self.position.best_step != self.position.step:
            self.position = self.position.moved(best_step=self.position.step, best_is_mean=False)
        tensors = self.learner.optimizer_tensors() | self._average.tensors()
        self.folder.save_checkpoint(self.learner.network.weights(), tensors, self.position)
        if renews_model:
            self.folder.save_model(self._average.weights())
        self._saved, self._last_saved = self.position, time.monotonic()

    def _stop(self) -> NoReturn:
        if self.position != self._saved:
            self._save()
        if self.position.step:
            self.display.say(f"saved after step {self.position.step:,}")
        self.team.order(INTERRUPTED)
        raise KeyboardInterrupt

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def _out_of_patience(self) -> bool:
        return self.position.evaluations_without_gain >= (self.plan.settings.patience or math.inf)

    def _finished(self) -> bool:
        return self.plan.schedule.progress(self.position.step, self.position.seconds) >= 1 or self._out_of_patience()


def run(
    plan: Plan,
    on_change: OnChange = "ask",
    quiet: bool = False,
    devices: int = 1,
    layers: Sequence[LayerSummary] = (),
    findings: Sequence[Finding] = (),
    settle: Callable[[Finding], Finding] = lambda finding: finding,
) -> Model:
    """Train, or go on training, until the budget is spent, and return the best model.

    The check's `layers` and `findings` go into the run's report. New findings are shown as `settle` gives them.
    """
    keep_freed_memory(plan.possible_lengths)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        if not is_leader():
            with _team(plan, devices) as team:
                return _follow(Learner(plan, team))
        with (folder := RunFolder(plan)).locked(), Reporter(folder, layers, findings) as reporter:

            def tell(finding: Finding) -> None:
                log(settled := [settle(finding)])
                if finding.code != Code.BUDGET_SPENT:  # that is about this call, and leaves the run as it is
                    reporter.remark(settled)

            return _lead(folder, on_change, Display(quiet), reporter, devices, tell)


def _team(plan: Plan, devices: int) -> AbstractContextManager[ProcessGroup]:
    if devices > 1:
        return launched(plan, devices)
    return joined(plan.settings.torch_device()) if under_torchrun() else nullcontext(ProcessGroup())


def _follow(learner: Learner) -> Model:
    follow(learner)
    learner.network.load_weights(learner.team.share({}))
    return Model(learner.plan.spec, learner.network.eval())


def _lead(
    folder: RunFolder, on_change: OnChange, display: Display, reporter: Reporter, devices: int, tell: Tell
) -> Model:
    plan, written = folder.plan, folder.plan.spec.config["export"]
    export = Export.model_validate(written) if written else None

    def on_best() -> None:
        if export and export.when == "best":
            export.write(folder.best_model(), folder.path)

    with _team(plan, devices) as team, display:
        trainer = Trainer(folder, on_change, team, display, reporter, on_best, tell)
        trainer.train()
        model = folder.best_model()
        if under_torchrun():  # every process returns it
            team.share(model.network.weights())
    if isinstance(output := plan.spec.architecture.output, UsesTables) and output.tunes():
        spec, outcome = tune_search(model.network, plan.spec, plan.dev)
        display.say(outcome)
        if spec.config != model.spec.config:
            Model(spec, model.network).save(folder.model)
            model = folder.best_model()
    reporter.finish(model, trainer.position, *give_verdict(model, plan, trainer.position, display, tell))
    if export:
        display.say(f"exported to {Location.of(export.write(model, folder.path))}")
    return model
