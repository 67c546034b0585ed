"""What any format version wrote still opens, predicts the same, and trains on."""

import json
import re
import shutil
from pathlib import Path

import pytest

import seqwright
from seqwright.layers.containers import all_layers
from seqwright.model.file import FORMAT_VERSION, read_without_code
from tests.formats.make import CONFIGS, predictions
from tests.layers.cases import KINDS
from tests.training.runs import log

FOLDERS = sorted(Path(__file__).parent.glob("version-*/*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def _written(request, here):
    shutil.copytree(request.param, here, dirs_exist_ok=True)


def leaves(value):
    if isinstance(value, dict):
        return leaves(list(value.items()))
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list | tuple) else [value]


@pytest.mark.usefixtures("_written")
def test_a_model_predicts_what_it_did():
    expected = json.loads(Path("expected.json").read_text())
    found = predictions(seqwright.load("model.safetensors", trust_code=True), expected["file"])
    kept = [{key: each[key] for key in old} for each, old in zip(found, expected["predictions"], strict=True)]
    assert leaves(kept) == pytest.approx(leaves(expected["predictions"]), abs=1e-3)


@pytest.mark.usefixtures("_written")
def test_a_checkpoint_goes_on_without_a_flag_in_the_present_format(here):
    before = log("dev", ".")
    seqwright.train("run.yaml", overrides=["train.steps=41"], quiet=True)
    assert list(log("dev", ".")) == [*before, 41]
    assert log("dev", ".")[41]["loss"] == pytest.approx(before[40]["loss"], rel=0.1, abs=0.01)
    for name in ("model.safetensors", "checkpoint.safetensors"):
        assert read_without_code(Path(name)).format_version == FORMAT_VERSION
        assert not re.search(rb'"/\w+/', Path(name).read_bytes()) and here.name.encode() not in Path(name).read_bytes()


def test_the_present_version_covers_every_layer_that_may_have_weights():
    without_weights = {
        *("identity", "relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "swish", "tanh", "hard_tanh", "sigmoid"),
        *("glu", "log", "log_softmax", "dropout", "spec_augment", "pad", "transpose", "sinusoidal_positions"),
        *("max_pool", "mean_pool", "max_pool2d", "mean_pool2d", "stack_steps"),
    }
    covered = set()
    for name in CONFIGS:
        file = Path(__file__).with_name(f"version-{FORMAT_VERSION}") / name / "model.safetensors"
        for input in read_without_code(file).spec.architecture.inputs.values():
            covered |= {layer.kind for _, layer in all_layers(input.layers or (), ())}
    assert KINDS - without_weights - covered == set()
