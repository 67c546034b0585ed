"""What holds for every layer, and for random chains of them."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from seqwright.data import Sequences
from seqwright.findings import RefusedError
from seqwright.layers import Shape, build_chain, chain_shapes
from seqwright.layers.dropout import Drop, _SpecAugment
from tests.layers.cases import CASES, KINDS, WIDTH, parse, random_batch

START = Shape((WIDTH,))


def random_chains(count):
    chooser, chains = random.Random(0), []
    while len(chains) < count:
        chain = chooser.choices(CASES, k=3)
        try:
            chain_shapes(parse(chain), START)
        except RefusedError:
            continue
        chains.append(chain)
    return chains


@pytest.fixture(params=[[case] for case in CASES] + random_chains(30), ids=lambda chain: str(chain)[:70])
def built(request):
    """A chain with weights that are nowhere zero, and its shape."""
    torch.manual_seed(0)
    layers = parse(request.param)
    module = build_chain(layers, START)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module.eval(), chain_shapes(layers, START)[-1]


def test_every_layer_has_a_case():
    assert {layer.kind for layer in parse(CASES)} == KINDS


def test_an_example_gives_the_same_alone_and_in_a_batch(built):
    module, shape = built
    batch = random_batch([shape.shortest() + extra for extra in (0, 11, 1, 20, 6)], extra_padding=3)
    together = module(batch)
    assert not together.values[~together.real()].any()
    for row, length in enumerate(batch.lengths):
        alone = module(Sequences(batch.values[row : row + 1, :length], length[None]))
        assert alone.lengths == together.lengths[row] == alone.values.shape[1]
        torch.testing.assert_close(together.values[row, : alone.lengths], alone.values[0], atol=2e-5, rtol=1e-4)


def test_padding_enters_no_statistic_and_no_gradient_in_training(built):
    module, shape = built
    module.train()
    for part in module.modules():
        if isinstance(part, Drop | _SpecAugment):
            part.eval()  # their random numbers depend on the padded size
    batch = random_batch([shape.shortest() + extra for extra in (2, 17, 5, 9)])
    initial = {name: tensor.clone() for name, tensor in module.state_dict().items()}

    def step(padding):
        module.load_state_dict(initial)
        values = batch.values.clone().requires_grad_()
        padded = F.pad(values, (0, 0, 0, padding))
        result = module(Sequences(padded, batch.lengths).with_masked(padded))
        real = result.values[result.real()]
        loss = (real * torch.linspace(-1, 1, real.numel()).view_as(real)).sum()
        gradients = torch.autograd.grad(loss, [values, *module.parameters()])
        return [real, *gradients, *(buffer.clone() for buffer in module.buffers())]

    torch.testing.assert_close(step(0), step(13), atol=2e-4, rtol=1e-3)


def test_lengths_and_width_are_as_predicted(built):
    module, shape = built
    lengths = np.arange(shape.shortest(), shape.shortest() + 14)
    assert shape.lengths(shape.shortest() - 1) == 0
    for length, from_array in zip(lengths.tolist(), shape.lengths(lengths), strict=True):
        result = module(random_batch([length]))
        assert result.values.shape == (1, shape.lengths(length), *shape.features)
        assert result.lengths.item() == from_array == shape.lengths(torch.tensor(length)) > 0


def test_the_receptive_field_is_as_predicted(built):
    module, shape = built
    steps = 40 * shape.stride + shape.shortest()
    step = shape.lengths(steps) // 2
    batch = random_batch([steps] * 48)  # many, so that no maximum or dead unit hides a step in all of them
    values = batch.values.double().requires_grad_()
    result = module.double()(batch.with_values(values)).values[:, step]
    (gradient,) = torch.autograd.grad((result * torch.randn_like(result)).sum(), values)
    read = gradient.abs().sum((0, 2)).nonzero()[:, 0]
    first, last = int(read[0]), int(read[-1])
    if math.isfinite(shape.left):
        assert first == step * shape.stride - shape.left
    if math.isfinite(shape.right):
        assert last == step * shape.stride + shape.right
    if shape.receptive_field is not None:
        assert last - first + 1 == shape.receptive_field


@pytest.mark.parametrize("case", CASES, ids=str)
def test_unbounded_context_really_reaches_the_ends(case):
    torch.manual_seed(0)
    layers = parse([case])
    shape, batch = chain_shapes(layers, START)[-1], random_batch([25] * 48)
    values = batch.values.double().requires_grad_()
    result = build_chain(layers, START).double().eval()(batch.with_values(values))
    middle = result.values[:, result.values.shape[1] // 2]
    read = torch.autograd.grad((middle * torch.randn_like(middle)).sum(), values)[0].abs().sum((0, 2))
    assert bool(read[-1]) == math.isinf(shape.right)
    assert bool(read[0]) == (math.isinf(shape.left) and case != {"pool": "last"})
