"""A `Learner` holds a network with its optimizer, and makes one update at a time."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Batch, Split, Stored
from seqwright.data.examples import Indices
from seqwright.data.field import Augments
from seqwright.data.prepared_examples import WEIGHTS
from seqwright.layers.base import BySymbol, Scheduled
from seqwright.model import Network
from seqwright.model.spec import ModelSpec
from seqwright.model.summary import named_layers
from seqwright.ops.devices import seed_generators
from seqwright.training.distributed.group import ProcessGroup
from seqwright.training.freezing import NamedParts
from seqwright.training.gradients import Gradients, LayerStatistics, layer_statistics
from seqwright.training.nonfinite import NonFiniteTracer
from seqwright.training.optimizers import ParameterGroups
from seqwright.training.plan import Plan
from seqwright.training.resuming import require_state
from seqwright.training.settings import OutputTraining, Train
from seqwright.training.truncation import Truncation


class Augmenter:
    """An `Augmenter` varies the examples of a training batch anew each time, for the fields that ask for it."""

    step = 0  # the number of earlier steps

    def __init__(self, spec: ModelSpec) -> None:
        architecture = spec.architecture
        self._architecture, self._states = architecture, spec.states
        self._fields = {
            name: field for name, field in architecture.fields.items() if isinstance(field, Augments) and field.varies()
        }
        self._shapes = {name: architecture.shapes(name)[-1] for name in architecture.encoded}

    def __call__(self, batch: Split, random: np.random.Generator) -> Split:
        """An example stays as it is where its variant would be too short for the network or for its target."""
        if not self._fields:
            return batch
        variants = {
            name: field.at_step(self.step).vary(batch[name], self._states[name], random)
            for name, field in self._fields.items()
        }
        varied = batch.with_arrays(variants)
        needed = np.maximum(self._architecture.steps_needed(varied[OUTPUT]), 1)
        usable = np.all([shape.lengths(varied[name].lengths) >= needed for name, shape in self._shapes.items()], 0)
        if not usable.all():
            for index, (name, arrays) in product(np.flatnonzero(~usable).tolist(), variants.items()):
                arrays[index] = batch[name][index]
            varied = batch.with_arrays(variants)
        cached = [name for name in variants if batch[name].features is not None]
        return Split({**varied.fields, **{name: self._stretched(name, batch[name], varied[name]) for name in cached}})

    def _stretched(self, name: str, plain: Stored, varied: Stored) -> Stored:
        """Stretch the cached features of `plain` to the lengths that the `varied` examples would have given."""
        features, steps = plain.features, self._architecture.inputs[name].shape().lengths(varied.lengths)
        assert features is not None
        rows = (
            np.linspace(0, old - 1, new).round().astype(int) for old, new in zip(features.lengths, steps, strict=True)
        )
        return replace(varied, features=features.with_arrays([features[index][own] for index, own in enumerate(rows)]))


_STEPS_OF_TREND = 5


@dataclass(frozen=True)
class Update:
    """An `Update` tells what one step has done, over all processes."""

    loss: float  # summed
    weight: float
    gradient_norm: float  # before clipping
    examples: int
    layers: LayerStatistics | None  # if the learner `measures`
    loading_seconds: float = field(compare=False)  # in this process


def _summed(losses: Sequence[tuple[Tensor, Tensor]]) -> tuple[float, float]:
    """Add up losses and their weights. One read at the end lets a GPU work while the next batch is loaded."""
    read = torch.stack([each for pair in losses for each in pair]).tolist() if losses else []
    return sum(read[::2], 0.0), sum(read[1::2], 0.0)


def _mixes_channels(name: str, parameter: Tensor) -> bool:
    """Return whether decay and penalties suit a parameter. On biases and gains they only fight the norms."""
    return parameter.ndim > 1 and "bias" not in name


def _optimizer(
    settings: Train | OutputTraining, parameters: Mapping[str, Tensor], network: Network
) -> torch.optim.Optimizer:
    """Build an optimizer. Beside pretrained parameters that learn, the others may have a rate of their own."""
    fresh_rate, pretrained = isinstance(settings, Train) and settings.fresh_learning_rate, network.base_weights()
    tables = [module for module in network.modules() if isinstance(module, BySymbol | nn.Embedding)]
    by_symbol = {each for module in tables for each in module.parameters()}
    kinds = defaultdict(list)
    for name, each in parameters.items():
        rate = fresh_rate if fresh_rate and name not in pretrained else settings.learning_rate
        is_matrix = _mixes_channels(name, each)
        kinds[rate, settings.weight_decay if is_matrix else 0.0, is_matrix and each not in by_symbol].append(name)
    groups: ParameterGroups = [
        {"names": names, "params": [parameters[name] for name in names]}
        | {"peak_rate": rate, "weight_decay": decay, "hidden": is_hidden}
        for (rate, decay, is_hidden), names in kinds.items()
    ]
    assert settings.optimizer
    return settings.optimizer.build(groups)


class Learner:
    """A `Learner` builds a plan's network and optimizers, and takes the steps that it is given."""

    measures = False  # whether updates tell of each layer, which takes a copy of the weights

    def __init__(self, plan: Plan, group: ProcessGroup | None = None) -> None:
        self.plan, self.group, settings = plan, group or ProcessGroup(), plan.settings
        self.device, self._in_bfloat16 = settings.torch_device(), settings.in_bfloat16()
        self._seed(step=-1, rank=self.group.rank)
        self.network = Network(plan.spec.architecture, plan.spec.states).to(self.device)
        if plan.first_weights:
            self.network.load_weights(plan.first_weights)
        self._augmenter = Augmenter(plan.spec)
        self._truncation = Truncation(plan, self.network, settings.truncated_bptt) if settings.truncated_bptt else None
        self._scheduled = [module for module in self.network.modules() if isinstance(module, Scheduled)]
        self.layers = list(named_layers(plan.spec.architecture, plan.spec.states, self.network))
        self._trend: deque[tuple[float, float]] = deque(maxlen=_STEPS_OF_TREND)
        parts = NamedParts(self.layers)
        self._frozen_statistics = parts.with_statistics(settings.freeze)
        for parameter in parts.parameters(settings.freeze):
            parameter.requires_grad_(False)

        trained = {name: each for name, each in self.network.weights().items() if each.requires_grad}
        penalized = [each for name, each in trained.items() if _mixes_channels(name, each)]
        self._gradients = Gradients(list(trained.values()), penalized, settings, self.group)
        own = set(self.network.head.parameters()) if settings.output else set()
        self._parts = [
            (part, named)
            for part, is_own in ((settings, False), (settings.output, True))
            if part and (named := {name: each for name, each in trained.items() if (each in own) == is_own})
        ]
        self._optimizers = [_optimizer(part, named, self.network) for part, named in self._parts]

    def update(self, batches: Sequence[Indices], step: int, rate: float) -> Update:
        """Take one step. Gradients are summed over `batches` and processes and divided once, as for one batch.

        With `truncated_bptt`, that is done for each segment that has targets.
        """
        updates, loading_seconds = [], 0.0
        for *sums, loading in self._backward(batches, step, self.group):
            loss, weight = self._gradients.all_reduce(sums)
            loading_seconds += loading
            if weight or not self._truncation:
                updates.append(self._apply(loss, weight, batches, step, rate))
            else:
                self.network.zero_grad()
        losses, weights, norms, health = zip(*updates or [(0.0, 1.0, 0.0, None)], strict=True)
        return Update(sum(losses), sum(weights), max(norms), sum(map(len, batches)), health[-1], loading_seconds)

    def _apply(
        self, loss: float, weight: float, batches: Sequence[Indices], step: int, rate: float
    ) -> tuple[float, float, float, LayerStatistics | None]:
        """Let the optimizers take the summed gradients. Return the loss, its weight, their norm and their effect."""
        weight = weight or 1.0  # every target may be missing
        divisor = weight if self.plan.settings.average_over == "targets" else self._weight_of_examples(batches)
        norm, norms = self._gradients.finish(divisor)
        if not math.isfinite(loss + norm):
            raise self._replayed(batches, step).refusal(loss, np.concatenate(batches), step, rate)
        self._trend.append((loss / weight, norm))
        before = {each: each.detach().clone() for each in self._gradients.reached} if self.measures else None
        assert self.plan.settings.learning_rate
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * (group["peak_rate"] / self.plan.settings.learning_rate)
            optimizer.step()
            optimizer.zero_grad()
        return loss, weight, norm, layer_statistics(self.layers, before, norms) if before else None

    def _weight_of_examples(self, batches: Sequence[Indices]) -> float:
        if (weights := self.plan.train.annotations.get(WEIGHTS)) is None:
            return sum(map(len, batches))
        return float(weights.take(np.concatenate(batches)).rows().sum()) or 1.0

    def batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        return self._augmenter(self.plan.train.take(indices), random).padded(self.device)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the summed loss as training computes it, and its weight."""
        with self._training():
            return self.network.loss(batch)

    def first_loss(self, indices: Indices, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Do as `loss` for as much of these examples as one backward pass takes."""
        if not self._truncation:
            return self.loss(self.batch(indices, random))
        with self._training():
            return next(self._truncation.losses(self.plan.train.take(indices)))

    def _training(self) -> AbstractContextManager[object]:
        if not self.network.training:
            self.network.train()
        for module in self._frozen_statistics:
            module.training = False
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._in_bfloat16)

    def optimizer_tensors(self) -> dict[str, Tensor]:
        return {f"{name}/{key}": value for name, state in self._states().items() for key, value in state.items()}

    def require_state(self, tensors: Mapping[str, Tensor]) -> None:
        for (part, _), optimizer in zip(self._parts, self._optimizers, strict=True):
            assert part.optimizer
            for group in optimizer.param_groups:
                require_state(part.optimizer, group, tensors)

    def load_optimizer_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the optimizers. The state of other parameters, such as ones frozen since, is passed over."""
        states = self._states()
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        fused = {name for group in groups if group.get("fused") for name in group["names"]}
        for path, value in tensors.items():
            name, _, key = path.rpartition("/")
            if name in states:
                # torch reads these at each step, so on a GPU they would make it wait for every parameter.
                stays_on_cpu = key in ("step", "mu_product") and name not in fused
                states[name][key] = value.to("cpu" if stays_on_cpu else self.device, copy=True)

    def _backward(
        self, batches: Sequence[Indices], step: int, group: ProcessGroup, tracer: NonFiniteTracer | None = None
    ) -> Iterator[tuple[float, float, float]]:
        """For each update, leave the gradients of one process. Yield the summed loss, its weight, and the seconds that
        loading took.
        """
        random = self._seed(step, group.rank)
        self._augmenter.step = step
        for scheduled in self._scheduled:
            scheduled.step = step
        if self._truncation:
            yield from self._backward_by_segments(
                group.shard(batches), self._truncation.updates(batches), random, tracer
            )
            return
        losses, loading = list[tuple[Tensor, Tensor]](), 0.0
        for indices in group.shard(batches):
            started = time.monotonic()
            batch = self.batch(indices, random)
            loading += time.monotonic() - started
            with tracer.watching(indices, batch) if tracer else nullcontext():
                batch_loss, batch_weight = self.loss(batch)
                if batch_loss.requires_grad:  # it may have passed frozen layers alone
                    batch_loss.backward()
            losses.append((batch_loss.detach(), batch_weight))
        yield *_summed(losses), loading

    def _backward_by_segments(
        self, batches: Sequence[Indices], updates: int, random: np.random.Generator, tracer: NonFiniteTracer | None
    ) -> Iterator[tuple[float, float, float]]:
        """Take all batches a segment further for each of the `updates`, of which every process makes as many."""
        assert self._truncation
        started = time.monotonic()
        varied = [self._augmenter(self.plan.train.take(indices), random) for indices in batches]
        segments = [self._truncation.losses(examples, tracer.see if tracer else None) for examples in varied]
        loading = time.monotonic() - started
        for index in range(updates):
            losses = []
            for indices, own in zip(batches, segments, strict=True):
                with tracer.watching(indices, {}) if tracer else nullcontext():
                    with self._training():
                        segment_loss, segment_weight = next(own, torch.zeros(2, device=self.device))
                    if segment_loss.requires_grad:
                        segment_loss.backward()
                losses.append((segment_loss.detach(), segment_weight))
            yield *_summed(losses), 0.0 if index else loading

    def _replayed(self, batches: Sequence[Indices], step: int) -> NonFiniteTracer:
        """Take the step again under a tracer: the shard of every process, with the random numbers that it had."""
        tracer = NonFiniteTracer(self.plan, self.layers, self._trend)
        self.network.zero_grad()
        for rank in range(self.group.size):
            deque(self._backward(batches, step, ProcessGroup(rank, self.group.size), tracer), 0)
        return tracer

    def _states(self) -> dict[str, dict[str, Tensor]]:
        """Return what the optimizers keep, by parameter."""
        return {
            name: optimizer.state[tensor]
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            for name, tensor in zip(group["names"], group["params"], strict=True)
        }

    def _seed(self, step: int, rank: int) -> np.random.Generator:
        """Seed a step from nothing that came before it, so that a resumed run draws the same random numbers."""
        seed = int(np.random.SeedSequence([self.plan.settings.seed, step + 1, rank]).generate_state(1)[0])
        seed_generators(seed, self.device)
        return np.random.default_rng(seed)
