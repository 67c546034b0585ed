"""Exported equals live. Each export verifies itself at other sizes; the programs in `examples` then go from raw
input to the final answer. Exports are slow, so each case also covers other features than its neighbours."""

import re

import numpy as np
import pandas as pd
import pytest

from seqwright import export_model, load
from tests.export.models import EXAMPLES, run_program, untrained

onnxruntime = pytest.importorskip("onnxruntime")

GREEDY = {"beam": 1, "length_allowance": 6, "length_ratio": 0.5}
SMALL = {"size": 8, "depth": 1, "heads": 2}
CEPSTRA = {"type": "mfcc", "filters": 8, "coefficients": 4, "deltas": 1, "normalize": "bands", "context": [3, 1]}
SUBWORDS = {"tokenizer": {"type": "sentencepiece", "size": 20}, "embedding": 8}

# The settings of the input, and of the output. Text to text, and series to classes, have tests of their own.
CASES = {
    ("audio", "values"): ({"features": CEPSTRA}, {}),
    ("audio", "classes"): ({"features": {"type": "raw", "normalize": "utterance"}}, {}),
    ("audio", "transcript"): ({"features": {"filters": 12}}, {"criterion": "asg", "tokenizer": {"type": "lexicon"}}),
    ("audio", "text"): (
        {"features": {"type": "pow"}},
        {"tokenizer": "characters", "decoder": SMALL | {"sinusoids": False, "relative_distance": 2}},
    ),
    ("text", "values"): (SUBWORDS | {"layers": [{"lstm": {"size": 4, "bidirectional": True}}]}, {"pooling": "last"}),
    ("text", "classes"): ({"tokenizer": "characters", "embedding": 8}, {}),
    ("text", "transcript"): ({"tokenizer": "space", "embedding": 8, "end_token": True}, {}),
    ("series", "values"): ({"layers": [{"lstm": {"size": 4, "cell_activation": "softplus"}}]}, {}),
    ("series", "transcript"): ({"scaling": "min_max"}, {}),
    ("series", "text"): (
        {"layers": [{"lstm": 6}]},
        {"tokenizer": SUBWORDS["tokenizer"], "decoder": {"type": "lstm", "size": 8, "depth": 1, "bridge": "dense"}},
    ),
}


def configured(toy, folder, input_type, output_type):
    config, (input, output) = toy.config(input_type, output_type, folder), CASES[input_type, output_type]
    config["inputs"]["x"] = {"type": input_type, "layers": [], **input}
    config["output"] |= output | ({"search": GREEDY | {"min_length": 3}} if output_type == "text" else {})
    return config


def as_argument(example, path):
    if isinstance(example, np.ndarray):
        example = pd.DataFrame(example, columns=list("pqrs"))
    if not isinstance(example, pd.DataFrame):
        return example
    example.to_csv(path, index=False)
    return path


def assert_program_predicts(model, export, examples):
    """`examples` are lists, of one part for each input."""
    kind, names = model.spec.architecture.output.kind, list(model.spec.architecture.inputs)
    predictions = model.predict([dict(zip(names, parts, strict=True)) for parts in examples])
    for parts, prediction in zip(examples, predictions, strict=True):
        arguments = [as_argument(part, export.parent / f"{index}.csv") for index, part in enumerate(parts)]
        lines = run_program(kind, export, *arguments)
        if kind == "values":
            assert lines[0].split(",") == model.spec.architecture.output.columns
            rows = np.array([line.split(",") for line in lines[1:]], float)
            np.testing.assert_allclose(rows, np.atleast_2d(prediction.value), rtol=1e-4, atol=1e-4)
        elif isinstance(prediction.value, str):
            assert lines == [prediction.value]
        else:
            assert lines == [",".join(step) for step in prediction.value]
    assert any(len(each.value) for each in predictions)


@pytest.mark.parametrize(("input_type", "output_type"), CASES)
def test_each_pairing_gives_what_predict_gives(toy, tmp_path, capfd, input_type, output_type):
    model = untrained(configured(toy, tmp_path, input_type, output_type))
    capfd.readouterr()
    export_model(model, "onnx", tmp_path / "exported")
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["exported"]
    assert_program_predicts(model, tmp_path / "exported", [[each] for each in toy.examples["test"][input_type][:4]])


