"""`TrainerState` says where a run stands, and the `Evaluator` how a dev score moves it."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field

from seqwright.inference.evaluation import score_split
from seqwright.model import Network
from seqwright.outputs import Metrics
from seqwright.settings import Record
from seqwright.training.plan import Plan
from seqwright.training.settings import LAST

# A metric and then the loss, signed so that higher is better. Accuracy and error rates often tie on a small dev set.
Rank = tuple[float, float]

_Tally = Annotated[int, Field(ge=0, lt=2**53)]
_Seconds = Annotated[float, Field(ge=0, lt=1e12)]


class TrainerState(Record):
    """A `TrainerState` is, with the weights and the trainer's tensors, all that resuming needs."""

    digests: dict[str, dict[str, str]]  # of the data, by split and field
    step: _Tally = 0
    seconds: _Seconds = 0.0
    log_bytes: _Tally = 0
    evaluation_due: bool = False
    evaluated_at: _Seconds = 0.0
    best: Rank | None = None  # by `select_by`
    best_step: _Tally = 0
    best_is_mean: bool = False
    averaged: tuple[int, ...] = ()  # the steps of the snapshots whose mean was tried last
    last_gain: Rank | None = None  # by `stop_by`
    evaluations_without_gain: _Tally = 0

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def without_scores(self) -> Self:
        return self.updated(best=None, averaged=(), last_gain=None, evaluations_without_gain=0)


@dataclass(frozen=True)
class Scores:
    """`Scores` hold one evaluation's metrics, and its ranks for picking a model and for stopping early."""

    metrics: Metrics  # the single numbers
    shown: Metrics  # the loss, and the metrics that decide or are tracked
    selecting: Rank
    stopping: Rank


class Evaluator:
    """The `Evaluator` scores the dev data, and says which model is kept and when patience is spent."""

    def __init__(self, plan: Plan) -> None:
        self._plan, settings, output = plan, plan.settings, plan.spec.architecture.output
        assert settings.select_by
        self.keeps_last = settings.select_by == LAST
        self._select_by = (settings.stop_by or output.metric_set().select_by) if self.keeps_last else settings.select_by
        self.stop_by = settings.stop_by or self._select_by
        self._signs = output.metric_set().signs | {"loss": -1}
        self._shown = ("loss", self._select_by, self.stop_by, *settings.track)
        searched = {*self._shown} - {"loss", *output.metric_set().of_loss}
        self._only = None if len(searched) > 1 else next(iter(searched), "loss")

    def score(self, network: Network) -> Scores:
        metrics = score_split(network, self._plan.spec.without_tables(), self._plan.dev, only=self._only)

        def signed(name: str) -> float:
            return -1e300 if metrics[name] is None else self._signs[name] * metrics[name]

        return Scores(
            {name: metrics[name] for name in self._signs if name in metrics},
            {name: metrics[name] for name in self._shown},
            (signed(self._select_by), signed("loss")),
            (signed(self.stop_by), signed("loss")),
        )

    def is_best(self, scores: Scores, state: TrainerState) -> bool:
        return self.keeps_last or state.best is None or scores.selecting > state.best

    def with_patience_counted(self, scores: Scores, state: TrainerState) -> TrainerState:
        last, least = state.last_gain, self._plan.settings.min_improvement
        if last is None or (scores.stopping[0] > last[0] + least if least else scores.stopping > last):
            return state.updated(last_gain=scores.stopping, evaluations_without_gain=0)
        return state.updated(evaluations_without_gain=state.evaluations_without_gain + 1)
