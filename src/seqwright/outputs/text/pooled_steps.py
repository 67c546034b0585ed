"""On a CPU, a search steps through a Transformer decoder without ever copying keys and values.

A search reorders its state after each token, which for the usual cache takes as long as the matrix products. Here each
attention appends to a pool that it never reorders, and the state only lists which rows of it a hypothesis sees.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding import DecoderState, StepDecoder
from seqwright.layers.transformer import Attention, Skip
from seqwright.ops.attention import attention_to_rows, has_kernel_for_rows
from seqwright.ops.cross_entropy import ReusedLogSoftmax
from seqwright.outputs.text.head import TextHead
from seqwright.outputs.text.transformer_decoder import TransformerDecoder

_USUAL_STEPS = 32  # that a pool has room for at first; memory that is never written costs nothing


def search_steps(head: TextHead) -> StepDecoder:
    """Return the quickest way to step through `head` for one batch, which may be its own."""
    decoder = head.decoder
    if not isinstance(decoder, TransformerDecoder) or head.training or torch.is_grad_enabled():
        return head
    attention = decoder.each_block()[0].own
    fits = attention.offsets is None and has_kernel_for_rows(attention.query.weight, attention.heads)
    return _PooledSteps(head, decoder) if fits else head


class _Pool:
    """A `_Pool` is one attention of a block, with all the keys and values that it has made."""

    def __init__(self, attention: Attention, skip: Skip) -> None:
        self.attention, self.skip, self.count = attention, skip, 0
        self.rows = attention.key_value.weight.new_empty(0, attention.key_value.out_features)

    def append(self, steps: Tensor, room: int = 1) -> None:
        """Add the rows of `steps`. If the pool must grow, it gets `room` for so many times as many."""
        start, self.count = self.count, self.count + len(steps)
        if self.count > len(self.rows):
            larger = self.rows.new_empty(2 * start + room * len(steps), self.rows.shape[1])
            larger[:start] = self.rows[:start]
            self.rows = larger
        _linear_into(self.rows[start : self.count], self.attention.key_value, steps)

    def next_rows(self, count: int) -> Tensor:
        return torch.arange(self.count, self.count + count, device=self.rows.device)

    def attend(self, step: Tensor, entered: Tensor, seen: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `step` after this attention, and the weights (batch, heads, time)."""
        own = self.attention
        attended, weights = attention_to_rows(own.query.forward(entered), self.rows, seen, lengths, own.heads)
        return self.skip.leave(step, own.output.forward(attended)), weights


def _linear_into(out: Tensor, linear: nn.Linear, steps: Tensor) -> None:
    if linear.bias is None:
        torch.mm(steps, linear.weight.T, out=out)
    else:
        torch.addmm(linear.bias, steps, linear.weight.T, out=out)


class _PooledSteps:
    """The state is the rows (batch, time) of the earlier steps, then for each source its rows and its lengths.

    All blocks append alike, so the same rows hold for each. Pools only grow, so every state stays valid.
    """

    def __init__(self, head: TextHead, decoder: TransformerDecoder) -> None:
        self.head, self.decoder, self.blocks = head, decoder, decoder.each_block()
        self.own = [_Pool(block.own, block.own_skip) for block in self.blocks]
        self.sources = [[_Pool(*each) for each in block.attentions()] for block in self.blocks]
        self.projection = ReusedLogSoftmax(head.projection.weight, head.projection.bias)

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        state = [sources[0].lengths.new_empty(len(sources[0].lengths), 0)]
        for source, pools in zip(self.head.merged(sources), zip(*self.sources, strict=True), strict=False):
            steps = source.values.flatten(0, 1)
            state += [pools[0].next_rows(len(steps)).view(source.values.shape[:2]), source.lengths]
            for pool in pools:
                pool.append(steps)
        return tuple(state)

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        decoder, (earlier, *sources), by_block = self.decoder, state, list[Tensor]()
        step = decoder.entrance(self.head.embedded(tokens)[:, None], earlier=earlier.shape[1])[:, 0]
        seen = torch.cat([earlier, self.own[0].next_rows(len(step))[:, None]], 1)
        lengths = seen.new_full((len(seen),), seen.shape[1])
        for block, own, pools in zip(self.blocks, self.own, self.sources, strict=True):
            entered = own.skip.enter(step)
            own.append(entered, _USUAL_STEPS)
            step, _ = own.attend(step, entered, seen, lengths)
            for index, pool in enumerate(pools):
                step, weights = pool.attend(step, pool.skip.enter(step), *sources[2 * index : 2 * index + 2])
                by_block += [] if index else [weights]
            step = block.feed_forward_skip.forward(step, block.feed_forward.forward)
        attention = decoder.alignment(by_block) if by_block else torch.zeros_like(step[:, :1])
        return self.projection(decoder.norm(step)), attention, (seen, *sources)