def test_two_sources_with_one_encoder_and_any_names(toy, tmp_path):
    config, names = toy.config("text", "text", tmp_path), ["source/première 1", "embedding"]
    for split in ("train", "dev", "test"):
        files = config["data"][split]
        files |= {names[0]: files.pop("x"), names[1]: toy.path(split, "transcript-out")}
    config["inputs"] = {
        names[0]: {"type": "text", **SUBWORDS, "start_token": True, "layers": [{"linear": 8}]},
        names[1]: {"type": "text", "tokenizer": "space", "embedding": 6, "share_layers_with": names[0]},
    }
    config["output"] |= {"decoder": SMALL, "search": GREEDY | {"min_length": 3}}
    export_model(model := untrained(config), "onnx", folder := tmp_path / "exported")
    assert_program_predicts(model, folder, [["a b", "one two three four one"], ["d c b a d", "four"]])
    files = ["decoder.onnx", "encoder.onnx", "export.json", "input-1.sentencepiece.model"]
    assert sorted(path.name for path in folder.iterdir()) == files


SPELLING = {"size": 3, "embedding": 2, "longest_word": 4}
RECURRENT = {"type": "gru", "size": 6, "depth": 1, "residual": True}


@pytest.mark.parametrize(
    ("layers", "merge", "decoder"),
    [
        ([], "time", {"attention": "monotonic", "depth": 2, "attention_after": "first"}),
        ([], "sum", {"attention": "additive", "attention_activation": "none"}),
        ([{"gru": 6}], {"by": "concat", "states": "sum"}, {"attention": "none", "bridge": "copy"}),
    ],
)
def test_merged_sources_and_each_attention_of_a_recurrent_decoder(toy, tmp_path, layers, merge, decoder):
    config = toy.config("text", "text", tmp_path)
    for split in ("train", "dev", "test"):
        config["data"][split]["y"] = toy.path(split, "transcript-out")
    config["inputs"] = {name: {"type": "text", "tokenizer": "space", "embedding": 6, "layers": layers} for name in "xy"}
    config["output"] |= {"merge": merge, "decoder": RECURRENT | decoder, "search": GREEDY | {"min_length": 3}}
    export_model(model := untrained(config), "onnx", folder := tmp_path / "exported")
    assert_program_predicts(model, folder, [["a b", "one two three four one"], ["d c b a d", "four"]])


def test_a_crf_over_words_that_are_spelled_in_each_way(toy, tmp_path):
    config = toy.config("text", "transcript", tmp_path)
    for split in ("train", "dev", "test"):
        words, tags = toy.path(split, "transcript-out"), toy.path(split, "text-in")
        config["data"][split] = dict.fromkeys(("conv", "lstm", "gru"), words) | {"output": tags}
    config["inputs"] = {
        "conv": {"type": "text", "embedding": 4, "spelling": SPELLING | {"stride": 2}, "layers": []},
        "lstm": {"type": "text", "spelling": SPELLING | {"by": "lstm", "alone": True}, "join": "conv"},
        "gru": {"type": "text", "spelling": SPELLING | {"by": "gru", "alone": True}, "join": "conv"},
    }
    config["output"] = {"type": "classes", "per": "step", "crf": True}
    export_model(model := untrained(config, noise=1), "onnx", path := tmp_path / "model.onnx")
    assert_program_predicts(model, path, [[text] * 3 for text in ("two", "one three thirty-two x four four one two")])


