"""The mistakes that users of other tools report in a network's axes, sizes, lengths and design are found."""

from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright import ops
from seqwright.training.learner import Learner
from tests.toys import write_lines
from tests.user_mistakes.setups import (
    ARCH,
    at,
    long_series,
    native,
    numbered,
    opennmt,
    save,
    speech,
    translation,
    wav2letter,
    wave,
    write,
)

CAUSAL = "conv: {channels: 4, padding: causal}"

# Axes


@pytest.mark.parametrize(
    ("arch", "line"),
    [
        (["V -1 NFEAT 1 0", "C 40 8 3 1 -1", "R", "RO 2 0 3 1", "L 8 NLABEL"], 1),
        (["V -1 1 NFEAT 0", "C 40 8 3 1 -1", "R", "C 8 NLABEL 1 1 -1"], 4),
    ],
    ids=["features as height", "no last reorder"],
)
def test_an_arch_file_with_its_axes_in_the_wrong_order_is_refused(check, arch, line):
    arguments = wav2letter(arch)
    assert check(arguments).faults == [f"error axis-layout net.arch:{line}"]
    assert not check(arguments, "--fix").faults and not check(arguments).faults


def test_an_array_with_channels_before_time_is_refused(trained):
    with pytest.raises(seqwright.RefusedError, match=r"shape \(4, 6\)(.|\n)*\(steps, 4\)"):
        seqwright.load(trained("series", "classes")).predict([np.zeros((4, 6))])


def test_as_many_steps_as_features_cannot_be_confused_as_rows_are_always_steps():
    plan = seqwright.check(*numbered(lengths=[6] * 20, width=6)).plan
    rows = np.loadtxt(plan.train.places[0].file, delimiter=",")
    np.testing.assert_allclose(plan.train["x"][0], rows, rtol=1e-6)


def test_a_module_that_takes_time_for_its_channels_shows_even_where_they_are_equally_many(check):
    source = """\
        from torch import nn
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = nn.Conv1d(6, 6, 3, padding=1)
            def forward(self, values, lengths):
                return self.conv(values)
        """
    write("net.py", source)
    for steps, severity in ((6, "warning"), (9, "error")):
        found = check(numbered(["module: net.py:Net"], lengths=[steps] * 20, width=6))
        assert found.faults == [f"{severity} axis-layout net.py:6"]


def test_a_plain_table_given_to_a_convolution_is_refused(check):
    save("table.csv", np.random.default_rng(0).normal(size=(100, 40)))
    found = check(native("train: table.csv", "type: series", ["conv: 4"], "type: values; columns: [c39]"))
    assert found.faults == [f"error missing-key {at('run.yaml', 'x:')}"]
    assert "`group_by`" in found.said and "`window`" in found.said


def test_a_hidden_size_classes_and_length_that_all_differ_need_no_layout():
    report = seqwright.check(*numbered(["lstm: 7"]))
    assert report.ok and [layer.shape[1:] for layer in report.layers] == [["time", 3], ["time", 7], ["time", 4]]


def test_a_second_lstm_after_one_that_keeps_only_its_last_step_is_reported(check):
    found = check(numbered(["lstm: 4", "pool: last", "lstm: 5"], "type: classes"))
    assert found.faults == [f"error no-time-axis {at('run.yaml', 'lstm: 5')}"] and "`pool`" in found.said
    assert not check(numbered(["lstm: 4", "lstm: 5"], "type: classes")).faults


@pytest.mark.parametrize("layer", ["softmax", "flatten", "reshape: [4, 2]", "embedding: 10"])
def test_a_layer_that_other_tools_need_is_explained(check, layer):
    found = check(numbered(["lstm: 4", layer]))
    assert found.faults == [f"error invalid-value {at('run.yaml', layer)}"] and "remove it" in found.said


# Sizes


@pytest.mark.parametrize(
    ("setup", "file"),
    [
        (lambda: opennmt(model="num_units=500, num_heads=8"), "model.py"),
        (lambda: translation(["transformer: {size: 500, heads: 8}"]), "run.yaml"),
    ],
)
def test_a_width_that_the_heads_do_not_divide_is_refused(check, setup, file):
    found = check(setup())
    assert found.faults == [f"error size-mismatch {at(file, 'heads')}"] and "504" in found.said


def test_an_arch_layer_that_expects_another_width_is_refused(check):
    assert check(wav2letter([*ARCH[:4], "L 16 NLABEL"])).faults == ["error size-mismatch net.arch:5"]


# Results that do not match the labels


