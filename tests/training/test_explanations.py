"""A run that fails, or goes wrong without failing, says why. A sound one says nothing of the kind."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.data import Stored
from seqwright.model.file import read_without_code, write_model_file
from seqwright.training import learner as learning
from seqwright.training import monitor, state, summary
from seqwright.training.learner import Learner
from seqwright.training.schedule import Schedule
from tests.toys import OUTPUTS, PAIRINGS, write_lines, write_tracks
from tests.training.runs import RUN, train

pytestmark = pytest.mark.usefixtures("tracks")


def refusal(call):
    with pytest.raises(seqwright.RefusedError) as refused:
        call()
    [finding] = refused.value.findings
    return finding


def warned(caplog):
    return re.findall(r"warning\[([a-z-]+)\]", caplog.text)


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


def test_a_loss_that_climbs_is_called_diverging_once_and_can_be_allowed(caplog, monkeypatch):
    monkeypatch.setattr(Schedule, "rate", lambda self, step, seconds: 1e-2 if step < 20 else 30)
    train("train.steps=90", "train.epochs=99", "train.evaluate_every=90")
    assert warned(caplog).count("diverging") == 1 and "--> run.yaml:" in caplog.text
    assert "diverging" in (RUN / "report.html").read_text(encoding="utf-8")
    caplog.clear()
    train("train.steps=90", "train.epochs=99", "train.evaluate_every=90", restart=True, allow=["diverging"])
    assert "diverging" not in warned(caplog)


@pytest.mark.parametrize("output_type", OUTPUTS)
def test_an_output_that_ignores_its_input_is_called_constant(toy, tmp_path, caplog, output_type):
    config = toy.config("text", output_type, tmp_path / "run", steps=100, evaluate_every=100)
    for split, count in (("train", 160), ("dev", 24)):
        config["data"][split]["x"] = write_lines(tmp_path / split, ["a a a a a a"] * count)
    del config["data"]["test"]
    config["inputs"]["x"]["layers"] = []
    seqwright.train(config, quiet=True)
    assert "constant-output" in warned(caplog)


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_a_sound_run_has_no_such_warning(trained, input_type, output_type):
    facts = (trained(input_type, output_type) / "report.json").read_text()
    assert not re.findall("diverging|constant-output|worse-than", facts)


@pytest.mark.parametrize(("slow", "words"), [("padded", "loading"), ("score", "evaluate_every")])
def test_time_that_goes_elsewhere_is_named(caplog, monkeypatch, slow, words):
    now = [0.0]
    caplog.set_level("INFO", "seqwright")
    owner = {"padded": Stored, "score": state.Evaluator}[slow]
    real, ticks = getattr(owner, slow), itertools.count()

    def slowed(*arguments):
        now[0] += 5
        return real(*arguments)

    class Clock:
        @staticmethod
        def monotonic():
            return now[0] + next(ticks) / 1000

    monkeypatch.setattr(owner, slow, slowed)
    for module in (monitor, learning):
        monkeypatch.setattr(module, "time", Clock)
    train("train.epochs=5", f"train.evaluate_every={4 if slow == 'score' else 20}")
    [note] = [text for text in caplog.messages if "slow-run" in text]
    assert re.search(r"(9\d|100)% went into loading" if slow == "padded" else r"(9\d|100)% into evaluating", note)
    assert words in note


def test_resuming_says_what_and_check_foresees_it(cli):
    train()
    status, _, said = cli("check", "run.yaml", "--set", "train.epochs=5")
    assert status == 0 and "note[run-exists]" in said and "after step 8 (epoch 2), with 12 steps left" in said
    status, _, said = cli("check", "run.yaml", "--set", "train.seed=1")
    assert status == 0 and "note[run-exists]" in said and "changed: `train.seed`" in said
    status, _, said = cli("train", "run.yaml", "--set", "train.epochs=5")
    assert status == 0 and "resuming runs/run after step 8 (epoch 2), with 12 steps left" in said


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_budget_below_the_checkpoint_is_a_warning_with_the_value_for_more(cli, command):
    train("train.epochs=5")
    status, _, said = cli(command, "run.yaml")
    assert status == 0 and "warning[budget-spent]" in said and "run.yaml:16" in said and "`epochs: 7`" in said


def test_a_restored_model_worse_than_an_untrained_one(caplog):
    train()
    train("train.epochs=3")
    assert "worse-than-guessing" not in warned(caplog)
    saved = read_without_code(RUN / "checkpoint.safetensors")
    for weight in saved.weights.values():
        weight.add_(3)
    write_model_file(RUN / "checkpoint.safetensors", saved)
    train("train.epochs=4")
    assert "worse-than-guessing" in warned(caplog)


def test_another_vocabulary_is_refused_with_what_changed(toy, tmp_path):
    config = toy.config("text", "classes", tmp_path / "run", steps=1)
    seqwright.train(config, quiet=True)
    for split, files in config["data"].items():
        files["x"] = write_lines(tmp_path / split, files["x"].read_text().replace("d", "z").splitlines())
    finding = refusal(lambda: seqwright.train(config, resume=True))
    assert finding.code == "checkpoint-mismatch" and "1 added (`z`), 1 lost (`d`)" in finding.message


def test_the_summary_shows_answers_and_says_whether_more_would_help(cli):
    _, _, said = cli("train", "run.yaml", "--set", "train.epochs=12", "--set", "train.decay=none")
    assert len(re.findall(r"\n  t\d+\n    truth: -?\d.*\n    model: -?\d", said)) == 3
    assert "for the baseline" in said and "it was still improving" in said
    _, _, said = cli("train", "run.yaml", "--restart", "--set", "train.learning_rate=1e-9")
    assert "still improving" not in said and "warning[worse-than-baseline]" in said


def test_the_summary_tells_the_windows_of_one_series_apart(cli):
    Path("rows.csv").write_text("\n".join(["level", *map(str, range(300))]))
    config = {"data": {"train": "rows.csv", "window": 8}, "inputs": {"x": {"type": "series"}}, "train": {"steps": 1}}
    Path("rows.yaml").write_text(json.dumps(config | {"output": {"type": "values", "horizon": 1}}))
    _, _, said = cli("train", "rows.yaml")
    shown = dict(re.findall(r"\n  window (\d+)\n    truth: (\d+)\n", said))
    assert len(shown) == 3 and len({int(truth) - int(window) for window, truth in shown.items()}) == 1


@pytest.mark.parametrize(("seconds", "scored"), [(0, "4 dev examples"), (1e9, "dev data")])
def test_a_search_that_would_dwarf_the_run_scores_a_sample(cli, toy, tmp_path, monkeypatch, seconds, scored):
    monkeypatch.setattr(summary, "_EXAMPLES_TO_TIME", 4)
    monkeypatch.setattr(summary, "_SECONDS_TO_SEARCH", seconds)
    monkeypatch.setattr(summary, "_SHARE_TO_SEARCH", 0)
    Path("toy.yaml").write_text(json.dumps(toy.config("text", "text", tmp_path / "toy", steps=1), default=str))
    status, _, said = cli("train", "toy.yaml")
    assert status == 0 and ("scoring 4 of the 24 dev examples" in said) == (not seconds)
    page = (tmp_path / "toy" / "report.html").read_text()
    assert f">{scored}<" in page and "baseline: " in page
