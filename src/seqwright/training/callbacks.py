"""Callbacks hear of a run's progress and change nothing in it. Two small ones take snapshots and export."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from seqwright.export import Export, left_out_of_export
from seqwright.findings import Finding, Location
from seqwright.inference import Evaluation, Model
from seqwright.training.learner import Update
from seqwright.training.state import Scores

if TYPE_CHECKING:
    from seqwright.training.trainer import Trainer


@dataclass(frozen=True)
class StepResult:
    """A `StepResult` describes one step. The loss and the speed are means since the last record in the log."""

    update: Update
    learning_rate: float
    mean_loss: float
    examples_per_second: float


@dataclass(frozen=True)
class TrainingResult:
    """A `TrainingResult` holds the model that a run has chosen, and its scores on `dev_examples` of the dev data.

    A forecast may have learnt from the dev data since. The run's folder then holds that model.
    """

    model: Model
    evaluation: Evaluation
    dev_examples: int


class Callback:
    """A `Callback` overrides the events that it needs. Only the leading process has callbacks.

    A callback must leave the weights, the trainer's state and torch's random numbers as they are, or a resumed run
    would differ from an uninterrupted one.
    """

    def on_train_begin(self, trainer: "Trainer") -> None:
        """The run's folder is ours, and any checkpoint has been restored."""

    def on_step_begin(self, trainer: "Trainer") -> None:
        """A step is about to be taken."""

    def on_step_end(self, trainer: "Trainer", step: StepResult) -> None:
        """The weights have been updated. Any evaluation and checkpoint of this step are still to come."""

    def on_milestone(self, trainer: "Trainer") -> None:
        """`checkpoint_every` or, without that key, an evaluation has marked this step, whose weights are finite."""

    def on_evaluate(self, trainer: "Trainer", scores: Scores, is_best: bool) -> None:
        """The dev data has been scored, and the model and the checkpoint have been saved."""

    def on_checkpoint(self, trainer: "Trainer") -> None:
        """A checkpoint has been saved."""

    def on_loop_end(self, trainer: "Trainer") -> None:
        """The last step has been taken. Snapshots are still to be averaged, and the search to be tuned."""

    def on_train_end(self, trainer: "Trainer", result: TrainingResult) -> None:
        """The final model has been saved and scored."""

    def on_exception(self, trainer: "Trainer", error: BaseException) -> None:
        """An error or a signal has ended the run."""

    def on_log(self, trainer: "Trainer", record: dict[str, Any]) -> None:
        """There is a new record for the run's log."""

    def on_message(self, trainer: "Trainer", message: str) -> None:
        """There is a line for the user to read."""

    def on_finding(self, trainer: "Trainer", finding: Finding) -> None:
        """A warning or a note has been given."""


class SnapshotSaver(Callback):
    """The `SnapshotSaver` takes a snapshot at each milestone and at the end, and removes the oldest."""

    def on_milestone(self, trainer: "Trainer") -> None:
        trainer.folder.snapshots.take(trainer.state.step, trainer.average.weights())

    def on_checkpoint(self, trainer: "Trainer") -> None:
        trainer.folder.snapshots.prune(trainer.state.step)

    def on_loop_end(self, trainer: "Trainer") -> None:
        self.on_milestone(trainer)
        self.on_checkpoint(trainer)


class Exporter(Callback):
    """The `Exporter` exports the final model into the run's folder and, if `export` asks for it, each new best one."""

    def __init__(self, export: Export) -> None:
        self._export = export

    def on_evaluate(self, trainer: "Trainer", scores: Scores, is_best: bool) -> None:
        if is_best and self._export.when == "best" and trainer.goes_on:
            self._export.write(trainer.folder.best_model(), trainer.folder.path)

    def on_train_end(self, trainer: "Trainer", result: TrainingResult) -> None:
        path = self._export.write(trainer.folder.best_model(), trainer.folder.path)
        trainer.say(f"exported to {Location.of(path)}")
        for note in left_out_of_export(trainer.plan.spec.architecture, path):
            trainer.warn(note)
