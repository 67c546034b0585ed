"""These checks judge the learning rate, the budget and the batch size against the network and the length of the run."""

import math

import numpy as np
import torch

from seqwright.checks.dry_run import RunEstimate
from seqwright.data import Array
from seqwright.findings import Code, Findings, Severity, counted, duration
from seqwright.layers import all_layers
from seqwright.model import Network
from seqwright.model.summary import named_layers
from seqwright.training import Plan
from seqwright.training.fine_tuning import usual_rate, usual_steps
from seqwright.training.freezing import NamedParts
from seqwright.training.optimizers import Adam, Sgd

# Factors on an optimizer's advised rate.
_MOST_FOR_ATTENTION = 10  # with a step of the same size for every weight, its scores soon saturate
_MOST_UNCLIPPED = 10
_MOST_FOR_BASE, _LEAST_FOR_BASE = 8, 0.01
_NOTHING = 1e-3  # of the peak rate
_EARLY_SHARE, _EARLY_STEPS = 0.2, 2000

_SMALL_SHARE = 0.5  # of an epoch
# With fewer steps a run is a trial, and with more, a part of a huge corpus may well be enough.
_TRIAL_STEPS, _AMPLE_STEPS = 20, 10_000
_ADVISED_EPOCHS = 10
_MANY_EPOCHS = 1000
_MOST_LIKE_EXAMPLES, _FEW_EXAMPLES = 128, 4  # a batch size, and the examples that it gives


def check_hyperparameters(plan: Plan, findings: Findings) -> None:
    """Check what the `train` section comes to on this data: rates, frozen parts, the warm-up and batches."""
    _check_low_rate(plan, findings)
    _check_rate_of_base(plan, findings)
    _check_schedule(plan, findings)
    if plan.settings.freeze:
        architecture, states = plan.spec.architecture, plan.spec.states
        with torch.device("meta"):
            network = Network(architecture, states)
        with findings.scope("train", "freeze"):
            NamedParts(named_layers(architecture, states, network)).check(plan.settings.freeze, findings)
    _check_warmup(plan, findings)
    _check_batch_unit(plan, findings)


def _check_low_rate(plan: Plan, findings: Findings) -> None:
    """Warn of a rate too low for the budget. Weights that start out trained need only move a little."""
    settings, steps = plan.settings, plan.schedule.steps
    assert settings.learning_rate
    if settings.start_from or plan.spec.architecture.starts_fitted or usual_rate(plan.spec.architecture):
        return
    optimizer, peak = settings.optimizer, max(settings.learning_rate, settings.min_learning_rate)
    relief = max(1, (steps or 0) / optimizer.steps_at_lowest_rate)
    if peak * relief >= optimizer.lowest_sane_rate(settings.clip_norm):
        return
    budget = counted(steps, "step") if steps else f"{settings.minutes:g} minutes"
    clipped = f", with gradients clipped to {settings.clip_norm:g}," if optimizer.kind == "sgd" else ""
    message = (
        f"`{optimizer.kind}` at a rate of {peak:.3g}{clipped if settings.clip_norm else ''} barely moves fresh "
        f"weights in {budget}: this rate and budget will disappoint"
    )
    other = "" if optimizer.takes_adam_rates else ", or Adam at about 0.0005"
    help = f"use a peak rate of about {optimizer.advised_rate():.2g}{other}"
    findings.add("warning", Code.LEARNING_RATE, message, ("train", "learning_rate"), help)


def _check_rate_of_base(plan: Plan, findings: Findings) -> None:
    """Warn of a rate that was meant for fresh weights, at which a base model forgets what it has learnt."""
    settings, usual = plan.settings, usual_rate(plan.spec.architecture)
    if not usual and ("train", "fresh_learning_rate") in plan.written:
        message = "`fresh_learning_rate` has no effect but to replace `learning_rate`, as no base model learns"
        findings.add("warning", Code.NO_EFFECT, message, ("train", "fresh_learning_rate"), "set `learning_rate`")
    rate = settings.learning_rate
    if (
        not usual
        or not rate
        or not settings.optimizer.takes_adam_rates
        or _LEAST_FOR_BASE <= rate / usual < _MOST_FOR_BASE
    ):
        return
    effect = "is one for fresh weights: the base model will forget what it knows" if rate > usual else "barely moves it"
    message = (
        f"a rate of {rate:.3g} {effect}"
        if rate > usual
        else f"the base model is to learn, but a rate of {rate:.3g} {effect}"
    )
    help = f"remove it, or write about {usual:.2g}; the weights after the base have `fresh_learning_rate`"
    findings.add("warning", Code.LEARNING_RATE, message, ("train", "learning_rate"), help)


