"""The trainer keeps to its budget, picks the best model, and logs what it does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.export import Export
from seqwright.training import run
from seqwright.training.learner import Learner
from seqwright.training.schedule import Schedule
from tests.toys import TRACKS_CONFIG, write_tracks
from tests.training.runs import RUN, log, refusal_code, train

pytestmark = pytest.mark.usefixtures("tracks")


@pytest.mark.parametrize(
    ("overrides", "evaluated"),
    [([], [4, 8]), (["train.steps=6"], [4, 6]), (["train.accumulate=3"], [2, 4]), (["train.minutes=1e-9"], [1])],
)
def test_a_run_ends_at_the_first_limit_with_an_evaluation(overrides, evaluated):
    train(*overrides)
    assert list(log("dev")) == evaluated


def test_the_best_model_is_kept_and_patience_stops_the_run():
    write_tracks(Path("dev.csv"), 6, seed=1)
    model = train(
        "data.dev=dev.csv", "train.epochs=500", "train.patience=3", "train.learning_rate=0.1", "train.warmup=0"
    )
    scores = [record["rmse"] for record in log("dev").values()]
    assert np.argmin(scores) == len(scores) - 4
    assert model.evaluate("dev.csv").metrics["rmse"] == pytest.approx(min(scores))


def test_a_warm_start_names_the_settings_that_its_weights_were_not_trained_for():
    train("run_dir=first")
    report = seqwright.check("run.yaml", overrides=["train.start_from=first", "inputs.track.layers.0.conv.dilation=2"])
    [finding] = (each for each in report.findings if each.code == "checkpoint-mismatch")
    assert finding.severity == "warning" and "conv.dilation" in finding.message


def test_a_section_with_all_its_keys_commented_out_takes_the_defaults():
    Path("run.yaml").write_text(TRACKS_CONFIG.replace("  epochs", "  # epochs") + "allow:\n")
    assert seqwright.check("run.yaml").forecast.steps == 800


def test_a_rate_that_diverges_at_once_fails_the_rehearsal():
    report = seqwright.check("run.yaml", overrides=["train.learning_rate=1e30"])
    assert [finding.code for finding in report.findings] == ["learning-rate", "non-finite-loss"]


def test_a_run_that_diverges_later_stops_and_keeps_its_checkpoint(monkeypatch):
    train()
    before = (RUN / "checkpoint.safetensors").read_bytes()
    monkeypatch.setattr(Schedule, "rate", lambda self, step, seconds: 1e30 if step == 9 else 1e-3)
    assert refusal_code("train.epochs=9") == "non-finite-loss"
    assert (RUN / "checkpoint.safetensors").read_bytes() == before


def test_a_model_that_loses_to_a_baseline_is_called_so(caplog):
    train("train.learning_rate=1e-9")
    assert "warning[worse-than-baseline]" in caplog.text


def test_training_leaves_the_callers_random_numbers_alone():
    state = torch.get_rng_state()
    train()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_run_can_start_from_a_model_and_keeps_its_scaling():
    first = train("run_dir=first")
    write_tracks(Path("train.csv"), 50, seed=1)
    plan = seqwright.check("run.yaml", overrides=["train.start_from=first"]).plan
    assert plan.spec.states == first.spec.states != seqwright.check("run.yaml").plan.spec.states
    torch.testing.assert_close(Learner(plan).network.weights(), first.network.weights(), atol=0, rtol=0)
    assert refusal_code("train.start_from=first", "inputs.track.layers.0.conv.channels=9") == "checkpoint-mismatch"
    assert refusal_code("train.start_from=first", "inputs.track.columns=[b, a]") == "checkpoint-mismatch"
    assert refusal_code("train.start_from=nowhere") == "missing-file"


def test_limits_on_length_leave_examples_out_and_say_so():
    everything = seqwright.check("run.yaml").plan.train["track"].lengths
    report = seqwright.check("run.yaml", overrides=["train.lengths.track={min: 4, max: 7}"])
    assert sorted(report.plan.train["track"].lengths) == sorted(everything[(everything >= 4) & (everything <= 7)])
    counts = [(everything < 4).sum(), (everything > 7).sum()]
    assert [int(finding.message.split("leaves out ")[1].split()[0]) for finding in report.findings] == counts


def test_several_files_train_as_their_concatenation():
    header, *rows = Path("train.csv").read_text().splitlines()
    middle = next(index for index, row in enumerate(rows) if row.startswith("t12,"))
    for name, part in (("a.csv", rows[:middle]), ("b.csv", rows[middle:])):
        Path(name).write_text("\n".join([header, *part]))
    whole, parts = train("run_dir=whole"), train("data.train=[a.csv, b.csv]", "data.test=[a.csv, b.csv]")
    torch.testing.assert_close(whole.network.weights(), parts.network.weights(), atol=0, rtol=0)
    assert parts.evaluate() == whole.evaluate("train.csv")


def test_the_log_tells_of_each_layer_with_weights():
    plan = seqwright.check("run.yaml", overrides=["train.optimizer={type: sgd, momentum: 0}", "train.clip_norm=0"]).plan
    learner = Learner(plan)
    learner.measures = True
    weights = torch.nn.utils.parameters_to_vector(learner.network.head.parameters()).norm().item()
    update = learner.update(plan.updates(0)[0], 0, 0.1)
    norms = {name: layer["gradient_norm"] for name, layer in update.layers.items()}
    assert np.linalg.norm(list(norms.values())) == pytest.approx(update.gradient_norm, rel=1e-3)
    assert update.layers["output.values"]["update_ratio"] == pytest.approx(0.1 * norms["output.values"] / weights, 2e-3)

    train("train.minutes=1e-9")
    assert log("layers")[1].keys() == {"track.0.conv", "output.values", "seconds"}


def test_patience_can_watch_another_metric_and_ask_for_a_least_gain():
    watching = ["train.epochs=30", "train.patience=2", "train.select_by=last", "train.stop_by=mae"]
    train(*watching, "train.min_improvement=0.01", "train.learning_rate=0.02", "train.warmup=0")
    scores, waited = [record["mae"] for record in log("dev").values()], []
    to_beat = np.inf
    for score in scores:
        gained = score < to_beat - 0.01
        to_beat, waited = (score, []) if gained else (to_beat, [*waited, score])
        assert len(waited) <= 2
    assert len(waited) == 2 and 3 < len(scores) < 30


def test_evaluations_can_go_by_the_clock():
    train("train.evaluate_minutes=1e-12")
    assert list(log("dev")) == [*range(1, 9)]
    train("train.evaluate_minutes=60", restart=True)
    assert list(log("dev")) == [8]


def test_an_export_follows_the_last_model_or_each_best_one(monkeypatch):
    exported = []

    def write(export, model, run_dir):
        torch.testing.assert_close(model.network.weights(), seqwright.load(run_dir).network.weights())
        exported.append(max(log("dev")))
        return run_dir

    monkeypatch.setattr(Export, "write", write)
    plan = seqwright.check("run.yaml", overrides=["train.select_by=last", "train.epochs=3"]).plan
    for when, on_change, steps in (("best", "ask", [4, 8, 12]), ("end", "ask", [12]), ("end", "restart", [12])):
        config = {**plan.spec.config, "export": {"when": when}}  # past the rehearsal, which would export too
        run(replace(plan, spec=replace(plan.spec, config=config)), on_change, quiet=True)
        assert exported == steps
        exported.clear()


def test_arguments_of_the_wrong_form_are_named():
    with pytest.raises(TypeError, match="`overrides` takes a list"):
        seqwright.check("run.yaml", overrides="train.epochs=5")
    with pytest.raises(TypeError, match="`allow` takes a list"):
        seqwright.train("run.yaml", allow="no-effect")
    with pytest.raises(ValueError, match="did you mean `no-effect`"):
        seqwright.check("run.yaml", allow=["no-efect"])


def test_a_file_gives_its_ids_and_a_faulty_example_can_keep_its_place():
    model = train()
    Path("new.csv").write_text("id,a,b\nfirst,1,2\nsecond,x,2\nthird,3,4\n")
    with pytest.raises(seqwright.RefusedError):
        model.predict_file("new.csv")
    found = model.predict_file("new.csv", keep_going=True)
    assert [(each.id, each.error and each.error.line) for each in found] == [
        ("first", None),
        ("second", 3),
        ("third", None),
    ]
