"""After training, a forecast is calibrated on the dev data, and then learns from those latest rows too."""

from dataclasses import replace

from seqwright.findings import counted
from seqwright.inference import Model
from seqwright.inference.evaluation import calibrate, fit_closed_form, keep_widths
from seqwright.inference.model import load_own
from seqwright.training.learner import Learner
from seqwright.training.plan import Plan, StepBatches, plan_batches, weigh_corpora
from seqwright.training.schedule import Clock, Linear
from seqwright.training.trainer import Trainer


def finish_forecast(trainer: Trainer) -> Model:
    """Write the final model, and return the one before it, which has not learnt from dev and can be scored on it.

    Both follow from the selected model alone, so a run that is stopped here or goes on later ends with the same.
    """
    plan, folder = trainer.plan, trainer.folder
    model = load_own(folder.selected, plan.spec).to(plan.settings.torch_device())
    trainer.say("fitting least squares and the blend; the model is not final until the run ends")
    fit_closed_form(model.network, plan.spec, plan.train)
    trainer.say(calibrate(model.network, plan.spec, plan.dev))
    network = model.network
    if plan.latest and plan.settings.refit:
        # An early best step shows that more would only be learnt by heart.
        steps = round(plan.settings.refit * min(trainer.state.step, 2 * trainer.state.best_step))
        trainer.say(f"learning from the latest rows too, for {counted(steps, 'step')}; dev scores are from before that")
        network = _refitted(replace(plan, train=plan.latest, first_weights=model.network.weights()), steps).network
        fit_closed_form(network, plan.spec, plan.latest)
        keep_widths(network, model.network, plan.spec, plan.dev)
    folder.save_refined(network.weights())
    return model


def _refitted(plan: Plan, steps: int) -> Learner:
    """Take so many `steps` with a fresh optimizer, whose rate rises and falls once more."""
    budget = {"steps": max(steps, 1), "epochs": None, "minutes": None}
    rates = {"warmup": 0.1, "decay": Linear(), "clock": Clock(), "halve": None}
    corpora = weigh_corpora(plan.train, plan.spec.data.weights)
    batcher, schedule = plan_batches(
        plan.spec.architecture, plan.settings.model_copy(update=budget | rates), plan.train, corpora
    )
    plan = replace(plan, settings=schedule.settings, batcher=batcher, schedule=schedule)
    learner, batches = Learner(plan), StepBatches(plan)
    for step in range(steps):
        learner.update(batches[step], step, schedule.rate(step, 0))
    return learner
