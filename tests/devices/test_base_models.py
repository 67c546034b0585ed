"""Each way in which a base model meets an output learns on a GPU, and answers there as on the CPU."""

import numpy as np
import pytest

from tests.devices.comparing import after_a_step, assert_alike, on_cpu
from tests.devices.test_host_reads import EVERY_STEP, reads_in_a_step
from tests.outputs import test_forecast_blend as forecasts
from tests.pretrained.conftest import base, config_of  # noqa: F401
from tests.pretrained.runs import CASES, examples

pytest.importorskip("transformers")


@pytest.fixture
def config(config_of, case):  # noqa: F811
    """Save the base model before any fake GPU is there."""
    return config_of(case)


@pytest.mark.parametrize("case", CASES)
def test_a_base_model(config, toy, device, case):
    config["train"]["device"] = device
    model, given = after_a_step(config), examples(case, toy, 2)
    assert_alike(model.predict(given), on_cpu(model).predict(given))


def test_a_forecast_from_a_base_model(base, here, device):  # noqa: F811
    series = {"base_model": {"name": base("chronos-2"), "learn": "all"}, "known_ahead": ["promo"]}
    table = forecasts.sales(stores=2)
    config = forecasts.config(table, {"window": 12}, series)
    del config["output"]["own_past"]
    config["train"]["device"] = device
    model = after_a_step(config)
    table.loc[forecasts.last(table), "y"] = np.nan
    assert_alike(model.predict_file(table), on_cpu(model).predict_file(table))


@pytest.mark.parametrize("case", ["speech with its head", "tagger", "t5"])
def test_the_reads_of_a_step_do_not_grow_with_the_batch(config):
    assert len(reads := reads_in_a_step(config)) <= EVERY_STEP + 3, reads  # transformers looks at its masks
