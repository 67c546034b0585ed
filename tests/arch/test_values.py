"""Compiled networks compute what the file says, start as wav2letter's do, and learn."""

import math
import random
import re

import pytest
import torch
import torch.nn.functional as F
from pydantic import TypeAdapter

from seqwright.arch.grammar import SLOTS
from seqwright.findings import RefusedError
from seqwright.layers import Layers, Shape, build_chain, chain_shapes
from tests.arch import interpreter
from tests.arch.samples import FEATURES, LABELS, SAMPLES, compiled
from tests.layers.cases import parse, random_batch

START = Shape((FEATURES,))
each_sample = pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)


def both_results(folder, text, steps=23):
    """Ours and the interpreter's, each (batch, time, labels)."""
    torch.manual_seed(0)
    module = build_chain(compiled(folder, text).layers, START).double().eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    batch = random_batch([steps] * 3, FEATURES)
    values = batch.values.double()
    plain = text.replace(";", "\n").replace("NFEAT", str(FEATURES)).replace("NLABEL", str(LABELS))
    expected = interpreter.network(plain, module.parameters())(values.permute(1, 2, 0)[:, :, None])
    return module(batch.with_values(values)).values, expected.squeeze(3).permute(2, 1, 0)


def test_the_samples_hold_every_token():
    assert {word for text in SAMPLES.values() for word in text.replace(";", " ").split()} >= set(SLOTS)


@each_sample
def test_a_sample_equals_the_interpreter(tmp_path, text):
    torch.testing.assert_close(*both_results(tmp_path, text), atol=1e-5, rtol=1e-5)


def random_line(chooser, axes):
    """A line that may or may not suit a tensor with these sizes."""
    pick, axis = chooser.choice, chooser.randrange(4)
    sizes = [pick([0, 0, -1, 1, 2, 3, *axes, axes[0] * axes[1], axes[1] * axes[2]]) for _ in range(4)]
    window = f"{pick([1, 2, 3])} {pick([1, 2])} 1 {pick([1, 2])} {pick([0, -1])} {pick([0, 1])}"
    return pick(
        [
            *["V {} {} {} {}".format(*sizes)] * 4,
            "RO {} {} {} {}".format(*chooser.sample(range(4), 4)),
            f"C2 {axes[2]} {pick([2, 4, 6])} 2 2 {pick([1, 2])} 1 {pick([0, 1])} 1" if axes[0] > 20 else "T",
            f"C {axes[2]} 4 3 1 -1",
            f"L {axes[0]} {pick([2, 4, 6])}",
            f"{pick('MA')} {window}",
            f"PD 0.5 {'0 0 ' * axis}1 2",
            f"GLU {axis}",
            f"LSM {axis}",
            f"LN {axis} {(axis + 1) % 4}",
            f"BN {axes[axis]} {axis}",
            "PR 2",
        ]
    )


def last_axes(folder, lines):
    """How the compiler sees the end of `lines`, or None if it refuses any of them."""
    try:
        layers = compiled(folder, ";".join(lines)).layers
    except RefusedError as refused:
        ends = re.match(r"the network ends as \((.*?)\)", refused.findings[0].message)
        return ends[1].split(", ") if ends and len(refused.findings) == 1 else None
    return [str(chain_shapes(layers, START)[-1].width), "time", "batch", "1"]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_walk_through_layouts_equals_the_interpreter(tmp_path, seed):
    chooser, lines, axes = random.Random(seed), [], ["time", str(FEATURES), "1", "batch"]
    while len(lines) < 8:
        line = random_line(chooser, [int(axis) if axis.isdigit() else 53 for axis in axes])
        if after := last_axes(tmp_path, [*lines, line]):
            lines, axes = [*lines, line], after
    order = sorted(range(4), key=lambda axis: (axes[axis] == "batch", axes[axis] == "time"))
    lines += ["RO {} {} {} {}".format(*order), "V -1 1 0 0", "RO 0 2 3 1"]
    torch.testing.assert_close(*both_results(tmp_path, ";".join(lines), 53))


@pytest.mark.parametrize(("kernel", "stride"), [(8, 2), (7, 3), (21, 2), (2, 4)])
def test_strided_same_padding_gives_as_many_frames_and_agrees_at_one_remainder(tmp_path, kernel, stride):
    text = f"V -1 1 NFEAT 0; C NFEAT NLABEL {kernel} {stride} -1; RO 2 0 3 1"
    for steps in range(24, 24 + stride):
        ours, expected = both_results(tmp_path, text, steps)
        assert ours.shape == expected.shape
        if steps % stride == 2 % stride:
            torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize(("future", "context"), [(0, (7, 0)), (1, (0, 7)), (0.5, (3, 4))])
def test_a_strided_asymmetric_convolution_keeps_its_frames(tmp_path, future, context):
    layers = compiled(tmp_path, f"V -1 1 NFEAT 0; AC NFEAT NLABEL 8 2 -1 {future}; RO 2 0 3 1").layers
    shape = chain_shapes(layers, START)[-1]
    assert (shape.left, shape.right, shape.lengths(11)) == (*context, 6)


def test_reshapes_vanish(tmp_path):
    result = compiled(tmp_path, "V -1 1 NFEAT 0; C NFEAT 8 3 1 -1; R; RO 2 0 3 1; V 0 -1 0 1; L 8 NLABEL")
    expected = [{"conv": {"channels": 8, "init": "lecun"}}, "relu", {"linear": {"size": LABELS, "init": "lecun"}}]
    assert [layer.model_dump() for layer in result.layers] == [layer.model_dump() for layer in parse(expected)]
    assert [place.line for place in result.places] == [2, 3, 6]


@each_sample
@pytest.mark.filterwarnings("error")
def test_the_layers_survive_a_model_file(tmp_path, text):
    adapter, layers = TypeAdapter(Layers), compiled(tmp_path, text).layers
    assert adapter.validate_json(adapter.dump_json(layers)) == layers


def test_weights_start_as_in_wav2letter(tmp_path):
    torch.manual_seed(0)
    text = "V -1 1 NFEAT 0; WN 3 C NFEAT 200 5 1; BN 200 2; RO 2 0 3 1; L 200 200"
    conv, norm, linear = build_chain(compiled(tmp_path, text).layers, START)
    for module, fan_in in ((conv, 5 * FEATURES), (linear.function, 200)):
        assert module.effective_weight().abs().max().item() == pytest.approx(math.sqrt(3 / fan_in), rel=0.01)
        assert module.bias.abs().max().item() == pytest.approx(math.sqrt(1 / fan_in), rel=0.05)
    torch.testing.assert_close(conv.effective_weight(), conv.weight)
    assert 0 < norm.weight.min() < 0.05 < 0.95 < norm.weight.max() < 1


@each_sample
def test_a_sample_learns_and_every_parameter_gets_a_gradient(tmp_path, text):
    torch.manual_seed(0)
    module = build_chain(compiled(tmp_path, text).layers, START)
    batch, optimizer = random_batch([20, 31], FEATURES), torch.optim.Adam(module.parameters(), 0.03)
    losses, reached = [], set()
    for _ in range(25):
        result = module(batch)
        logits = result.values[result.real()]
        loss = F.cross_entropy(logits, torch.arange(len(logits)) // 8 % 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        reached |= {name for name, parameter in module.named_parameters() if parameter.grad.any()}
    assert losses[-1] < 0.8 * losses[0]
    assert reached == dict(module.named_parameters()).keys()
