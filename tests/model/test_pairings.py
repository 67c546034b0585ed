"""What holds for every pair of an input and an output."""

import json
import shutil

import numpy as np
import pytest
import safetensors
import torch
import torch.nn.functional as F
from pydantic import BaseModel

import seqwright
from seqwright.data import Sequences
from seqwright.inference import Model
from seqwright.training.learner import Learner
from tests.toys import PAIRINGS

pytestmark = pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)

# The metric that shows a solved toy task, and the most or least that it may be.
SOLVED = {
    "values": ("r2", 0.9, 1),
    "classes": ("accuracy", 0.95, 1),
    "transcript": ("wer", 0, 5),
    "text": ("wer", 0, 15),
}


def assert_same(first, second, tolerance=0.0):
    for one, other in zip(first, second, strict=True):
        if isinstance(one.value, np.ndarray):
            np.testing.assert_allclose(one.value, other.value, rtol=tolerance)
        else:
            assert one.value == other.value
            assert one.score == pytest.approx(other.score, rel=tolerance, abs=tolerance)


def test_it_learns_the_toy_task(trained, input_type, output_type):
    evaluation = seqwright.load(trained(input_type, output_type)).evaluate()
    metric, lowest, highest = SOLVED[output_type]
    assert evaluation.examples == 24
    assert lowest <= evaluation.metrics[metric] <= highest
    trivial = [scores[metric] for name, scores in evaluation.baselines.items() if name != "least_squares"]
    assert trivial and not any(lowest <= score <= highest for score in trivial)


def test_an_example_gives_the_same_alone_in_a_batch_and_from_its_file(trained, toy, input_type, output_type):
    model, examples = seqwright.load(trained(input_type, output_type)), toy.examples["test"][input_type]
    together = model.predict(examples)
    assert_same(together, [model.predict([example])[0] for example in examples], tolerance=1e-4)
    assert_same(together, model.predict_file(toy.path("test", f"{input_type}-in")))


def test_padding_enters_no_loss(toy, tmp_path, input_type, output_type):
    config = toy.config(input_type, output_type, tmp_path)
    if output_type == "text":
        config["output"]["decoder"] = {"depth": 1, "dropout": 0}
    plan = seqwright.check(config).plan
    network, batch = Learner(plan).network.train(), plan.train.take(np.arange(8)).padded(torch.device("cpu"))

    def loss_and_gradients(padding):
        def padded(each):
            return Sequences(F.pad(each.values, (0, 0) * (each.values.ndim - 2) + (0, padding)), each.lengths)

        one_answer = output_type in ("values", "classes")
        total, weight = network.loss(
            {name: each if name == "output" and one_answer else padded(each) for name, each in batch.items()}
        )
        return total, weight, torch.autograd.grad(total, list(network.parameters()))

    torch.testing.assert_close(loss_and_gradients(0), loss_and_gradients(250), atol=1e-3, rtol=1e-3)


def test_the_table_of_layers_is_the_truth(toy, tmp_path, input_type, output_type):
    report = seqwright.check(toy.config(input_type, output_type, tmp_path))
    assert [finding for finding in report.findings if finding.severity != "note"] == []
    network, batch = (
        Learner(report.plan).network.eval(),
        report.plan.train.take(np.arange(5)).padded(torch.device("cpu")),
    )
    assert report.parameters == sum(parameter.numel() for parameter in network.parameters())
    [branch], sequences = network.branches, batch["x"]
    modules, shapes = [*branch.front_ends, *branch.layers], report.plan.spec.architecture.shapes("x")
    for module, row, shape in zip(modules, report.layers[:-1], shapes, strict=True):
        sequences = module(sequences)
        assert row.shape == ["batch", "time", sequences.values.shape[2]]
        assert row.parameters == sum(parameter.numel() for parameter in module.parameters())
        assert sequences.lengths.tolist() == shape.lengths(batch["x"].lengths).tolist()


def test_saved_equals_live(toy, tmp_path, input_type, output_type):
    plan = seqwright.check(toy.config(input_type, output_type, tmp_path)).plan
    learner = Learner(plan)
    for step, batches in enumerate(plan.updates(0)):
        learner.update(batches, step, 0.01)
    live, examples = Model(plan.spec, learner.network), toy.examples["test"][input_type][:6]
    live.save(tmp_path / "anywhere.bin")
    assert_same(live.predict(examples), seqwright.load(tmp_path / "anywhere.bin").predict(examples))


def test_loading_consults_no_default_and_no_other_file(trained, tmp_path, monkeypatch, input_type, output_type):
    alone = shutil.copy(trained(input_type, output_type) / "model.safetensors", tmp_path)
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(tmp_path / "unused"))
    spec = seqwright.load(alone).spec

    def defaults_used(value):
        if isinstance(value, BaseModel):
            yield from type(value).model_fields.keys() - value.model_fields_set
            value = [item for _, item in value]
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from defaults_used(item)

    assert list(defaults_used([spec.architecture, spec.states])) == []
    with safetensors.safe_open(alone, "pt") as file:
        assert file.metadata()["seqwright_format"] == "2"
        train = json.loads(file.metadata()["config"])["train"]
        assert train["weight_decay"] == {"adamw": 0.01, "muon": 0.1}[train["optimizer"]["type"]]


def test_resumed_equals_uninterrupted(toy, tmp_path, monkeypatch, input_type, output_type):
    def config(name):
        config = toy.config(input_type, output_type, tmp_path / name, steps=16, evaluate_every=3, accumulate=2)
        config["inputs"]["x"]["layers"] = ["spec_augment", *config["inputs"]["x"]["layers"], "dropout"]
        config["train"]["select_by"] = "loss"
        return config

    seqwright.train(config("whole"), quiet=True)
    update, interruptions = Learner.update, [5, 13]  # between checkpoints, in the first epoch and in the third

    def interrupted(self, batches, step, rate):
        if step in interruptions:
            interruptions.remove(step)
            raise KeyboardInterrupt
        return update(self, batches, step, rate)

    monkeypatch.setattr(Learner, "update", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            seqwright.train(config("parts"), quiet=True)
    seqwright.train(config("parts"), quiet=True)

    for file in ("checkpoint.safetensors", "model.safetensors"):
        whole, parts = (safetensors.torch.load_file(tmp_path / name / file) for name in ("whole", "parts"))
        torch.testing.assert_close(whole, parts, atol=0, rtol=0)
    whole, parts = ((tmp_path / name / "metrics.jsonl").read_text().splitlines() for name in ("whole", "parts"))
    assert [json.loads(line).get("dev") for line in whole] == [json.loads(line).get("dev") for line in parts]
