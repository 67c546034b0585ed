"""The steps that a search takes on a CPU give what the head's own do, however the search reorders them."""

import pytest
import torch

from seqwright.decoding import SpecialIds
from seqwright.ops import parallel_for
from seqwright.ops.int8 import quantize
from seqwright.outputs.text.head import Objective, Projection, TextHead
from seqwright.outputs.text.pooled_steps import search_steps
from seqwright.outputs.text.transformer_decoder import Transformer, TransformerDecoder
from tests.layers.cases import random_batch

SIZE, TOKENS = 32, 37


def head_of(widths=(SIZE,), **settings):
    torch.manual_seed(0)
    blocks = Transformer(**{"size": SIZE, "depth": 2, "heads": 2} | settings)
    parts = TransformerDecoder(blocks, widths, SIZE), Projection(TOKENS, SIZE, None, blocks.attention_bias)
    head = TextHead(torch.nn.Embedding(TOKENS, SIZE), *parts, SpecialIds(0, 0), Objective())
    for name, parameter in head.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter)
    return head.eval()


@pytest.mark.parametrize(
    ("widths", "settings"),
    [
        ([SIZE], {}),
        ([7, SIZE], {"norm": "post", "alignment_heads": "all_blocks", "attention_bias": False}),
        ([SIZE], {"heads": 1, "alignment_heads": "first_head", "learned_positions": 5, "input_scale": 3}),
        ([SIZE], {"activation": "gelu", "feed_forward": 21}),
        ([], {}),
    ],
)
@pytest.mark.parametrize("int8", [False, True])
def test_they_equal_the_heads_own_in_any_order_and_after_another_start(widths, settings, int8):
    head, tolerance = head_of(widths, **settings), 1e-5
    if int8:  # the last bit of an activation may decide which way it is rounded
        quantize(head)
        tolerance = 1e-3
    with torch.inference_mode():
        pooled = search_steps(head)
        assert pooled is not head
        for lengths in ([3, 19, 1], [16, 2]):
            sources = [random_batch(lengths, width, extra_padding=index) for index, width in enumerate(widths or [1])]
            states = [each.start(sources) for each in (head, pooled)]
            for _ in range(70):  # so that the pools grow
                rows = torch.randint(len(states[0][0]), (int(torch.randint(1, 6, ())),))
                tokens = torch.randint(TOKENS, rows.shape)
                own, tuned = (
                    each.step(tokens, tuple(tensor[rows] for tensor in state))
                    for each, state in zip((head, pooled), states, strict=True)
                )
                torch.testing.assert_close(tuned[:2], own[:2], atol=tolerance, rtol=1e-4)
                states = own[2], tuned[2]


@pytest.mark.parametrize("rows", [5, 50])  # the threads share out the weights, or the rows
@torch.no_grad()
def test_threads_change_no_bit(rows, on_threads, monkeypatch):
    monkeypatch.setattr(parallel_for, "_LEAST_SHARE_NANOSECONDS", 1)
    head, sources = head_of(), [random_batch([3, 19, 1], SIZE)]
    examples, tokens = torch.randint(3, (rows,)).sort().values, torch.randint(TOKENS, (3, rows))

    def last_step():
        pooled = search_steps(head)
        state = tuple(tensor[examples] for tensor in pooled.start(sources))
        for own in tokens:
            *results, state = pooled.step(own, state)
        return results

    torch.testing.assert_close(on_threads(3, last_step), last_step(), atol=0, rtol=0)


def test_what_the_kernels_cannot_do_is_left_to_the_head():
    assert search_steps(head := head_of()) is head  # a gradient is wanted
    with torch.no_grad():
        for head in (head_of().train(), head_of().double(), head_of(heads=16), head_of(relative_distance=2)):
            assert search_steps(head) is head
