"""A run ends with a summary: its model beside the best trivial baseline, some answers, and what more may come."""

import time

from seqwright.data import OUTPUT, Split
from seqwright.findings import Location, number, printable
from seqwright.inference import Evaluation, Model
from seqwright.inference.evaluation import evaluate_split, predict_split
from seqwright.outputs.capabilities import Previewable, WritesText
from seqwright.outputs.plot_data import example_names
from seqwright.training.callbacks import Callback, TrainingResult
from seqwright.training.health_warnings import dev_sample, dev_sample_indices
from seqwright.training.metrics_log import History
from seqwright.training.plan import Plan
from seqwright.training.settings import LAST
from seqwright.training.trainer import Trainer

_SAMPLES = 3
_LAST_SHARE = 0.25  # of the steps
_NOTABLE_GAIN = 0.03  # of the dev loss
_SOLVED = 1e-3  # of the first dev loss: below it, a further gain changes no answer
_EXAMPLES_TO_TIME = 16
_SECONDS_TO_SEARCH = 60
_SHARE_TO_SEARCH = 0.1  # of the training time, where that is more


def evaluate_final_model(trainer: Trainer, model: Model) -> TrainingResult:
    """Score `model` and the baselines by the headline metric, on as much of the dev data as time allows."""
    plan = trainer.plan
    dev = _affordable_dev(model, plan, max(_SECONDS_TO_SEARCH, _SHARE_TO_SEARCH * trainer.state.seconds))
    if len(dev) < len(plan.dev):
        trainer.say(
            f"scoring {len(dev):,} of the {len(plan.dev):,} dev examples, as the search is slow beside this run; "
            "`seqwright evaluate` scores whole files"
        )
    metric, _ = plan.spec.architecture.output.headline(plan.spec.states[OUTPUT])
    return TrainingResult(model, evaluate_split(model.network, model.spec, dev, only=metric), len(dev))


class Summary(Callback):
    """The `Summary` ends a run with some answers, the score beside the best baseline, and whether more would help."""

    def on_train_end(self, trainer: Trainer, result: TrainingResult) -> None:
        _show_samples(trainer, result.model)
        _compare_with_baselines(trainer, result.evaluation)
        _say_if_improving(trainer)


def _compare_with_baselines(trainer: Trainer, evaluation: Evaluation) -> None:
    plan, state = trainer.plan, trainer.state
    metric, sign = plan.spec.architecture.output.headline(plan.spec.states[OUTPUT])
    origin = "the mean of snapshots up to" if state.best_is_mean else "from"
    which = "last" if plan.settings.select_by == LAST else "best"
    line = f"{which} model, {origin} step {state.best_step:,}: dev {metric} {number(evaluation.metrics[metric])}"
    baselines = {name: scores[metric] for name, scores in evaluation.baselines.items() if scores[metric] is not None}
    best = max(baselines, key=lambda name: sign * baselines[name], default=None)
    trainer.say(line + (f", against {number(baselines[best])} for the baseline `{best}`" if best else ""))
    if best and baselines[best] in ((0,) if sign < 0 else (1, 100)):
        trainer.say("that baseline is perfect, so this dev data cannot show what the model is worth")
    else:
        advice = trainer.plan.spec.architecture.output.metric_set().advice(evaluation.metrics)
        for warning in evaluation.baseline_warnings(metric, sign, Location.of(trainer.folder.model), advice):
            trainer.warn(warning)


def _affordable_dev(model: Model, plan: Plan, seconds: float) -> Split:
    """Return as much dev data as can be searched in `seconds`. A barely trained decoder writes to its length limit."""
    if not isinstance(plan.spec.architecture.output, WritesText) or len(plan.dev) <= 2 * _EXAMPLES_TO_TIME:
        return plan.dev
    started = time.monotonic()
    list(predict_split(model.network, model.spec, dev_sample(plan, _EXAMPLES_TO_TIME)))
    count = int(_EXAMPLES_TO_TIME * seconds / (time.monotonic() - started))
    return plan.dev if count >= len(plan.dev) else dev_sample(plan, max(count, _EXAMPLES_TO_TIME))


def _show_samples(trainer: Trainer, model: Model) -> None:
    plan = trainer.plan
    output, chosen = plan.spec.architecture.output, dev_sample_indices(plan, _SAMPLES)
    if not isinstance(output, Previewable):
        return
    sample = plan.dev.take(chosen)
    names = example_names(plan.dev, chosen, are_windows=bool(plan.spec.data.window))
    truths = output.true_values(sample[OUTPUT], plan.spec.states[OUTPUT])
    trainer.say("some dev examples:")
    answers = predict_split(model.network, model.spec, output.question(sample))
    for name, truth, said in zip(names, truths, answers, strict=True):
        trainer.say(printable(f"  {name}"))
        for role, value in (("truth", truth), ("model", said.value)):
            trainer.say(printable(f"    {role}: {output.in_brief(value) or '(empty)'}"))


def _say_if_improving(trainer: Trainer) -> None:
    state = trainer.state
    losses = History.read(trainer.folder.log).series["dev", "loss"]
    earlier = [index for index, step in enumerate(losses.steps) if step <= (1 - _LAST_SHARE) * state.step]
    if not earlier or state.best_step <= losses.steps[earlier[-1]]:
        return
    before, now = min(losses.values[index] for index in earlier), losses.values[-1]
    if _SOLVED * losses.values[0] < now < (1 - _NOTABLE_GAIN) * before:
        trainer.say(
            f"it was still improving: the dev loss fell from {number(before)} to {number(now)} after step "
            f"{losses.steps[earlier[-1]]:,.0f}; raise `epochs`, `steps` or `minutes`, and the same command goes on"
        )
