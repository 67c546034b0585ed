"""This module runs a whole network on the pieces of a stream, or names the part that keeps it from that."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import Sequences, Stored
from seqwright.layers.pooling import pooling_module
from seqwright.layers.streaming import Carry, backlog, can_stream, in_step, stream
from seqwright.model.architecture import Architecture, States
from seqwright.model.network import Branch, Network
from seqwright.model.summary import named_layers
from seqwright.outputs import Encoded
from seqwright.outputs.readout import Readout

Observer = Callable[[nn.Module, Sequences], None]  # is shown each layer with its result


@dataclass(frozen=True)
class Latency:
    """A `Latency` says how long a stream's answer to a step waits for later ones, or else what needs them all."""

    unit: str  # `seconds` or `rows`
    ahead: float | None
    blocked_by: str | None = None  # a name in the table of layers

    @classmethod
    def of(
        cls, architecture: Architecture, states: States, window: int | None, network: Network | None = None
    ) -> Self | None:
        """Return None for a model that takes no streams at all. `window` is that of its data."""
        inputs = architecture.inputs
        if not architecture.takes_streams:
            return None
        if network is None:
            with torch.device("meta"):
                network = Network(architecture, states)
        unit = "seconds" if architecture.reads_one_recording else "rows"
        *layers, head = named_layers(architecture, states, network)
        if len(inputs) > 1:
            return cls(unit, None, f"{[*inputs][1]}.{[*inputs.values()][1].kind}")
        if blocking := next((layer.name for layer in layers if not can_stream(layer.module)), None):
            return cls(unit, None, blocking)
        is_whole = architecture.horizon or (window and not architecture.reads_each_step) or network.head.needs_all_steps
        if is_whole or _readout(network) is None:
            return cls(unit, None, head.name)
        ahead = max(layer.shape.right for layer in layers if math.isfinite(layer.shape.right))
        return cls(unit, round(max(ahead, 0) * architecture.step_duration(next(iter(inputs))), 4))

    def __str__(self) -> str:
        if self.ahead is None:
            return f"streams: `{self.blocked_by}` needs the whole input, so a stream's answers are provisional"
        if self.unit == "seconds":
            return f"streams with a latency of {self.ahead * 1000:,.0f} ms"
        return f"streams with a latency of {self.ahead:,.0f} row{'s' * (self.ahead != 1)}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class StreamingNetwork:
    """A `StreamingNetwork` leads pieces up to the head of a network whose `Latency` has nothing that blocks it."""

    def __init__(self, architecture: Architecture, network: Network) -> None:
        [(self.name, self.input)], [branch] = architecture.inputs.items(), network.branches
        readout = _readout(network)
        assert isinstance(branch, Branch) and readout is not None
        self._modules = [*branch.front_ends, branch.projection, *branch.layers.children()]
        shape = architecture.shapes(self.name)[-1]
        self.pools = bool(readout.pooling) or not shape.has_time
        if readout.pooling and shape.has_time:
            self._modules.append(readout.pools[0])  # the head then pools one step, which changes nothing
        # A head may add input rows to what it gives for them.
        self._room = backlog([shape]) if self.input.by_rows and shape.lengths(2**20) == 2**20 else 0

    def __call__(self, piece: Sequences, carry: Carry, see: Observer | None = None) -> Encoded:
        """Return the steps that have become final; or if it `pools`, one step for all so far, once there is one."""
        encoded = piece
        for module in self._modules:
            encoded = stream(module, encoded, carry)
            if see:
                see(module, encoded)
        if not self.pools:
            encoded, piece = in_step([encoded, piece], self._room, carry)
        elif self.input.by_rows:
            piece = stream(_LAST, piece, carry)
        return Encoded([encoded], {self.name: piece})

    def in_segments(
        self, examples: Stored, steps: int, count: int, device: torch.device, see: Observer | None = None
    ) -> Iterator[Encoded]:
        """Lead whole `examples` through in `count` segments of `steps` stored steps. No gradient passes between them.

        If it `pools`, all examples end with the last segment, so that this one is full. Otherwise all begin together.
        """
        owners, lengths = np.arange(len(examples)), examples.lengths.astype(np.int64)
        first = lengths - count * steps if self.pools else np.zeros_like(lengths)
        kept: list[Tensor] = []
        for index in range(count):
            start, stop = (np.clip(first + each * steps, 0, lengths) for each in (index, index + 1))
            # A tensor needs a step, even where no example has one.
            begun = np.minimum(start, lengths - 1)
            piece = examples.views(owners, begun, np.maximum(stop - start, 1)).padded().to(device)
            piece = piece.with_masked(piece.values, torch.from_numpy(stop - start).to(device))
            carry = Carry(kept, torch.from_numpy(stop == lengths).to(device))
            yield self(piece, carry, see)
            kept = [part.detach() for part in carry.kept]

    def whole(self, examples: Stored, steps: int, device: torch.device) -> list[Sequences]:
        """Return the sources that the network gives for one long example. Only they are held, not what led to them."""
        assert len(examples) == 1
        parts: list[Tensor] = []
        for encoded in self.in_segments(examples, steps, -(-int(examples.lengths[0]) // steps), device):
            [source] = encoded.sources
            parts[0 if self.pools else len(parts) :] = [source.values[:, : int(source.lengths)]]
        values = torch.cat(parts, 1)
        return [Sequences(values, torch.tensor([values.shape[1]], device=device))]

    def scored(self, encoded: Encoded) -> Encoded:
        """Return what the head can take: pooling needs a step, even where there is none yet."""
        if not self.pools:
            return encoded
        [source], ones = encoded.sources, torch.ones_like(encoded.sources[0].lengths)
        return Encoded([Sequences(source.values, ones)], {self.name: Sequences(encoded.inputs[self.name].values, ones)})


def why_not_in_segments(architecture: Architecture, states: States) -> str | None:
    """Return what keeps a network from `StreamingNetwork.in_segments`, if anything."""
    with torch.device("meta"):
        network = Network(architecture, states)
    *layers, head = named_layers(architecture, states, network)
    if len(architecture.inputs) != 1:
        return "that takes a model with exactly one input"
    if architecture.horizon or architecture.output.purpose not in ("steps", "summary") or _readout(network) is None:
        return f"the loss of `{head.name}` is neither for each step nor for a pooled sequence"
    layers += [head] * network.head.needs_all_steps
    blocking = next((layer for layer in layers if not can_stream(layer.module)), None)
    return None if blocking is None else f"`{blocking.name}` needs the whole input at once"


_LAST = pooling_module("last", 1)


def _readout(network: Network) -> Readout | None:
    return next((each for each in network.head.children() if isinstance(each, Readout)), None)
