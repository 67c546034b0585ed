"""Each mistake of one public SameDiff program, an LSTM over numbered tracks, is impossible here or gets a finding.

The numbers in a test's name count the program's 26 mistakes.
"""

import inspect
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import seqwright
from seqwright.data import Sequences
from seqwright.training.learner import Learner

LSTM = {"lstm": 8}
SOFTPLUS = {"lstm": {"size": 2, "cell_activation": "softplus", "output_activation": "softplus"}}


@pytest.fixture(autouse=True)
def _tracks(here):
    """Write six features, and two targets far from zero and one."""
    random = np.random.default_rng(0)
    for folder in ("features", "labels"):
        Path(folder).mkdir()
    for index in range(40):
        rows = random.normal(50, 10, (random.integers(5, 34), 6))
        np.savetxt(f"features/{index}.csv", rows, "%.3f", ",")
        np.savetxt(f"labels/{index}.csv", 100 - 5 * rows[:, :2], "%.3f", ",")


def config(*layers, output=None, **train):
    return {
        "data": {"train": {"track": "features/%d.csv", "output": "labels/%d.csv"}},
        "inputs": {"track": {"type": "series", "layers": list(layers)}},
        "output": {"type": "values", **(output or {})},
        "train": {"steps": 4, **train},
    }


def faults(settings):
    return [each for each in seqwright.check(settings).findings if each.severity != "note"]


def codes(settings):
    return [each.code for each in faults(settings)]


def test_1_13_19_any_last_layer_of_any_width_reaches_the_targets_in_their_own_units():
    settings = config({"linear": 5}, "sigmoid", steps=150, learning_rate=0.05)
    assert seqwright.check(settings).parameters == (6 + 1) * 5 + (5 + 1) * 2
    model, rows = seqwright.train(settings, quiet=True), np.loadtxt("features/0.csv", delimiter=",")
    errors = model.predict([rows])[0].value - (100 - 5 * rows[:, :2])
    assert np.abs(errors).mean() < 10
    shutil.copytree("features", "one", ignore=lambda _, names: set(names) - {"0.csv"})
    shutil.copytree("labels", "its", ignore=lambda _, names: set(names) - {"0.csv"})
    assert model.evaluate({"track": "one", "output": "its"}).metrics["mae"] == pytest.approx(
        np.abs(errors).mean(), abs=0.01
    )


class SoftmaxOverTime(nn.Module):
    def forward(self, values, lengths):
        return values.softmax(1)


def test_2_a_softmax_over_time_is_found():
    assert codes(config(LSTM, SoftmaxOverTime())) == ["depends-on-padding"]


def test_3_4_17_numbers_have_no_log_loss_and_no_accuracy():
    assert codes(config(LSTM, output={"loss": "log"})) == codes(config(LSTM, select_by="accuracy")) == ["invalid-value"]


def test_5_6_padding_enters_no_loss():
    plan = seqwright.check(config({"lstm": {"size": 4, "bidirectional": True}})).plan
    network, batch = Learner(plan).network, plan.train.padded("cpu")
    longer = {name: Sequences(nn.functional.pad(own.values, (0, 0, 0, 9)), own.lengths) for name, own in batch.items()}
    torch.testing.assert_close(network.loss(longer), network.loss(batch))
    assert network.loss(batch)[1] == plan.train["output"].lengths.sum()


class UnusedBias(nn.Module):
    def __init__(self):
        super().__init__()
        self.w1, self.b1 = nn.Parameter(torch.randn(6, 2)), nn.Parameter(torch.zeros(2))

    def forward(self, values, lengths):
        return values @ self.w1


def test_7_an_unused_parameter_is_named():
    [finding] = faults(config(UnusedBias()))
    assert finding.code == "no-gradient" and "b1" in finding.message


def test_8_24_the_output_has_a_bias_that_learns_and_does_not_decay():
    def bias_after_a_step(decay):
        plan = seqwright.check(config(LSTM, weight_decay=decay)).plan
        learner = Learner(plan)
        before = learner.network.head.readout.projection.bias.clone()
        learner.update(plan.updates(0)[0], 0, 0.01)
        assert (learner.network.head.readout.projection.bias != before).all()
        return learner.network.head.readout.projection.bias

    assert torch.equal(bias_after_a_step(0), bias_after_a_step(10))


