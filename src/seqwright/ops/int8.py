"""A trained network answers sooner on a CPU if its linear maps multiply by weights of 8 bits."""

from typing import Any, cast

import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.ops.allocator import allocate
from seqwright.ops.dispatch import array_of, kernels_apply
from seqwright.ops.packed_linear import PackedLinear

_NARROWEST = 16  # a map with fewer inputs or outputs has nothing to gain


class Quantizable(nn.Module):
    """A `Quantizable` module has one linear map, `linear`, which after `quantize` is in int8 and has no gradient."""

    weight: Any  # a parameter, as is any bias; subclasses differ in how they declare them
    bias: Any
    int8: PackedLinear | None = None

    def effective_weight(self) -> Tensor:
        """Return the weight to multiply by."""
        return cast(Tensor, self.weight)

    def linear(self, values: Tensor) -> Tensor:
        if not (self.int8 and kernels_apply(values)):
            return F.linear(values, self.effective_weight(), self.bias)
        out = allocate(*values.shape[:-1], self.int8.width)
        self.int8.into(out.numpy().reshape(-1, self.int8.width), array_of(values).reshape(-1, values.shape[-1]))
        return out[..., : self.int8.outputs].contiguous()


class _Linear(Quantizable, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return self.linear(input)


def quantize(network: nn.Module) -> None:
    """Make the linear maps of a `network` on the CPU multiply in int8, for good.

    The parameters stay as they are: embeddings share some, other code reads some, and the network can still be saved.
    """
    made: dict[tuple[Tensor, Tensor | None], PackedLinear] = {}  # a base model's last map is also its head's
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = _Linear  # in place, as `torch.nn.utils.parametrize` does, so all references hold
        if isinstance(module, Quantizable) and min(module.weight.shape) >= _NARROWEST:
            key = module.weight, module.bias
            module.int8 = made[key] = made.get(key) or PackedLinear(module.effective_weight(), module.bias, int8=True)


def packed(module: nn.Linear | Quantizable) -> PackedLinear:
    """Return the linear map of a module as it is now, in the precision that it has."""
    if isinstance(module, Quantizable):
        return module.int8 or PackedLinear(module.effective_weight(), module.bias)
    return PackedLinear(module.weight, module.bias)
