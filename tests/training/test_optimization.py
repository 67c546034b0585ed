"""Optimizers, schedules, clipping and penalties do what their settings say."""

import numpy as np
import pytest
import torch

import seqwright
from seqwright.training import Train
from seqwright.training.learner import Learner
from seqwright.training.schedule import Schedule
from tests.training.runs import log, train

pytestmark = pytest.mark.usefixtures("tracks")


@pytest.mark.parametrize(
    "optimizer",
    [
        *("adamw", "muon", "{type: adam, amsgrad: true}", "adamax", "nadam", "{type: sgd, nesterov: true}"),
        *("{type: rmsprop, centered: true, momentum: 0.5}", "adadelta", "adagrad", "novograd"),
    ],
)
def test_each_optimizer_learns_and_resumes_exactly(optimizer):
    settings = [f"train.optimizer={optimizer}", "train.decay=none", "train.warmup=3", "train.weight_decay=0.001"]
    settings += ["train.select_by=last", "train.epochs=20", "train.evaluate_every=76"]
    whole = train(*settings, "run_dir=whole")
    train(*settings, "train.epochs=1")
    parts = train(*settings)
    torch.testing.assert_close(whole.network.weights(), parts.network.weights(), atol=0, rtol=0)
    assert log("train")[80]["loss"] < 0.8 * log("train")[4]["loss"]


def gradient_step(*batches, overrides=()):
    settings = ["train.optimizer={type: sgd, momentum: 0}", *overrides]
    learner = Learner(seqwright.check("run.yaml", overrides=settings).plan)
    before = torch.nn.utils.parameters_to_vector(learner.network.parameters())
    update = learner.update([np.array(batch) for batch in batches], 0, 1.0)
    return before - torch.nn.utils.parameters_to_vector(learner.network.parameters()), update


def test_accumulated_batches_equal_one_large_batch():
    torch.testing.assert_close(gradient_step([0], [1, 2, 3, 4], [5, 6])[0], gradient_step(range(7))[0])


def test_clipping_bounds_the_norm_and_keeps_the_direction():
    free, update = gradient_step(range(7), overrides=["train.clip_norm=0"])
    assert update.gradient_norm == pytest.approx(free.norm().item(), rel=1e-4)
    clipped, _ = gradient_step(range(7), overrides=["train.clip_norm=0.01"])
    torch.testing.assert_close(clipped, 0.01 * free / free.norm())


@pytest.mark.parametrize(("decay", "last"), [("linear", 0), ("cosine", 0), ("inverse_sqrt", 0.1**0.5), ("none", 1)])
@pytest.mark.parametrize("warmup", [0.1, 100])
def test_the_rate_rises_then_decays_alike_by_steps_and_by_the_clock(decay, last, warmup):
    by_steps = Schedule(Train(steps=1000, learning_rate=1, warmup=warmup, decay=decay), 7)
    by_clock = Schedule(Train(minutes=1, learning_rate=1, warmup=warmup, decay=decay), 7)
    rates = np.array([by_steps.rate(step, 0) for step in range(1000)])
    np.testing.assert_allclose(rates[:100], (np.arange(100) + 0.5) / 100)
    assert (np.diff(rates[100:]) <= 0).all() and rates.min() > 0
    assert (rates[100], rates[-1]) == pytest.approx((1, last), abs=5e-3)
    np.testing.assert_allclose([by_clock.rate(step, 0.06 * (step + 0.5)) for step in range(1000)], rates, atol=1e-9)


def rates(steps_per_epoch=10, **settings):
    schedule = Schedule(Train(learning_rate=1, warmup=0, **settings), steps_per_epoch)
    return np.array([schedule.rate(step, 0) for step in range(schedule.steps)])


