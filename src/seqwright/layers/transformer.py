"""This module holds the Transformer encoder, and the parts that a decoder is made of too."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, ValidationError, model_validator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code
from seqwright.layers.base import Layer
from seqwright.layers.dropout import Drop
from seqwright.layers.linear import uniform
from seqwright.layers.shape import Shape
from seqwright.ops.attention import attention
from seqwright.ops.lengths import within
from seqwright.settings import Count, Depth, Positive, Role, Settings, Share, invalid

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "tanh": nn.Tanh}
_CONSTANTS = ("approximate_gelu", "norm_epsilon", "input_scale", "first_position", "sinusoid_form")


class Blocks(Settings):
    """These settings give the sizes of a stack of Transformer blocks."""

    default_role = Role.NETWORK

    size: Count = 128
    """The width of the blocks, and of their result."""
    depth: Depth = 3
    """The number of blocks."""
    heads: Count = 4
    """The number of attention heads. It must divide `size`."""
    feed_forward: Count | None = None
    """The inner width of the feed-forward parts. By default, twice `size`."""
    activation: Literal["relu", "gelu", "silu", "tanh"] = "relu"
    """Inside the feed-forward parts."""
    norm: Literal["pre", "post"] = "pre"
    """Where the layer norms stand: before each part and once at the end (`pre`), or after each sum (`post`)."""
    dropout: Annotated[Share, Role.TRAINING] = 0.1
    """Of the input, and of what each part adds."""
    attention_dropout: Annotated[Share, Role.TRAINING] = 0.0
    """Of the attention weights."""
    feed_forward_dropout: Annotated[Share, Role.TRAINING] = 0.0
    """Inside the feed-forward parts, after the activation."""
    attention_bias: bool = True
    """Whether the linear maps of attention have biases."""
    sinusoids: bool = True
    """Adds sines and cosines of its position to each step of the input."""
    relative_distance: Count | None = None
    """Self-attention learns an offset of keys and values for each distance up to so many steps; steps further apart
    share the last one (Shaw et al., 2018). By default it learns none.
    """
    learned_positions: Count | None = None
    """Adds a learned vector to each step of the input, for so many positions. Later steps share the last one."""

    approximate_gelu: bool = False
    """Computes `gelu` by its formula with `tanh`. This key and the next four are for weights that another tool has
    trained. A run that goes on from a model takes that model's, unless they are set.
    """
    norm_epsilon: Annotated[Positive, Field(lt=1)] = 1e-5
    """What the layer norms add to the variance."""
    input_scale: Positive = 1.0
    """Multiplies the input, before any positions are added."""
    first_position: Literal[0, 1] = 0
    """The position of the first step."""
    sinusoid_form: Literal["paper", "tensor2tensor"] = "paper"
    """The lowest frequency stays a step above 1/10,000, as in Vaswani et al. (2017), or reaches it."""

    @property
    def has_positions(self) -> bool:
        return self.sinusoids or bool(self.relative_distance or self.learned_positions)

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        kept = {key: stored[key] for key in _CONSTANTS if key in stored and key not in self.model_fields_set}
        with suppress(ValidationError):  # whoever reads the rest of a damaged file reports it
            return self.model_validate(self.model_dump(exclude_unset=True) | kept)
        return self

    @model_validator(mode="after")
    def _heads_divide_size(self) -> Self:
        if self.size % self.heads:
            larger = self.size + -self.size % self.heads
            fewer = max(heads for heads in range(1, min(self.heads, 1024)) if self.size % heads == 0)
            message = f"{self.heads} heads cannot share a size of {self.size} evenly"
            help = f"set `heads: {fewer}` or `size: {larger}`"
            raise invalid(message, help, code=Code.SIZE_MISMATCH, key=("heads",))
        return self


def sinusoids(positions: Tensor, size: int, form: str = "paper") -> Tensor:
    """Return (time, size): the sines of `positions` at falling frequencies, then their cosines."""
    half = (size + 1) // 2
    steps = half if form == "paper" else max(half - 1, 1)
    frequencies = torch.exp(torch.arange(half, device=positions.device) * (-math.log(10_000) / steps))
    angles = positions[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :size]


class Entrance(nn.Module):
    """An `Entrance` is what comes before the first block: a projection if the width differs, positions, and dropout."""

    def __init__(self, blocks: Blocks, width: int) -> None:
        super().__init__()
        self.projection = nn.Identity() if width == blocks.size else nn.Linear(width, blocks.size)
        self.positions = uniform((blocks.learned_positions, blocks.size), 0.1) if blocks.learned_positions else None
        self.drop, self.settings = Drop(blocks.dropout), blocks

    def forward(self, steps: Tensor, earlier: int = 0) -> Tensor:
        """Prepare `steps`, which follow so many `earlier` ones."""
        steps, scale = self.projection(steps), self.settings.input_scale
        return self.drop.forward(self.with_positions(steps if scale == 1 else steps * scale, earlier))

    def with_positions(self, steps: Tensor, earlier: int = 0) -> Tensor:
        blocks = self.settings
        places = torch.arange(steps.shape[1], device=steps.device) + (earlier + blocks.first_position)
        if blocks.sinusoids:
            steps = steps + sinusoids(places, blocks.size, blocks.sinusoid_form)
        if self.positions is not None:
            steps = steps + F.embedding(places.clamp(max=len(self.positions) - 1), self.positions)
        return steps


def _linear(width: int, size: int, gain: float = 1.0, bias: bool = True) -> nn.Linear:
    linear = nn.Linear(width, size, bias)
    nn.init.xavier_uniform_(linear.weight, gain)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear


class Offsets(nn.Module):
    """`Offsets` are what the distance from a query to a key adds to that key and to its value, alike in all heads."""

    def __init__(self, distance: int, head_size: int) -> None:
        super().__init__()
        self.distance = distance
        self.keys, self.values = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * distance + 1, head_size))) for _ in range(2)
        )

    def rows(self, queries: int, keys: int) -> Tensor:
        """Return (queries, keys) indices into the tables. The queries are the last of the keys' steps."""
        own, other = (torch.arange(count, device=self.keys.device) for count in (queries, keys))
        return (other - own[:, None] - (keys - queries)).clamp(-self.distance, self.distance) + self.distance


