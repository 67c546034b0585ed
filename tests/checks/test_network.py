"""Layers are checked against the lengths of the data, which the report shows."""

import numpy as np
import pytest
import torch

import seqwright
from seqwright.findings import Findings
from seqwright.layers import Shape, Window
from seqwright.layers.unread_steps import note_unread_steps
from tests.layers.cases import parse, random_batch
from tests.toys import TRACKS_CONFIG, write_lines, write_tracks

DILATED = {"conv": {"channels": 20, "kernel": 7, "stride": 8, "dilation": 3, "padding": "valid"}}
CAUSAL = {"conv": {"channels": 4, "kernel": 4, "stride": 4, "padding": "causal"}}


def conv(**keys):
    return {"conv": {"channels": 4, **keys}}


def unread(layers, lengths, before=Shape((4,)), **keys):  # noqa: B008 (it is frozen)
    findings = Findings()
    note_unread_steps(parse(layers), before, np.array(lengths), findings, **keys)
    return [(finding.at, finding.message.partition("never read ")[2]) for finding in findings]


@pytest.mark.parametrize(
    "layers",
    [
        [{"max_pool": {"kernel": 2, "padding": "valid"}}, "pool"],
        [conv(kernel=400, stride=160, padding="valid")],
        [conv(kernel=5, stride=2), conv(kernel=1, stride=2)],
        [conv(kernel=3, dilation=8), "tcn", "inception"],
        [{"residual": {"layers": [conv(stride=2)], "shortcut": [conv(kernel=1, stride=2)]}}],
        [{"lstm": 4}, {"pool": "last"}],
    ],
    ids=str,
)
def test_ordinary_layers_get_no_note_on_unread_steps(layers):
    assert unread(layers, range(1001, 1009)) == []


@pytest.mark.parametrize(
    ("layers", "at", "words"),
    [
        (["relu", conv(kernel=2, stride=5, padding="valid")], (1, "conv"), "3 in every 5, nor the last 1: 61 in all"),
        ([CAUSAL, "relu"], (0, "conv"), "the last 2: 2 in all"),
        ([conv(kernel=4, stride=4, padding=0), {"gru": 4}, {"pool": "last"}], (0, "conv"), "the last 3: 3 in all"),
        ([{"tcn": {"depth": 2}}, {"pool": "last"}], (1, "pool"), "the first 90: 90 in all"),
        ([{"lstm": {"size": 4, "backward": True}}, {"pool": "last"}], (1, "pool"), "the first 102: 102 in all"),
    ],
)
def test_unread_steps_are_counted_at_the_layer_that_loses_them(layers, at, words):
    assert unread(layers, [103]) == [(at, words)]


def test_the_newest_steps_matter_to_an_output_that_takes_the_last_but_not_to_audio_frames():
    assert unread([conv(kernel=2, stride=2, padding=0), {"gru": 4}], [11, 12], takes_last=True) == [
        ((0, "conv"), "the last 1: 1 in all")
    ]
    assert unread([CAUSAL], [103], Shape((4,), windows=(Window(400, 160),))) == []


def test_a_dilated_strided_convolution_reports_its_lengths_trains_and_is_a_direct_sum(here):
    rows = np.random.default_rng(0).integers(10, size=(7475, 31))
    lines = [",".join(map(str, row)) for row in rows]
    tracks = [f"{name},{name},{line}" for name, steps in (("a", 7471), ("b", 7475)) for line in lines[:steps]]
    path = write_lines(here / "train.csv", [",".join(["id", "label", *(f"x{index}" for index in range(31))]), *tracks])
    config = {
        "data": {"train": path, "dev": path, "group_by": "id"},
        "inputs": {"x": {"type": "series", "layers": [DILATED]}},
        "output": {"type": "classes", "column": "label"},
        "train": {"steps": 3},
    }
    report = seqwright.check(config)
    row = next(row for row in report.layers if row.name == "x.0.conv")
    assert (row.lengths, row.receptive_field, row.shortest_input, row.parameters) == ((932, 933), 19, 19, 4360)
    assert "unread-steps" in [finding.code for finding in report.findings]
    assert unread([DILATED], [7471], Shape((31,)))[0][1].startswith("1 in every 8, nor the last 4:")

    layer, batch = seqwright.train(config, quiet=True).network.branches[0].layers[0], random_batch([7471], 31)
    taps = batch.values[0].double()[8 * torch.arange(932)[:, None] + 3 * torch.arange(7)]  # (step, tap, channel)
    direct = torch.einsum("tkc,fck->tf", taps, layer.weight.double()) + layer.bias
    torch.testing.assert_close(layer(batch).values[0], direct.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "severity"),
    [
        ({"cell_activation": "softplus", "output_activation": "softplus"}, "warning"),
        ({"cell_activation": "leaky_relu", "output_activation": {"type": "affine", "alpha": 2}}, "warning"),
        ({"gate_activation": "relu", "cell_clip": 3}, "warning"),
        ({"output_activation": "identity"}, "note"),
        ({"cell_activation": "softplus", "output_activation": "softplus", "cell_clip": 3}, None),
        ({"gate_activation": "hard_sigmoid", "cell_activation": "scaled_tanh", "output_activation": "softsign"}, None),
    ],
)
def test_an_lstm_whose_state_has_no_bound_is_reported(keys, severity):
    findings = Findings()
    parse([{"lstm": {"size": 2, **keys}}])[0].check(Shape((4,)), np.array([50]), findings)
    assert [finding.severity for finding in findings] == [severity] * bool(severity)


def test_the_warning_on_an_unbounded_lstm_inside_another_layer_is_at_its_line(here):
    write_tracks(here / "train.csv")
    lstm = "residual:\n          - lstm: {size: 2, cell_activation: softplus, output_activation: softplus}"
    (here / "run.yaml").write_text(TRACKS_CONFIG.replace("- relu", f"- {lstm}"))
    [finding] = (each for each in seqwright.check("run.yaml").findings if each.code == "unbounded-state")
    assert (finding.severity, finding.line) == ("warning", 11)
