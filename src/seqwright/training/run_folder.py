"""A run keeps its best model, two checkpoints and its log in a folder. Nothing there is overwritten unasked."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from torch import Tensor

from seqwright.data import OUTPUT
from seqwright.files import file_head, read_bytes, write_atomically, writing
from seqwright.findings import Code, Finding, Location, RefusedError, log, refusal
from seqwright.inference import Model
from seqwright.inference.model import load_own
from seqwright.model import MODEL_FILE
from seqwright.model.file import SavedModel, blaming, is_foreign_model, read_without_code, write_model_file
from seqwright.model.run_file_names import (
    CHECKPOINT,
    LEFT_OUT,
    LOG,
    REPORT,
    REPORT_FACTS,
    SELECTED,
    SNAPSHOTS,
    TENSORBOARD,
)
from seqwright.settings import Role
from seqwright.training.averaging import MOVING_AVERAGE, Snapshots, snapshot_files
from seqwright.training.distributed.group import is_leader
from seqwright.training.learner import Learner
from seqwright.training.plan import Plan
from seqwright.training.resuming import RESTART, Changes, read_checkpoint
from seqwright.training.state import TrainerState

# What to do with an earlier run in the folder: go on only if its settings are the same, go on anyway, or start again.
OnChange = Literal["ask", "resume", "restart"]

_LOCK = ".lock"
_UNREAD, _NEXT = "checkpoint.unread.safetensors", "checkpoint.next.safetensors"
_PRODUCTS = (SELECTED, SNAPSHOTS, _UNREAD, _NEXT, "export", "export.onnx", REPORT, REPORT_FACTS, LEFT_OUT, TENSORBOARD)
_LEAVE_THE_RUN = (Code.RUN_EXISTS, Code.RUN_LOCKED, Code.CHECKPOINT_MISMATCH)


# How our own file of each name starts, and what its first part holds. Other tools use the same names.
_SIGNATURES = {
    LOG: (
        b'{"step": ',
        rb'\A\{"step": \d+, "epoch": [\d.]+, "seconds": [\d.]+, "(train|dev|mean|rescored)"',
    ),
    REPORT: (b"<!DOCTYPE html>\n<html lang=", rb" seqwright</title>"),
    LEFT_OUT: (b"file,line,reason,", rb"\Afile,line,reason,"),
    REPORT_FACTS: (b'{"state": "', rb'\A\{"state": "\w+", "examples": \{"training"'),
}


def is_foreign(path: Path) -> bool:
    """Return whether a file with one of a run's names was written by something else. Ours may be cut short."""
    if path.name not in _SIGNATURES:
        return is_foreign_model(path)
    head, (start, signature) = file_head(path), _SIGNATURES[path.name]
    head = head.rstrip(b"\0")  # as a power cut leaves it
    is_cut_short = start.startswith(head[: len(start)]) and not re.search(rb"\}|</", head)
    return not is_cut_short and not re.search(signature, head)


def write_beside_run(path: Path, content: bytes) -> None:
    """Write another tool's settings into a run's folder. A file there that belongs to no run of ours is kept aside."""
    if path.exists() and not path.with_name(CHECKPOINT).exists() and (earlier := read_bytes(path)) != content:
        names = (path.with_name(f"{path.name}.old-{number}") for number in count(1))
        write_atomically(next(name for name in names if not name.exists()), earlier, like=path)
    write_atomically(path, content, is_own=True)


@contextmanager
def remembering(path: Path, content: bytes | None) -> Iterator[None]:
    """Write a file beside a run before it trains, as it may be killed; and undo that if the run is left alone."""
    if not content or not is_leader():
        yield
        return
    earlier = read_bytes(path) if path.exists() else None
    write_beside_run(path, content)
    try:
        yield
    except RefusedError as refused:
        if any(finding.code in _LEAVE_THE_RUN for finding in refused.findings):
            if earlier is None:
                path.unlink()
            else:
                write_atomically(path, earlier, is_own=True)
        raise


