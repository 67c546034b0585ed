"""The models of `tests/formats` cover every input, output and layer with weights, so a new one is tried here too."""

import json
import shutil
from pathlib import Path

import pytest

import seqwright
from seqwright.model.file import FORMAT_VERSION
from tests.devices.comparing import after_a_step
from tests.formats.make import predictions
from tests.formats.test_versions import FOLDERS, leaves
from tests.model.test_annotations import pairs  # noqa: F401

# Base models have tests of their own.
LATEST = [each for each in FOLDERS if each.parent.name == f"version-{FORMAT_VERSION}" and "base" not in each.name]


@pytest.mark.parametrize("folder", LATEST, ids=lambda folder: folder.name)
def test_a_model_answers_as_on_the_cpu_and_learns(here, device, folder):
    shutil.copytree(folder, here, dirs_exist_ok=True)
    model, file = (
        seqwright.load("model.safetensors", trust_code=True),
        json.loads(Path("expected.json").read_text())["file"],
    )
    expected = leaves(predictions(model, file))
    assert leaves(predictions(model.to(device), file)) == pytest.approx(expected, abs=0.02)
    assert after_a_step("run.yaml", f"train.device={device}", "run_dir=other").network.device.type == device


def test_weights_alignments_and_scheduled_sampling(pairs, device):  # noqa: F811
    overrides = f"train.device={device}", "output.scheduled_sampling={}", "output.decoder={depth: 1, heads: 2}"
    assert after_a_step(pairs, *overrides).network.device.type == device
