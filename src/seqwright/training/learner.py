"""A network with its optimizer: one update at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqwright.data.examples import Indices
from seqwright.findings import Code, RefusedError, counted, refusal
from seqwright.layers.base import Scheduled
from seqwright.model import Network
from seqwright.model.variation import Variation
from seqwright.training.optimizers import ParameterGroups
from seqwright.training.plan import Plan
from seqwright.training.settings import OutputTraining, Train


@dataclass(frozen=True)
class Update:
    loss: float  # summed
    weight: float
    gradient_norm: float  # before clipping
    examples: int


def _optimizer(settings: Train | OutputTraining, parameters: Mapping[str, Tensor]) -> torch.optim.Optimizer:
    # Decay suits weights that mix channels. On biases and gains it only fights the norms.
    matrices = [name for name, tensor in parameters.items() if tensor.ndim > 1 and "bias" not in name]
    others = [name for name in parameters if name not in matrices]
    groups: ParameterGroups = [
        {
            "names": names,
            "params": [parameters[name] for name in names],
            "weight_decay": decay,
            "peak_rate": settings.learning_rate,
        }
        for names, decay in ((matrices, settings.weight_decay), (others, 0.0))
    ]
    assert settings.optimizer
    return settings.optimizer.build(groups)


class Learner:
    def __init__(self, plan: Plan) -> None:
        self.plan, settings = plan, plan.settings
        self.device = settings.torch_device()
        self._seed(step=-1)
        self.network = Network(plan.blueprint.architecture, plan.blueprint.states).to(self.device)
        if plan.first_weights:
            self.network.load_weights(plan.first_weights)
        self._variation = Variation(plan.blueprint)
        self._scheduled = [module for module in self.network.modules() if isinstance(module, Scheduled)]
        self._parameters = dict(self.network.named_parameters())
        own = set(self.network.head.parameters()) if settings.output else set()
        self._optimizers = [
            _optimizer(part, named)
            for part, is_own in ((settings, False), (settings.output, True))
            if part and (named := {name: each for name, each in self._parameters.items() if (each in own) == is_own})
        ]

    def update(self, batches: Sequence[Indices], step: int, rate: float) -> Update:
        """Gradients are summed over `batches` and then divided by their whole weight, as if they were one batch."""
        random = self._seed(step)
        for module in self._scheduled:
            module.step = step
        if not self.network.training:
            self.network.train()
        loss, weight = 0.0, 0.0
        for indices in batches:
            batch = self._variation(self.plan.train.take(indices), random)
            batch_loss, batch_weight = self.network.loss(batch.padded(self.device))
            batch_loss.backward()
            loss, weight = loss + batch_loss.item(), weight + batch_weight.item()

        weight = weight or 1.0  # every target was missing
        gradients = [tensor.grad for tensor in self._parameters.values() if tensor.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True).item() / weight
        if not math.isfinite(loss + norm):
            raise self._non_finite("the gradient" if math.isfinite(loss) else "the loss", batches, step, rate)
        limit = self.plan.settings.clip_norm
        torch._foreach_mul_(gradients, (limit / norm if 0 < limit < norm else 1.0) / weight)
        assert self.plan.settings.learning_rate
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * (group["peak_rate"] / self.plan.settings.learning_rate)
            optimizer.step()
            optimizer.zero_grad()
        return Update(loss, weight, norm, sum(map(len, batches)))

    def optimizer_tensors(self) -> dict[str, Tensor]:
        return {f"{name}/{key}": value for name, state in self._states().items() for key, value in state.items()}

    def load_optimizer_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        states = self._states()
        for path, value in tensors.items():
            name, _, key = path.rpartition("/")
            states[name][key] = value.to(self.device, copy=True)

    def _states(self) -> dict[str, dict[str, Tensor]]:
        """What the optimizers keep, by parameter."""
        return {
            name: optimizer.state[tensor]
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            for name, tensor in zip(group["names"], group["params"], strict=True)
        }

    def _seed(self, step: int) -> np.random.Generator:
        """A step's random numbers depend on nothing before it, so a resumed run draws the same ones."""
        seed = int(np.random.SeedSequence([self.plan.settings.seed, step + 1]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        return np.random.default_rng(seed)

    def _non_finite(self, what: str, batches: Sequence[Indices], step: int, rate: float) -> RefusedError:
        indices = np.concatenate(batches)
        message = (
            f"{what} is not finite at step {step + 1:,}, with a rate of {rate:.3g}, "
            f"on {counted(len(indices), 'example')} that include {self.plan.train.places[int(indices[0])]}"
        )
        help = "lower `learning_rate`, or look for extreme values in the data; the last checkpoint is untouched"
        return refusal(Code.NON_FINITE_LOSS, message, ("train", "learning_rate"), help)