class Attention(nn.Module):
    """This is multi-head attention. For a decoder that goes step by step, keys and values can be made once and kept."""

    def __init__(self, blocks: Blocks, source_width: int | None = None) -> None:
        """Without a `source_width`, a sequence attends to itself."""
        super().__init__()
        size, bias, distance = blocks.size, blocks.attention_bias, blocks.relative_distance
        self.heads = blocks.heads
        self.query = _linear(size, size, math.sqrt(0.5), bias)
        self.key_value = _linear(source_width or size, 2 * size, math.sqrt(0.75), bias)
        self.output = _linear(size, size, bias=bias)
        self.offsets = Offsets(distance, size // self.heads) if distance and not source_width else None
        self.drop = Drop(blocks.attention_dropout)

    def forward(self, steps: Tensor, memory: Tensor, lengths: Tensor | None = None, causal: bool = False) -> Tensor:
        """Each of `steps` sees the `memory` within its `lengths`, and if `causal` no further than its own position."""
        if self.offsets is None and not (self.training and self.drop.rate):
            attended = attention(self.query(steps), self.key_value(memory), self.heads, lengths, causal)
            return self.output.forward(attended)
        visible = None if lengths is None else within(lengths, memory)[:, None, None, :]
        if causal:
            positions = torch.arange(steps.shape[1], device=steps.device)
            earlier = positions <= positions[:, None]
            visible = earlier if visible is None else visible & earlier
        return self.recall(steps, *self.remember(memory), visible)[0]

    def remember(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return keys and values, each (batch, heads, time, head size)."""
        keys, values = self.key_value(memory).unflatten(2, (2, self.heads, -1)).unbind(2)
        return keys.transpose(1, 2), values.transpose(1, 2)

    def recall(self, steps: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        """Attend to what was remembered and is `visible`. Also return the weights (batch, heads, queries, keys)."""
        queries = self.query(steps).unflatten(2, (self.heads, -1)).transpose(1, 2) / math.sqrt(keys.shape[3])
        scores = queries @ keys.mT
        if self.offsets is not None:
            rows = self.offsets.rows(queries.shape[2], keys.shape[2]).expand_as(scores)
            scores = scores + F.linear(queries, self.offsets.keys).gather(3, rows)
        if visible is not None:  # not infinite, so that an empty example gives no NaN
            scores = scores.masked_fill(~visible, torch.finfo(scores.dtype).min)
        weights = self.drop(scores.softmax(3))
        attended = weights @ values
        if self.offsets is not None:
            by_row = weights.new_zeros(*weights.shape[:3], len(self.offsets.values)).scatter_add(3, rows, weights)
            attended = attended + by_row @ self.offsets.values
        return self.output(attended.transpose(1, 2).flatten(2)), weights


class FeedForward(nn.Module):
    """`FeedForward` is the pair of linear maps in a block, with the activation between them."""

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        inner = blocks.feed_forward or 2 * blocks.size
        self.inner, self.outer = _linear(blocks.size, inner), _linear(inner, blocks.size)
        is_approximate = blocks.activation == "gelu" and blocks.approximate_gelu
        self.activation = nn.GELU("tanh") if is_approximate else _ACTIVATIONS[blocks.activation]()
        self.drop = Drop(blocks.feed_forward_dropout)

    def forward(self, steps: Tensor) -> Tensor:
        return self.outer.forward(self.drop(self.activation(self.inner(steps))))


class Skip(nn.Module):
    """A `Skip` is the norm, dropout and residual sum around one part of a block."""

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(blocks.size, blocks.norm_epsilon)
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
    """Return the norm after the last block. Only pre-norm blocks need one, as they leave their sum unnormalised."""
    return nn.LayerNorm(blocks.size, blocks.norm_epsilon) if blocks.norm == "pre" else nn.Identity()


class Transformer(Blocks, Layer):
    """This layer is a stack of self-attention blocks. It projects its input if that has another width."""

    kind = "transformer"
    positions_key = "sinusoids"

    causal: bool = False
    """Each step sees no later one."""

    def shape(self, before: Shape) -> Shape:
        return before.require_time("`transformer`").seeing_all(ahead=not self.causal).with_width(self.size)

    def build(self, before: Shape) -> nn.Module:
        return _Transformer(self, before.width)

    def knows_order(self, before: Shape) -> bool:
        return self.has_positions or self.causal

    def preferred_width(self) -> int:
        return self.size

    def most_steps(self) -> int | None:
        is_limited = self.learned_positions and not (self.sinusoids or self.relative_distance)
        return (self.learned_positions or 0) - self.first_position if is_limited else None


class _Block(nn.Module):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self.attention = Attention(blocks)
        self.attention_skip = Skip(blocks)
        self.feed_forward = FeedForward(blocks)
        self.feed_forward_skip = Skip(blocks)

    def forward(self, steps: Tensor, lengths: Tensor, causal: bool) -> Tensor:
        steps = self.attention_skip(steps, lambda x: self.attention(x, x, lengths, causal))
        return self.feed_forward_skip.forward(steps, self.feed_forward)


class _Transformer(nn.Module):
    def __init__(self, settings: Transformer, width: int) -> None:
        super().__init__()
        self.causal = settings.causal
        self.entrance = Entrance(settings, width)
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.depth))
        self.norm = final_norm(settings)

    def forward(self, sequences: Sequences) -> Sequences:
        steps = self.entrance(sequences.values)
        for block in self.blocks:
            steps = block(steps, sequences.lengths, self.causal)
        return sequences.with_masked(self.norm(steps))
