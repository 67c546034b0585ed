"""Gradients are summed over processes, penalised, clipped and measured before the optimizer takes them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from seqwright.model.summary import NamedLayer
from seqwright.training.distributed.group import ProcessGroup
from seqwright.training.settings import Train


class Gradients:
    """`Gradients` turns what backward passes leave into what the optimizer takes."""

    def __init__(
        self, parameters: Sequence[Tensor], penalized: Sequence[Tensor], settings: Train, group: ProcessGroup
    ) -> None:
        self._parameters, self._penalized, self._settings, self._group = parameters, penalized, settings, group

    def all_reduce(self, numbers: Sequence[float]) -> list[float]:
        """Sum the gradients and the `numbers` of all processes. What none has a gradient for stays without one."""
        if self._group.size == 1:
            return list(numbers)
        totals = self._group.sum_numbers([*numbers, *(each.grad is not None for each in self._parameters)])
        flat, views = self._buffer
        for parameter, view, reached in zip(self._parameters, views, totals[len(numbers) :], strict=True):
            own = view.zero_() if parameter.grad is None else view.copy_(parameter.grad)
            parameter.grad = own if reached else None
        self._group.all_reduce(flat)
        return totals[: len(numbers)]

    @torch.no_grad()
    def finish(self, divisor: float) -> tuple[float, Tensor]:
        """Divide, penalise and clip. Return the norm before clipping, and that of each parameter in `reached`."""
        settings, gradients = self._settings, [each.grad for each in self._parameters if each.grad is not None]
        if not gradients:
            return 0.0, torch.zeros(0)
        self._penalize(divisor)
        norms = torch.stack(torch._foreach_norm(gradients))
        before = (total := torch.linalg.vector_norm(norms).item() / divisor), norms / divisor
        if settings.clip_value:
            torch._foreach_clamp_min_(gradients, -settings.clip_value * divisor)
            torch._foreach_clamp_max_(gradients, settings.clip_value * divisor)
            norms = torch.stack(torch._foreach_norm(gradients))
            total = torch.linalg.vector_norm(norms).item() / divisor

        def factor(norm: float) -> float:
            return (settings.clip_norm / norm if 0 < settings.clip_norm < norm else 1.0) / divisor

        if settings.clip_each:
            torch._foreach_mul_(gradients, [factor(norm / divisor) for norm in norms.tolist()])
        else:
            torch._foreach_mul_(gradients, factor(total))
        return before

    @property
    def reached(self) -> list[Tensor]:
        """Return the parameters that have a gradient."""
        return [each for each in self._parameters if each.grad is not None]

    def _penalize(self, divisor: float) -> None:
        l1, l2 = self._settings.penalty.l1, self._settings.penalty.l2
        for weight in self._penalized if l1 or l2 else ():
            if weight.grad is not None:
                weight.grad.add_(weight.sign(), alpha=l1 * divisor).add_(weight, alpha=2 * l2 * divisor)

    @cached_property
    def _buffer(self) -> tuple[Tensor, list[Tensor]]:
        """Return one tensor for all gradients, and its parts. One large exchange costs less than many small ones."""
        sizes = [each.numel() for each in self._parameters]
        flat = self._parameters[0].new_empty(sum(sizes))
        parts = zip(flat.split(sizes), self._parameters, strict=True)
        return flat, [part.as_strided(each.shape, each.stride()) for part, each in parts]


# By layer: `gradient_norm`, before clipping, and `update_ratio`, the norm of the change over that of the weights.
LayerStatistics = dict[str, dict[str, float | None]]


@torch.no_grad()
def layer_statistics(
    layers: Sequence[NamedLayer], before: Mapping[Tensor, Tensor], gradient_norms: Tensor
) -> LayerStatistics:
    """Measure a step's effect on each layer. `before` holds the old values of the parameters that had a gradient."""
    old = list(before.values())
    weights = torch.stack(torch._foreach_norm(old))
    torch._foreach_sub_(old, list(before))
    squares = torch.stack([gradient_norms, weights, torch.stack(torch._foreach_norm(old))], 1).cpu().double().square()
    row = {parameter: index for index, parameter in enumerate(before)}
    health: LayerStatistics = {}
    for layer in layers:
        if rows := [row[each] for each in layer.module.parameters() if each in row]:
            gradient, weight, change = squares[rows].sum(0).sqrt().tolist()
            ratio = change / weight if weight else math.inf
            health[layer.name] = {"gradient_norm": _short(gradient), "update_ratio": _short(ratio)}
    return health


def _short(number: float) -> float | None:
    return float(f"{number:.4g}") if math.isfinite(number) else None
