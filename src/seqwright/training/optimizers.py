"""The optimizers that a config can name."""

from abc import abstractmethod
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

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups, betas=self.betas, eps=self.epsilon, fused=True)


class AdamW(Adam):
    kind = "adamw"
    usual_weight_decay = 0.01

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=self.betas, eps=self.epsilon, fused=True)


class Sgd(Optimizer):
    kind = "sgd"
    usual_rate = 0.05
    highest_sane_rate = 10.0

    momentum: Share = 0.9

    def build(self, groups: ParameterGroups) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=self.momentum, foreach=True)


AnyOptimizer = Annotated[Optimizer, OneOf("optimizer", [AdamW, Adam, Sgd], default=AdamW.kind)]
