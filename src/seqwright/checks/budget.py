"""Budgets and batch sizes that were most likely meant in another unit, or for a far larger corpus."""

import math

from seqwright.checks.rehearsal import Forecast
from seqwright.findings import Code, Findings, Severity, counted
from seqwright.training import Plan
from seqwright.training.progress import duration

_SMALL_SHARE = 0.5  # of an epoch
# With fewer steps a run is a trial, and with more, a part of a huge corpus may well be enough.
_TRIAL_STEPS, _AMPLE_STEPS = 20, 10_000
_ADVISED_EPOCHS = 10
_MANY_EPOCHS = 1000
_MOST_LIKE_EXAMPLES, _FEW_EXAMPLES = 128, 4  # a batch size, and the examples that it gives


def check_warmup(plan: Plan, findings: Findings) -> None:
    steps, warmup = plan.schedule.steps, plan.settings.warmup
    if not steps or warmup < 1 or 2 * warmup <= steps:
        return
    severity: Severity = "warning" if warmup >= steps else "note"
    relation = "before" if warmup >= steps else "soon after"
    message = f"the run ends after {counted(steps, 'step')}, {relation} its warm-up of {warmup:,.0f}"
    findings.add(severity, Code.SHORT_BUDGET, message, ("train", "warmup"), "raise the budget, or set `warmup: 0.1`")


def check_batch_unit(plan: Plan, findings: Findings) -> None:
    size, unit, examples = plan.settings.batch_size or 0, plan.settings.batch_unit, len(plan.train) / len(plan.batcher)
    if unit != "examples" and size <= _MOST_LIKE_EXAMPLES and examples < _FEW_EXAMPLES:
        message = f"the batch size counts {unit}, so a batch of {size:,} holds {examples:.2g} examples, which is slow"
        help = f"for about {size:,} examples, set it to {round(size * size / examples):,}, or let it count `examples`"
        findings.add("note", Code.SLOW_RUN, message, ("train", "batch_size"), help)


def check_budget(plan: Plan, forecast: Forecast, findings: Findings) -> None:
    settings, steps, per_epoch = plan.settings, forecast.steps, forecast.steps_per_epoch
    if steps == settings.steps and forecast.epochs > _MANY_EPOCHS and not settings.patience:
        message = (
            f"{steps:,} steps are {forecast.epochs:,.0f} epochs of {counted(len(plan.train), 'example')}, "
            f"and will take about {duration(forecast.seconds)}"
        )
        help = f"a step is one update: 100 epochs are {100 * per_epoch:,} steps"
        findings.add("note", Code.LONG_BUDGET, message, ("train", "steps"), help)
    if steps >= per_epoch:
        return
    key = "steps" if steps == settings.steps else "minutes"
    message = (
        f"the run ends after {'about ' * (key == 'minutes')}{counted(steps, 'step')}, {forecast.epochs:.2g} of one "
        f"epoch: it sees about {math.ceil(forecast.epochs * len(plan.train)):,} of the {len(plan.train):,} examples"
    )
    help = (
        f"a step is one update, not one pass: an epoch takes {per_epoch:,} steps, "
        f"so for {_ADVISED_EPOCHS} epochs set {_ADVISED_EPOCHS * per_epoch:,}"
    )
    starts_trained = settings.start_from or plan.spec.architecture.output.starts_fitted
    is_mistaken = key == "steps" and _TRIAL_STEPS < steps < _AMPLE_STEPS and forecast.epochs < _SMALL_SHARE
    severity: Severity = "warning" if is_mistaken and not starts_trained else "note"
    findings.add(severity, Code.SHORT_BUDGET, message, ("train", key), help if key == "steps" else "raise `minutes`")
