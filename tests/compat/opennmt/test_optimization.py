"""The converted schedules and optimizers follow OpenNMT-tf's formulas."""

from math import ceil, cos, exp, pi, sqrt

import numpy as np
import pytest

from seqwright import RefusedError
from seqwright.compat.opennmt.optimization import native_optimizer, native_schedule
from seqwright.training import Train
from seqwright.training.schedule import Schedule

R = 0.3
FALL = {"decay_steps": 70, "decay_rate": 0.8}


def wave(share):
    return (1 + cos(pi * share)) / 2


def noam(s):
    return R * 512**-0.5 * min((s + 1) ** -0.5, (s + 1) * 80**-1.5)


SCHEDULES = [
    ("NoamDecay", {"model_dim": 512, "warmup_steps": 80}, noam),
    ("NoamDecay", {"model_dim": 512, "warmup_steps": 80, "scale": 2 * R}, lambda s: 2 * noam(s)),
    ("noam_decay_v2", {"model_dim": 512, "warmup_steps": 80}, noam),
    ("noam_decay", {"decay_rate": 512, "decay_steps": 80}, noam),
    ("RsqrtDecay", {"warmup_steps": 80}, lambda s: R / sqrt(max(s, 80))),
    (
        "InvSqrtDecay",
        {"warmup_steps": 80, "initial_learning_rate": "1e-2"},
        lambda s: 0.01 + (R - 0.01) * (s + 1) / 80 if s < 80 else R * sqrt(80 / (s + 1)),
    ),
    ("CosineAnnealing", {}, lambda s: R * wave(s / 1e6)),
    (
        "CosineAnnealing",
        {"max_step": 300, "warmup_steps": 80, "eta_min": 0.02},
        lambda s: R * s / 80 if s < 80 else 0.02 + (R - 0.02) * wave(s / 300),
    ),
    *(
        (
            "RNMTPlusDecay",
            {"num_replicas": k, "warmup_steps": 10, "start_step": 200, "end_step": 900},
            lambda s, k=k: R * min(1 + s * (k - 1) / (k * 10), k, k * (2 * k) ** ((200 - k * s) / 700)),
        )
        for k in (1, 3)
    ),
    ("ExponentialDecay", FALL, lambda s: R * 0.8 ** (s / 70)),
    ("exponential_decay", FALL, lambda s: R * 0.8 ** (s // 70)),
    ("natural_exp_decay", FALL | {"staircase": False}, lambda s: R * exp(-0.8 * s / 70)),
    ("InverseTimeDecay", FALL, lambda s: R / (1 + 0.8 * s / 70)),
    ("InverseTimeDecay", FALL | {"staircase": True}, lambda s: R / (1 + 0.8 * (s // 70))),
    ("PolynomialDecay", {"decay_steps": 70, "power": 2}, lambda s: 1e-4 + (R - 1e-4) * (1 - min(s, 70) / 70) ** 2),
    (
        "PolynomialDecay",
        {"decay_steps": 70, "cycle": True, "end_learning_rate": 0.1},
        lambda s: 0.1 + (R - 0.1) * (1 - s / (70 * max(ceil(s / 70), 1))),
    ),
    ("CosineDecay", {"decay_steps": 70, "alpha": 0.1}, lambda s: R * (0.1 + 0.9 * wave(min(s, 70) / 70))),
    (
        "CosineDecay",
        {"decay_steps": 70, "warmup_target": 0.5, "warmup_steps": 30},
        lambda s: R + (0.5 - R) * s / 30 if s < 30 else 0.5 * wave(min(s - 30, 70) / 70),
    ),
    (
        "PiecewiseConstantDecay",
        {"boundaries": [10, 50], "values": [0.1, 0.4, 0.02]},
        lambda s: 0.1 if s <= 10 else 0.4 if s <= 50 else 0.02,
    ),
]


@pytest.mark.parametrize(("name", "params", "formula"), SCHEDULES)
def test_the_native_rate_is_upstreams_whatever_the_budget(name, params, formula):
    for start, duration, least in ((0, 1, 0), (25, 3, 0.001)):
        converted = native_schedule(R, name, params, start, duration, least)
        assert converted.notes == []
        for budget in ({"steps": 40}, {"steps": 500_000}, {"minutes": 1}):
            schedule = Schedule(Train(**converted.settings, **budget), 7)
            steps = [step for step in (*range(450), 5000, 499_999) if step < (schedule.steps or 10**6)]
            expected = [max(formula(max(step - start, 0) // duration), least) for step in steps]
            rates = [schedule.rate(step, step / 10**4) for step in steps]
            np.testing.assert_allclose(rates, expected, rtol=1e-9, atol=1e-15)


def test_without_a_decay_type_the_rate_is_constant():
    schedule = Schedule(Train(**native_schedule(R, None, {}, 5, 2, 0.9).settings, steps=50), 7)
    assert {schedule.rate(step, 0) for step in range(50)} == {R}


def test_the_transformers_factor_of_two_is_a_usual_peak():
    peak = native_schedule(2.0, "NoamDecay", {"model_dim": 512, "warmup_steps": 8000}).settings["learning_rate"]
    adam = Train(**native_optimizer("LazyAdam", {}, peak).settings).optimizer
    assert adam.lowest_sane_rate(0) < peak < adam.highest_sane_rate


@pytest.mark.parametrize(
    ("name", "params", "kind", "keys"),
    [
        ("SGD", {}, "sgd", {"momentum": 0, "nesterov": False}),
        ("MomentumOptimizer", {"momentum": 0.8, "use_nesterov": True}, "sgd", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {}, "adam", {"betas": (0.9, 0.999), "epsilon": 1e-7}),
        ("LazyAdamOptimizer", {"beta1": 0.8, "beta2": 0.998}, "adam", {"betas": (0.8, 0.998), "epsilon": 1e-8}),
        ("AdamW", {"weight_decay": 0.001, "epsilon": "1e-9"}, "adamw", {"epsilon": 1e-9}),
        ("Adamax", {"beta_1": 0.5}, "adamax", {"betas": (0.5, 0.999)}),
        ("Nadam", {}, "nadam", {"epsilon": 1e-7}),
        ("RMSprop", {"centered": True}, "rmsprop", {"rho": 0.9, "momentum": 0, "centered": True}),
        ("RMSPropOptimizer", {"decay": 0.7}, "rmsprop", {"rho": 0.7, "epsilon": 1e-10}),
        ("Adagrad", {}, "adagrad", {"initial_sum": 0.1}),
        ("Adadelta", {}, "adadelta", {"rho": 0.95}),
    ],
)
def test_optimizers_take_upstreams_defaults(name, params, kind, keys):
    converted = native_optimizer(name, params, 0.01)
    train = Train(**converted.settings)
    assert train.optimizer.kind == kind and dict(train.optimizer).items() >= keys.items()
    assert (train.clip_norm, train.weight_decay) == (0, pytest.approx(0.1 * (name == "AdamW")))
    assert len(converted.notes) == ("Lazy" in name or name == "AdamW")


def test_each_kind_of_clipping_is_converted():
    def clipping(**params):
        train = Train(**native_optimizer("SGD", params, 0.1).settings)
        return train.clip_norm, train.clip_each, train.clip_value

    assert clipping(clipnorm=2) == (2, True, None)
    assert clipping(global_clipnorm=2, clipvalue=0.5) == (2, False, 0.5)


@pytest.mark.parametrize(
    ("call", "code", "at"),
    [
        (lambda: native_optimizer("Ftrl", {}, 1), "not-supported", ("optimizer",)),
        (lambda: native_optimizer("SGD", {"beta_1": 0.8}, 1), "unknown-key", ("optimizer_params", "beta_1")),
        (lambda: native_optimizer("Adam", {"beta1": 1.5}, 1), "invalid-value", ("optimizer_params", "beta1")),
        (lambda: native_optimizer("AdamW", {}, 1), "missing-key", ("optimizer_params",)),
        (lambda: native_schedule(1, "Noam", {}), "not-supported", ("decay_type",)),
        (lambda: native_schedule(1, "NoamDecay", {"model_dim": 8}), "missing-key", ("decay_params",)),
        (
            lambda: native_schedule(1, "RsqrtDecay", {"warmup_steps": "x"}),
            "invalid-value",
            ("decay_params", "warmup_steps"),
        ),
        (lambda: native_schedule(0, "RsqrtDecay", {"warmup_steps": 1}), "invalid-value", ("learning_rate",)),
    ],
)
def test_a_fault_is_refused_at_its_key(call, code, at):
    with pytest.raises(RefusedError) as refused:
        call()
    assert [(finding.code, finding.at) for finding in refused.value.findings] == [(code, at)]
