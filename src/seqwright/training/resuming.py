"""Before a run is resumed, its checkpoint is verified and compared with the run that is asked for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from seqwright.findings import Code, Finding, Key, Location, counted, dotted, duration, listed, quoted, refusal
from seqwright.model import ModelSpec, Network
from seqwright.model.file import SavedModel, blaming, read_without_code
from seqwright.settings import RESUMES_UNASKED, SHAPES_NETWORK, Role, changed_keys
from seqwright.training.averaging import MOVING_AVERAGE
from seqwright.training.optimizers import Optimizer
from seqwright.training.plan import Plan
from seqwright.training.state import TrainerState

_START_FROM = ("train", "start_from")
_PRECISION = ("train", "precision")


def read_checkpoint(path: Path) -> SavedModel:
    """Read a checkpoint, and refuse it if the trainer's state or the moving average is damaged."""
    saved = read_without_code(path, is_whole=False)
    with blaming(path):
        if saved.trainer_state is not None:
            TrainerState.model_validate_json(saved.trainer_state)
        for name, tensor in saved.training_tensors.items():
            weight = saved.weights.get(name.removeprefix(MOVING_AVERAGE))
            if name.startswith(MOVING_AVERAGE) and (weight is None or _form(tensor) != _form(weight)):
                raise ValueError(f"{quoted(name)} fits none of its weights")
    return saved


def require_state(optimizer: Optimizer, group: Mapping[str, Any], saved: Mapping[str, Tensor]) -> None:
    """Raise `ValueError` unless, for each parameter of `group`, `saved` has nothing or just what `optimizer` keeps."""
    parameters = dict(zip(group["names"], group["params"], strict=True))
    probe = torch.zeros(2, 2, requires_grad=True)
    probe.grad = torch.ones(2, 2)
    built = optimizer.build([{"params": [probe], "lr": 0.1, "weight_decay": 0.0, "hidden": group["hidden"]}])
    built.step()
    states: dict[str, dict[str, Tensor]] = {}
    for path, tensor in saved.items():
        name, _, key = path.rpartition("/")
        states.setdefault(name, {})[key] = tensor
    for name in sorted(states.keys() & parameters.keys()):
        wanted = {key: _form(parameters[name] if own.ndim else own) for key, own in built.state[probe].items()}
        found = {key: _form(tensor) for key, tensor in states[name].items()}
        if found != wanted or states[name].get("step", 0) < 0:
            raise ValueError(f"the state of {quoted(name)} is not what `{optimizer.kind}` keeps")


def _form(tensor: Tensor) -> tuple[torch.Size, torch.dtype]:
    return tensor.shape, tensor.dtype


RESTART = "pass `--restart` to move the old run aside, or set another `run_dir`"
_CHOICES = "pass `--resume` to go on from its checkpoint, or `--restart` to move it aside"


@dataclass(frozen=True)
class Changes:
    """`Changes` holds the settings and the splits in which a plan differs from a checkpoint."""

    state: TrainerState  # of the checkpoint
    roles: Mapping[Key, Role]  # of each key that has changed
    splits: list[str]

    @classmethod
    def since(cls, saved: SavedModel, plan: Plan, network: Network, at: Location) -> Self:
        """Compare `plan` with a checkpoint, and refuse one that `network` cannot go on from."""
        if saved.trainer_state is None:
            raise refusal(Code.CHECKPOINT_MISMATCH, "this is a model file, not a checkpoint", at, RESTART)
        old, new, state = saved.spec, plan.spec, TrainerState.model_validate_json(saved.trainer_state)
        if list(old.states) != list(new.states):  # weights are named by their input's position
            message = f"the run here has other inputs, or another order: {listed(old.architecture.inputs)}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, at, RESTART)
        splits = [split for split, digests in plan.digests.items() if digests != state.digests.get(split)]
        roles = changed_keys(old.config, new.config, new.architecture, plan.written)
        if _START_FROM in roles and _is_same_start(old.config["train"].get("start_from"), plan.settings.start_from):
            del roles[_START_FROM]
        if _PRECISION not in plan.written:  # it follows the machine, which may be another
            roles.pop(_PRECISION, None)
        changes = cls(state, roles, splits)
        if fitted := _other_fit(old, new):
            help = f"{RESTART}; a new run with `start_from` keeps the weights of what both have"
            message = f"`--resume` cannot go on from this run: {fitted}; changed: {str(changes) or 'the data'}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, at, help)
        if SHAPES_NETWORK.intersection(roles.values()) or not network.accepts(
            {**network.fixed_weights(), **saved.weights}
        ):
            message = f"`--resume` cannot go on from a run with another network; changed: {str(changes) or 'the data'}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, at, RESTART)
        return changes

    @property
    def keys(self) -> list[Key]:
        """Return the changed keys that ask for `--resume`."""
        return [key for key, role in self.roles.items() if role not in RESUMES_UNASKED]

    def __str__(self) -> str:
        return ", ".join(
            filter(None, [listed(map(dotted, self.keys), 5), *(f"the {split} data" for split in self.splits)])
        )

    @property
    def outdate_scores(self) -> bool:
        """Return whether a new dev score can no longer be set against the earlier ones."""
        return Role.OBJECTIVE in self.roles.values() or "dev" in self.splits

    def require_none(self, folder: Location, at: Location) -> None:
        if self.keys or self.splits:
            message = f"`{folder}` holds a run that differs from this one; changed: {self}"
            raise refusal(Code.RUN_EXISTS, message, self.keys[0] if self.keys else at, _CHOICES)


