"""These functions put a model on a GPU quickly, and hold it to a copy of itself on the CPU."""

from unittest import mock

import numpy as np
import pytest

import seqwright
from seqwright.inference import Model
from seqwright.model import Network
from seqwright.training.feature_cache import with_cached_features
from seqwright.training.learner import Learner


def plan_of(config, *overrides):
    with mock.patch.multiple("seqwright.checks.stages", dry_run_training=mock.DEFAULT, check_budget=mock.DEFAULT):
        report = seqwright.check(config, overrides=overrides)
    assert report.ok, report.findings
    return report.plan


def after_a_step(config, *overrides):
    spec = (plan := plan_of(config, *overrides)).spec
    # Before it is on a GPU, where transformers would go and fetch kernels from the Hub.
    assert not any(getattr(each, "use_kernels", False) for each in Network(spec.architecture, spec.states).modules())
    learner = Learner(plan := with_cached_features(plan))
    assert learner.update(plan.updates(0)[0], 0, 1e-4).gradient_norm > 0
    return Model(plan.spec, learner.network)


def on_cpu(model):
    assert model.network.device.type != "cpu"
    network = Network(model.spec.architecture, model.spec.states)
    network.load_weights(model.network.weights())
    return Model(model.spec, network)


def assert_alike(found, expected):
    for one, other in zip(found, expected, strict=True):
        if isinstance(one.value, np.ndarray):
            np.testing.assert_allclose(one.value, other.value, rtol=1e-3, atol=1e-3)
        else:
            assert (one.value, one.score) == (other.value, pytest.approx(other.score, rel=1e-3, abs=5e-3))
