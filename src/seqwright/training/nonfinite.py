"""When a loss or gradient is not finite, the step is taken again with every layer watched, to find its source."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Batch, Sequences
from seqwright.data.examples import Indices
from seqwright.findings import Code, RefusedError, counted, number, quoted, refusal
from seqwright.model.summary import NamedLayer
from seqwright.training.plan import Plan

_MOST_PLACES = 3
_EXTREME = 1e4  # after a front end, whose results are about 1


@dataclass
class NonFiniteTracer:
    """This tracer notes where the first failing batch goes wrong. `trend` holds earlier losses and gradient norms."""

    plan: Plan
    layers: Sequence[NamedLayer]
    trend: Sequence[tuple[float, float]]
    _source: str = ""
    _layer: NamedLayer | None = None
    _examples: list[int] = field(default_factory=list)
    _faulty_data: str = ""
    # The layers in the order of their work, each with (batch,), the largest magnitudes of its result.
    _peaks: list[tuple[NamedLayer, Tensor]] = field(default_factory=list)

    def see(self, module: nn.Module, result: Any) -> None:
        """Note what a layer has given. One that takes a segment calls no hook, so its caller does this."""
        if isinstance(result, Sequences):
            self._peaks += [(layer, _peaks(result)) for layer in self.layers if layer.module is module][:1]

    @contextmanager
    def watching(self, indices: Indices, batch: Batch) -> Iterator[None]:
        """Watch every layer during the forward and the backward pass of one batch."""
        peaks = self._peaks = []
        hooks = [
            layer.module.register_forward_hook(lambda module, given, result: self.see(module, result))
            for layer in self.layers
        ]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()
        if self._source:
            return
        if first := next(((layer, own) for layer, own in peaks if not own.isfinite().all()), None):
            self._source, self._layer, faulty = "the result", first[0], ~first[1].isfinite()
        else:
            failed = [each for each in self.layers if not _are_finite(own.grad for own in each.module.parameters())]
            if not failed:
                return
            self._source, self._layer, faulty = "the gradient", failed[-1], torch.ones(len(indices), dtype=torch.bool)
        self._examples = indices[faulty.cpu().numpy()].tolist()
        self._blame_data(indices, batch, peaks)

    def _blame_data(self, indices: Indices, batch: Batch, peaks: Sequence[tuple[NamedLayer, Tensor]]) -> None:
        fronts = {f"{name}.{input.kind}": name for name, input in self.plan.spec.architecture.inputs.items()}
        for layer, scaled in peaks:
            if (name := fronts.get(layer.name, "")) in batch and batch[name].values.is_floating_point():
                given = _peaks(batch[name])
                place = self.plan.train[name].places[int(indices[int(given.argmax())])]
                if not given.isfinite().all():
                    self._faulty_data = f"the input at {place} is itself not finite"
                elif not scaled.max() < _EXTREME:
                    self._faulty_data = f"the inputs are finite, but reach {given.max():.3g} at {place}"

    def refusal(self, loss: float, indices: Indices, step: int, rate: float) -> RefusedError:
        what = "the gradient" if math.isfinite(loss) else "the loss"
        source, layer, examples = self._source, self._layer, self._examples or indices.tolist()
        if broken := [each for each in self.layers if not _are_finite(each.module.parameters())]:
            source, layer = "the weights", broken[0]
        elif not math.isfinite(loss) and source != "the result":
            source, layer = "the loss", self.layers[-1]
        source = f"{source} of {quoted(layer.name)}" if layer else "the sum of the gradients"
        places = ", ".join(str(self.plan.train.places[index]) for index in sorted(examples)[:_MOST_PLACES])
        facts = [
            f"{what} is not finite at step {step + 1:,}, with a rate of {rate:.3g}",
            f"it starts in {source}, for {len(examples):,} of the step's "
            f"{counted(len(indices), 'example')} ({places}{', …' * (len(examples) > _MOST_PLACES)})",
            self._faulty_data or "the inputs are finite",
            self._describe_trend(),
        ]
        at = layer.key if layer and (self._faulty_data or not self.trend) else ("train", "learning_rate")
        return refusal(Code.NON_FINITE_LOSS, "; ".join(facts), at, self._help())

    def _describe_trend(self) -> str:
        if not self.trend:
            return "no step came before it"
        losses, norms = (", ".join(map(_short, values)) for values in zip(*self.trend, strict=True))
        return f"before it, the loss was {losses} and the gradient's norm {norms}"

    def _help(self) -> str:
        if self._faulty_data:
            return "correct those values, or let the input scale them"
        settings = self.plan.settings
        if not self.trend:
            return "no update has changed the weights yet, so look at that layer's settings and at those examples"
        assert settings.learning_rate
        more = [*["`clip_norm: 1`"] * (not settings.clip_norm), *["`warmup: 0.1`"] * (not settings.warmup)]
        advised = min(settings.learning_rate / 10, settings.optimizer.advised_rate())
        return f"try {' and '.join([f'`learning_rate: {advised:.2g}`', *more])}"


def require_finite_weights(layers: Sequence[NamedLayer], step: int) -> None:
    """Refuse weights that an update has made overflow, as they must replace no checkpoint."""
    for layer in layers:
        if not _are_finite(tensor for tensor in layer.module.state_dict().values() if tensor.is_floating_point()):
            message = f"after step {step:,}, the weights of {quoted(layer.name)} are not finite"
            raise refusal(Code.NON_FINITE_LOSS, message, ("train", "learning_rate"), "try a tenth of this rate")


def _peaks(sequences: Sequences) -> Tensor:
    return sequences.values.detach().flatten(1).abs().amax(1).float()


def _are_finite(tensors: Iterable[Tensor | None]) -> bool:
    return all(tensor is None or bool(tensor.isfinite().all()) for tensor in tensors)


def _short(value: float) -> str:
    return number(value) if abs(value) < 1e6 else f"{value:.2g}"
