"""Muon (Jordan et al., 2024) moves each hidden matrix along its orthogonalised momentum.

`torch.optim.Muon` takes no convolutions, and works on one matrix at a time in bfloat16, which most processors emulate
slowly. This one stays in float32, and takes all matrices of a shape together.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

# An odd polynomial that lifts small singular values 3.4 times and keeps the others between 0.7 and 1.2.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 4
# The root mean square of AdamW's steps at a rate of 1. With the same, both take one rate (Liu et al., 2025).
_SIZE_OF_STEP = 0.2


def orthogonalized(matrices: Tensor) -> Tensor:
    """Return `matrices` (count, rows, columns) with their singular vectors, and singular values of about 1.

    Those below a hundredth of the largest stay smaller. The Newton-Schulz iteration runs on the Gram matrix of the
    shorter side, so the longer side enters only two products.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    tiny = torch.finfo(matrices.dtype).tiny
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=tiny**0.5)
    gram = matrices @ matrices.mT
    bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=tiny**0.5)  # on the largest squared singular value
    gram /= bound
    whitening = None
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        factor.diagonal(dim1=1, dim2=2).add_(_LINEAR)
        whitening = factor * bound.rsqrt() if whitening is None else factor @ whitening
        if remaining:
            gram = factor @ gram @ factor
    assert whitening is not None
    return torch.bmm(whitening, matrices)


def with_muon(adamw: torch.optim.Optimizer, momentum: float) -> torch.optim.Optimizer:
    """Let Muon update the groups of `adamw` that are marked as `hidden`. It leaves them no gradient for AdamW."""

    @torch.no_grad()
    def step(*_: Any) -> None:
        for group in (group for group in adamw.param_groups if group["hidden"]):
            by_shape = defaultdict(list)
            for weight in (each for each in group["params"] if each.grad is not None):
                by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                directions = orthogonalized(torch.stack([nesterov(weight) for weight in weights]).flatten(2))
                rate = group["lr"] * _SIZE_OF_STEP * math.sqrt(max(directions.shape[1:]))
                for weight, direction in zip(weights, directions, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(direction.reshape(weight.shape), alpha=rate)

    def nesterov(weight: Tensor) -> Tensor:
        gradient, weight.grad, state = weight.grad, None, adamw.state[weight]
        assert gradient is not None
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - momentum), momentum)

    adamw.register_step_pre_hook(step)
    return adamw
