"""The optimizers that a config can name."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import torch

from seqwright.settings import Choice, OneOf, Positive, Share

ParameterGroups = list[dict[str, Any]]


class Optimizer(Choice):
    usual_rate: ClassVar[float]
    highest_sane_rate: ClassVar[float]
    usual_weight_decay: ClassVar[float] = 0.0

    @abstractmethod
    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        """The trainer sets the rate before each step."""


class Adam(Optimizer):
    kind = "adam"
    usual_rate = 0.002
    highest_sane_rate = 0.1

    betas: tuple[Share, Share] = (0.9, 0.98)
    epsilon: Positive = 1e-8
    amsgrad: bool = False

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups, betas=self.betas, eps=self.epsilon, amsgrad=self.amsgrad, fused=True)


class AdamW(Adam):
    kind = "adamw"
    usual_weight_decay = 0.01

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=self.betas, eps=self.epsilon, amsgrad=self.amsgrad, fused=True)


class Sgd(Optimizer):
    kind = "sgd"
    usual_rate = 0.05
    highest_sane_rate = 10.0

    momentum: Share = 0.9

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=self.momentum, foreach=True)


class RmsProp(Optimizer):
    kind = "rmsprop"
    usual_rate = 0.001
    highest_sane_rate = 0.1

    rho: Share = 0.9
    epsilon: Positive = 1e-8

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.RMSprop(groups, alpha=self.rho, eps=self.epsilon, foreach=True))


class Adadelta(Optimizer):
    kind = "adadelta"
    usual_rate = 1.0
    highest_sane_rate = 10.0

    rho: Share = 0.9
    epsilon: Positive = 1e-6

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.Adadelta(groups, rho=self.rho, eps=self.epsilon, foreach=True))


class Adagrad(Optimizer):
    kind = "adagrad"
    usual_rate = 0.02
    highest_sane_rate = 1.0

    epsilon: Positive = 1e-8

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.Adagrad(groups, eps=self.epsilon, foreach=True))


def _decoupled(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """Decay the weights themselves, as AdamW does, and not through a gradient that is then rescaled."""
    decays = [group["weight_decay"] for group in optimizer.param_groups]
    for group in optimizer.param_groups:
        group["weight_decay"] = 0.0

    @torch.no_grad()
    def decay(*_: Any) -> None:
        for group, share in zip(optimizer.param_groups, decays, strict=True):
            if share and group["params"]:
                torch._foreach_mul_(group["params"], 1 - group["lr"] * share)

    optimizer.register_step_pre_hook(decay)
    return optimizer


class NovoGrad(Optimizer):
    """Adam with one second moment for each tensor (Ginsburg et al., 2019)."""

    kind = "novograd"
    usual_rate = 0.02
    highest_sane_rate = 10.0

    betas: tuple[Share, Share] = (0.95, 0.98)
    epsilon: Positive = 1e-8

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _NovoGrad(groups, {"betas": self.betas, "epsilon": self.epsilon})


class _NovoGrad(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            first, second = group["betas"]
            for tensor in (tensor for tensor in group["params"] if tensor.grad is not None):
                state = self.state[tensor]
                if not state:
                    state.update(momentum=torch.zeros_like(tensor), squared_norm=tensor.new_zeros(()))
                norm = state["squared_norm"].lerp_(tensor.grad.square().sum(), 1 - second).sqrt()
                direction = (tensor.grad / (norm + group["epsilon"])).add_(tensor, alpha=group["weight_decay"])
                tensor.sub_(state["momentum"].lerp_(direction, 1 - first), alpha=group["lr"])


AnyOptimizer = Annotated[
    Optimizer, OneOf("optimizer", [AdamW, Adam, Sgd, RmsProp, Adadelta, Adagrad, NovoGrad], default=AdamW.kind)
]
