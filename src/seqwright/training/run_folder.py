"""What a run keeps on disk: its best model, its checkpoint and its log. Nothing here is overwritten unasked."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from seqwright.data.division import PARTS
from seqwright.files import writing
from seqwright.findings import Code, Key, Location, dotted, listed, refusal
from seqwright.model import MODEL_FILE
from seqwright.model.architecture import dump_states
from seqwright.model.file import Contents, read_file, write_file
from seqwright.settings import Record
from seqwright.training.learner import Learner
from seqwright.training.plan import Plan
from seqwright.training.settings import BUDGET_KEYS

# What to do with an earlier run in the folder: go on only if its settings are the same, go on anyway, or start again.
OnChange = Literal["ask", "resume", "restart"]

# Data is compared by content, so that it may move.
_HARMLESS_CHANGES = {
    ("run_dir",),
    ("allow",),
    *(("data", split) for split in PARTS),
    ("train", "device"),
    *(("train", key) for key in BUDGET_KEYS),
}
_OTHER_OPTIMIZER = {
    ("train", "output"),
    *(("train", *part, "optimizer", key) for part in ((), ("output",)) for key in ("type", "amsgrad")),
}
_CHOICES = "pass `--resume` to go on from its checkpoint, or `--restart` to move it aside"


class Position(Record):
    """Where a run stands. With the weights and the optimizer's state, it is all that resuming needs."""

    digests: dict[str, dict[str, str]]  # of the data, by split and field
    step: int = 0
    seconds: float = 0.0
    best: tuple[float, float] | None = None  # the selecting metric and the loss, signed so that higher is better
    best_step: int = 0
    evaluations_since_best: int = 0
    log_bytes: int = 0


class RunFolder:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.path = plan, plan.run_dir
        self.model = self.path / MODEL_FILE
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.log = self.path / "metrics.jsonl"
        self._digests = {"train": plan.train.digests, "dev": plan.dev.digests}

    def open(self, learner: Learner, on_change: OnChange) -> Position:
        """Restore `learner` from the checkpoint if there is one to go on from."""
        if on_change == "restart":
            self._move_aside()
        position = Position(digests=self._digests)
        if self.checkpoint.exists():
            position = self._restore(learner, on_change)
        elif self.model.exists():
            message = "this folder holds a model, but no checkpoint to go on from"
            help = "pass `--restart` to move it aside, or set another `run_dir`"
            raise refusal(Code.RUN_EXISTS, message, Location.of(self.path), help)
        with writing(self.log):
            self.path.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                log.truncate(min(position.log_bytes, log.tell()))  # steps past the checkpoint will be taken again
        return position

    def record(self, entry: Mapping[str, Any]) -> None:
        with writing(self.log), self.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")

    def save_model(self, learner: Learner) -> None:
        write_file(self.model, Contents(self.plan.blueprint, learner.network.weights(), {}))

    def save_checkpoint(self, learner: Learner, position: Position) -> None:
        with writing(self.log):
            position = position.model_copy(update={"log_bytes": self.log.stat().st_size})
        weights, tensors = learner.network.weights(), learner.optimizer_tensors()
        write_file(self.checkpoint, Contents(self.plan.blueprint, weights, tensors, position.model_dump_json()))

    def _restore(self, learner: Learner, on_change: OnChange) -> Position:
        saved, blueprint, at = (
            read_file(self.checkpoint, trust_code=True),
            self.plan.blueprint,
            Location.of(self.checkpoint),
        )
        restart = "pass `--restart` to move the old run aside, or set another `run_dir`"
        if saved.training_position is None:
            raise refusal(Code.CHECKPOINT_MISMATCH, "this is a model file, not a checkpoint", at, restart)
        position = Position.model_validate_json(saved.training_position)
        keys = list(_differences(saved.blueprint.config, blueprint.config, ()))
        same_states = dump_states(saved.blueprint.states) == dump_states(blueprint.states)
        if list(saved.blueprint.states) != list(blueprint.states):  # weights are named by their input's position
            message = f"the run here has other inputs, or another order: {listed(saved.blueprint.architecture.inputs)}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, at, restart)
        splits = [split for split, digests in self._digests.items() if digests != position.digests[split]]
        changes = ", ".join(filter(None, [listed(map(dotted, keys), 5), *(f"the {split} data" for split in splits)]))

        if not same_states or not learner.network.accepts(saved.weights):
            fitted = "network" if same_states else "vocabulary, scaling or set of classes"
            message = f"`--resume` cannot go on from a run with another {fitted}; changed: {changes or 'the data'}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, at, restart)
        if changes and on_change == "ask":
            message = f"`{Location.of(self.path)}` holds a run that differs from this one; changed: {changes}"
            raise refusal(Code.RUN_EXISTS, message, keys[0] if keys else at, _CHOICES)

        learner.network.load_weights(saved.weights)
        if not _OTHER_OPTIMIZER.intersection(keys):
            learner.load_optimizer_tensors(saved.training_tensors)
        other_tables = not saved.blueprint.has_tables(blueprint.tables)
        if self.model.exists() and (other_tables or saved.blueprint.config != blueprint.config):
            # The best weights may never be bettered, but settings such as the beam's width must reach their file.
            write_file(self.model, Contents(blueprint, read_file(self.model, trust_code=True).weights, {}))
        if keys or other_tables:
            write_file(self.checkpoint, replace(saved, blueprint=blueprint))
        update: dict[str, Any] = {"digests": self._digests}
        if not self.model.exists() or "dev" in splits or ("train", "select_by") in keys:
            update |= {"best": None, "evaluations_since_best": 0}  # nothing left that a new score could be set against
        return position.model_copy(update=update)

    def _move_aside(self) -> None:
        """Only our own files move: the folder may hold the user's as well."""
        if files := [file for file in (self.model, self.checkpoint, self.log) if file.exists()]:
            folder = self.path.resolve()
            asides = (folder.with_name(f"{folder.name}.old-{number}") for number in count(1))
            aside = next(aside for aside in asides if not aside.exists())
            with writing(aside):
                aside.mkdir()
                for file in files:
                    file.rename(aside / file.name)


def _differences(old: Any, new: Any, key: Key) -> Iterator[Key]:
    if key in _HARMLESS_CHANGES:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*new, *old]):
            yield from _differences(old.get(name), new.get(name), (*key, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*key, index))
    elif old != new:
        yield key