def test_an_export_names_the_settings_that_it_goes_without(translator, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("seqwright.export.onnx.write", lambda *_: None)
    caplog.set_level("INFO", "seqwright")
    for number, (setting, named) in enumerate(
        [("glossary={dog: Hund}", "`search.glossary`"), ("beam=2", "`search.keep_markup`"), ("keep_markup=false", None)]
    ):
        caplog.clear()
        export_model(load(translator, overrides=[f"output.search.{setting}"]), "onnx", tmp_path / str(number))
        assert named in caplog.text if named else not caplog.text


def weather(rows, seed=0):
    """With gaps in its first row, and in runs."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal([1000, 10, 0, 5], 3, (rows, 4)).round(2), columns=["p", "t", "u", "v"])
    frame = frame.mask((random.random((rows, 4)) < 0.25) | (np.arange(rows) == 0)[:, None])
    sky = random.choice(["clear", "rain", "snow"], rows)
    return frame.assign(id=np.arange(rows) // 10, sky=sky, wet=(sky != "clear") * 1, cold=(sky == "snow") * 1)


def test_joined_series_with_categories_and_each_way_to_fill_gaps(tmp_path):
    inputs = {
        name: {"type": "series", "columns": [name], "missing": missing, **({"join": "p"} if name != "p" else {})}
        for name, missing in {"p": "previous", "t": "mask", "u": "zero"}.items()
    }
    inputs["p"]["layers"], inputs["t"]["categorical"] = [], ["sky"]
    output = {"type": "classes", "columns": ["wet", "cold"], "per": "step"}
    model = untrained({"data": {"train": weather(200), "group_by": "id"}, "inputs": inputs, "output": output})
    export_model(model, "onnx", path := tmp_path / "model.onnx")
    frames = [weather(rows, seed=rows).assign(id=0) for rows in (9, 30)]
    assert_program_predicts(model, path, [[frame] * 3 for frame in frames])

    # One batch, whose padding holds nonsense.
    session, feed = onnxruntime.InferenceSession(path), {}
    for name in inputs:
        columns = [np.c_[each[name], *(each.sky == sky for sky in ("clear", "rain", "snow"))] for each in frames]
        padded = np.stack([np.pad(each, ((0, 30 - len(each)), (0, 0)), constant_values=np.inf) for each in columns])
        feed |= {name: padded[:, :, : 4 if name == "t" else 1].astype("f4"), f"{name}_lengths": np.array([9, 30])}
    probabilities, lengths = session.run(["output", "output_lengths"], feed)
    assert lengths.tolist() == [9, 30] and not probabilities[0, 9:].any()
    for found, each in zip(probabilities, model.predict([dict.fromkeys(inputs, each) for each in frames]), strict=True):
        np.testing.assert_allclose(found[: len(each.value), 0], each.probabilities["wet"], atol=1e-5)
    assert [each.shape for each in session.get_inputs()[2:4]] == [["batch", "t_steps", 4], ["batch"]]


def test_onnx_runtime_loads_an_export_without_a_warning(toy, tmp_path, capfd):
    config = configured(toy, tmp_path, "series", "values")
    config["inputs"]["x"]["layers"] = [{"inception": {"channels": 2, "depth": 1}}]
    export_model(untrained(config), "onnx", path := tmp_path / "model.onnx")
    onnxruntime.InferenceSession(path)
    assert "onnxruntime" not in capfd.readouterr().err


def test_a_forecast_from_a_window_through_a_module_of_that_one_length(tmp_path):
    layers = [{"module": {"import": "tests.layers.networks:Flattening", "steps": 24}}]
    inputs = {"past": {"type": "series", "columns": ["p", "t", "v"], "missing": "mean", "layers": layers}}
    output = {"type": "values", "columns": ["t", "p"], "horizon": 3}
    model = untrained({"data": {"train": weather(400), "window": 24}, "inputs": inputs, "output": output})
    export_model(model, "onnx", path := tmp_path / "model.onnx")
    assert_program_predicts(model, path, [[weather(24, seed=1)], [weather(50, seed=2)]])
    assert b".py" not in path.read_bytes()  # the exporter's notes hold source code, and paths of this machine


def test_the_deep_network_on_raw_audio(shared, toy, tmp_path):
    config = toy.config("audio", "transcript", tmp_path)
    config["inputs"]["x"] = {"type": "audio", "features": "raw", "layers": shared / "cases/a5-works.arch"}
    export_model(model := untrained(config, noise=0.003), "onnx", path := tmp_path / "model.onnx")
    assert_program_predicts(model, path, [[toy.examples["test"]["audio"][0]]])


def test_the_programs_import_neither_torch_nor_seqwright():
    programs = [path.read_text(encoding="utf-8") for path in EXAMPLES.glob("python/*.py")]
    assert len(programs) == 8 and not any(re.search("torch|seqwright", code) for code in programs)
