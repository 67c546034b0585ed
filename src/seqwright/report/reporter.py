"""A callback keeps a run's report up to date. It works on the saved model, never on the live one."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from seqwright.findings import Code, Finding, Location, RefusedError
from seqwright.inference import Model
from seqwright.inference.evaluation import baseline_losses, picture_split, score_baselines
from seqwright.model import LayerSummary
from seqwright.model.run_file_names import REPORT, REPORT_FACTS
from seqwright.outputs import Metrics
from seqwright.report.page import write_page
from seqwright.report.run_facts import Facts, Numbers, Remark
from seqwright.training.callbacks import Callback, TrainingResult
from seqwright.training.metrics_log import History
from seqwright.training.plan import Plan
from seqwright.training.state import Scores
from seqwright.training.trainer import Trainer

_LEAST_SECONDS_BETWEEN = 10
_MOST_SHARE_OF_TIME = 0.02


class BestEffortCallback(Callback):
    """A `BestEffortCallback` writes something that is not worth a run: its first fault is a warning, and no more."""

    has_failed = False

    @contextmanager
    def best_effort(self, trainer: Trainer, path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.has_failed:
                self.has_failed = True
                cause = error.findings[0].message if isinstance(error, RefusedError) else repr(error)
                message = f"this could not be brought up to date: {cause}"
                help = "training goes on; once this is mended, run `seqwright report RUN_DIR`"
                trainer.warn(Finding("warning", Code.REPORT_FAILED, message, Location.of(path), help))


class Reporter(BestEffortCallback):
    """The `Reporter` writes the page when a run begins, now and then after an evaluation, and however the run ends.

    The page also shows the `layers` and `findings` of the check.
    """

    def __init__(self, plan: Plan, layers: Sequence[LayerSummary], findings: Sequence[Finding]) -> None:
        self._plan, self._output, self._page = plan, plan.spec.architecture.output, plan.run_dir / REPORT
        self._facts = Facts(
            examples={"training": len(plan.train), "dev": len(plan.dev)},
            dev_digests=plan.dev.digests,
            layers=tuple(layers),
            remarks=tuple(map(Remark.of, findings)),
        )
        self._due = 0.0  # the time from which an evaluation brings a refresh

    def on_train_begin(self, trainer: Trainer) -> None:
        with self._timed(), self.best_effort(trainer, self._page):
            if trainer.state.step:
                self._carry_over()
            self._write(History.read(trainer.folder.log))

    def on_finding(self, trainer: Trainer, finding: Finding) -> None:
        if finding.code != Code.BUDGET_SPENT:  # that is about this call, and leaves the run as it is
            self._change(remarks=(*self._facts.remarks, Remark.of(finding)))

    def on_evaluate(self, trainer: Trainer, scores: Scores, is_best: bool) -> None:
        if trainer.goes_on and time.monotonic() >= self._due:
            with self._timed():
                self._refresh(trainer, None)

    def on_train_end(self, trainer: Trainer, result: TrainingResult) -> None:
        evaluation = result.evaluation
        self._change(state="finished", final_scores=self._numbers(evaluation.metrics))
        if result.dev_examples < len(self._plan.dev):
            baselines = {name: self._numbers(scores) for name, scores in evaluation.baselines.items()}
            self._change(sample_size=result.dev_examples, sample_baselines=baselines)
        else:
            self._add_baselines(evaluation.baselines)
        self._refresh(trainer, result.model)

    def on_exception(self, trainer: Trainer, error: BaseException) -> None:
        for finding in error.findings if isinstance(error, RefusedError) else ():
            self.on_finding(trainer, finding)
        self._change(state="interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        with self.best_effort(trainer, self._page):
            self._write(History.read(trainer.folder.log))

    def _refresh(self, trainer: Trainer, model: Model | None) -> None:
        """Write the page anew. A final `model` may have a newly tuned search, so it is always pictured."""
        origin = {"model_step": trainer.state.best_step, "model_is_mean": trainer.state.best_is_mean}
        if model or self._facts.model_dump(include=set(origin)) != origin:
            self._change(pictures=(), **origin)
            with self.best_effort(trainer, self._page), torch.random.fork_rng(devices=[]):
                model = model or trainer.folder.best_model()
                self._change(pictures=tuple(picture_split(model.network, model.spec, self._plan.dev)))
        with self.best_effort(trainer, self._page):
            history = History.read(trainer.folder.log)
            with self.best_effort(trainer, self._page):
                self._score_baselines(history.names("dev"))
            self._write(history)

    def _score_baselines(self, metrics: Iterable[str]) -> None:
        """Score the trivial baselines by those of `metrics` that they lack. A base model is scored at the end."""
        spec, dev, metric_set = self._plan.spec, self._plan.dev, self._output.metric_set()
        for name in metrics:
            is_known = any(name in scores for scores in self._facts.baselines.values())
            if name == "loss" and not is_known:
                losses = baseline_losses(spec, dev).items()
                self._add_baselines({rule: metric_set.from_loss(own) | {"loss": own} for rule, own in losses})
            elif not is_known and name not in metric_set.of_loss:
                self._add_baselines(score_baselines(spec, dev, only=name, with_base=False))

    def _add_baselines(self, baselines: Mapping[str, Metrics]) -> None:
        known = self._facts.baselines
        added = {name: known.get(name, {}) | self._numbers(scores) for name, scores in baselines.items()}
        self._change(baselines=known | added)

    def _numbers(self, metrics: Metrics) -> Numbers:
        names = [name for name in (*self._output.metric_set().signs, "loss") if name in metrics]
        return {name: None if metrics[name] is None else float(metrics[name]) for name in names}

    def _carry_over(self) -> None:
        """Let a resumed run show the earlier pictures and baselines until it has its own."""
        with suppress(RefusedError):
            earlier = Facts.read(self._plan.run_dir / REPORT_FACTS)
            if earlier.dev_digests == self._facts.dev_digests:
                kept = ("baselines", "pictures", "model_step", "model_is_mean")
                self._change(**{name: getattr(earlier, name) for name in kept})

    def _write(self, history: History) -> None:
        self._facts.write(self._plan.run_dir / REPORT_FACTS)
        write_page(self._plan.run_dir, self._facts, history, history.faults)

    def _change(self, **changes: Any) -> None:
        self._facts = self._facts.model_copy(update=changes)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._due = started + max((time.monotonic() - started) / _MOST_SHARE_OF_TIME, _LEAST_SECONDS_BETWEEN)
