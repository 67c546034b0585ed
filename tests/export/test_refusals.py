"""An export that cannot be trusted is refused by its cause, before training if the config asks for it."""

import json
from unittest import mock

import pytest
import torch
from torch import nn

import seqwright
from seqwright.export import Export, export_model
from seqwright.export.destination import Destination
from seqwright.findings import RefusedError, extras
from tests.export.models import untrained
from tests.toys import write_tracks

pytest.importorskip("onnxruntime")

CONFIG = """\
data: {train: train.csv, group_by: id}
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - module: net.py:Net
output: {type: values, columns: [y], per: step}
export: {to: onnx}
"""
MODULE = """\
import torch

class Net(torch.nn.Module):
    def forward(self, values, lengths):
        return {}
"""


class Drifting(nn.Module):
    """Its export is right up to a hundred steps. To be blamed it is exported twice, which torch's LSTM must survive."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 2, batch_first=True)

    def forward(self, values, lengths):
        values, steps = self.lstm(values)[0], torch.arange(values.shape[1])[:, None]
        return values + (steps > 100) if torch.compiler.is_exporting() else values


@pytest.fixture
def project(here):
    write_tracks(here / "train.csv")
    (here / "run.yaml").write_text(CONFIG)
    (here / "net.py").write_text(MODULE.format("values"))
    return here


def errors(*overrides):
    return [each for each in seqwright.check("run.yaml", overrides=overrides).findings if each.severity == "error"]


def test_check_rehearses_once_and_again_when_a_module_changes(project, capfd):
    with mock.patch.object(Export, "write", autospec=True) as write:
        assert errors() == errors("train.epochs=3", "export.when=best") == []
        assert write.call_count == 1
    (project / "net.py").write_text(MODULE.format("values if values.isfinite().all() else -values"))
    [error] = errors()
    assert (error.code, error.file, error.line) == ("not-exportable", "run.yaml", 7) and "`Net`" in error.message
    assert capfd.readouterr() == ("", "") and not (project / "runs").exists()


def test_a_difference_on_long_inputs_alone_is_found_and_leaves_the_earlier_export(project):
    inputs = {"track": {"type": "series", "columns": ["a", "b"], "layers": ["identity", Drifting]}}
    output = {"type": "values", "columns": ["y"]}
    model = untrained({"data": {"train": "train.csv", "group_by": "id"}, "inputs": inputs, "output": output})
    earlier = b"\x08\n\x12\tseqwright, as an export starts"
    (project / "model.onnx").write_bytes(earlier)
    model.network.train()
    before, random = set(project.iterdir()), torch.get_rng_state()
    with pytest.raises(RefusedError, match=r"export-differs.*`Drifting`, layer 1 of `track`"):
        export_model(model, "onnx", project / "model.onnx")
    assert set(project.iterdir()) == before and (project / "model.onnx").read_bytes() == earlier
    assert model.network.training and torch.equal(torch.get_rng_state(), random)


def test_a_missing_extra_is_named_at_the_setting(project, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "onnxscript" else name)
    [error] = errors()
    assert (error.code, error.line) == ("missing-package", 9) and 'pip install "onnx>=' in error.help


def test_other_settings_that_cannot_work(project):
    assert [each.code for each in errors("export.to=ctranslate2", "export.streaming=true")] == ["invalid-value"]
    [error] = errors("inputs.track.columns=[a]", "inputs.track_lengths={type: series, columns: [b], join: track}")
    assert error.code == "not-exportable" and "two tensors named `track_lengths`" in error.message
    (project / "runs/run/export.onnx").mkdir(parents=True)
    assert [each.code for each in errors()] == ["unwritable-path"]


@pytest.mark.parametrize(
    ("existing", "content", "is_folder"),
    [
        ("there/data.csv", "1,2", True),
        ("there/export.json", json.dumps({"files": ["export.json"]}), True),
        ("there/export.json", "[", True),
        ("there/data.csv", "1,2", False),
        ("there", "1,2", True),
        ("there", "1,2", False),
    ],
)
def test_nothing_but_an_export_is_replaced(here, existing, content, is_folder):
    (here / existing).parent.mkdir(exist_ok=True)
    (here / existing).write_text(content)
    with pytest.raises(RefusedError, match="unwritable-path"), Destination(here / "there", is_folder).staged():
        pass
    assert (here / existing).read_text() == content
