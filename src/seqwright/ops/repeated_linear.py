"""This linear map is for a loop over time that applies it again and again."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.dispatch import Function, kernels_apply

_Uses = list[tuple[Tensor, Tensor]]  # the gradient of each result, and the input that gave it


def repeated_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Return a function that equals `F.linear(x, weight)` for `x` (rows, channels), to be called any number of times.

    Autograd would compute a gradient of the whole weight at each call, and add them up. Here it is one product.
    """
    if not (kernels_apply(weight) and weight.requires_grad and torch.is_grad_enabled()):
        return partial(F.linear, weight=weight)
    uses: _Uses = []
    return partial(_Use.apply, uses, _Collect.apply(uses, weight))


class _Collect(Function):
    """This function stands between the weight and its uses, so that its backward pass runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, uses: _Uses, weight: Tensor) -> Tensor:
        ctx.uses = uses
        ctx.set_materialize_grads(False)
        return weight.view_as(weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: None) -> tuple[None, Tensor]:
        grads, inputs = map(torch.cat, zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return None, grads.T @ inputs


class _Use(Function):
    @staticmethod
    def forward(ctx: Any, uses: _Uses, weight: Tensor, x: Tensor) -> Tensor:
        ctx.uses = uses
        ctx.save_for_backward(weight, x)
        return x @ weight.T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor | None]:
        weight, x = ctx.saved_tensors
        ctx.uses.append((grad, x))
        return None, None, grad @ weight if ctx.needs_input_grad[2] else None
