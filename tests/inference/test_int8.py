"""In int8 a model answers nearly as in float32, alike at every door and in any batch."""

import json

import numpy as np
import pytest

import seqwright
from tests.toys import write_lines


@pytest.mark.parametrize(
    ("input_type", "output_type"), [("text", "text"), ("audio", "transcript"), ("series", "values")]
)
def test_a_model_scores_as_in_float32_and_saves_the_same_file(trained, here, input_type, output_type):
    models = [seqwright.load(trained(input_type, output_type), precision=each) for each in ("float32", "int8")]
    exact, rounded = (model.evaluate().metrics["loss"] for model in models)
    assert rounded == pytest.approx(exact, rel=0.05, abs=0.01)
    for model in models:
        model.save(f"{model.precision}.safetensors")
    assert seqwright.load("int8.safetensors").evaluate().metrics["loss"] == exact


def test_every_door_and_any_batch_give_one_translation(translator, cli, here, monkeypatch):
    from seqwright.serving.server import Server
    from tests.serving.running import serving

    texts = (translator / "test.en").read_text(encoding="utf-8").splitlines()[:12]
    model = seqwright.load(translator, precision="int8")
    found, exact = model.predict(texts), seqwright.load(translator).predict(texts)
    assert 1e-3 < np.median([abs(a.score / b.score - 1) for a, b in zip(found, exact, strict=True)]) < 0.1
    expected = [(each.value, pytest.approx(each.score, rel=1e-3, abs=1e-4)) for each in found]
    assert [(each.value, each.score) for text in texts for each in model.predict([text])] == expected

    sources, targets = write_lines(here / "s", texts), write_lines(here / "t", [each.value for each in found])
    lines = cli("predict", translator, sources, "--json", "--precision", "int8", "--device", "cpu")[1].splitlines()
    assert [(each["value"], each["score"]) for each in map(json.loads, lines)] == expected
    scores = cli("evaluate", translator, f"en={sources}", f"output={targets}", "--json", "--precision", "int8")[1]
    assert json.loads(scores)["metrics"] == model.evaluate({"en": sources, "output": targets}).metrics

    loaded, construct = {}, Server.__init__
    with monkeypatch.context() as patch:
        patch.setattr(
            Server, "__init__", lambda own, given, *rest: loaded.update(given) or construct(own, given, *rest)
        )
        patch.setattr(Server, "run", lambda *_: None)
        patch.setattr("gc.freeze", lambda: None)
        assert cli("serve", translator, "--port", 0, "--precision", "int8")[0] == 0
    with serving(loaded) as client:
        served = client.post("/v1/predict", json={"examples": texts}).json()["predictions"]
    assert [(each["value"], each["score"]) for each in served] == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--device", "gpu"], "`cuda:N` or `mps`"),
        (["--device", "cuda:99"], "finds no device"),
        (["--device", "cuda", "--precision", "int8"], "is for the CPU"),
    ],
)
def test_a_device_that_cannot_be_had_is_a_wrong_call(flags, expected, cli, here):
    status, _, errors = cli("predict", "run", "texts.txt", *flags)
    assert status == 2 and expected in errors


def test_python_refuses_another_precision_and_int8_on_a_gpu(trained):
    with pytest.raises(ValueError, match="`float32` or `int8`"):
        seqwright.load(trained("text", "classes"), precision="float16")
    with pytest.raises(ValueError, match="only on the CPU"):
        seqwright.load(trained("text", "classes"), precision="int8").to("cuda")
