"""Every setting declares a role, and a change between two configs is told with it."""

from typing import Annotated

import pytest

from seqwright.config import Config
from seqwright.config.json_schema import json_schema
from seqwright.settings import Role, Settings, changed_keys


def config(layers, **output):
    inputs = {"x": {"type": "series", "layers": layers}}
    output = {"type": "values", "horizon": 2, **output}
    return Config.model_validate({"data": {"train": "rows.csv"}, "inputs": inputs, "output": output})


def test_every_setting_of_a_config_has_a_role():
    assert json_schema()["properties"]["run_dir"]["x-role"] == "bookkeeping"  # it asks each key for its role


def test_a_key_without_a_role_is_named():
    class Section(Settings):
        size: Annotated[int, Role.NETWORK] = 1
        rate: float = 0.1

    with pytest.raises(TypeError, match=r"Section\.rate has no role"):
        Section().values_with({Role.NETWORK})


def test_each_change_has_the_role_of_its_own_key():
    old = config([{"residual": [{"conv": 4}, "dropout"]}, "relu"])
    new = config([{"residual": [{"conv": {"channels": 4, "dilation": 2}}, {"dropout": 0.3}]}, "tanh"], season=7)
    inner = ("inputs", "x", "layers", 0, "residual", "layers")
    assert changed_keys(old.model_dump(mode="json"), new.model_dump(mode="json"), new) == {
        (*inner, 0, "conv", "dilation"): Role.NETWORK,
        (*inner, 1, "dropout", "rate"): Role.TRAINING,
        ("inputs", "x", "layers", 1, "relu"): Role.NETWORK,
        ("inputs", "x", "layers", 1, "tanh"): Role.NETWORK,
        ("output", "season"): Role.ENCODING,
    }
