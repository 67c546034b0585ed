"""The attention of these Transformer and Conformer blocks knows relative positions (Shaw et al., 2018).

Both keep the width, and follow wav2letter: no biases in their linear maps, and one table of positions a block.
"""

from abc import abstractmethod
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, Findings, refusal
from seqwright.layers.activations import Glu, Relu, Silu
from seqwright.layers.base import Layer, Lengths
from seqwright.layers.containers import Chain, build_chain
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Drop, Dropout
from seqwright.layers.linear import Linear, uniform
from seqwright.layers.norms import LayerNorm
from seqwright.layers.shape import Shape
from seqwright.ops.attention import attention
from seqwright.settings import Count, Depth, Role, Share, Whole


class _RelativeBlocks(Layer):
    positions_key = "context"

    depth: Depth = 1
    """The number of blocks."""
    heads: Count = 4
    """The number of attention heads. Each is as wide as the input divided by this, rounded down."""
    feed_forward: Count | None = None
    """The inner width of the feed-forward parts. By default, four times the input's."""
    context: Whole = 64
    """Each offset nearer than so many steps has a learned position; further ones have none. With 0 there are no
    positions.
    """
    dropout: Annotated[Share, Role.TRAINING] = 0.1
    """Of the attention weights, and in the other parts of a block."""
    layer_drop: Annotated[Share, Role.TRAINING] = 0.0
    """In training, the share of the batches for which a block adds nothing."""

    def _attending(self, before: Shape, *, ahead: bool) -> Shape:
        if self.heads > before.width:
            message = f"{self.heads} heads cannot share {before.width} channels"
            raise refusal(Code.SIZE_MISMATCH, message, ("heads",), "use fewer heads, or widen the layer before")
        return LayerNorm().shape(before.require_time(f"`{self.kind}`")).seeing_all(ahead=ahead)

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        if spare := before.width % self.heads:
            message = (
                f"{self.heads} heads cannot share {before.width} channels evenly, so they use {before.width - spare}"
            )
            help = f"to use all, give the layer before it {before.width + self.heads - spare} channels"
            findings.add("note", Code.SIZE_MISMATCH, message, ("heads",), help)

    def _linear_maps(self, width: int) -> tuple[Layer, Layer]:
        return Linear(size=self.feed_forward or 4 * width, bias=False), Linear(size=width, bias=False)

    def build(self, before: Shape) -> nn.Module:
        return Chain(*(self.block(before) for _ in range(self.depth)))

    @abstractmethod
    def block(self, before: Shape) -> nn.Module: ...


class RelativeTransformer(_RelativeBlocks):
    """This layer stacks Transformer blocks that keep the width and learn relative positions, as wav2letter's do."""

    kind = "relative_transformer"

    norm: Literal["post", "branch"] = "post"
    """What the layer norms act on: each sum (`post`), or what is added (`branch`)."""
    causal: bool = False
    """Each step sees no later one."""

    def shape(self, before: Shape) -> Shape:
        return self._attending(before, ahead=not self.causal)

    def knows_order(self, before: Shape) -> bool:
        return self.context > 1 or self.causal  # a context of 1 marks only a step's own place

    def block(self, before: Shape) -> nn.Module:
        first, second = self._linear_maps(before.width)
        feed_forward = build_chain([first, Relu(), Dropout(rate=self.dropout), second], before)
        parts = []
        for branch in (_RelativeAttention(self, before.width, self.causal), feed_forward):
            norm = LayerNorm(gain="scalar").build(before)
            parts.append(_Part(branch, then=norm) if self.norm == "post" else _Part(Chain(branch, norm)))
        return _Block(parts, self.layer_drop)


