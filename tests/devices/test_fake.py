"""The fake GPU refuses what a real one would, and notices each kind of read."""

import pytest
import torch

from tests.devices.fake import fake_gpu


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x[:1].exp(), torch.arange(2)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: x.detach().numpy(),
        lambda x: x.double(),
        lambda x: torch.autograd.grad(x.requires_grad_().sum(), x)[0] * torch.ones(3),
    ],
)
def test_it_refuses(mistake):
    mistake(torch.ones(3))
    with fake_gpu("mps"), pytest.raises((RuntimeError, TypeError), match="mps"):
        mistake(torch.ones(3).to("mps"))


@pytest.mark.parametrize(
    "read", [float, bool, torch.Tensor.tolist, torch.Tensor.cpu, torch.nonzero, lambda x: x[x > 0], lambda x: x[: x[0]]]
)
def test_it_counts(read):
    with fake_gpu("cuda") as gpu:
        read(torch.ones(1, dtype=torch.int64))
        assert not gpu.reads
        read(torch.ones(1, dtype=torch.int64, device="cuda") * torch.tensor(1))
        assert len(gpu.reads) == 1
