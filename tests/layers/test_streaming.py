"""A layer that is fed in pieces gives what it gives for the whole, and its state never grows."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Sequences
from seqwright.layers import Shape, build_chain, chain_shapes, complete_chain
from seqwright.layers.streaming import Carry, SingleCarry, can_stream, stream
from tests.layers.cases import CASES, WIDTH, parse, random_batch

NESTED = [
    {"residual": [{"pad": {"steps": [1, 5]}}, {"conv": {"channels": 6, "kernel": 7, "padding": "valid"}}]},
    {
        "residual": {
            "layers": ["tanh"],
            "shortcut": [{"residual": [{"conv": {"channels": 6, "kernel": 9}}]}, {"gru": 6}],
        }
    },
    {"residual": [{"residual": {"layers": ["tanh"], "shortcut": [{"conv": {"channels": 6, "kernel": 9}}]}}]},
    {"conv": {"channels": 4, "kernel": 2, "stride": 5, "padding": "valid"}},
    {"lstm": {"size": 3, "depth": 2}},
]
ATTENDS = ("transformer", "relative_transformer", "module")  # what it would have to keep grows with the stream


@pytest.mark.parametrize("case", CASES + NESTED, ids=str)
@torch.no_grad()
def test_pieces_of_any_size_give_the_whole(case):
    torch.manual_seed(0)
    layers = complete_chain(parse([case]), Shape((WIDTH,)))
    module, shape = build_chain(layers, Shape((WIDTH,))).eval(), chain_shapes(layers, Shape((WIDTH,)))[-1]
    if not can_stream(module):
        assert math.isinf(shape.right) or layers[0].kind in ATTENDS
        return
    for weight in module.parameters():
        weight += 0.2 * torch.randn_like(weight)
    batch, random = random_batch([40, shape.shortest(), 23]), np.random.default_rng(0)
    whole, state, fed, found = module(batch), [], torch.zeros(3, dtype=torch.int64), []
    for is_last in [False] * 30 + [True]:
        sizes = (batch.lengths - fed).clamp(max=torch.tensor([99] * 3 if is_last else random.integers(0, 5, 3)))
        rows = [own[start : start + size] for own, start, size in zip(batch.values, fed, sizes, strict=True)]
        values = pad_sequence([*rows, torch.zeros(1, WIDTH)], batch_first=True)[:3]
        found.append(stream(module, Sequences(values, sizes), carry := Carry(state, torch.tensor([is_last] * 3))))
        assert not state or [each.shape for each in state] == [each.shape for each in carry.kept]
        state, fed = carry.kept, fed + sizes
        if shape.has_time and not is_last and shape.right >= 0:  # no answer waits longer than the shape rule says
            due = ((fed - 1 - int(shape.right)) // shape.stride + 1).clamp(max=shape.lengths(fed))
            assert (sum(each.lengths for each in found) >= due).all() or case in NESTED
    for index, length in enumerate(whole.lengths):
        parts = [each.values[index, : each.lengths[index]] for each in (found if shape.has_time else found[-1:])]
        torch.testing.assert_close(torch.cat(parts), whole.values[index, :length], atol=1e-4, rtol=1e-4)

    state, found = [], []
    for start, stop in pairwise([0, *np.sort(random.integers(0, 41, 12)), 40, 41]):  # the last piece is empty
        rows = batch.values[:1, start : min(stop, 40)]
        piece = Sequences(rows if rows.numel() else torch.zeros(1, 1, WIDTH), torch.tensor([rows.shape[1]]))
        found.append(stream(module, piece, carry := SingleCarry(state, torch.tensor([stop > 40]))))
        state = carry.kept
    parts = [each.values[0, : each.lengths[0]] for each in (found if shape.has_time else found[-1:])]
    torch.testing.assert_close(torch.cat(parts), whole.values[0, : whole.lengths[0]], atol=1e-4, rtol=1e-4)
