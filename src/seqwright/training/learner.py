"""A network with its optimizer: one update at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqwright.data.examples import Indices
from seqwright.findings import Code, RefusedError, counted, refusal
from seqwright.model import Network
from seqwright.training.optimizers import ParameterGroups
from seqwright.training.plan import Plan


@dataclass(frozen=True)
class Update:
    loss: float  # summed
    weight: float
    gradient_norm: float  # before clipping
    examples: int


class Learner:
    def __init__(self, plan: Plan) -> None:
        self.plan, settings = plan, plan.settings
        self.device = settings.torch_device()
        self._seed(step=-1)
        self.network = Network(plan.blueprint.architecture, plan.blueprint.states).to(self.device)
        self._parameters = dict(self.network.named_parameters())
        # Decay suits weights that mix channels. On biases and gains it only fights the norms.
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for name, tensor in self._parameters.items():
            (matrices if tensor.ndim > 1 and "bias" not in name else others).append(tensor)
        groups: ParameterGroups = [
            {"params": matrices, "weight_decay": settings.weight_decay},
            {"params": others, "weight_decay": 0.0},
        ]
        self.optimizer = settings.optimizer.build(groups)

    def update(self, batches: Sequence[Indices], step: int, rate: float) -> Update:
        """Gradients are summed over `batches` and then divided by their whole weight, as if they were one batch."""
        self._seed(step)
        if not self.network.training:
            self.network.train()
        loss, weight = 0.0, 0.0
        for indices in batches:
            batch_loss, batch_weight = self.network.loss(self.plan.train.batch(indices, self.device))
            batch_loss.backward()
            loss, weight = loss + batch_loss.item(), weight + batch_weight.item()

        gradients = [tensor.grad for tensor in self._parameters.values() if tensor.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True).item() / weight
        if not math.isfinite(loss + norm):
            raise self._non_finite("the gradient" if math.isfinite(loss) else "the loss", batches, step, rate)
        limit = self.plan.settings.clip_norm
        torch._foreach_mul_(gradients, (limit / norm if 0 < limit < norm else 1.0) / weight)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return Update(loss, weight, norm, sum(map(len, batches)))

    def optimizer_tensors(self) -> dict[str, Tensor]:
        state = self.optimizer.state
        return {
            f"{name}/{key}": value
            for name, tensor in self._parameters.items()
            for key, value in state.get(tensor, {}).items()
        }

    def load_optimizer_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        for path, value in tensors.items():
            name, _, key = path.rpartition("/")
            self.optimizer.state[self._parameters[name]][key] = value.to(self.device, copy=True)

    def _seed(self, step: int) -> None:
        """A step's random numbers depend on nothing before it, so a resumed run draws the same ones."""
        seed = int(np.random.SeedSequence([self.plan.settings.seed, step + 1]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)

    def _non_finite(self, what: str, batches: Sequence[Indices], step: int, rate: float) -> RefusedError:
        indices = np.concatenate(batches)
        message = (
            f"{what} is not finite at step {step + 1:,}, with a rate of {rate:.3g}, "
            f"on {counted(len(indices), 'example')} that include {self.plan.train.places[int(indices[0])]}"
        )
        help = "lower `learning_rate`, or look for extreme values in the data; the last checkpoint is untouched"
        return refusal(Code.NON_FINITE_LOSS, message, ("train", "learning_rate"), help)