class Conformer(_RelativeBlocks):
    """This layer stacks blocks of attention with relative positions and a depthwise convolution, between two
    half-weighted feed-forward parts. They keep the width.

    Gulati et al. (2020), with a layer norm in place of the batch norm.
    """

    kind = "conformer"

    kernel: Count = 31
    """The steps that the convolution reads."""

    def shape(self, before: Shape) -> Shape:
        return self._attending(before, ahead=True)

    def block(self, before: Shape) -> nn.Module:
        width, norm, drop = before.width, LayerNorm(), Dropout(rate=self.dropout)
        first, second = self._linear_maps(width)
        feed_forward = [norm, first, Silu(), drop, second, drop]
        depthwise = Conv(channels=width, kernel=self.kernel, groups=width, init="lecun")
        convolution = [norm, Linear(size=2 * width, bias=False), Glu(), depthwise, norm, Silu(), second, drop]
        parts = [
            _Part(build_chain(feed_forward, before), share=0.5),
            _Part(Chain(norm.build(before), _RelativeAttention(self, width, causal=False), drop.build(before))),
            _Part(build_chain(convolution, before)),
            _Part(build_chain(feed_forward, before), share=0.5, then=norm.build(before)),
        ]
        return _Block(parts, self.layer_drop)


class _Part(nn.Module):
    """A `_Part` computes `then(x + share * branch(x))`."""

    def __init__(self, branch: nn.Module, share: float = 1.0, then: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = branch
        self.share = share
        self.then = then or nn.Identity()

    def forward(self, sequences: Sequences, kept: Tensor | None) -> Sequences:
        change = self.branch(sequences).values
        summed = sequences.values.add(change if kept is None else change * kept, alpha=self.share)
        result: Sequences = self.then(sequences.with_values(summed))
        return result


class _Block(nn.Module):
    def __init__(self, parts: list[_Part], layer_drop: float) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.layer_drop = layer_drop

    def forward(self, sequences: Sequences) -> Sequences:
        # A factor, not a branch: every weight gets a gradient at every step, which optimizers and peers count on.
        dropping = self.training and self.layer_drop > 0
        kept = torch.rand((), device=sequences.values.device) >= self.layer_drop if dropping else None
        for part in self.parts:
            sequences = part(sequences, kept)
        return sequences


class _RelativeAttention(nn.Module):
    """Query i scores key j by `q[i] . (k[j] + positions[context - 1 + j - i])`. Beyond the table it adds nothing."""

    def __init__(self, settings: _RelativeBlocks, width: int, causal: bool) -> None:
        super().__init__()
        head_size = width // settings.heads
        self.heads, self.context, self.causal = settings.heads, settings.context, causal
        self.query = nn.Linear(width, self.heads * head_size, bias=False)
        self.key_value = nn.Linear(width, 2 * self.heads * head_size, bias=False)
        self.output = nn.Linear(self.heads * head_size, width, bias=False)
        self.positions = uniform((2 * self.context - 1, head_size), 0.1) if self.context else None
        self.drop = Drop(settings.dropout)  # of the weights

    def forward(self, sequences: Sequences) -> Sequences:
        queries, keys_values = self.query(sequences.values), self.key_value(sequences.values)
        if self.positions is None and not (self.drop.training and self.drop.rate):
            attended = attention(queries, keys_values, self.heads, sequences.lengths, self.causal)
        else:
            attended = self._attend(queries, keys_values, sequences.real())
        return sequences.with_masked(self.output(attended))

    def _attend(self, queries: Tensor, keys_values: Tensor, real: Tensor) -> Tensor:
        """Attend by plain operators, as the positions need a whole matrix of scores and its gradient anyway."""
        queries = queries.unflatten(2, (self.heads, -1)).transpose(1, 2)
        batch, heads, time, head_size = queries.shape
        queries = queries * head_size**-0.5
        keys, values = keys_values.unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        steps = torch.arange(time, device=queries.device)
        offsets, scores = steps - steps[:, None], queries @ keys.mT  # both end in (queries, keys)
        if self.positions is not None:
            # One row for each offset that occurs, as a table may be far longer than the batch.
            rows = (torch.arange(1 - time, time, device=queries.device) + self.context).clamp(0, 2 * self.context)
            by_offset = queries @ F.pad(self.positions, (0, 0, 1, 1)).index_select(0, rows).T
            scores = scores + by_offset.gather(3, (offsets + (time - 1)).expand(batch, heads, time, time))
        visible = real[:, None, None, :] & (offsets <= 0) if self.causal else real[:, None, None, :]
        weights = torch.where(visible, scores, torch.finfo(scores.dtype).min).softmax(3)
        return torch.matmul(self.drop(weights), values).transpose(1, 2).flatten(2)
