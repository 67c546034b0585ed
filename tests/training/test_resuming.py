"""A run goes on from its checkpoint, unless a change asks for a choice or forbids it."""

from pathlib import Path

import pytest
import torch

import seqwright
from tests.toys import write_tracks
from tests.training.runs import RUN, log, read_state, refusal_code, train

pytestmark = pytest.mark.usefixtures("tracks")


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
    config = toy.config("text", "text", tmp_path, steps=20, evaluate_every=10, select_by="chrf", optimizer="adamw")
    before = seqwright.train(config, quiet=True)
    old_score = read_state(tmp_path).best[0]
    after = seqwright.train(config, overrides=["output.search.min_length=9"], quiet=True)
    assert read_state(tmp_path).best[0] == after.evaluate(toy.files("dev", "text", "text")).metrics["chrf"] != old_score
    torch.testing.assert_close(after.network.weights(), before.network.weights(), rtol=0, atol=0)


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