class RunFolder:
    """A `RunFolder` locks a plan's `run_dir`, finds the checkpoint to go on from, and saves new ones."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.path = plan, plan.run_dir
        self.model = self.path / MODEL_FILE
        self.checkpoint = self.path / CHECKPOINT
        self.previous = self.path / "checkpoint.previous.safetensors"
        self.log = self.path / LOG
        self.snapshots = Snapshots(plan)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system holds the lock, and frees it when its process ends in whatever way."""
        lock = FileLock(self.path / _LOCK)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                message, help = "another run is training in this folder", "stop it first, or set another `run_dir`"
                raise refusal(Code.RUN_LOCKED, message, Location.of(self.path), help) from None
        try:
            yield
        finally:
            lock.release()

    def open(self, learner: Learner, on_change: OnChange) -> tuple[TrainerState, Mapping[str, Tensor]]:
        """Restore `learner` if there is a checkpoint to go on from, and return the trainer's state and tensors."""
        if on_change == "restart":
            self._move_aside()
        self.require_only_own_files()
        state, tensors = TrainerState(digests=self.plan.digests), {}
        if found := self._last_good_checkpoint(learner):
            saved, changes = found
            if on_change == "ask":
                changes.require_none(Location.of(self.path), Location.of(self.checkpoint))
            state, tensors = self._restore(saved, changes, learner), dict(saved.training_tensors)
        else:
            self.require_no_model()
        # Steps past the checkpoint will be taken again.
        with writing(self.log), self.log.open("ab") as file:
            file.truncate(min(state.log_bytes, file.tell()))
        self.snapshots.prune(state.step)
        return state, tensors

    def require_unlocked(self) -> None:
        """Refuse if another run is training here."""
        if (self.path / _LOCK).exists() and os.access(self.path / _LOCK, os.W_OK):
            with self.locked():
                pass

    def require_no_model(self) -> None:
        """Refuse to start anew over a model, which has no checkpoint to go on from."""
        if self.model.exists() or len(self.snapshots.steps()) > 1:  # one may precede the first checkpoint
            message = "this folder holds a model, but no checkpoint to go on from"
            help = "pass `--restart` to move it aside, or set another `run_dir`"
            raise refusal(Code.RUN_EXISTS, message, Location.of(self.path), help)

    def size(self) -> int:
        """Return the bytes of the files that further training replaces."""
        files = [self.model, self.checkpoint, self.previous, *(self.path / SNAPSHOTS).glob("*")]
        return sum(file.stat().st_size for file in files if file.is_file())

    @property
    def selected(self) -> Path:
        """Return the model as the dev data picked it, before anything more was fitted."""
        return self.path / SELECTED if (self.path / SELECTED).exists() else self.model

    def save_refined(self, weights: Mapping[str, Tensor]) -> None:
        """Replace the model by one made from it, and keep the `selected` one for a run that goes on."""
        if self.selected == self.model:
            write_model_file(
                self.path / SELECTED,
                SavedModel(self.plan.spec, read_without_code(self.model).weights, {}),
                like=self.model,
            )
        write_model_file(self.model, SavedModel(self.plan.spec, weights, {}))

    def best_model(self) -> Model:
        return load_own(self.model, self.plan.spec).to(self.plan.settings.torch_device())

    def save_model(self, weights: Mapping[str, Tensor]) -> None:
        write_model_file(self.model, SavedModel(self.plan.spec, weights, {}))
        with writing(self.path / SELECTED):
            (self.path / SELECTED).unlink(missing_ok=True)

    def save_checkpoint(self, weights: Mapping[str, Tensor], tensors: Mapping[str, Tensor], at: TrainerState) -> None:
        """Save a checkpoint. The last one gives way only to one that is whole, and is kept as the previous."""
        with writing(self.log):
            at = at.updated(log_bytes=self.log.stat().st_size)
        newest = self.path / _NEXT
        write_model_file(
            newest, SavedModel(self.plan.spec, weights, tensors, at.model_dump_json()), like=self.checkpoint
        )
        with writing(self.checkpoint):
            if self.checkpoint.exists():
                self.checkpoint.replace(self.previous)
            newest.replace(self.checkpoint)

    def require_only_own_files(self) -> None:
        """Refuse to train where that would replace or remove a file that no run has written."""
        named = [self.path / name for name in (LOG, REPORT, REPORT_FACTS, SELECTED, _NEXT, _UNREAD)]
        named += [self.path / LEFT_OUT] * bool(self.plan.spec.data.clean)
        files = [*named, self.model, self.checkpoint, self.previous, *snapshot_files(self.path)]
        if foreign := next(filter(is_foreign, files), None):
            message = "seqwright did not write this file, and the run would replace it"
            help = "set another `run_dir`, or pass `--restart` to move it aside"
            raise refusal(Code.RUN_EXISTS, message, Location.of(foreign), help)

    def _last_good_checkpoint(self, learner: Learner) -> tuple[SavedModel, Changes] | None:
        """Read the latest checkpoint that is whole, and move it to `self.checkpoint`."""
        faults: list[Finding] = []
        for path in filter(Path.exists, (self.checkpoint, self.previous)):
            try:
                found = self._read(path, learner)
            except RefusedError as refused:
                if refused.findings[0].code == Code.CHECKPOINT_MISMATCH:  # it is whole, but of another run
                    raise
                faults += refused.findings
                continue
            help = "the run goes on from the checkpoint before it"
            log(replace(fault, severity="warning", help=help) for fault in faults)
            if path == self.previous:
                with writing(self.checkpoint):
                    if self.checkpoint.exists():  # it may be whole, and only of a newer release
                        self.checkpoint.replace(self.path / _UNREAD)
                    path.replace(self.checkpoint)
            return found
        if faults:
            raise RefusedError([replace(faults[0], help=f"{faults[0].help}; or {RESTART}")])
        return None

    def _read(self, path: Path, learner: Learner) -> tuple[SavedModel, Changes]:
        """Read a checkpoint and compare it with the plan. The state of another optimizer is dropped."""
        saved = read_checkpoint(path)
        changes = Changes.since(saved, self.plan, learner.network, Location.of(path))
        if Role.OPTIMIZER in changes.roles.values():
            means = {name: each for name, each in saved.training_tensors.items() if name.startswith(MOVING_AVERAGE)}
            saved = replace(saved, training_tensors=means)
        with blaming(path):
            learner.require_state(saved.training_tensors)
        return saved, changes

    def _restore(self, saved: SavedModel, changes: Changes, learner: Learner) -> TrainerState:
        state, keys = changes.state, changes.keys
        learner.network.load_weights(saved.weights)
        learner.load_optimizer_tensors(saved.training_tensors)
        if not self.model.exists() or changes.outdate_scores:
            state = state.without_scores()
        elif Role.SEARCH in changes.roles.values():
            state = state.updated(best=None, last_gain=None)
        if ("train", "stop_by") in keys:
            state = state.updated(last_gain=None, evaluations_without_gain=0)
        state = state.updated(digests=self.plan.digests)
        self._renew_settings(saved, state, is_changed=bool(keys))
        return state

    def _renew_settings(self, saved: SavedModel, state: TrainerState, is_changed: bool) -> None:
        """Write changed settings, such as the beam's width, to the kept model, which may never be bettered."""
        old, new = saved.spec, self.plan.spec
        is_changed = is_changed or old.config[OUTPUT] != new.config[OUTPUT] or not old.has_tables(new.tables)
        if self.model.exists() and (is_changed or old.config != new.config):
            self.save_model(read_without_code(self.selected).weights)
        if is_changed:
            write_model_file(self.checkpoint, replace(saved, spec=new, trainer_state=state.model_dump_json()))

    def _move_aside(self) -> None:
        """Move the run's own files to a new folder beside this one. The user's files stay."""
        ours = [*(self.path / name for name in _PRODUCTS), self.model, self.log, self.previous, self.checkpoint]
        if files := [file for file in ours if file.exists()]:
            folder = self.path.resolve()
            asides = (folder.with_name(f"{folder.name}.old-{number}") for number in count(1))
            aside = next(aside for aside in asides if not aside.exists())
            with writing(aside):
                aside.mkdir()
                for file in files:
                    file.rename(aside / file.name)
