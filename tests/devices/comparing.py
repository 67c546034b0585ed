"""A model on a GPU is held to a copy of itself on the CPU."""

import numpy as np
import pytest

from seqwright.inference import Model
from seqwright.model import Network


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
