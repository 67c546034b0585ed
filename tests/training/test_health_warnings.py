"""The monitor warns of a run that goes wrong, and of no other."""

import itertools
import re

import pytest

import seqwright
from seqwright.data import Stored
from seqwright.model.file import read_without_code, write_model_file
from seqwright.training import health_warnings as monitor
from seqwright.training import learner as learning
from seqwright.training import state
from seqwright.training.schedule import Schedule
from tests.toys import OUTPUTS, PAIRINGS, write_lines
from tests.training.runs import RUN, train

pytestmark = pytest.mark.usefixtures("tracks")


def warned(caplog):
    return re.findall(r"warning\[([a-z-]+)\]", caplog.text)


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
