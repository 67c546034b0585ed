import pytest
import torch

import seqwright
from seqwright.export import ctranslate2 as exporter
from seqwright.export import export_model
from seqwright.findings import RefusedError
from tests.export.models import run_program, untrained
from tests.toys import SYMBOLS, WORDS, write_lines

pytest.importorskip("ctranslate2")

SMALL = {"size": 16, "depth": 2, "heads": 2}
RELATIVE = {"sinusoids": False, "relative_distance": 3}

# The settings of the input, of its encoder, of the output and of its decoder.
CASES = {
    "shared subwords": ({}, {}, {"share_embedding_with": ["x"], "tokenizer": {"size": 25}}, {}),
    "post norm, untied": (
        {"tokenizer": "characters", "end_token": True},
        {"norm": "post", "activation": "gelu"},
        {"tie_projection": False, "bias": False},
        {"norm": "post", "activation": "silu", "attention_bias": False},
    ),
    "relative": ({"tokenizer": "space", "start_token": True}, RELATIVE, {}, RELATIVE | {"activation": "tanh"}),
    "other widths": (
        {"tokenizer": "space", "embedding": 6},
        {"sinusoids": False},
        {"embedding": 10},
        {"size": 12, "heads": 3, "depth": 1},
    ),
}


def configured(toy, folder, input, encoder, output, decoder):
    config = toy.config("text", "text", folder)
    config["inputs"]["x"] = {"type": "text", "layers": ["dropout", {"transformer": SMALL | encoder}], **input}
    search = {"beam": 1, "min_length": 2, "length_allowance": 5}
    config["output"] |= {"decoder": SMALL | decoder, "search": search, **output}
    return config


def assert_translates_as_predict(model, folder, texts):
    expected = [each.value for each in model.predict(texts)]
    assert [run_program("translate", folder, text)[0] for text in texts] == expected and all(expected)


@pytest.mark.parametrize("case", CASES)
def test_greedy_translations_are_those_of_predict(toy, tmp_path, case):
    model = untrained(configured(toy, tmp_path, *CASES[case]))
    if len(fallback := model.spec.states["output"].vocabulary.fallback_ids) > 1:
        model.network.head.projection.bias.detach()[list(fallback)] = -100  # random bytes spell no text to compare
    export_model(model, "ctranslate2", tmp_path / "exported")
    assert_translates_as_predict(model, tmp_path / "exported", [*toy.examples["test"]["text"][:4], "a z b"])


def test_listed_vocabularies_with_both_marks(toy, tmp_path):
    source, target = (
        {"type": "vocabulary", "path": write_lines(tmp_path / name, ["<blank>", "<s>", "</s>", *tokens])}
        for name, tokens in (("source", SYMBOLS), ("target", WORDS))
    )
    input = {"tokenizer": source, "start_token": True, "end_token": True}
    model = untrained(configured(toy, tmp_path, input, {}, {"tokenizer": target}, {}))
    model.network.head.projection.bias.detach()[:2] = -100
    export_model(model, "ctranslate2", tmp_path / "exported")
    assert_translates_as_predict(model, tmp_path / "exported", ["a b c", "d z"])


@pytest.fixture(scope="module")
def wide(toy, tmp_path_factory):
    sizes = {"size": 64, "depth": 1, **RELATIVE}
    return untrained(configured(toy, tmp_path_factory.mktemp("run"), {}, sizes, {}, sizes), noise=0.02)


def test_int8_is_far_smaller_and_leaves_the_model_as_it_was(wide, tmp_path):
    before = {name: weight.clone() for name, weight in wide.network.weights().items()}
    for quantization in ("float32", "int8"):
        export_model(wide, "ctranslate2", tmp_path / quantization, quantization=quantization)
    assert (tmp_path / "int8/model.bin").stat().st_size < 0.4 * (tmp_path / "float32/model.bin").stat().st_size
    assert run_program("translate", tmp_path / "int8", "a b")[0]
    torch.testing.assert_close(wide.network.weights(), before, rtol=0, atol=0)


def test_a_wrong_conversion_is_caught_and_leaves_nothing(wide, tmp_path, monkeypatch):
    monkeypatch.setitem(exporter._ACTIVATIONS, "relu", "GELU")
    with pytest.raises(RefusedError, match="export-differs"):
        export_model(wide, "ctranslate2", tmp_path / "new" / "exported", quantization="int8")
    assert not list(tmp_path.iterdir())


def test_an_earlier_export_is_replaced_but_not_what_was_added_to_it(wide, toy, tmp_path, monkeypatch):
    export_model(wide, "ctranslate2", tmp_path)  # an empty folder
    (tmp_path / "notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    other = untrained(configured(toy, tmp_path, *CASES["relative"]))
    with monkeypatch.context() as patch, pytest.raises(RefusedError):
        patch.setitem(exporter._ACTIVATIONS, "relu", "GELU")
        export_model(other, "ctranslate2", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before

    export_model(other, "ctranslate2", tmp_path)
    assert before.keys() - {path.name for path in tmp_path.iterdir()} == {"input-1.sentencepiece.model"}
    assert_translates_as_predict(other, tmp_path, ["a b c"])


@pytest.mark.parametrize(
    ("pairing", "setting", "named"),
    [
        (("text", "classes"), "train.seed=0", "a `classes` output"),
        (("series", "text"), "train.seed=0", "an input of type `series`"),
        (("text", "text"), "inputs.x.layers=[transformer, relu]", "this `relu` layer"),
        (("text", "text"), "inputs.x.layers=[]", "an encoder without a `transformer`"),
        (("text", "text"), "inputs.x.layers=[transformer: {causal: true}]", "a causal encoder"),
        (("text", "text"), "inputs.x.layers=[transformer: {relative_distance: 4}]", "both sinusoids and relative"),
        (("text", "text"), "output.decoder={type: lstm}", "a decoder of type `lstm`"),
    ],
)
def test_check_names_what_it_cannot_run(toy, tmp_path, pairing, setting, named):
    report = seqwright.check(toy.config(*pairing, tmp_path) | {"export": {"to": "ctranslate2"}}, overrides=[setting])
    [error] = [each for each in report.findings if each.severity == "error"]
    assert error.code == "not-exportable" and named in error.message
