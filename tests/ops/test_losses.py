import itertools
import json
import random

import pytest
import torch
import torch.nn.functional as F

from seqwright import ops

BLANK = 0


def ctc(scores, transitions, targets, lengths, target_lengths):
    return ops.ctc_loss(scores, targets, lengths, target_lengths, BLANK)


either_loss = pytest.mark.parametrize("loss", [ctc, ops.asg_loss])
either_path = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["tuned", "plain"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


def batch_of(lengths, target_lengths, classes, scale=1.0):
    return [
        scale * torch.randn(len(lengths), max(lengths), classes),
        scale * torch.randn(classes, classes),
        torch.randint(1, classes, (len(lengths), max(target_lengths))),
        torch.tensor(lengths),
        torch.tensor(target_lengths),
    ]


def evaluate(loss, batch, dtype=torch.float32):
    """The losses, then the gradients of their weighted sum by the scores and by the transitions."""
    inputs = [tensor.detach().to(dtype).requires_grad_() for tensor in batch[:2]]
    losses = loss(*inputs, *batch[2:])
    weights = torch.linspace(1, 2, len(losses), dtype=dtype)
    return losses.detach(), *torch.autograd.grad(losses, inputs, weights, materialize_grads=True)


def assert_tuned_equals_plain(loss, batch):
    for tuned, plain in zip(evaluate(loss, batch), evaluate(loss, batch, torch.float64), strict=True):
        torch.testing.assert_close(tuned.double(), plain, rtol=1e-5, atol=1e-6)


@either_loss
def test_tuned_equals_plain_on_random_shapes(loss):
    for _ in range(60):
        lengths = [random.randint(0, 50) for _ in range(random.randint(0, 4))] + [random.randint(1, 50)]
        target_lengths = [random.randint(0, length + 1) for length in lengths]
        batch = batch_of(lengths, target_lengths, random.choice([2, 3, 8, 9, 30, 70]), random.choice([0.1, 1, 10]))
        assert_tuned_equals_plain(loss, batch)


@either_loss
@pytest.mark.parametrize("scale", [1, 1000])
def test_exact_on_long_inputs_and_confident_wrong_scores(loss, scale):
    assert_tuned_equals_plain(loss, batch_of([1500, 900], [300, 20], 12, scale))


@either_loss
def test_exact_when_one_class_dominates_every_frame(loss):
    batch = batch_of([400], [150], 10)
    batch[0][..., BLANK] += 30
    assert_tuned_equals_plain(loss, batch)


@either_loss
def test_a_loss_near_zero_keeps_its_relative_precision(loss):
    targets = torch.arange(40)[None] % 5 + 1
    batch = [16.0 * F.one_hot(targets.repeat_interleave(3, 1)), torch.zeros(6, 6), targets]
    batch += [torch.tensor([120]), torch.tensor([40])]
    for tuned, plain in zip(evaluate(loss, batch)[:2], evaluate(loss, batch, torch.float64), strict=False):
        assert (tuned - plain).norm() < 1e-4 * plain.norm()


@either_path
def test_losses_equal_sums_over_enumerated_paths(dtype):
    scores, transitions, _, *lengths = batch_of([5], [2], 3)
    paths = torch.tensor(list(itertools.product(range(3), repeat=5)))
    merged = [[token for token, _ in itertools.groupby(path)] for path in paths.tolist()]
    emitted = scores[0, torch.arange(5), paths].sum(1)
    moved = transitions[paths[:, 1:], paths[:, :-1]].sum(1)
    for loss, totals, spells in [
        (ctc, emitted, [[token for token in path if token != BLANK] == [2, 1] for path in merged]),
        (ops.asg_loss, emitted + moved, [path == [2, 1] for path in merged]),
    ]:
        actual = evaluate(loss, [scores, transitions, torch.tensor([[2, 1]]), *lengths], dtype)[0]
        assert actual.item() == pytest.approx((totals.logsumexp(0) - totals[spells].logsumexp(0)).item(), rel=1e-5)


@either_loss
@either_path
def test_padding_has_no_effect(loss, dtype):
    batch = batch_of([20, 11], [6, 3], 5)
    expected = evaluate(loss, batch, dtype)
    batch[0][1, 11:] = torch.nan
    batch[2][1, 3:] = torch.tensor([-1, 10**9, BLANK])
    assert all(map(torch.equal, evaluate(loss, batch, dtype), expected))
    assert not expected[1][1, 11:].any()


@either_loss
@either_path
def test_an_impossible_target_gives_infinity_and_no_gradient(loss, dtype):
    batch = batch_of([3, 9, 0], [4, 2, 1], 5)
    batch[0][1, :, batch[2][1, 0]] = -torch.inf
    losses, *gradients = evaluate(loss, batch, dtype)
    assert losses.isposinf().all()
    assert not any(gradient.any() for gradient in gradients)


@either_loss
def test_forbidden_classes_and_transitions_leave_the_rest_exact(loss):
    batch = batch_of([30], [4], 6)
    batch[2][0] = torch.tensor([1, 2, 3, 2])
    batch[0][0, ::2, 2] = batch[0][0, :, 5] = batch[1][1, 3] = batch[1][4] = -torch.inf
    assert evaluate(loss, batch)[0].isfinite().all()
    assert_tuned_equals_plain(loss, batch)


@either_loss
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_broken_score_is_not_hidden(loss, value):
    batch = batch_of([10, 10], [3, 3], 5)
    batch[0][0, 4, 2] = value
    losses, gradient, _ = evaluate(loss, batch)
    assert losses.isnan().tolist() == gradient.isnan().any((1, 2)).tolist() == [True, False]


@either_path
def test_an_empty_ctc_target_is_all_blanks(dtype):
    batch = batch_of([7, 0], [0, 0], 4)
    expected = [-batch[0][0].log_softmax(1)[:, BLANK].sum().item(), 0]
    assert evaluate(ctc, batch, dtype)[0].tolist() == pytest.approx(expected)


@either_loss
def test_a_batch_without_frames_is_not_an_error(loss):
    assert evaluate(loss, batch_of([0, 0], [0, 2], 4))[0].tolist() == [0, torch.inf]


@either_loss
def test_results_do_not_depend_on_threads_layout_or_grad_mode(loss, on_threads):
    batch = batch_of([300, 200, 250], [60, 70, 10], 20)
    expected = on_threads(1, evaluate, loss, batch)
    batch[0] = batch[0].mT.contiguous().mT
    batch[2:] = [tensor.int() for tensor in batch[2:]]
    assert all(map(torch.equal, on_threads(3, evaluate, loss, batch), expected))
    assert torch.equal(loss(*batch), expected[0])


@either_loss
@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        (2, [[1, 5]], "`targets` must be from 0 to 4, but holds 5"),
        (2, [[-1, 1]], "`targets` must be from 0 to 4, but holds -1"),
        (2, [1, 2], "`targets` must have the shape"),
        (3, [7], "`lengths` must be from 0 to 6"),
        (3, [6, 6], "`lengths` must have the shape"),
        (4, [3], "`target_lengths` must be from 0 to 2"),
    ],
)
def test_bad_indices_are_refused(loss, argument, value, message):
    batch = batch_of([6], [2], 5)
    batch[argument] = torch.tensor(value)
    with pytest.raises(ValueError, match=message):
        loss(*batch)


