"""A config can name these optimizers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import torch

from seqwright.settings import Choice, NonNegative, OneOf, Positive, Role, Share
from seqwright.training.muon import with_muon

ParameterGroups = list[dict[str, Any]]


class Optimizer(Choice):
    """An `Optimizer` holds the settings of one, knows the rates that suit it, and builds torch's."""

    default_role = Role.TRAINING
    usual_rate: ClassVar[float]
    highest_sane_rate: ClassVar[float]
    usual_weight_decay: ClassVar[float] = 0.0
    takes_adam_rates: ClassVar[bool] = False  # whether a rate means steps of the size that it does for Adam
    steps_at_lowest_rate: ClassVar[int] = 50_000  # a budget that makes up for a rate at the lowest sane one

    def lowest_sane_rate(self, clip_norm: float) -> float:
        """Return the rate below which weights that start at random barely learn."""
        return self.usual_rate / 100

    def advised_rate(self) -> float:
        return self.usual_rate

    @abstractmethod
    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        """Build torch's optimizer. The trainer sets the rate before each step."""


class Adam(Optimizer):
    """Adam adds `weight_decay` to the gradient. The usual rate is 0.002."""

    kind = "adam"
    takes_adam_rates = True
    usual_rate = 0.002
    highest_sane_rate = 0.1

    betas: tuple[Share, Share] = (0.9, 0.98)
    """The decays of the running means of the gradient and of its square."""
    epsilon: Positive = 1e-8
    """Added to the divisor of each step, to keep it from zero."""
    amsgrad: Annotated[bool, Role.OPTIMIZER] = False
    """Divide by the highest running mean of the square so far, instead of by the latest."""

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups, betas=self.betas, eps=self.epsilon, amsgrad=self.amsgrad, fused=True)


class AdamW(Adam):
    """AdamW is Adam with a `weight_decay` that shrinks the weights themselves. The usual rate is 0.002."""

    kind = "adamw"
    usual_weight_decay = 0.01

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=self.betas, eps=self.epsilon, amsgrad=self.amsgrad, fused=True)


class Muon(AdamW):
    """Muon takes orthogonalised steps on hidden matrices and convolutions, and leaves embeddings, output layers, biases
    and gains to AdamW, at the same rate. It learns in fewer steps. The usual rate is 0.006.
    """

    kind = "muon"
    usual_rate = 0.006
    usual_weight_decay = 0.1

    momentum: Share = 0.95
    """The decay of the running mean of a hidden matrix's gradient. The other keys are AdamW's."""

    def lowest_sane_rate(self, clip_norm: float) -> float:
        return AdamW().lowest_sane_rate(clip_norm)

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return with_muon(super().build(groups), self.momentum)


class Adamax(Optimizer):
    """Adamax is Adam that divides by a decaying maximum of the gradient's size. The usual rate is 0.002."""

    kind = "adamax"
    takes_adam_rates = True
    usual_rate = 0.002
    highest_sane_rate = 0.1

    betas: tuple[Share, Share] = (0.9, 0.999)
    """The decays of the running mean of the gradient, and of the running measure of its size."""
    epsilon: Positive = 1e-8
    """Added to the divisor of each step, to keep it from zero."""

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.Adamax(groups, betas=self.betas, eps=self.epsilon, foreach=True))


class NAdam(Adamax):
    """NAdam is Adam with Nesterov's momentum. The usual rate is 0.002."""

    kind = "nadam"

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.NAdam(groups, betas=self.betas, eps=self.epsilon, foreach=True))


class Sgd(Optimizer):
    """Stochastic gradient descent follows the gradient, with momentum. The usual rate is 0.05."""

    kind = "sgd"
    usual_rate = 0.05
    highest_sane_rate = 10.0
    steps_at_lowest_rate = 1_000_000

    momentum: Annotated[Share, Role.OPTIMIZER] = 0.9
    """The share of the last step that the next one keeps. It lengthens steps by `1 / (1 - momentum)`."""
    nesterov: bool = False
    """Use Nesterov's form of the momentum."""

    def lowest_sane_rate(self, clip_norm: float) -> float:
        """Its steps grow with the gradient, so a large one can make up for the rate unless it is clipped hard."""
        return self.advised_rate() / (100 if 0 < clip_norm <= 5 else 500)

    def advised_rate(self) -> float:
        """Momentum lengthens each step by 1 / (1 - momentum)."""
        return self.usual_rate * (1 - self.momentum) / (1 - Sgd().momentum)

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        nesterov = self.nesterov and self.momentum > 0
        return torch.optim.SGD(groups, momentum=self.momentum, nesterov=nesterov, foreach=True)


class RmsProp(Optimizer):
    """RMSprop divides the gradient by the root of a running mean of its square. The usual rate is 0.001."""

    kind = "rmsprop"
    usual_rate = 0.001
    highest_sane_rate = 0.1

    rho: Share = 0.9
    """The decay of that running mean."""
    epsilon: Positive = 1e-8
    """Added to the divisor of each step, to keep it from zero."""
    momentum: Annotated[Share, Role.OPTIMIZER] = 0.0
    """The share of the last step that the next one keeps."""
    centered: Annotated[bool, Role.OPTIMIZER] = False
    """Use the gradient's running variance instead of its running square."""

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        optimizer = torch.optim.RMSprop(
            groups, alpha=self.rho, eps=self.epsilon, momentum=self.momentum, centered=self.centered, foreach=True
        )
        return _decoupled(optimizer)


class Adadelta(Optimizer):
    """Adadelta scales each step by the size of recent steps over that of recent gradients. The usual rate is 1."""

    kind = "adadelta"
    usual_rate = 1.0
    highest_sane_rate = 10.0
    steps_at_lowest_rate = 1_000_000

    rho: Share = 0.9
    """The decay of the running means of the squares of both."""
    epsilon: Positive = 1e-6
    """Added to both means, and so sets the size of the first steps."""

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(torch.optim.Adadelta(groups, rho=self.rho, eps=self.epsilon, foreach=True))


class Adagrad(Optimizer):
    """Adagrad divides the gradient by the root of the sum of all its squares so far. The usual rate is 0.02."""

    kind = "adagrad"
    usual_rate = 0.02
    highest_sane_rate = 1.0
    steps_at_lowest_rate = 1_000_000

    epsilon: Positive = 1e-8
    """Added to the divisor of each step, to keep it from zero."""
    initial_sum: NonNegative = 0.0
    """What that sum starts at."""

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return _decoupled(
            torch.optim.Adagrad(groups, eps=self.epsilon, initial_accumulator_value=self.initial_sum, foreach=True)
        )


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
    """NovoGrad is Adam with one second moment for each tensor (Ginsburg et al., 2019). The usual rate is 0.02."""

    kind = "novograd"
    usual_rate = 0.02
    highest_sane_rate = 10.0

    betas: tuple[Share, Share] = (0.95, 0.98)
    """The decays of the running means of the normalised gradient and of the gradient's squared norm."""
    epsilon: Positive = 1e-8
    """Added to the divisor of each step, to keep it from zero."""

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
    Optimizer,
    OneOf(
        "optimizer", [AdamW, Muon, Adam, Adamax, NAdam, Sgd, RmsProp, Adadelta, Adagrad, NovoGrad], default=AdamW.kind
    ),
]
