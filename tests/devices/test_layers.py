"""Every layer and operator gives on a GPU what it gives on the CPU, in values and gradients."""

import pytest
import torch

from seqwright.layers import build_chain, chain_shapes
from seqwright.layers.dropout import Drop, _SpecAugment
from tests.layers.cases import CASES, parse, random_batch
from tests.layers.test_properties import START
from tests.ops.test_losses import batch_of, either_loss, evaluate


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_layer(device, case):
    torch.manual_seed(0)
    layers = parse([case])
    module, shortest = build_chain(layers, START), chain_shapes(layers, START)[-1].shortest()
    batch = random_batch([shortest + extra for extra in (2, 9, 5)])

    def step(name):
        given = batch.to(torch.device(name))
        values = given.values.detach().requires_grad_()
        result = module.to(name)(given.with_values(values)).values
        loss = (result * torch.linspace(-1, 1, result.numel(), device=name).view_as(result)).sum()
        return [each.cpu() for each in (result, *torch.autograd.grad(loss, [values, *module.parameters()]))]

    assert all(each.isfinite().all() for each in step(device))  # with random numbers, which are the device's own
    for part in module.modules():
        part.training = not (isinstance(part, Drop | _SpecAugment | torch.nn.Dropout) or getattr(part, "layer_drop", 0))
    torch.testing.assert_close(step(device), step("cpu"), atol=1e-3, rtol=1e-3)


@pytest.mark.mps
@either_loss
def test_a_loss_over_alignments(device, loss):
    torch.manual_seed(0)
    batch = batch_of([30, 3, 17], [6, 5, 0], 7)  # the second target is impossible
    scores, transitions, *others = (each.to(device) for each in batch)
    losses = loss(scores.requires_grad_(), transitions.requires_grad_(), *others)
    weights = torch.linspace(1, 2, len(losses), device=device)
    gradients = torch.autograd.grad(losses, [scores, transitions], weights, materialize_grads=True)
    assert losses.device.type == device
    torch.testing.assert_close(
        [each.cpu() for each in (losses, *gradients)], evaluate(loss, batch), atol=1e-4, rtol=1e-4
    )
