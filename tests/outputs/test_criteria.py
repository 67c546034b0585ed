import json

import numpy as np
import pytest
import torch

from seqwright.data import Sequences
from seqwright.outputs import Encoded
from seqwright.outputs.readout import Readout
from seqwright.outputs.transcript.criteria import Asg, Ctc, Labels
from seqwright.outputs.transcript.head import TranscriptHead


def head(criterion, classes, scale):
    return TranscriptHead(Readout({}, None, None), criterion.build(classes), scale, None)


def loss(head, scores, lengths, targets):
    targets = torch.tensor(targets)
    source = Sequences(scores, torch.tensor(lengths))
    return head.loss(Encoded([source], {}), Sequences(targets.clamp(min=0), (targets >= 0).sum(1)))


@pytest.mark.parametrize(
    ("repeats", "has_blank", "packed"),
    [(2, False, [0, 3, 0, 1]), (1, True, [0, 2, 0, 2, 1]), (0, True, [0] * 4 + [1]), (0, False, [0, 1])],
)
def test_runs_are_packed_as_in_wav2letter(repeats, has_blank, packed):
    assert Labels(2, repeats, has_blank).pack([0, 0, 0, 0, 1]) == packed


@pytest.mark.parametrize(("repeats", "has_blank"), [(0, True), (1, True), (1, False), (3, False)])
def test_any_alignment_of_a_packed_target_gives_it_back(repeats, has_blank):
    labels, random = Labels(3, repeats, has_blank), np.random.default_rng(0)
    for _ in range(100):
        tokens, frames = random.choice(3, random.integers(1, 12), p=[0.7, 0.2, 0.1]).tolist(), []
        for label in labels.pack(tokens):
            frames += [labels.blank] * (has_blank and random.integers(frames[-1:] == [label], 3))
            frames += [label] * random.integers(1, 4)
        heard = labels.unpack(np.array(frames))
        assert [each.token for each in heard] == tokens
        assert all(len(set(frames[each.frames])) == 1 for each in heard)


@pytest.mark.parametrize("criterion", [Ctc(), Asg(self_transition=2)], ids=["ctc", "asg"])
def test_each_scale_divides_each_loss(criterion):
    torch.manual_seed(0)
    scores, lengths, targets = torch.randn(2, 9, 4), [9, 4], [[0, 1, 2], [1, -1, -1]]
    plain = head(criterion, 4, "none")
    alone = np.array([loss(plain, scores[[row]], [lengths[row]], [targets[row]])[0].item() for row in range(2)])
    divisors = {"none": 1, "input": np.array(lengths), "target": np.array([3, 1])}
    divisors |= {f"sqrt_{name}": np.sqrt(divisors[name]) for name in ("input", "target")}
    for scale, expected in (
        {name: (alone / by).mean() for name, by in divisors.items()} | {"batch": alone.sum() / 4}
    ).items():
        total, weight = loss(head(criterion, 4, scale), scores, lengths, targets)
        assert (total / weight).item() == pytest.approx(expected, rel=1e-5), scale


def test_the_first_steps_of_asg_have_one_alignment():
    torch.manual_seed(0)
    scores, linear, plain = torch.randn(2, 6, 3), head(Asg(linear_steps=2), 3, "none"), head(Asg(), 3, "none")
    given, spread = [[0, 1, -1], [2, 0, 1]], [[0, 0, 0, 1, 1, 1], [2, 2, 0, 1, -1, -1]]
    linear.alignment.step = 1
    assert loss(linear, scores, [6, 4], given)[0] == loss(plain, scores, [6, 4], spread)[0]
    assert loss(linear.eval(), scores, [6, 4], given)[0] == loss(plain, scores, [6, 4], given)[0]
    linear.alignment.step = 2
    assert loss(linear.train(), scores, [6, 4], given)[0] == loss(plain, scores, [6, 4], given)[0]


def test_linear_segmentation_equals_wav2letters(shared):
    golden = json.loads((shared / "formats/golden/criteria/criteria.json").read_text())["linseg"]
    linear, scores = head(Asg(linear_steps=1), 6, "sqrt_target"), torch.tensor(golden["emissions"], requires_grad=True)
    alone = [loss(linear, scores[[row]], [5], [targets])[0] for row, targets in enumerate(golden["targets"])]
    assert [each.item() for each in alone] == pytest.approx(golden["loss"], abs=1e-3)
    loss(linear, scores, [5] * 3, golden["targets"])[0].backward()
    np.testing.assert_allclose(scores.grad, golden["emissions_grad"], atol=1e-4)
    np.testing.assert_allclose(linear.alignment.transitions.grad, golden["transitions_grad"], atol=1e-4)
