"""This check says what `train` will make, in its first seconds, of a run that is already in the folder."""

import filecmp
from dataclasses import replace
from pathlib import Path

from seqwright.findings import Code, Finding, Location, RefusedError
from seqwright.model import Network
from seqwright.training import Plan
from seqwright.training.health_warnings import worse_than_guessing
from seqwright.training.resuming import Changes, read_checkpoint, spent_budget, what_is_left
from seqwright.training.run_folder import RunFolder


def check_earlier_run(plan: Plan) -> list[Finding]:
    """Return the findings on the run's folder, and change nothing in it.

    What would stop `train` is a note here: it is no fault of the config, and one flag of `train` settles it.
    """
    folder = RunFolder(plan)
    try:
        folder.require_unlocked()
        folder.require_only_own_files()
        if checkpoint := next(filter(Path.exists, (folder.checkpoint, folder.previous)), None):
            return _check_checkpoint(plan, checkpoint)
        if not _holds_only_its_start(folder):
            folder.require_no_model()
    except RefusedError as refused:
        return [replace(finding, severity="note") for finding in refused.findings]
    return []


def _check_checkpoint(plan: Plan, path: Path) -> list[Finding]:
    at, saved = Location.of(path), read_checkpoint(path)
    network = Network(plan.spec.architecture, plan.spec.states)
    changes = Changes.since(saved, plan, network, at)
    changes.require_none(Location.of(plan.run_dir), at)
    network.load_weights(saved.weights)
    step, device = changes.state.step, plan.settings.torch_device()
    warnings = [step and worse_than_guessing(plan, network.to(device), step), spent_budget(plan, changes.state)]
    going_on = f"`train` will go on with the run that is here, {what_is_left(plan, changes.state)}"
    note = Finding("note", Code.RUN_EXISTS, going_on, at, "to start anew, pass `--restart`")
    return [warning for warning in warnings if warning] or [note]


def _holds_only_its_start(folder: RunFolder) -> bool:
    """Tell whether the folder's model is a copy of the one beside it that the run starts from."""
    start = folder.plan.settings.start_from
    if start is None or start == folder.model or start.parent != folder.path or not folder.model.is_file():
        return False
    return filecmp.cmp(folder.model, start, shallow=False)
