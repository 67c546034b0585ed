"""The training loop. It never asks which kind of input or output it trains."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import torch

from seqwright import ops
from seqwright.data.examples import Indices
from seqwright.findings import Location
from seqwright.model import Model
from seqwright.model.inference import score_split, tune_search
from seqwright.training.display import Display
from seqwright.training.learner import Learner, Update
from seqwright.training.plan import Plan
from seqwright.training.run_folder import OnChange, RunFolder
from seqwright.training.settings import LAST
from seqwright.training.verdict import give_verdict

_STEPS_BETWEEN_RECORDS = 100
_SECONDS_BETWEEN_CHECKPOINTS = 600  # at most; each evaluation writes one as well


def run(plan: Plan, on_change: OnChange = "ask", quiet: bool = False) -> Model:
    """Train, or go on training, until the budget is spent, and return the best model."""
    ops.keep_freed_memory()
    display = Display(quiet)
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), display:
        trainer = Trainer(plan, on_change, display)
        trainer.train()
    model = Model.load_own(trainer.folder.model, plan.blueprint).to(trainer.learner.device)
    if plan.blueprint.architecture.output.tunes():
        blueprint, outcome = tune_search(model.network, plan.blueprint, plan.dev)
        display.say(outcome)
        if blueprint.config != model.blueprint.config:
            Model(blueprint, model.network).save(trainer.folder.model)
            model = Model.load_own(trainer.folder.model, plan.blueprint).to(trainer.learner.device)
    give_verdict(model, plan, trainer.position.best_step, display)
    return model


@dataclass
class _Tally:
    """The steps since the last record in the log."""

    started: float
    loss: float = 0.0
    weight: float = 0.0
    examples: int = 0

    def add(self, update: Update) -> None:
        self.loss, self.weight = self.loss + update.loss, self.weight + update.weight
        self.examples += update.examples

    @property
    def speed(self) -> float:
        return self.examples / max(time.monotonic() - self.started, 1e-9)


class Trainer:
    def __init__(self, plan: Plan, on_change: OnChange, display: Display) -> None:
        self.plan, self.display = plan, display
        self.learner = Learner(plan)
        self.folder = RunFolder(plan)
        self.position = self.folder.open(self.learner, on_change)
        self._last_saved = time.monotonic()
        self._clock_zero = self._last_saved - self.position.seconds
        self._tally = _Tally(self._last_saved)

    def train(self) -> None:
        if self.position.step and self._finished():
            self.display.say("this run has used its budget; raise `epochs`, `steps` or `minutes` to train on")
            if self.position.best is None:
                self._evaluate()
            return
        if self.position.step:
            self.display.say(f"resuming {Location.of(self.folder.path)} after step {self.position.step:,}")
        assert self.plan.settings.evaluate_every
        if self.position.best is None and self.plan.blueprint.architecture.output.starts_fitted:
            self._evaluate()
        for batches in self._updates():
            rate = self.plan.schedule.rate(self.position.step, self.position.seconds)
            update = self.learner.update(batches, self.position.step, rate)
            self._move(step=self.position.step + 1, seconds=time.monotonic() - self._clock_zero)
            evaluates = self._finished() or self.position.step % self.plan.settings.evaluate_every == 0
            self._report(update, rate, records=evaluates or self.position.step % _STEPS_BETWEEN_RECORDS == 0)
            if evaluates:
                self._evaluate()
            elif time.monotonic() - self._last_saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
            if self._finished():
                break
        if self._out_of_patience():
            self.display.say(f"stopping early: no better model in {self.position.evaluations_since_best} evaluations")

    def _updates(self) -> Iterator[list[Indices]]:
        first_epoch, taken = divmod(self.position.step, self.plan.schedule.steps_per_epoch)
        for epoch in count(first_epoch):
            yield from self.plan.updates(epoch)[taken if epoch == first_epoch else 0 :]

    def _move(self, **changes: object) -> None:
        self.position = self.position.model_copy(update=changes)

    def _progress(self) -> float:
        return self.plan.schedule.progress(self.position.step, self.position.seconds)

    def _out_of_patience(self) -> bool:
        return self.position.evaluations_since_best >= (self.plan.settings.patience or math.inf)

    def _finished(self) -> bool:
        return self._progress() >= 1 or self._out_of_patience()

    def _where(self) -> dict[str, float]:
        step, seconds = self.position.step, self.position.seconds
        return {
            "step": step,
            "epoch": round(step / self.plan.schedule.steps_per_epoch, 3),
            "seconds": round(seconds, 2),
        }

    def _report(self, update: Update, rate: float, records: bool) -> None:
        tally, where, progress = self._tally, self._where(), self._progress()
        tally.add(update)
        loss, seconds_left = (
            tally.loss / (tally.weight or 1),
            self.position.seconds * (1 - progress) / max(progress, 1e-9),
        )
        self.display.step(self.position.step, where["epoch"], loss, tally.speed, progress, seconds_left)
        if records:
            speed = round(tally.speed, 1)
            train = {
                "loss": loss,
                "learning_rate": rate,
                "gradient_norm": update.gradient_norm,
                "examples_per_second": speed,
            }
            self.folder.record({**where, "train": train})
            self._tally = _Tally(time.monotonic())

    def _evaluate(self) -> None:
        """Score the dev data, keep the model if it is the best so far, and write a checkpoint."""
        blueprint, select_by = self.plan.blueprint, self.plan.settings.select_by
        assert select_by
        keeps_last = select_by == LAST
        select_by = blueprint.architecture.output.default_selection() if keeps_last else select_by
        metrics = score_split(self.learner.network, blueprint, self.plan.dev, only=select_by)
        signs = blueprint.architecture.output.metric_signs() | {"loss": -1}
        # Accuracy and error rates often tie on a small dev set, and then the loss decides.
        rank = tuple(-1e300 if metrics[name] is None else signs[name] * metrics[name] for name in (select_by, "loss"))
        is_best = keeps_last or self.position.best is None or rank > self.position.best
        if is_best:
            self.folder.save_model(self.learner)
            self._move(best=rank, best_step=self.position.step, evaluations_since_best=0)
        else:
            self._move(evaluations_since_best=self.position.evaluations_since_best + 1)
        self.folder.record({**self._where(), "dev": {name: metrics[name] for name in signs if name in metrics}})
        self._save()
        self.display.evaluation({name: metrics[name] for name in ("loss", select_by)}, is_best and not keeps_last)
        self._tally = _Tally(time.monotonic())

    def _save(self) -> None:
        self.folder.save_checkpoint(self.learner, self.position)
        self._last_saved = time.monotonic()
