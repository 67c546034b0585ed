"""The parts that Transformer encoders and decoders are both made of."""

import math
from collections.abc import Callable
from typing import Literal, Self

import torch
import torch.nn.functional as F
from pydantic import model_validator
from torch import Tensor, nn

from seqwright import ops
from seqwright.findings import Code
from seqwright.layers.dropout import Drop
from seqwright.settings import Count, Depth, Settings, Share, invalid


class Blocks(Settings):
    """The sizes of a stack of Transformer blocks."""

    size: Count = 128
    depth: Depth = 3
    heads: Count = 4
    feed_forward: Count | None = None  # twice the size
    dropout: Share = 0.1
    norm: Literal["pre", "post"] = "pre"

    @model_validator(mode="after")
    def _heads_divide_size(self) -> Self:
        if self.size % self.heads:
            larger = self.size + -self.size % self.heads
            fewer = max(heads for heads in range(1, min(self.heads, 1024)) if self.size % heads == 0)
            message = f"{self.heads} heads cannot share a size of {self.size} evenly"
            help = f"set `heads: {fewer}` or `size: {larger}`"
            raise invalid(message, help, code=Code.SIZE_MISMATCH, key=("heads",))
        return self


def sinusoids(positions: Tensor, size: int) -> Tensor:
    """(time, size): the sines of `positions` at falling frequencies, then their cosines."""
    half = (size + 1) // 2
    frequencies = torch.exp(torch.arange(half, device=positions.device) * (-math.log(10_000) / half))
    angles = positions[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :size]


def _linear(width: int, size: int, gain: float = 1.0) -> nn.Linear:
    linear = nn.Linear(width, size)
    nn.init.xavier_uniform_(linear.weight, gain)
    nn.init.zeros_(linear.bias)
    return linear


class Attention(nn.Module):
    """Multi-head attention. For a decoder that goes step by step, keys and values can be made once and kept."""

    def __init__(self, size: int, heads: int, memory_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = _linear(size, size, gain=math.sqrt(0.5))
        self.key_value = _linear(memory_width, 2 * size, gain=math.sqrt(0.75))
        self.output = _linear(size, size)

    def forward(self, steps: Tensor, memory: Tensor, lengths: Tensor | None = None, causal: bool = False) -> Tensor:
        """Each of `steps` sees the `memory` within its `lengths`, and if `causal` no further than its own position."""
        attended = ops.attention(self.query(steps), self.key_value(memory), self.heads, lengths, causal)
        return self.output.forward(attended)

    def remember(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, each (batch, heads, time, head size)."""
        keys, values = self.key_value(memory).unflatten(2, (2, self.heads, -1)).unbind(2)
        return keys.transpose(1, 2), values.transpose(1, 2)

    def recall(self, steps: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend to all that was remembered."""
        return self._merged(F.scaled_dot_product_attention(self._queries(steps), keys, values))

    def recall_with_weights(
        self, steps: Tensor, keys: Tensor, values: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Attend to what is `visible`, and also give the heads' mean weights: (batch, queries, keys)."""
        scores = self._queries(steps) @ keys.mT / math.sqrt(keys.shape[-1])
        weights = scores.masked_fill(~visible, -torch.inf).softmax(-1)
        return self._merged(weights @ values), weights.mean(1)

    def _queries(self, steps: Tensor) -> Tensor:
        queries: Tensor = self.query(steps).unflatten(2, (self.heads, -1))
        return queries.transpose(1, 2)

    def _merged(self, attended: Tensor) -> Tensor:
        return self.output.forward(attended.transpose(1, 2).flatten(2))


def feed_forward(blocks: Blocks) -> nn.Module:
    inner = blocks.feed_forward or 2 * blocks.size
    return nn.Sequential(_linear(blocks.size, inner), nn.ReLU(), _linear(inner, blocks.size))


class Skip(nn.Module):
    """The norm, dropout and residual sum around one part of a block."""

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(blocks.size)
        self.drop = Drop(blocks.dropout)
        self.norm_first = blocks.norm == "pre"

    def enter(self, steps: Tensor) -> Tensor:
        return self.norm.forward(steps) if self.norm_first else steps

    def leave(self, steps: Tensor, change: Tensor) -> Tensor:
        steps = self.drop.forward(change, onto=steps)
        return steps if self.norm_first else self.norm.forward(steps)

    def forward(self, steps: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
        return self.leave(steps, part(self.enter(steps)))


def final_norm(blocks: Blocks) -> nn.Module:
    """Pre-norm blocks leave their sum unnormalised."""
    return nn.LayerNorm(blocks.size) if blocks.norm == "pre" else nn.Identity()
