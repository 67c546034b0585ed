"""Keeps a run's report up to date. It works on the saved model, never the live one, and its faults stop nothing."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any, Self

import torch

from seqwright.findings import Code, Finding, Location, RefusedError, log
from seqwright.inference import Evaluation, Model
from seqwright.inference.evaluation import baseline_losses, picture_split, score_baselines
from seqwright.model import LayerSummary
from seqwright.outputs import Metrics
from seqwright.training.metrics_log import History
from seqwright.training.report.board import Board
from seqwright.training.report.facts import Facts, Numbers, Remark
from seqwright.training.report.page import write_page
from seqwright.training.run_folder import REPORT, REPORT_FACTS, TENSORBOARD, RunFolder
from seqwright.training.state import TrainerState

_LEAST_SECONDS_BETWEEN = 10
_MOST_SHARE_OF_TIME = 0.02


class Reporter:
    """As a context, it notes how the run ended. It writes nothing before `begin`, so a refused run changes nothing."""

    def __init__(self, folder: RunFolder, layers: Sequence[LayerSummary], findings: Sequence[Finding]) -> None:
        self._folder, self._plan = folder, folder.plan
        self._output = self._plan.spec.architecture.output
        self._facts = Facts(
            examples={"training": len(self._plan.train), "dev": len(self._plan.dev)},
            dev_digests=self._plan.dev.digests,
            layers=tuple(layers),
            remarks=tuple(map(Remark.of, findings)),
        )
        self._board: Board | None = None
        self._due: float | None = None  # the time from which an evaluation brings a refresh
        self._failed: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._board:
            with self._harmless(TENSORBOARD):
                self._board.close()
        if error and self._due is not None:
            self.remark(error.findings if isinstance(error, RefusedError) else ())
            self._change(state="interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            with self._harmless(REPORT):
                self._write(History.read(self._folder.log))

    def begin(self, position: TrainerState) -> None:
        if self._plan.settings.tensorboard:
            with self._harmless(TENSORBOARD):
                self._board = Board(self._folder.path / TENSORBOARD, self._folder.log, position.seconds)
        with self._timed(), self._harmless(REPORT):
            if position.step:
                self._carry_over()
            self._write(History.read(self._folder.log))

    def recorded(self, record: Mapping[str, Any]) -> None:
        if self._board and TENSORBOARD not in self._failed:
            with self._harmless(TENSORBOARD):
                self._board.add(record)

    def remark(self, findings: Iterable[Finding]) -> None:
        self._change(remarks=(*self._facts.remarks, *map(Remark.of, findings)))

    def evaluated(self, position: TrainerState) -> None:
        if self._due is not None and time.monotonic() >= self._due:
            with self._timed():
                self._refresh(position, None)

    def finish(self, model: Model, position: TrainerState, evaluation: Evaluation, examples: int) -> None:
        self._change(state="finished", final_scores=self._numbers(evaluation.metrics))
        if examples < len(self._plan.dev):
            baselines = {name: self._numbers(scores) for name, scores in evaluation.baselines.items()}
            self._change(sample_size=examples, sample_baselines=baselines)
        else:
            self._add_baselines(evaluation.baselines)
        self._refresh(position, model)

    def _refresh(self, position: TrainerState, model: Model | None) -> None:
        """A final `model` may have a newly tuned search, so it is pictured even if its weights have been."""
        origin = {"model_step": position.best_step, "model_is_mean": position.best_is_mean}
        if model or self._facts.model_dump(include=set(origin)) != origin:
            self._change(pictures=(), **origin)
            with self._harmless(REPORT), torch.random.fork_rng(devices=[]):
                model = model or self._folder.best_model()
                self._change(pictures=tuple(picture_split(model.network, model.spec, self._plan.dev)))
        with self._harmless(REPORT):
            history = History.read(self._folder.log)
            with self._harmless(REPORT):
                self._score_baselines(history.names("dev"))
            self._write(history)

    def _score_baselines(self, metrics: Iterable[str]) -> None:
        """Once for each metric."""
        spec, dev, metric_set = self._plan.spec, self._plan.dev, self._output.metric_set()
        for name in metrics:
            is_known = any(name in scores for scores in self._facts.baselines.values())
            if name == "loss" and not is_known:
                losses = baseline_losses(spec, dev).items()
                self._add_baselines({rule: metric_set.from_loss(own) | {"loss": own} for rule, own in losses})
            elif not is_known and name not in metric_set.of_loss:
                self._add_baselines(score_baselines(spec, dev, only=name))

    def _add_baselines(self, baselines: Mapping[str, Metrics]) -> None:
        known = self._facts.baselines
        added = {name: known.get(name, {}) | self._numbers(scores) for name, scores in baselines.items()}
        self._change(baselines=known | added)

    def _numbers(self, metrics: Metrics) -> Numbers:
        names = [name for name in (*self._output.metric_set().signs, "loss") if name in metrics]
        return {name: None if metrics[name] is None else float(metrics[name]) for name in names}

    def _carry_over(self) -> None:
        """A resumed run shows the earlier pictures and baselines until it has its own."""
        with suppress(RefusedError):
            earlier = Facts.read(self._folder.path / REPORT_FACTS)
            if earlier.dev_digests == self._facts.dev_digests:
                kept = ("baselines", "pictures", "model_step", "model_is_mean")
                self._change(**{name: getattr(earlier, name) for name in kept})

    def _write(self, history: History) -> None:
        self._facts.write(self._folder.path / REPORT_FACTS)
        write_page(self._folder.path, self._facts, history, history.faults)

    def _change(self, **changes: Any) -> None:
        self._facts = self._facts.model_copy(update=changes)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._due = started + max((time.monotonic() - started) / _MOST_SHARE_OF_TIME, _LEAST_SECONDS_BETWEEN)

    @contextmanager
    def _harmless(self, name: str) -> Iterator[None]:
        """Any fault becomes a warning, the first time. No picture is worth a run."""
        try:
            yield
        except Exception as error:
            if name not in self._failed:
                cause = error.findings[0].message if isinstance(error, RefusedError) else repr(error)
                message, help = (
                    f"this could not be brought up to date: {cause}",
                    "training goes on; once this is mended, run `seqwright report RUN_DIR`",
                )
                warning = Finding("warning", Code.REPORT_FAILED, message, Location.of(self._folder.path / name), help)
                self._failed.add(name)
                self.remark([warning])
                log([warning])