def test_a_bad_blank_or_transition_matrix_is_refused():
    scores, transitions, *rest = batch_of([6], [2], 5)
    with pytest.raises(ValueError, match="`blank` must be from 0 to 4"):
        ops.ctc_loss(scores, *rest, 5)
    with pytest.raises(ValueError, match="must not hold the blank"):
        ops.ctc_loss(scores, *rest, int(rest[0][0, 0]))
    with pytest.raises(ValueError, match="`transitions` must have the shape"):
        ops.asg_loss(scores, transitions[1:], *rest)


@pytest.fixture
def golden(shared):
    return json.loads((shared / "formats/golden/criteria/criteria.json").read_text())


@either_path
def test_ctc_matches_flashlight(golden, dtype):
    for case in golden["ctc"]:
        scores = torch.tensor([case["probs"]], dtype=dtype).log().requires_grad_()
        target = torch.tensor([case["target"]])
        loss = ops.ctc_loss(scores, target, torch.tensor([5]), torch.tensor([target.shape[1]]), case["blank"])
        loss.backward()
        assert loss.item() == pytest.approx(case["loss"], abs=1e-5)
        torch.testing.assert_close(scores.grad[0], torch.tensor(case["grad"], dtype=dtype), rtol=0, atol=1e-5)


@either_path
def test_asg_matches_flashlight(golden, dtype):
    case = {key: torch.tensor(value, dtype=dtype) for key, value in golden["asg"].items() if isinstance(value, list)}
    scores, transitions, targets = (
        case["emissions"].requires_grad_(),
        case["transitions"].requires_grad_(),
        case["targets"],
    )
    losses = ops.asg_loss(scores, transitions, targets.long(), torch.full((3,), 5), (targets >= 0).sum(1))
    losses.sum().backward()
    torch.testing.assert_close(losses, case["loss"], rtol=0, atol=1e-3)
    torch.testing.assert_close(scores.grad, case["emissions_grad"], rtol=0, atol=1e-4)
    torch.testing.assert_close(transitions.grad, case["transitions_grad"], rtol=0, atol=1e-4)
