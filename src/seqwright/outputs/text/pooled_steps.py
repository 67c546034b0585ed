"""On a CPU, a search drives a Transformer decoder through `DecoderBlocks`, which pool its keys and values."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding import DecoderState, StepDecoder
from seqwright.ops.attention import has_kernel_for_steps
from seqwright.ops.cross_entropy import ReusedLogSoftmax
from seqwright.outputs.text.head import TextHead
from seqwright.outputs.text.transformer_decoder import TransformerDecoder


def can_pool(decoder: nn.Module, query: nn.Module, heads: int) -> bool:
    """Tell whether `DecoderBlocks` can now stand in for a `decoder` with that map to its queries, and no adapter."""
    is_plain = isinstance(query, nn.Linear) and has_kernel_for_steps(query.weight, heads)
    return is_plain and not (decoder.training or torch.is_grad_enabled())


def search_steps(head: TextHead) -> StepDecoder:
    """Return the quickest way to step through `head` for one batch, which may be its own."""
    if not isinstance(decoder := head.decoder, TransformerDecoder):
        return head
    attention = decoder.each_block()[0].own
    fits = attention.offsets is None and can_pool(decoder, attention.query, attention.heads)
    return _PooledSteps(head, decoder) if fits else head


class _PooledSteps:
    def __init__(self, head: TextHead, decoder: TransformerDecoder) -> None:
        from seqwright.ops.decoder_blocks import AttentionPart, DecoderBlocks, FeedForwardPart

        blocks = []
        for block in decoder.each_block():
            own, *to_sources = (
                AttentionPart(skip.norm, attention.query, attention.output, attention.key_value)
                for attention, skip in [(block.own, block.own_skip), *block.attentions()]
            )
            maps = block.feed_forward.inner, block.feed_forward.outer, block.feed_forward.activation.forward
            blocks.append((own, to_sources, FeedForwardPart(block.feed_forward_skip.norm, *maps)))
        self.head, self.decoder, self.projection = head, decoder, ReusedLogSoftmax(head.projection)
        self.blocks = DecoderBlocks(blocks, decoder.heads, block.own_skip.norm_first)

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return self.blocks.start([(each.values, each.lengths) for each in self.head.merged(sources)])

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        step = self.decoder.entrance(self.head.embedded(tokens)[:, None], earlier=state[1].shape[1])[:, 0]
        step, by_block, state = self.blocks.step(step, state)
        attention = self.decoder.alignment(by_block) if by_block else torch.zeros_like(step[:, :1])
        return self.projection(self.decoder.norm(step)), attention, state
