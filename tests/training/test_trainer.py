"""Budgets, the best model, and what happens to an earlier run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.export import Export
from seqwright.training import Train, run
from seqwright.training.learner import Learner
from seqwright.training.schedule import Schedule
from tests.toys import TRACKS_CONFIG, write_tracks
from tests.training.runs import RUN, log, read_state, refusal_code, train

pytestmark = pytest.mark.usefixtures("tracks")


@pytest.mark.parametrize(
    ("overrides", "evaluated"),
    [([], [4, 8]), (["train.steps=6"], [4, 6]), (["train.accumulate=3"], [2, 4]), (["train.minutes=1e-9"], [1])],
)
def test_a_run_ends_at_the_first_limit_with_an_evaluation(overrides, evaluated):
    train(*overrides)
    assert list(log("dev")) == evaluated


@pytest.mark.parametrize(
    "optimizer",
    [
        *("adamw", "{type: adam, amsgrad: true}", "adamax", "nadam", "{type: sgd, nesterov: true}"),
        *("{type: rmsprop, centered: true, momentum: 0.5}", "adadelta", "adagrad", "novograd"),
    ],
)
def test_each_optimizer_learns_and_resumes_exactly(optimizer):
    settings = [f"train.optimizer={optimizer}", "train.decay=none", "train.warmup=3", "train.weight_decay=0.001"]
    settings += ["train.select_by=last", "train.epochs=20", "train.evaluate_every=76"]
    whole = train(*settings, "run_dir=whole")
    train(*settings, "train.epochs=1")
    parts = train(*settings)
    torch.testing.assert_close(whole.network.weights(), parts.network.weights(), atol=0, rtol=0)
    assert log("train")[80]["loss"] < 0.8 * log("train")[4]["loss"]


def test_the_best_model_is_kept_and_patience_stops_the_run():
    write_tracks(Path("dev.csv"), 6, seed=1)
    model = train(
        "data.dev=dev.csv", "train.epochs=500", "train.patience=3", "train.learning_rate=0.1", "train.warmup=0"
    )
    scores = [record["rmse"] for record in log("dev").values()]
    assert np.argmin(scores) == len(scores) - 4
    assert model.evaluate("dev.csv").metrics["rmse"] == pytest.approx(min(scores))


def gradient_step(*batches, overrides=()):
    settings = ["train.optimizer={type: sgd, momentum: 0}", *overrides]
    learner = Learner(seqwright.check("run.yaml", overrides=settings).plan)
    before = torch.nn.utils.parameters_to_vector(learner.network.parameters())
    update = learner.update([np.array(batch) for batch in batches], 0, 1.0)
    return before - torch.nn.utils.parameters_to_vector(learner.network.parameters()), update


def test_accumulated_batches_equal_one_large_batch():
    torch.testing.assert_close(gradient_step([0], [1, 2, 3, 4], [5, 6])[0], gradient_step(range(7))[0])


def test_clipping_bounds_the_norm_and_keeps_the_direction():
    free, update = gradient_step(range(7), overrides=["train.clip_norm=0"])
    assert update.gradient_norm == pytest.approx(free.norm().item(), rel=1e-4)
    clipped, _ = gradient_step(range(7), overrides=["train.clip_norm=0.01"])
    torch.testing.assert_close(clipped, 0.01 * free / free.norm())


@pytest.mark.parametrize(("decay", "last"), [("linear", 0), ("cosine", 0), ("inverse_sqrt", 0.1**0.5), ("none", 1)])
@pytest.mark.parametrize("warmup", [0.1, 100])
def test_the_rate_rises_then_decays_alike_by_steps_and_by_the_clock(decay, last, warmup):
    by_steps = Schedule(Train(steps=1000, learning_rate=1, warmup=warmup, decay=decay), 7)
    by_clock = Schedule(Train(minutes=1, learning_rate=1, warmup=warmup, decay=decay), 7)
    rates = np.array([by_steps.rate(step, 0) for step in range(1000)])
    np.testing.assert_allclose(rates[:100], (np.arange(100) + 0.5) / 100)
    assert (np.diff(rates[100:]) <= 0).all() and rates.min() > 0
    assert (rates[100], rates[-1]) == pytest.approx((1, last), abs=5e-3)
    np.testing.assert_allclose([by_clock.rate(step, 0.06 * (step + 0.5)) for step in range(1000)], rates, atol=1e-9)


def test_a_finished_run_is_left_as_it_is():
    train()
    before = {path: path.read_bytes() for path in RUN.iterdir()}
    train()
    assert {path: path.read_bytes() for path in RUN.iterdir()} == before


def test_changed_settings_need_a_choice():
    train()
    changed = ["train.learning_rate=0.001", "train.epochs=3"]
    assert refusal_code(*changed) == "run-exists"
    train(*changed, resume=True)
    assert list(log("dev")) == [4, 8, 12]

    wider, old_model = "inputs.track.layers.0.conv.channels=9", (RUN / "model.safetensors").read_bytes()
    assert refusal_code(wider, resume=True) == "checkpoint-mismatch"
    train(wider, restart=True)
    assert list(log("dev")) == [4, 8]
    assert Path("runs/run.old-1/model.safetensors").read_bytes() == old_model


@pytest.mark.parametrize(
    "change",
    [
        "inputs.track.layers.1=tanh",
        "inputs.track.layers.0.conv.dilation=2",
        "inputs.track.layers.0.conv.padding=same",
        "output.relative_to=[a]",
    ],
)
def test_weights_of_the_same_shapes_do_not_pass_to_another_network(change):
    train()
    before = (RUN / "model.safetensors").read_bytes()
    assert refusal_code(change, resume=True) == "checkpoint-mismatch"
    assert (RUN / "model.safetensors").read_bytes() == before


def test_dropout_and_the_loss_may_change_and_a_new_loss_is_not_set_against_the_old():
    dropout = "inputs.track.layers=[{conv: 8}, {dropout: %s}]"
    train(dropout % 0.1, "output.loss=huber", "train.select_by=loss")
    changed = [dropout % 0.2, "output.loss=mse", "train.select_by=loss", "train.epochs=3", "train.learning_rate=1e-5"]
    model = train(*changed, resume=True)
    assert log("dev")[12]["loss"] > log("dev")[8]["loss"]
    last = seqwright.load(RUN / "checkpoint.safetensors").network.weights()
    torch.testing.assert_close(model.network.weights(), last, rtol=0, atol=0)


def test_another_search_scores_the_kept_model_again(toy, tmp_path):
    config = toy.config("text", "text", tmp_path, steps=20, evaluate_every=10, select_by="chrf")
    before = seqwright.train(config, quiet=True)
    old_score = read_state(tmp_path).best[0]
    after = seqwright.train(config, overrides=["output.search.min_length=9"], quiet=True)
    assert read_state(tmp_path).best[0] == after.evaluate(toy.files("dev", "text", "text")).metrics["chrf"] != old_score
    torch.testing.assert_close(after.network.weights(), before.network.weights(), rtol=0, atol=0)


def test_a_warm_start_names_the_settings_that_its_weights_were_not_trained_for():
    train("run_dir=first")
    report = seqwright.check("run.yaml", overrides=["train.start_from=first", "inputs.track.layers.0.conv.dilation=2"])
    [finding] = (each for each in report.findings if each.code == "checkpoint-mismatch")
    assert finding.severity == "warning" and "conv.dilation" in finding.message


def test_changed_data_and_a_lost_checkpoint_are_noticed():
    train()
    write_tracks(Path("train.csv"), seed=5)
    assert refusal_code() == "checkpoint-mismatch"
    for checkpoint in RUN.glob("checkpoint.*"):
        checkpoint.unlink()
    assert refusal_code() == "run-exists"


def test_data_is_compared_by_content_and_not_by_place(monkeypatch):
    write_tracks(Path("dev.csv"), 6, seed=1)
    train("data.dev=dev.csv")
    Path("dev.csv").rename("moved.csv")
    assert train("data.dev=moved.csv", "data.test=moved.csv").evaluate().examples == 6

    write_tracks(Path("moved.csv"), 6, seed=2)
    assert refusal_code("data.dev=moved.csv") == "run-exists"
    model = train("data.dev=moved.csv", resume=True)
    assert model.evaluate("moved.csv").metrics["rmse"] == pytest.approx(log("rescored")[8]["rmse"])

    monkeypatch.chdir("runs")
    seqwright.train("../run.yaml", overrides=["data.dev=../moved.csv"], quiet=True)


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


def rates(steps_per_epoch=10, **settings):
    schedule = Schedule(Train(learning_rate=1, warmup=0, **settings), steps_per_epoch)
    return np.array([schedule.rate(step, 0) for step in range(schedule.steps)])


def test_wav2letters_schedules():
    updates = np.arange(1, 61)
    np.testing.assert_allclose(
        rates(steps=60, decay={"type": "exponential", "factor": 0.5, "every": 40}), 0.5 ** (updates / 40)
    )
    np.testing.assert_allclose(rates(steps=60, decay="quarter_cosine"), np.cos(np.pi * updates / 120), atol=0.02)
    halved = rates(epochs=6, decay="none", halve={"from_epoch": 3, "every": 2})
    np.testing.assert_allclose(halved, np.repeat([1, 1, 0.5, 0.5, 0.25, 0.25], 10))


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop", "adadelta", "adagrad"])
def test_weight_decay_shrinks_matrices_by_the_rate(optimizer):
    def stepped(decay):
        plan = seqwright.check(
            "run.yaml", overrides=[f"train.optimizer={optimizer}", f"train.weight_decay={decay}"]
        ).plan
        learner = Learner(plan)
        before = {name: tensor.clone() for name, tensor in learner.network.weights().items()}
        learner.update(plan.updates(0)[0], 0, 0.01)
        return before, learner.network.weights()

    (before, plain), (_, decayed) = stepped(0), stepped(5)
    for name, tensor in before.items():
        torch.testing.assert_close(plain[name] - decayed[name], 0.05 * tensor * (tensor.ndim > 1), atol=1e-6, rtol=0)


def test_the_output_can_have_a_rate_and_an_optimizer_of_its_own():
    def changes(*overrides):
        plan = seqwright.check(
            "run.yaml", overrides=["train.optimizer=sgd", "train.learning_rate=0.1", *overrides]
        ).plan
        learner = Learner(plan)
        before = {name: tensor.clone() for name, tensor in learner.network.weights().items()}
        learner.update(plan.updates(0)[0], 0, 0.05)
        return {name: tensor - before[name] for name, tensor in learner.network.weights().items()}

    plain = changes()
    for rate in (0, 0.3):
        for name, change in changes(f"train.output.learning_rate={rate}").items():
            torch.testing.assert_close(
                change, plain[name] * (rate / 0.1 if name.startswith("head") else 1), atol=1e-6, rtol=0
            )
    for name, change in changes("train.output={optimizer: adam, learning_rate: 0.002}").items():
        assert torch.allclose(change.abs(), torch.tensor(0.001), atol=1e-5) == name.startswith("head")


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


def test_clipping_can_bound_each_tensor_or_each_number():
    sizes = [each.numel() for each in Learner(seqwright.check("run.yaml").plan).network.parameters()]
    free, _ = gradient_step(range(7), overrides=["train.clip_norm=0"])
    limit = float(np.median([part.norm().item() for part in free.split(sizes)]))
    each, _ = gradient_step(range(7), overrides=[f"train.clip_norm={limit}", "train.clip_each=true"])
    torch.testing.assert_close(each, torch.cat([part * min(1, limit / part.norm()) for part in free.split(sizes)]))
    numbers, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.clip_value=0.01"])
    torch.testing.assert_close(numbers, free.clamp(-0.01, 0.01))


def test_the_loss_can_be_averaged_over_examples_and_penalised():
    free, update = gradient_step(range(7), overrides=["train.clip_norm=0"])
    by_examples, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.average_over=examples"])
    torch.testing.assert_close(by_examples, free * update.weight / 7)

    parameters = list(Learner(seqwright.check("run.yaml").plan).network.parameters())
    penalty = sum((0.1 * each.abs().sum() + 0.3 * each.square().sum()) * (each.ndim > 1) for each in parameters)
    expected = torch.nn.utils.parameters_to_vector(torch.autograd.grad(penalty, parameters))
    penalised, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.penalty={l1: 0.1, l2: 0.3}"])
    torch.testing.assert_close(penalised - free, expected)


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


def test_a_run_that_ends_inside_its_warm_up_keeps_the_schedule():
    np.testing.assert_allclose(
        [Schedule(Train(learning_rate=1, warmup=1000, steps=20), 7).rate(step, 0) for step in range(20)],
        (np.arange(20) + 0.5) / 1000,
    )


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


def test_tracked_metrics_are_logged_and_such_changes_need_no_choice(toy, tmp_path):
    config = toy.config("text", "text", tmp_path, steps=1, select_by="loss")
    seqwright.train(config, quiet=True)
    changes = ["train.steps=2", "train.track=[bleu, ter]", "train.evaluate_every=7", "output.search.beam=1"]
    assert seqwright.train(config, overrides=changes, quiet=True).spec.architecture.output.search.beam == 1
    assert [{"bleu", "ter"} <= scores.keys() for scores in log("dev", tmp_path).values()] == [False, True]
    assert refusal_code("train.track=[bleu]") == "invalid-value"


def test_a_vocabulary_file_is_compared_by_content_and_not_by_place(toy, tmp_path):
    def train_with(name, tokens):
        Path(name).write_text("\n".join(["<blank>", "<s>", "</s>", *tokens]))
        overrides = [f"inputs.x.tokenizer={{type: vocabulary, path: {name}}}"]
        seqwright.train(toy.config("text", "classes", tmp_path, steps=1), overrides=overrides, quiet=True)

    train_with("here.txt", "abcd")
    train_with("moved.txt", "abcd")
    with pytest.raises(seqwright.RefusedError, match="another vocabulary"):
        train_with("moved.txt", "dcba")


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
