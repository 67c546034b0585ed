"""`run` puts a whole run together: its folder, its processes, the trainer and the callbacks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from seqwright.export import Export
from seqwright.findings import Code, Finding, refusal
from seqwright.inference import Model
from seqwright.inference.evaluation import tune_search
from seqwright.model.file import SavedModel, write_model_file
from seqwright.ops.allocator import keep_freed_memory
from seqwright.ops.torch_state import forked_random_state, standard_torch_state
from seqwright.outputs.capabilities import UsesTables
from seqwright.training.callbacks import Callback, Exporter, SnapshotSaver
from seqwright.training.distributed.follower import follow
from seqwright.training.distributed.group import ProcessGroup, is_leader, is_one_of_several, joined
from seqwright.training.distributed.launch import launched
from seqwright.training.feature_cache import with_cached_features
from seqwright.training.health_warnings import Monitor
from seqwright.training.learner import Learner
from seqwright.training.metrics_log import MetricsLogger
from seqwright.training.plan import Plan
from seqwright.training.progress import ProgressBar, encoding_progress
from seqwright.training.refit import finish_forecast
from seqwright.training.run_folder import OnChange, RunFolder
from seqwright.training.summary import Summary, evaluate_final_model
from seqwright.training.trainer import Trainer


def run(
    plan: Plan,
    on_change: OnChange = "ask",
    quiet: bool = False,
    devices: int = 1,
    callbacks: Sequence[Callback] = (),
    settle: Callable[[Finding], Finding] = lambda finding: finding,
) -> Model:
    """Train, or go on training, until the budget is spent, and return the best model.

    The `callbacks` are added to those that every run has. New findings are shown as `settle` gives them.
    """
    keep_freed_memory(plan.possible_lengths)
    with standard_torch_state(grad=True), forked_random_state(plan.settings.torch_device()):
        with encoding_progress(quiet or not is_leader()) as progress:
            plan = with_cached_features(plan, progress)
        if not is_leader():
            return _run_as_worker(plan, devices)
        display = [] if quiet else [ProgressBar()]
        export = plan.spec.config["export"]
        exporter = [Exporter(Export.model_validate(export))] if export else []
        callbacks = [MetricsLogger(), *display, SnapshotSaver(), Monitor(), Summary(), *callbacks, *exporter]
        with (folder := RunFolder(plan)).locked():
            with _process_group(plan, devices) as group:
                trainer = Trainer(folder, on_change, group, callbacks, settle)
                trainer.train()
                model = folder.best_model()
                if is_one_of_several():  # every process returns it
                    group.broadcast(model.network.weights())
            with trainer.ending_on_error():
                is_refined = plan.spec.architecture.window_forecast is not None
                model = finish_forecast(trainer) if is_refined else _with_tuned_search(trainer, model)
                trainer.finish(evaluate_final_model(trainer, model))
            return folder.best_model() if is_refined else model


def _process_group(plan: Plan, devices: int) -> AbstractContextManager[ProcessGroup]:
    if plan.settings.device == "mps" and (devices > 1 or is_one_of_several()):
        message = "several processes cannot share Apple's GPU"
        raise refusal(Code.INVALID_VALUE, message, ("train", "device"), "train in one process, or set `device: cpu`")
    if devices > 1:
        return launched(plan, devices)
    return joined(plan.settings.torch_device()) if is_one_of_several() else nullcontext(ProcessGroup())


def _run_as_worker(plan: Plan, devices: int) -> Model:
    with _process_group(plan, devices) as group:
        learner = Learner(plan, group)
        follow(learner)
        learner.network.load_weights(group.broadcast({}))
    return Model(plan.spec, learner.network.eval())


def _with_tuned_search(trainer: Trainer, model: Model) -> Model:
    """Tune the search on the dev data, if the output asks for that, and save the model with the result."""
    plan, output = trainer.plan, trainer.plan.spec.architecture.output
    if not (isinstance(output, UsesTables) and output.tunes()):
        return model
    spec, outcome = tune_search(model.network, plan.spec, plan.dev)
    trainer.say(outcome)
    if spec.config == model.spec.config:
        return model
    write_model_file(trainer.folder.model, SavedModel(spec, model.network.weights(), {}))
    return trainer.folder.best_model()
