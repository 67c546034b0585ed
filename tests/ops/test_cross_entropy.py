import random

import pytest
import torch
import torch.nn.functional as F
from torch.profiler import profile

from seqwright import ops


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


def unfused(hidden, weight, bias, targets, label_smoothing):
    return F.cross_entropy(F.linear(hidden, weight, bias), targets, reduction="sum", label_smoothing=label_smoothing)


def inputs_of(tokens, size, vocabulary, scale=1.0):
    floats = scale * torch.randn(tokens, size), torch.randn(vocabulary, size) / size**0.5, torch.randn(vocabulary)
    return [*floats, torch.randint(vocabulary, (tokens,))]


def evaluate(loss, inputs, smoothing, dtype=torch.float32):
    floats = [None if tensor is None else tensor.detach().to(dtype).requires_grad_() for tensor in inputs[:3]]
    value = loss(*floats, inputs[3], smoothing)
    return value.detach(), *torch.autograd.grad(0.5 * value, [tensor for tensor in floats if tensor is not None])


def assert_equals_unfused(inputs, smoothing):
    expected = evaluate(unfused, inputs, smoothing, torch.float64)
    for tuned, plain in zip(evaluate(ops.linear_cross_entropy, inputs, smoothing), expected, strict=True):
        assert (tuned - plain).norm() <= 1e-5 * plain.norm()


def test_equals_unfused_on_random_shapes():
    for _ in range(40):
        shape = random.randint(5, 60), random.randint(1, 40), random.choice([2, 15, 16, 17, 100, 1000])
        inputs = inputs_of(*shape, scale=random.choice([0.1, 1, 50]))
        inputs[2] = random.choice([inputs[2], None])
        assert_equals_unfused(inputs, random.choice([0, 0.1, 1]))


@pytest.mark.parametrize("size", [8, 48])
def test_equals_unfused_over_several_chunks_and_threads(on_threads, size):
    on_threads(3, assert_equals_unfused, inputs_of(701, size, 9001), 0.1)


def test_threads_repeat_bit_for_bit(on_threads):
    inputs = inputs_of(300, 32, 9001)
    first, second = (on_threads(3, evaluate, ops.linear_cross_entropy, inputs, 0.1) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_a_bias_of_minus_infinity_forbids_a_class():
    inputs = inputs_of(20, 8, 30)
    inputs[2][0], inputs[3] = -torch.inf, inputs[3].clamp(min=1)
    assert_equals_unfused(inputs, 0.0)


def test_no_tokens_give_zero():
    assert not any(result.any() for result in evaluate(ops.linear_cross_entropy, inputs_of(0, 4, 9), 0.0))


def test_frozen_weights_and_evaluation_give_the_same_loss():
    hidden, *rest = inputs = inputs_of(20, 8, 30)
    expected, grad_hidden, *_ = evaluate(ops.linear_cross_entropy, inputs, 0.1)
    (0.5 * ops.linear_cross_entropy(hidden.requires_grad_(), *rest, 0.1)).backward()
    assert torch.equal(hidden.grad, grad_hidden)
    with torch.inference_mode():
        assert torch.equal(ops.linear_cross_entropy(hidden, *rest, 0.1), expected)


def test_the_logits_are_never_whole():
    inputs = inputs_of(2000, 4, 8000)
    with profile(profile_memory=True) as profiler:
        evaluate(ops.linear_cross_entropy, inputs, 0.1)
    assert 0 < max(event.self_cpu_memory_usage for event in profiler.events()) < 2000 * 8000 * 4 / 5


@pytest.mark.parametrize("target", [-1, 9])
def test_a_target_outside_the_vocabulary_is_refused(target):
    with pytest.raises(ValueError, match=f"`targets` must be from 0 to 8, but holds {target}"):
        ops.linear_cross_entropy(*inputs_of(1, 4, 9)[:3], torch.tensor([target]))
