"""Single layers against torch's own, and the refusals of their shape rules."""

import pytest
import torch
import torch.nn.functional as F

from seqwright.findings import RefusedError
from seqwright.layers import Shape, build_chain, chain_shapes
from tests.layers.cases import WIDTH, parse, random_batch


def build(layer, width=WIDTH):
    torch.manual_seed(0)
    return build_chain(parse([layer]), Shape((width,)))


@pytest.mark.parametrize(("padding", "sides"), [("same", (4, 5)), ("causal", (9, 0)), ("valid", (0, 0)), (2, (2, 2))])
def test_conv_is_torchs_on_padded_input(padding, sides):
    chain = build({"conv": {"channels": 4, "kernel": 4, "stride": 2, "dilation": 3, "groups": 2, "padding": padding}})
    batch = random_batch([21])
    expected = F.conv1d(F.pad(batch.values.mT, sides), chain[0].weight, chain[0].bias, 2, 0, 3, 2)
    torch.testing.assert_close(chain(batch).values, expected.mT)


def test_batch_norm_is_torchs_on_the_real_steps():
    chain, peer, batch = build("batch_norm"), torch.nn.BatchNorm1d(WIDTH), random_batch([3, 9, 5])
    for training in (True, False):
        expected = peer.train(training)(batch.values[batch.real()])
        torch.testing.assert_close(chain.train(training)(batch).values[batch.real()], expected)


def test_mean_pool_averages_only_real_steps():
    batch = random_batch([5])
    expected = torch.stack([batch.values[0, :2].mean(0), batch.values[0, 2:].mean(0)])
    torch.testing.assert_close(build({"mean_pool": 3})(batch).values[0], expected)


def test_spec_augment_masks_each_example_within_its_limits():
    settings = {"frequency_masks": 1, "frequency_width": 4, "time_masks": 1, "time_width": 6, "time_share": 0.2}
    chain, batch = build({"spec_augment": settings}, 20), random_batch([10, 100] * 100, 20)
    hidden = chain(batch).values == 0
    bands, gaps = hidden.all(1).sum(1), (hidden.all(2) & batch.real()).sum(1)
    assert set(bands.tolist()) == set(range(5))
    assert set(gaps[::2].tolist()) == set(range(3))
    assert set(gaps[1::2].tolist()) == set(range(7))


def test_a_recurrent_stack_hands_on_its_final_states():
    result = build({"lstm": {"size": 4, "depth": 2}})(random_batch([3, 7]))
    assert len(result.state) == 4
    torch.testing.assert_close(result.state[2], result.values[[0, 1], [2, 6]])


@pytest.mark.parametrize(
    ("layers", "code", "key"),
    [
        ([{"linear": 5}, "glu"], "size-mismatch", (1, "glu")),
        ([{"conv": {"channels": 4, "groups": 4}}], "size-mismatch", (0, "conv", "groups")),
        ([{"linear": 1}, "layer_norm"], "size-mismatch", (1, "layer_norm")),
        (["pool", {"lstm": 4}], "no-time-axis", (1, "lstm")),
        ([{"residual": [{"conv": {"channels": 6, "stride": 2}}]}], "length-mismatch", (0, "residual")),
        ([{"residual": [{"conv": {"channels": 6, "padding": "valid"}}]}], "length-mismatch", (0, "residual")),
        ([{"residual": ["relu", {"linear": 3}, "glu"]}], "size-mismatch", (0, "residual", "layers", 2, "glu")),
    ],
)
def test_a_layer_that_cannot_follow_is_refused_at_its_key(layers, code, key):
    with pytest.raises(RefusedError) as refused:
        chain_shapes(parse(layers), Shape((WIDTH,)))
    assert [(finding.code, finding.at) for finding in refused.value.findings] == [(code, key)]
