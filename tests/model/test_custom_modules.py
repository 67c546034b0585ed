"""A model with the user's own module: training it, saving it, and what loading it may import."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from ruamel.yaml import YAML

import seqwright
from seqwright import Config, RefusedError
from tests.layers import networks
from tests.toys import TRACKS_CONFIG, write_tracks

EXAMPLES = [np.random.default_rng(0).normal(size=(5, 2))]
CONV = "conv: {channels: 8, kernel: 3, padding: causal}"
SOURCE = """\
from pathlib import Path
from torch import nn
Path(__file__).with_name("imported").touch()

class Net(nn.Linear):
    def __init__(self, in_features, size):
        super().__init__(in_features, size)

    def forward(self, values, lengths):
        return super().forward(values).tanh()
"""


@pytest.fixture
def project(here):
    """A config and its module in a folder that is not the working directory."""
    folder = here / "project"
    folder.mkdir()
    write_tracks(folder / "train.csv")
    (folder / "mynet.py").write_text(SOURCE)
    (folder / "run.yaml").write_text(TRACKS_CONFIG.replace(CONV, "module: {import: mynet:Net, arguments: {size: 8}}"))
    return folder


def config_with(folder, *layers):
    config = YAML(typ="safe").load(TRACKS_CONFIG)
    config["data"]["train"] = write_tracks(folder / "train.csv")
    config["inputs"]["track"]["layers"] = list(layers)
    return config | {"run_dir": folder / "run"}


def forget_import(folder):
    (folder / "imported").unlink()
    for name in [name for name in sys.modules if name.startswith("mynet")]:
        del sys.modules[name]


def refusal_of(call, *arguments, **keys):
    with pytest.raises(RefusedError) as refused:
        call(*arguments, **keys)
    [finding] = refused.value.findings
    return finding


def assert_same_predictions(first, second):
    np.testing.assert_array_equal(first.predict(EXAMPLES)[0].value, second.predict(EXAMPLES)[0].value)


def test_loading_imports_only_when_trusted(project):
    model, run = seqwright.train(project / "run.yaml", quiet=True), project / "runs" / "run"
    assert model.spec.config["inputs"]["track"]["layers"][0]["module"]["rule"]["width"] == 8
    forget_import(project)
    finding = refusal_of(seqwright.load, run)
    assert (finding.code, "`mynet:Net`" in finding.message) == ("untrusted-code", True)
    assert not (project / "imported").exists()
    assert_same_predictions(seqwright.load(run, trust_code=True), model)
    assert (project / "imported").exists()

    (project / "mynet.py").rename(run / "mynet.py")
    assert_same_predictions(seqwright.load(run, trust_code=True), model)


def test_start_from_imports_nothing_that_the_model_alone_names(project, here):
    seqwright.train(project / "run.yaml", quiet=True)
    start = f"train.start_from={project / 'runs' / 'run'}"
    assert seqwright.check(project / "run.yaml", overrides=[start]).ok
    forget_import(project)
    report = seqwright.check(config_with(here, {"linear": 8}), overrides=[start])
    assert [finding.code for finding in report.findings if finding.severity == "error"] == ["checkpoint-mismatch"]
    assert not (project / "imported").exists()


def test_a_class_from_python_is_saved_by_its_import_path(here):
    model = seqwright.train(config_with(here, partial(networks.Packed, bidirectional=False)), quiet=True)
    assert "`tests.layers.networks:Packed`" in refusal_of(seqwright.load, here / "run").message
    assert_same_predictions(seqwright.load(here / "run", trust_code=True), model)
    assert_same_predictions(seqwright.load(here / "run", modules=[networks.Packed]), model)


def test_an_instance_trains_resumes_and_is_passed_again_to_load(here):
    class Local(networks.Packed):
        pass

    own = Local(2, bidirectional=False)
    first = own.lstm.weight_ih_l0.clone()
    config = config_with(here, {"residual": [own]})
    seqwright.train(Config.model_validate(config), quiet=True)
    model = seqwright.train(config, overrides=["train.epochs=3"], quiet=True)
    assert torch.equal(own.lstm.weight_ih_l0, first)

    assert "seqwright.load(path, modules=[Local(...)])" in refusal_of(seqwright.load, here / "run").help
    assert "parameters" in refusal_of(seqwright.load, here / "run", modules=[Local(2)]).message
    assert refusal_of(seqwright.load, here / "run", modules=[own, own]).code == "invalid-value"
    assert_same_predictions(seqwright.load(here / "run", modules=[Local(2, bidirectional=False)]), model)


def test_check_shows_the_line_of_a_fault_that_only_the_data_brings_out(project, cli):
    (project / "mynet.py").write_text(SOURCE.replace(".tanh()", ".tanh() + 0 * values[:, 20, :1, None]"))
    status, _, err = cli("check", project / "run.yaml")
    assert status == 1 and "error[module-failed]" in err and "mynet.py:10" in err and "Traceback" not in err