class BakedBatch(nn.Module):
    def forward(self, values, lengths):
        return values.reshape(32, values.shape[1], 6)


def test_9_a_baked_in_batch_size_is_found_at_its_line():
    [finding] = faults(config(BakedBatch()))
    assert (finding.code, finding.line) == ("module-failed", inspect.getsourcelines(BakedBatch.forward)[1] + 1)


def test_10_15_18_the_softplus_lstm_is_warned_of_and_its_short_run_called_worse_than_the_mean(caplog, cli):
    settings = config(SOFTPLUS, steps=8, learning_rate=0.001)
    report = seqwright.check(settings)
    assert codes(settings) == ["unbounded-state"] and report.forecast.steps == 8
    seqwright.train(settings, quiet=True)
    verdict = "worse than that of a trivial rule: `mean`"
    assert verdict in caplog.text and verdict in cli("evaluate", "runs/model", "track=features", "output=labels")[2]


def test_11_14_first_weights_are_centred_and_follow_from_the_shape():
    for size in (16, 256):
        for weights in Learner(seqwright.check(config({"lstm": size})).plan).network.branches.parameters():
            assert (
                weights.ndim < 2
                or min(weights.shape) == 1
                or (abs(weights.mean()) < 0.03 and weights.std() < 1.5 / size**0.5)
            )


def test_12_a_run_stops_at_the_first_value_that_is_not_finite():
    with pytest.raises(seqwright.RefusedError, match="non-finite-loss"):
        seqwright.train(
            config({"linear": 4}, output={"loss": "mse"}, optimizer="sgd", learning_rate=1e9, clip_norm=0, steps=50),
            quiet=True,
        )
    assert seqwright.check(config(LSTM)).plan.settings.clip_norm > 0


def test_16_21_by_default_batches_are_shuffled_by_a_seed_dev_is_set_aside_and_data_is_scaled_once():
    plan = seqwright.check(config(LSTM)).plan
    first, again, second = (np.concatenate([step[0] for step in plan.updates(epoch)]).tolist() for epoch in (0, 0, 1))
    assert first == again != second and len(plan.dev) == 4
    front_end = Learner(plan).network.branches[0].front_ends[0]
    for _ in range(2):
        scaled = front_end(plan.train.padded("cpu")["track"])
        assert (scaled.values[scaled.real()].mean(), scaled.values[scaled.real()].std()) == pytest.approx(
            (0, 1), abs=0.01
        )


def test_20_a_narrow_test_set_shows_in_its_size_and_its_relative_error():
    model, rows = seqwright.train(config(LSTM), quiet=True), np.random.default_rng(0).normal(50, 1, (3, 9, 6))
    evaluation = model.evaluate({"track": rows, "output": 100 - 5 * rows[:, :, :2]})
    assert evaluation.examples == 3 and evaluation.metrics["rse"] > 1


def test_22_a_setting_that_nothing_uses_is_named():
    assert codes(config(LSTM, output={"pooling": "last"})) == ["no-effect"]


def test_23_progress_is_shown_and_saved_unasked(capsys):
    seqwright.train(config(LSTM))
    assert "dev loss" in capsys.readouterr().err
    assert json.loads(Path("runs/model/metrics.jsonl").read_text().splitlines()[0])["train"]["loss"] > 0


def test_25_26_one_file_under_any_name_holds_the_scaling_and_loads_again():
    model, rows = seqwright.train(config(LSTM), quiet=True), [np.loadtxt("features/0.csv", delimiter=",")]
    model.save("model.zip")
    for folder in ("runs", "features", "labels"):
        shutil.rmtree(folder)
    np.testing.assert_equal(seqwright.load("model.zip").predict(rows)[0].value, model.predict(rows)[0].value)


def test_a_model_that_dl4j_wrote_is_refused_by_name(cli, here):
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("configuration.json", "{}")
        archive.writestr("coefficients.bin", bytes(8))
    status, _, err = cli("inspect", "model.zip")
    assert status == 1 and "error[not-supported]" in err and "DL4J" in err
