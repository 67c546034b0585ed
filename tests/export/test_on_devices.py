"""Streaming and int8 exports give what `predict` gives, through the programs in Python, C++ and JavaScript."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright import export_model
from tests.export.models import EXAMPLES, run_program, untrained
from tests.inference.test_streams import PER_STEP, readings, table_model

pytest.importorskip("onnxruntime")


def as_numbers(lines):
    return np.array([line.split(",") for line in lines], float)


@pytest.fixture
def track(tmp_path):
    (frame := readings()[:25]).to_csv(tmp_path / "track.csv", index=False)
    return frame, tmp_path / "track.csv"


def test_rows_are_answered_one_at_a_time_across_their_gaps(tmp_path, track):
    model = table_model([{"conv": {"channels": 4, "kernel": 4}}, {"lstm": 4}], PER_STEP)
    export_model(model, "onnx", path := tmp_path / "model.onnx", streaming=True)
    np.testing.assert_allclose(
        as_numbers(run_program("stream", path, track[1])), model.predict([track[0]])[0].value, atol=1e-4
    )


def test_a_pooled_answer_is_that_of_the_rows_so_far(tmp_path, track):
    model = table_model([], {"type": "values", "columns": ["id"], "per": "sequence", "pooling": "attention"})
    export_model(model, "onnx", path := tmp_path / "model.onnx", streaming=True)
    expected = [each.value for each in model.predict([track[0][:rows] for rows in range(1, 26)])]
    np.testing.assert_allclose(as_numbers(run_program("stream", path, track[1])), expected, atol=1e-4)


def test_a_model_that_needs_its_whole_input_is_refused_by_its_layer(trained, tmp_path):
    with pytest.raises(seqwright.RefusedError, match=r"`x\.2\.gru` needs the whole input"):
        export_model(seqwright.load(trained("audio", "transcript")), "onnx", tmp_path / "model.onnx", streaming=True)
    assert not list(tmp_path.iterdir())


def test_the_cpp_program_transcribes_a_pipe(toy, tmp_path):
    if not (os.environ.get("ONNXRUNTIME_ROOT") and shutil.which("c++")):
        pytest.skip("needs `c++`, and ONNX Runtime with nlohmann_json in ONNXRUNTIME_ROOT")
    root, program = Path(os.environ["ONNXRUNTIME_ROOT"]), tmp_path / "transcribe"
    flags = [
        f"-I{root}/include",
        f"-I{root}/include/onnxruntime/core/session",
        f"-L{root}/lib",
        f"-Wl,-rpath,{root}/lib",
    ]
    subprocess.run(
        ["c++", "-std=c++17", EXAMPLES / "cpp/transcribe.cpp", "-o", program, *flags, "-lonnxruntime"], check=True
    )
    config = toy.config("audio", "transcript", tmp_path)
    config["inputs"]["x"]["layers"] = []
    export_model(model := untrained(config), "onnx", tmp_path / "model.onnx", streaming=True)
    samples = np.concatenate([soundfile.read(each, dtype="int16")[0] for each in toy.examples["test"]["audio"][:6]])
    for own in (samples, samples[:8000]):  # the latter ends with an empty piece
        printed = subprocess.run(
            [program, tmp_path / "model.onnx"], input=own.tobytes(), capture_output=True, check=True
        )
        assert printed.stdout.decode().splitlines()[-1] == model.predict([own])[0].value


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    input = {
        "type": "series",
        "columns": ["a", "b"],
        "categorical": ["sky"],
        "missing": "previous",
        "layers": [{"lstm": 128}],
    }
    model = untrained(
        {"data": {"train": readings(), "group_by": "id"}, "inputs": {"x": input}, "output": PER_STEP}, noise=0.05
    )
    export_model(model, "onnx", path := tmp_path_factory.mktemp("int8") / "model.onnx", quantization="int8")
    return model, path


def test_int8_is_under_half_the_size_and_changes_little(quantized, track):
    model, path = quantized
    assert path.stat().st_size < 2 * sum(weight.numel() for weight in model.network.parameters())
    np.testing.assert_allclose(
        as_numbers(run_program("values", path, track[1])[1:]), model.predict([track[0]])[0].value, atol=0.02
    )


def test_weights_that_int8_would_ruin_are_refused(tmp_path):
    model = table_model([{"linear": 64}, {"linear": 64}], PER_STEP)
    first, second = (layer.function for layer in model.network.branches[0].layers)
    first.weight.data[0], first.bias.data[0], second.weight.data[:, 0] = (
        0,
        0,
        1000,
    )  # idle, but it sets each row's scale
    with pytest.raises(seqwright.RefusedError, match="with int8 weights"):
        export_model(model, "onnx", tmp_path / "model.onnx", quantization="int8")


def test_the_javascript_program_predicts_for_a_table(quantized, track):
    if not (shutil.which("node") and (EXAMPLES / "javascript/node_modules").is_dir()):
        pytest.skip("needs `node`, and `npm install` in examples/javascript")
    model, path = quantized
    printed = subprocess.run(
        ["node", EXAMPLES / "javascript/predict.mjs", path, track[1]], capture_output=True, text=True, check=True
    )
    np.testing.assert_allclose(as_numbers(printed.stdout.splitlines()), model.predict([track[0]])[0].value, atol=0.02)
