"""A whole run: its folder and its processes, the loop, and what is done with the best model."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from seqwright.export import Export
from seqwright.findings import Code, Finding, Location, log
from seqwright.inference import Model
from seqwright.inference.evaluation import tune_search
from seqwright.model import LayerSummary
from seqwright.ops.memory import keep_freed_memory
from seqwright.training.display import Display
from seqwright.training.follower import follow
from seqwright.training.launch import launched
from seqwright.training.learner import Learner
from seqwright.training.plan import Plan
from seqwright.training.report import Reporter
from seqwright.training.run_folder import OnChange, RunFolder
from seqwright.training.team import Team, is_leader, joined, under_torchrun
from seqwright.training.trainer import Trainer
from seqwright.training.verdict import give_verdict
from seqwright.training.watch import Tell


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


def _team(plan: Plan, devices: int) -> AbstractContextManager[Team]:
    if devices > 1:
        return launched(plan, devices)
    return joined(plan.settings.torch_device()) if under_torchrun() else nullcontext(Team())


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
    if plan.spec.architecture.output.tunes():
        spec, outcome = tune_search(model.network, plan.spec, plan.dev)
        display.say(outcome)
        if spec.config != model.spec.config:
            Model(spec, model.network).save(folder.model)
            model = folder.best_model()
    reporter.finish(model, trainer.position, *give_verdict(model, plan, trainer.position, display, tell))
    if export:
        display.say(f"exported to {Location.of(export.write(model, folder.path))}")
    return model