def test_labels_for_each_step_under_a_head_with_one_answer_are_refused(check):
    assert check(numbered(["conv: 4", "lstm: 4", "pool", "linear: 4"])).faults == [
        f"error no-time-axis {at('run.yaml', 'pool')}"
    ]
    [fault] = check(["run.yaml"], "--set", "output.per=sequence").faults
    assert fault.startswith("error varying-target labels/0.csv:")


def test_pooling_that_halves_the_steps_under_labels_for_each_is_refused(check):
    found = check(numbered(["conv: 4", "max_pool: 2"], lengths=[60] * 20))
    assert found.faults == [f"error length-mismatch {at('run.yaml', 'max_pool')}"]
    assert "30 steps for the 60 targets" in found.said


def test_a_one_step_forecast_is_compared_with_its_own_target_alone():
    plan = seqwright.check(*long_series(wave())).plan
    network = Learner(plan).network.eval()
    together = network.loss(plan.train.take(np.arange(5)).padded("cpu"))
    alone = [network.loss(plan.train.take(np.array([index])).padded("cpu")) for index in range(5)]
    torch.testing.assert_close(together[0], sum(loss for loss, _ in alone))
    assert together[1] == 5


# Lengths


def test_convolutions_and_pools_that_use_up_the_steps_are_refused(check):
    stage = ["conv: {channels: 4, padding: valid}", "max_pool: {kernel: 3, padding: valid}"]
    found = check(numbered([*stage, *stage, stage[0]], "type: classes", lengths=[30] * 20))
    assert found.faults == [f"error input-too-short {at('run.yaml', 'conv')}"]
    assert "gets 2 steps" in found.said and "30 rows, but the network needs 35 rows" in found.said


def test_one_short_sequence_is_named_with_the_layer_that_it_cannot_pass(check):
    layers = ["relu", "conv: {channels: 4, dilation: 3, padding: valid}"]
    found = check(numbered(layers, "type: classes", lengths=[9] * 19 + [6]))
    assert found.faults == ["warning input-too-short features/19.csv:1"] and "`x.1.conv` gets 6 steps" in found.said


def test_more_frames_than_the_table_of_positions_holds_get_a_warning(check):
    found = check(wav2letter([*ARCH[:4], "POSEMB 8 40", "L 8 NLABEL"]))
    assert found.faults == ["warning input-too-long net.arch:5"]
    assert "7 of 23 examples are longer, up to 47 steps at train.lst:20" in found.said


# The last activation


def test_ctc_normalises_raw_scores_itself():
    scores, targets = 9 * torch.rand(2, 12, 5, generator=torch.Generator().manual_seed(0)), torch.tensor([[0, 1]] * 2)
    raw, normalised = (
        ops.ctc_loss(each, targets, torch.tensor([12, 9]), torch.tensor([2, 2]), 4)
        for each in (scores, scores.log_softmax(2))
    )
    torch.testing.assert_close(raw, normalised)
    assert (raw > 0).all()


@pytest.mark.parametrize(("last", "severity"), [("LSM 0", "note"), ("R", "warning"), ("T", "warning")])
def test_an_activation_after_the_scores_of_an_arch_file_is_reported(check, last, severity):
    found = check(wav2letter([*ARCH, last]))
    assert [each for each in found.faults + found.notes if "range" in each] == [f"{severity} output-range net.arch:6"]


@pytest.mark.parametrize("last", ["sigmoid", "relu", "tanh"])
def test_a_bounded_activation_before_numbers_outside_its_range_is_refused(check, last):
    found = check(numbered(["lstm: 4", "linear: 1", last, "dropout"], "type: values; per: step; projection: false"))
    assert found.faults == [f"error output-range {at('run.yaml', last)}"] and "needs 0 to 3" in found.said
    assert not check(["run.yaml"], "--set", "output.projection=true").faults


def test_a_module_that_ends_in_a_softmax_before_the_loss_takes_another(check):
    source = """\
        from torch import nn
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(3, 4)
            def forward(self, values, lengths):
                return self.linear(values).softmax(2)
        """
    write("net.py", source)
    found = check(numbered(["module: net.py:Net"], "type: classes; per: step; projection: false"))
    assert found.faults == [f"error output-range {at('run.yaml', 'module')}"] and "more than 48%" in found.said


def test_a_sigmoid_before_the_loss_of_class_sets_takes_another(check):
    arguments = numbered(["linear: 2", "sigmoid"], "type: classes; per: step; projection: false")
    for index in range(20):
        save(f"labels/{index}.csv", np.random.default_rng(index).integers(2, size=(8, 2)))
    found = check(arguments)
    assert found.faults == [f"error output-range {at('run.yaml', 'sigmoid')}"] and "from 50% to 73%" in found.said


