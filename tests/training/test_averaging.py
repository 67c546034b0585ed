"""Snapshots, their mean, and the moving average."""

from pathlib import Path

import pytest
import torch

import seqwright
from seqwright.training.averaging import average_models, snapshot_files
from seqwright.training.learner import Learner
from tests.toys import write_tracks
from tests.training.runs import RUN, log, train

pytestmark = pytest.mark.usefixtures("tracks")


def weights(path):
    return seqwright.load(path).network.weights()


def snapshot_names():
    return [path.stem for path in snapshot_files(RUN)]


def test_the_latest_snapshots_are_kept_and_move_with_their_run():
    train("train.epochs=3", "train.keep_snapshots=2")
    assert snapshot_names() == ["step-8", "step-12"]
    train("train.steps=11", "train.epochs=3", "train.keep_snapshots=3", "train.checkpoint_every=3", restart=True)
    assert snapshot_names() == ["step-6", "step-9", "step-11"]
    assert len(snapshot_files(Path("runs/run.old-1"))) == 2
    train("train.steps=12", "train.epochs=3")  # it takes no more, and removes none
    assert snapshot_names() == ["step-6", "step-9", "step-11"]


@pytest.mark.parametrize(
    ("settings", "is_kept"),
    [
        (["train.select_by=last"], True),
        (["train.select_by=loss"], False),  # still learning, so the older snapshots drag it down
        (["train.select_by=loss", "train.learning_rate=0.1", "train.decay=none", "train.batch_size=1"], True),
    ],
)
def test_the_mean_becomes_the_model_unless_it_is_worse(capsys, settings, is_kept):
    model = seqwright.train("run.yaml", overrides=["train.average_last=8", "train.checkpoint_every=2", *settings])
    assert ("it becomes the model" if is_kept else "is better, and stays") in capsys.readouterr().err
    parts = [weights(path) for path in snapshot_files(RUN)]
    mean = {name: torch.stack([part[name] for part in parts]).mean(0) for name in parts[0]}
    torch.testing.assert_close(average_models(snapshot_files(RUN)).network.weights(), mean)
    assert all(torch.allclose(model.network.weights()[name], mean[name], atol=1e-6) for name in mean) == is_kept
    [score] = log("mean").values()
    if "train.select_by=loss" in settings:
        assert (score["loss"] <= min(each["loss"] for each in log("dev").values())) == is_kept


def test_the_moving_average_is_scored_and_saved_but_does_not_steer_the_run():
    settings = ["train.moving_average=0.4", "train.select_by=last"]
    plan = seqwright.check("run.yaml", overrides=settings).plan
    learner = Learner(plan)
    mean = {name: tensor.detach().clone() for name, tensor in learner.network.weights().items()}
    for step, batches in enumerate([*plan.updates(0), *plan.updates(1)]):
        learner.update(batches, step, plan.schedule.rate(step, 0))
        decay = min(0.4, (step + 2) / (step + 11))
        mean = {name: decay * mean[name] + (1 - decay) * live for name, live in learner.network.weights().items()}
    torch.testing.assert_close(train(*settings).network.weights(), mean, atol=1e-6, rtol=0)
    torch.testing.assert_close(weights(RUN / "checkpoint.safetensors"), learner.network.weights(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "change",
    [
        "inputs.track.layers.0.conv.channels=9",
        "inputs.track.layers.0.conv.dilation=2",
        "inputs.track.layers.1=tanh",
        "data.train=b",
    ],
)
def test_models_of_different_networks_have_no_mean(change):
    write_tracks(Path("b"), seed=1)
    train("run_dir=first")
    train("run_dir=second", change)
    with pytest.raises(seqwright.RefusedError) as refused:
        average_models(["first", "second"])
    [finding] = refused.value.findings
    assert (finding.code, finding.file) == ("checkpoint-mismatch", "first/model.safetensors")
