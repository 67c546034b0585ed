"""A number that is not finite is traced to its layer and its examples."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.training.learner import Learner
from seqwright.training.schedule import Schedule
from tests.toys import write_lines, write_tracks
from tests.training.runs import RUN, train

pytestmark = pytest.mark.usefixtures("tracks")


def refusal(call):
    with pytest.raises(seqwright.RefusedError) as refused:
        call()
    [finding] = refused.value.findings
    return finding


def learner_of(*overrides):
    plan = seqwright.check("run.yaml", overrides=overrides).plan
    return Learner(plan), plan


def test_the_layer_and_the_examples_where_it_starts_are_named():
    learner, plan = learner_of()
    batch = np.arange(8)
    for step in range(3):
        learner.update([batch], step, 1e-3)
    conv, row = learner.layers[1].module, torch.arange(4)[:, None, None] == 1
    conv.register_forward_hook(lambda _, given, result: result.with_values(result.values / ~row))
    finding = refusal(lambda: learner.update([batch[4:]], 3, 1e-3))
    assert f"the result of `track.0.conv`, for 1 of the step's 4 examples ({plan.train.places[5]})" in finding.message
    assert "at step 4" in finding.message and "the inputs are finite;" in finding.message
    assert re.search(r"the loss was [\d.]+, [\d.]+, [\d.]+ and the gradient's norm", finding.message)


def test_a_gradient_is_traced_to_the_last_layer_that_has_a_faulty_one():
    learner, _ = learner_of()
    next(learner.layers[1].module.parameters()).register_hook(lambda gradient: gradient * torch.inf)
    finding = refusal(lambda: learner.update([np.arange(4)], 0, 1e-3))
    assert finding.message.startswith("the gradient is not") and "the gradient of `track.0.conv`" in finding.message


def test_an_extreme_value_is_blamed_instead_of_the_rate():
    lines = Path("train.csv").read_text().splitlines()
    write_lines(Path("train.csv"), [lines[0], "t0,3e30,1,1,even", *lines[2:]])
    write_tracks(Path("dev.csv"), 4, seed=1)
    report = seqwright.check("run.yaml", overrides=["inputs.track.scaling=none", "data.dev=dev.csv", "output.loss=mse"])
    [finding] = [each for each in report.findings if each.code == "non-finite-loss"] or [
        refusal(lambda: Learner(report.plan).update([np.arange(4)], 0, 1e-3))
    ]
    assert "reach 3e+30 at train.csv:2" in finding.message and "learning_rate" not in finding.help


def test_weights_that_overflow_replace_no_checkpoint(monkeypatch):
    train()
    before = {file: file.read_bytes() for file in RUN.glob("checkpoint*")}
    monkeypatch.setattr(Schedule, "rate", lambda self, step, seconds: torch.inf if step == 11 else 1e-3)
    finding = refusal(lambda: train("train.epochs=9"))
    assert "after step 12, the weights" in finding.message and "the checkpoint of step 8 is untouched" in finding.help
    assert {file: file.read_bytes() for file in RUN.glob("checkpoint*")} == before
