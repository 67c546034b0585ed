"""A packed map is the plain one in float64, and the result of a row depends on nothing else."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from seqwright.ops.packed_linear import PackedLinear

SHAPES = [(1, 1, 1), (2, 33, 21), (3, 16, 80), (5, 7, 16), (16, 129, 50), (7, 3001, 200), (400, 256, 96)]


def problem(rows, inputs, outputs):
    torch.manual_seed(rows)
    values = torch.randn(rows, inputs) * 10.0 ** torch.randint(-3, 4, (rows, 1))
    return values, torch.randn(outputs, inputs) * torch.rand(outputs, 1), torch.randn(outputs)


def rounded(weight):
    steps = weight.abs().amax(1, keepdim=True) / 127
    return (weight / steps).round() * steps


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_equals_the_plain_map_with_the_weights_that_it_holds(shape, int8):
    values, weight, bias = problem(*shape)
    linear = PackedLinear(weight, bias, int8)
    expected = F.linear(values.double(), (rounded(weight) if int8 else weight).double(), bias.double()).numpy()
    bound = (1e-3 if int8 else 1e-6) * (values.norm(dim=1)[:, None] * weight.norm(dim=1)).numpy() + 1e-6
    assert (abs(linear(values.numpy()) - expected) <= bound).all()
    out = np.ones((len(values), linear.width), np.float32)
    linear.into(out, values.numpy(), adds=True)
    assert (abs(out[:, : linear.outputs] - 1 - expected) <= bound).all()


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("shape", SHAPES[3:])
def test_neither_other_rows_nor_threads_change_a_bit(shape, int8, on_threads):
    values, weight, _ = problem(*shape)
    linear, values = PackedLinear(weight, None, int8), values.numpy()
    values[1], values[2, 0], values[3, -1] = 0, np.nan, np.inf
    together = linear(values)
    np.testing.assert_array_equal(np.concatenate([linear(row[None]) for row in values]), together)
    np.testing.assert_array_equal(on_threads(3, linear, values), together)
    assert not together[1].any() and not np.isfinite(together[2:4]).any()


@pytest.mark.parametrize("inputs", [512, 517, 20_000])
def test_no_sum_overflows(inputs):
    signs = torch.tensor([[1.0], [-1.0]]).expand(2, inputs).contiguous()
    found = PackedLinear(signs, None, int8=True)(signs.numpy())
    np.testing.assert_allclose(found, signs @ signs.T, rtol=1e-6)


def test_one_huge_channel_does_not_drown_the_others():
    values, weight = torch.randn(4, 256, generator=torch.manual_seed(0)), torch.randn(64, 256)
    values[:, 0], weight[:, 0] = 500, 0
    expected = F.linear(values, weight).numpy()
    assert (PackedLinear(weight, None, int8=True)(values.numpy()) - expected).std() < 0.02 * expected.std()