def what_is_left(plan: Plan, state: TrainerState) -> str:
    """Say where a run stands, and how much of its budget remains."""
    steps, minutes, per_epoch = plan.schedule.steps, plan.settings.minutes, plan.schedule.steps_per_epoch
    limits = [counted(steps - state.step, "step")] if steps else []
    limits += [duration(60 * minutes - state.seconds)] if minutes else []
    return f"after step {state.step:,} (epoch {state.step / per_epoch:.3g}), with {' or '.join(limits)} left"


def spent_budget(plan: Plan, state: TrainerState) -> Finding | None:
    """Warn if no step is left. A budget counts from the run's first step, which users may not expect."""
    settings, step, per_epoch = plan.settings, state.step, plan.schedule.steps_per_epoch
    if state.evaluations_without_gain >= (settings.patience or math.inf):
        message = f"the run here stopped early at step {step:,}, so no step is left"
        return Finding("warning", Code.BUDGET_SPENT, message, ("train", "patience"), f"raise `patience`; or {RESTART}")
    spent = {"steps": step, "epochs": step / per_epoch, "minutes": state.seconds / 60}
    for key, used in spent.items():
        if (budget := getattr(settings, key)) and used >= budget:
            message = (
                f"the run here is at step {step:,}, and `{key}: {budget:g}` counts from its start, so no step is left"
            )
            help = f"for {budget:g} more, set `{key}: {math.floor(used) + budget:g}`; or {RESTART}"
            return Finding("warning", Code.BUDGET_SPENT, message, ("train", key), help)
    return None


def _is_same_start(old: Any, new: Path | None) -> bool:
    """Return whether `start_from`, which has done its work by the first step, was only dropped or has only moved."""
    if new is None or not isinstance(old, str):
        return new is None
    return Path(old).samefile(new) if Path(old).exists() else Path(old).name == new.name


def _other_fit(old: ModelSpec, new: ModelSpec) -> str | None:
    for name in new.states:
        if _are_close(old.states[name].without_bookkeeping(), new.states[name].without_bookkeeping()):
            continue
        before, after = (each.architecture.fields[name].symbols(each.states[name]) for each in (old, new))
        if list(before) == list(after):
            return f"`{name}` has another scaling, or other statistics of its data"
        places = {symbol: place for place, symbol in enumerate(before)}
        added, lost = [each for each in after if each not in places], sorted(places.keys() - set(after))
        moved = sum(places.get(symbol, place) != place for place, symbol in enumerate(after))
        counts = [f"{len(own):,} {verb} ({listed(own, 3)})" for verb, own in (("added", added), ("lost", lost)) if own]
        counts += [f"{moved:,} moved"] * bool(moved)
        return f"`{name}` has another vocabulary, or other columns or classes: {', '.join(counts)}"
    return None


def _are_close(old: Any, new: Any) -> bool:
    """Compare fitted states loosely, as another machine rounds the same statistics in another way."""
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_are_close(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_are_close, old, new))
    return isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-6)
