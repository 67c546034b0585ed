"""This Transformer decoder attends to each of its sources in turn."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Literal, Self

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding.autoregressive import DecoderState
from seqwright.layers.transformer import Attention, Blocks, Entrance, FeedForward, Skip, final_norm
from seqwright.outputs.base import Source
from seqwright.outputs.text.head import DecoderModule, DecoderSettings, source_widths
from seqwright.settings import Role

KeysValues = tuple[Tensor, Tensor]  # each (batch, heads, time, head size)

_NARROWEST_TO_FOLLOW = 32  # a source's width that still makes a useful decoder


class Transformer(Blocks, DecoderSettings):
    """This is a Transformer decoder, whose every block attends to each source in turn. Unless it is set, `size` is the
    embedding's or the first source's, where that suits the heads.
    """

    kind = "transformer"

    alignment_heads: Annotated[Literal["last_block", "first_head", "all_blocks"], Role.TRAINING] = "last_block"
    """Whose attention to the first source is reported, copies unknown words and learns `guided_alignment`: the mean of
    the last block's heads, that block's first head, or the mean of all blocks' heads.
    """

    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        natural = width or next(iter(source_widths(sources)), self.size)
        follows = natural % self.heads == 0 and (width or natural >= _NARROWEST_TO_FOLLOW)
        return self.model_copy(update={"size": natural}) if follows and "size" not in self.model_fields_set else self

    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        return TransformerDecoder(self, source_widths(sources), width)


class _Block(nn.Module):
    def __init__(self, blocks: Blocks, source_widths: Sequence[int]) -> None:
        super().__init__()
        self.own = Attention(blocks)
        self.own_skip = Skip(blocks)
        self.sources = nn.ModuleList(Attention(blocks, width) for width in source_widths)
        self.source_skips = nn.ModuleList(Skip(blocks) for _ in source_widths)
        self.feed_forward = FeedForward(blocks)
        self.feed_forward_skip = Skip(blocks)

    def attentions(self) -> Iterator[tuple[Attention, Skip]]:
        for attention, skip in zip(self.sources, self.source_skips, strict=True):
            assert isinstance(attention, Attention) and isinstance(skip, Skip)
            yield attention, skip

    def remember(self, sources: Sequence[Sequences]) -> list[KeysValues]:
        return [
            attention.remember(source.values) for (attention, _), source in zip(self.attentions(), sources, strict=True)
        ]

    def forward(self, steps: Tensor, sources: Sequence[Sequences], aligns: bool = False) -> tuple[Tensor, list[Tensor]]:
        """Run all steps at once. If it `aligns`, also list the attention to source one (batch, heads, steps, time)."""
        steps = self.own_skip(steps, lambda x: self.own(x, x, causal=True))
        weights: list[Tensor] = []
        for (attention, skip), source in zip(self.attentions(), sources, strict=True):
            entered = skip.enter(steps)
            if aligns and not weights:
                attended, own = attention.recall(entered, *attention.remember(source.values), _visible(source))
                weights.append(own)
            else:
                attended = attention(entered, source.values, source.lengths)
            steps = skip.leave(steps, attended)
        return self.feed_forward_skip(steps, self.feed_forward), weights

    def step(
        self, step: Tensor, past: KeysValues, memories: Sequence[KeysValues], visible: Sequence[Tensor]
    ) -> tuple[Tensor, KeysValues, list[Tensor]]:
        """Run one step after the `past`.

        Return its result, the longer past, and the attention as `forward` lists it.
        """
        entered = self.own_skip.enter(step)
        keys, values = (torch.cat(pair, 2) for pair in zip(past, self.own.remember(entered), strict=True))
        step = self.own_skip.leave(step, self.own.recall(entered, keys, values, None)[0])
        weights = []
        for (attention, skip), memory, mask in zip(self.attentions(), memories, visible, strict=True):
            attended, source_weights = attention.recall(skip.enter(step), *memory, mask)
            step = skip.leave(step, attended)
            weights.append(source_weights)
        return self.feed_forward_skip(step, self.feed_forward), (keys, values), weights[:1]


def _visible(source: Sequences) -> Tensor:
    return source.real()[:, None, None, :]


class TransformerDecoder(DecoderModule):
    """A `TransformerDecoder` is the module of the decoder `transformer`.

    The state is each source's mask, then for each block its own keys and values and those of each source.
    """

    def __init__(self, blocks: Transformer, source_widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.heads, self.size, self.source_count = blocks.heads, blocks.size, len(source_widths)
        self.alignment_heads = blocks.alignment_heads
        self.entrance = Entrance(blocks, width)
        self.blocks = nn.ModuleList(_Block(blocks, source_widths) for _ in range(blocks.depth))
        self.norm = final_norm(blocks)

    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        steps = self.entrance(embedded.values)
        for block in self.blocks:
            steps, _ = block(steps, sources[: self.source_count])
        return self.norm.forward(steps)  # type: ignore[no-any-return]

    def aligning(self, embedded: Sequences, sources: Sequence[Sequences]) -> tuple[Tensor, Tensor]:
        steps, weights = self.entrance(embedded.values), []
        for block in self.blocks:
            steps, own = block(steps, sources, self.alignment_heads == "all_blocks" or block is self.blocks[-1])
            weights += own
        return self.norm(steps), self.alignment(weights)

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        first, sources = sources[0].values, sources[: self.source_count]
        state = list(map(_visible, sources))
        for block in self.each_block():
            state += [first.new_zeros(first.shape[0], self.heads, 0, self.size // self.heads) for _ in range(2)]
            state += [tensor.contiguous() for tensor in chain(*block.remember(sources))]
        return tuple(state)

    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        visible, cached = state[: self.source_count], state[self.source_count :]
        pairs = iter(zip(cached[::2], cached[1::2], strict=True))
        step = self.entrance(embedded[:, None], earlier=cached[0].shape[2])
        following, weights = list(visible), []
        for block in self.each_block():
            past, memories = next(pairs), [next(pairs) for _ in visible]
            step, past, own = block.step(step, past, memories, visible)
            following += chain(past, *memories)
            weights += own
        attention = self.alignment(weights)[:, 0] if weights else torch.zeros_like(embedded[:, :1])
        return self.norm(step[:, 0]), attention, tuple(following)

    def alignment(self, by_block: Sequence[Tensor]) -> Tensor:
        """Reduce the blocks' attention, each (batch, heads, ...), over the blocks and the heads."""
        if self.alignment_heads == "first_head":
            return by_block[-1][:, 0]
        return (by_block[-1] if self.alignment_heads == "last_block" else torch.cat(list(by_block), 1)).mean(1)

    def each_block(self) -> list[_Block]:
        return [block for block in self.blocks if isinstance(block, _Block)]