def test_wav2letters_schedules():
    updates = np.arange(1, 61)
    np.testing.assert_allclose(
        rates(steps=60, decay={"type": "exponential", "factor": 0.5, "every": 40}), 0.5 ** (updates / 40)
    )
    np.testing.assert_allclose(rates(steps=60, decay="quarter_cosine"), np.cos(np.pi * updates / 120), atol=0.02)
    halved = rates(epochs=6, decay="none", halve={"from_epoch": 3, "every": 2})
    np.testing.assert_allclose(halved, np.repeat([1, 1, 0.5, 0.5, 0.25, 0.25], 10))


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop", "adadelta", "adagrad"])
def test_weight_decay_shrinks_matrices_by_the_rate(optimizer):
    def stepped(decay):
        plan = seqwright.check(
            "run.yaml", overrides=[f"train.optimizer={optimizer}", f"train.weight_decay={decay}"]
        ).plan
        learner = Learner(plan)
        before = {name: tensor.clone() for name, tensor in learner.network.weights().items()}
        learner.update(plan.updates(0)[0], 0, 0.01)
        return before, learner.network.weights()

    (before, plain), (_, decayed) = stepped(0), stepped(5)
    for name, tensor in before.items():
        torch.testing.assert_close(plain[name] - decayed[name], 0.05 * tensor * (tensor.ndim > 1), atol=1e-6, rtol=0)


def test_the_output_can_have_a_rate_and_an_optimizer_of_its_own():
    def changes(*overrides):
        plan = seqwright.check(
            "run.yaml", overrides=["train.optimizer=sgd", "train.learning_rate=0.1", *overrides]
        ).plan
        learner = Learner(plan)
        before = {name: tensor.clone() for name, tensor in learner.network.weights().items()}
        learner.update(plan.updates(0)[0], 0, 0.05)
        return {name: tensor - before[name] for name, tensor in learner.network.weights().items()}

    plain = changes()
    for rate in (0, 0.3):
        for name, change in changes(f"train.output.learning_rate={rate}").items():
            torch.testing.assert_close(
                change, plain[name] * (rate / 0.1 if name.startswith("head") else 1), atol=1e-6, rtol=0
            )
    for name, change in changes("train.output={optimizer: adam, learning_rate: 0.002}").items():
        assert torch.allclose(change.abs(), torch.tensor(0.001), atol=1e-5) == name.startswith("head")


def test_clipping_can_bound_each_tensor_or_each_number():
    sizes = [each.numel() for each in Learner(seqwright.check("run.yaml").plan).network.parameters()]
    free, _ = gradient_step(range(7), overrides=["train.clip_norm=0"])
    limit = float(np.median([part.norm().item() for part in free.split(sizes)]))
    each, _ = gradient_step(range(7), overrides=[f"train.clip_norm={limit}", "train.clip_each=true"])
    torch.testing.assert_close(each, torch.cat([part * min(1, limit / part.norm()) for part in free.split(sizes)]))
    numbers, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.clip_value=0.01"])
    torch.testing.assert_close(numbers, free.clamp(-0.01, 0.01))


def test_the_loss_can_be_averaged_over_examples_and_penalised():
    free, update = gradient_step(range(7), overrides=["train.clip_norm=0"])
    by_examples, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.average_over=examples"])
    torch.testing.assert_close(by_examples, free * update.weight / 7)

    parameters = list(Learner(seqwright.check("run.yaml").plan).network.parameters())
    penalty = sum((0.1 * each.abs().sum() + 0.3 * each.square().sum()) * (each.ndim > 1) for each in parameters)
    expected = torch.nn.utils.parameters_to_vector(torch.autograd.grad(penalty, parameters))
    penalised, _ = gradient_step(range(7), overrides=["train.clip_norm=0", "train.penalty={l1: 0.1, l2: 0.3}"])
    torch.testing.assert_close(penalised - free, expected)


def test_a_run_that_ends_inside_its_warm_up_keeps_the_schedule():
    np.testing.assert_allclose(
        [Schedule(Train(learning_rate=1, warmup=1000, steps=20), 7).rate(step, 0) for step in range(20)],
        (np.arange(20) + 0.5) / 1000,
    )