def _check_schedule(plan: Plan, findings: Findings) -> None:
    """Judge the rates that the schedule really gives. Those written in the config are judged with its settings."""
    settings, optimizer = plan.settings, plan.settings.optimizer
    assert settings.learning_rate
    if any(finding.code == Code.LEARNING_RATE and finding.at == ("train", "learning_rate") for finding in findings):
        return
    steps = np.unique(np.geomspace(1, plan.schedule.steps or 1, 200).round().astype(int)).tolist()
    rates = np.array([plan.schedule.rate(step - 1, 0) for step in steps])
    peak, advised = rates.max() if plan.schedule.steps else settings.learning_rate, optimizer.advised_rate()
    key, help = "learning_rate", f"use a peak rate of about {advised:.2g}"
    if peak > max(
        optimizer.highest_sane_rate, settings.learning_rate, settings.warmup_from, settings.min_learning_rate
    ):
        key, help = "decay", "let the decay's factors be at most 1"
        message = f"this decay raises the rate to {peak:.3g} by step {steps[rates.argmax()]:,}, where it will diverge"
    elif isinstance(optimizer, Sgd) and peak > _MOST_UNCLIPPED * advised and not _clips(plan):
        message = (
            f"`sgd` at a rate of {peak:.3g}, with momentum {optimizer.momentum:g} and no clipping, is likely to diverge"
        )
        help += ", or clip the gradient's norm to 1"
    elif optimizer.takes_adam_rates and peak > _MOST_FOR_ATTENTION * Adam.usual_rate and _attends(plan):
        message = f"`{optimizer.kind}` reaches a rate of {peak:.3g}, at which attention very likely stops learning"
        help += "; under Noam's schedule, a longer warm-up lowers the peak"
    elif (dead := _step_where_rate_vanishes(steps, rates)) < min(_EARLY_SHARE * steps[-1], _EARLY_STEPS):
        key, help = "decay", f"slow it down: it counts steps, of which an epoch has {plan.schedule.steps_per_epoch:,}"
        message = (
            f"by step {dead:,} of {steps[-1]:,} this decay leaves under a thousandth of the rate, so learning ends"
        )
    else:
        return
    findings.add("warning", Code.LEARNING_RATE, message, ("train", key), help)


def _clips(plan: Plan) -> bool:
    return bool(plan.settings.clip_norm or plan.settings.clip_value)


def _attends(plan: Plan) -> bool:
    architecture = plan.spec.architecture
    layers = (layer for name in architecture.encoded for _, layer in all_layers(architecture.layers(name)))
    return architecture.decoder_blocks is not None or any(layer.positions_key for layer in layers)


def _step_where_rate_vanishes(steps: list[int], rates: Array) -> int:
    """Return the first of the `steps` from which the rate stays next to nothing, or else the last."""
    last_alive = int(np.flatnonzero(rates >= _NOTHING * rates.max())[-1])
    return steps[min(last_alive + 1, len(steps) - 1)]


def _check_warmup(plan: Plan, findings: Findings) -> None:
    steps, warmup = plan.schedule.steps, plan.settings.warmup
    if not steps or warmup < 1 or 2 * warmup <= steps:
        return
    severity: Severity = "warning" if warmup >= steps else "note"
    relation = "before" if warmup >= steps else "soon after"
    message = f"the run ends after {counted(steps, 'step')}, {relation} its warm-up of {warmup:,.0f}"
    findings.add(severity, Code.SHORT_BUDGET, message, ("train", "warmup"), "raise the budget, or set `warmup: 0.1`")


def _check_batch_unit(plan: Plan, findings: Findings) -> None:
    size, unit, examples = plan.settings.batch_size or 0, plan.settings.batch_unit, len(plan.train) / len(plan.batcher)
    if unit != "examples" and size <= _MOST_LIKE_EXAMPLES and examples < _FEW_EXAMPLES:
        message = f"the batch size counts {unit}, so a batch of {size:,} holds {examples:.2g} examples, which is slow"
        help = f"for about {size:,} examples, set it to {round(size * size / examples):,}, or let it count `examples`"
        findings.add("note", Code.SLOW_RUN, message, ("train", "batch_size"), help)


def check_budget(plan: Plan, forecast: RunEstimate, findings: Findings) -> None:
    """Report a budget that was most likely meant in another unit, or for a corpus of another size."""
    settings, steps, per_epoch = plan.settings, forecast.steps, forecast.steps_per_epoch
    architecture = plan.spec.architecture
    overlapping = architecture.window_forecast  # whose windows a run need not all see
    if overlapping and steps == settings.steps and ("train", "steps") not in plan.written:
        return
    if steps == settings.steps and forecast.epochs > _MANY_EPOCHS and not settings.patience:
        message = (
            f"{steps:,} steps are {forecast.epochs:,.0f} epochs of {counted(len(plan.train), 'example')}, "
            f"and will take about {duration(forecast.seconds)}"
        )
        help = f"a step is one update: 100 epochs are {100 * per_epoch:,} steps"
        findings.add("note", Code.LONG_BUDGET, message, ("train", "steps"), help)
    usual = usual_steps(architecture, per_epoch) if architecture.bases else _ADVISED_EPOCHS * per_epoch
    usual = overlapping.training_defaults(len(plan.train))["steps"] if overlapping else usual
    if steps >= min(per_epoch, usual):
        return
    key = "steps" if steps == settings.steps else "minutes"
    message = (
        f"the run ends after {'about ' * (key == 'minutes')}{counted(steps, 'step')}, {forecast.epochs:.2g} of one "
        f"epoch: it sees about {math.ceil(forecast.epochs * len(plan.train)):,} of the {len(plan.train):,} examples"
    )
    help = "a step is one update, not one pass: " + (
        f"a forecast of this size takes about {usual:,}"
        if overlapping
        else f"an epoch takes {per_epoch:,} steps, so for {usual // per_epoch} epochs set {usual:,}"
    )
    starts_trained = settings.start_from or architecture.starts_fitted
    is_mistaken = key == "steps" and _TRIAL_STEPS < steps < _AMPLE_STEPS and forecast.epochs < _SMALL_SHARE
    severity: Severity = "warning" if is_mistaken and not starts_trained else "note"
    findings.add(severity, Code.SHORT_BUDGET, message, ("train", key), help if key == "steps" else "raise `minutes`")