# Designs that cannot learn


@pytest.mark.parametrize(
    ("setup", "file", "text"),
    [
        (lambda: opennmt(model="num_units=8, num_heads=2, position_encoder_class=None"), "model.py", "position"),
        (lambda: translation(["transformer: {size: 8, sinusoids: false}"]), "run.yaml", "sinusoids"),
        (lambda: translation(["linear: 8", "layer_norm: {over: sequence}"]), "run.yaml", "layers"),
        (lambda: wav2letter(["RO 1 0 3 2", "L NFEAT 8", "TR 8 8 2 0 0.1", "L 8 NLABEL"]), "net.arch", "TR"),
    ],
)
def test_attention_with_nothing_that_tells_the_order_gets_a_warning(check, setup, file, text):
    found = check(setup())
    assert found.faults == [f"warning no-order {at(file, text)}"] and "no-order" not in str(found.notes)


@pytest.mark.parametrize("first", ["conv: 8", "gru: 8", "learned_positions: 4", "residual: [sinusoidal_positions]"])
def test_other_layers_may_tell_the_order(check, first):
    found = check(
        translation([first, "transformer: {size: 8, depth: 1, sinusoids: false}"], decoder="sinusoids: false")
    )
    assert not found.faults and f"note no-order {at('run.yaml', 'decoder')}" in found.notes


def test_gradients_cannot_be_truncated_under_a_head_that_reads_the_whole_sequence(check):
    found = check(numbered(["lstm: {size: 4, truncate: 20}"], "type: classes; pooling: last", lengths=[100] * 20))
    assert found.faults == [f"error unknown-key {at('run.yaml', 'truncate')}"]


def test_the_last_step_learns_from_the_first_of_a_hundred():
    plan = seqwright.check(*numbered(["gru: 4"], "type: classes", lengths=[100] * 20)).plan
    batch = plan.train.take(np.arange(2)).padded("cpu")
    batch["x"].values.requires_grad_()
    Learner(plan).network.loss(batch)[0].backward()
    assert batch["x"].values.grad.abs().sum(2).all()


def test_a_recurrence_with_a_relu_gets_a_note(check):
    found = check(speech(["rnn: 8"]))
    assert not found.faults and f"note unbounded-state {at('run.yaml', 'rnn')}" in found.notes


# Looking ahead


@pytest.mark.parametrize(
    ("layer", "severity"),
    [
        ("layer_norm: {over: sequence}", "warning"),
        ("tds: {kernel: 3, padding: causal, norm_over: sequence}", "warning"),
        ("gru: {size: 4, bidirectional: true}", "note"),
    ],
)
def test_a_causal_convolution_before_a_layer_over_all_of_time_is_reported(check, layer, severity):
    found = check(numbered([CAUSAL, layer]))
    leaks = [each for each in found.faults + found.notes if "leak" in each]
    assert leaks == [f"{severity} future-leak {at('run.yaml', layer)}"]


@pytest.mark.parametrize("norm", ["layer_norm", "batch_norm", "tds: {kernel: 3, padding: causal}"])
def test_the_other_norms_keep_a_network_causal(check, norm):
    arguments = numbered([CAUSAL, norm], "type: values; per: step")
    assert "leak" not in str(check(arguments).findings)
    model, rows = seqwright.train(*arguments, quiet=True), np.random.default_rng(0).normal(size=(8, 3))
    before, after = (each.value for each in model.predict([rows, np.r_[rows[:-1], rows[-1:] + 5]]))
    np.testing.assert_allclose(before[:-1], after[:-1], atol=1e-6)
    assert before[-1] != after[-1]


def test_the_scaler_of_a_rising_series_knows_only_the_training_rows():
    states = seqwright.check(*long_series(np.arange(200), data="split: [100, 50, 50]")).plan.spec.states
    assert states["x"].high == states["output"].targets.high == [99] and states["x"].mean == [49.5]


def test_tomorrows_value_as_the_target_of_a_network_that_reads_both_ways_is_refused(check):
    walks = np.random.default_rng(0).normal(size=(20, 13)).cumsum(1).round(3)
    rows = (f"{id},{walk[day]},{walk[day + 1]}" for id, walk in enumerate(walks) for day in range(12))
    write_lines(Path("walks.csv"), ["id,today,tomorrow", *rows])
    layers = [CAUSAL, "layer_norm: {over: sequence}"]
    found = check(native("train: walks.csv; group_by: id", "type: series", layers, "type: values; columns: [tomorrow]"))
    assert found.faults == [f"error future-leak {at('run.yaml', 'layer_norm')}"]
