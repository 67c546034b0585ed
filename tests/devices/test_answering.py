"""Searches, streams and the server give on a GPU what they give on the CPU."""

import json
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import torch

import seqwright
from tests.devices.comparing import assert_alike, on_cpu
from tests.export.models import untrained
from tests.inference.test_streams import examples_of, fed, pieces, streaming
from tests.toys import write_lines

SHORT = {"length_ratio": 0, "length_allowance": 4}


def saved(toy, input_type, output_type, **output):
    config = toy.config(input_type, output_type, "run")
    config["output"] |= output
    untrained(config).save("model.safetensors")
    return "model.safetensors"


@pytest.mark.parametrize(
    "search",
    [
        {"details": True, "coverage_penalty": 0.1, "no_repeat_ngram": 2, "prefix": "one", "replace_unknown": True},
        pytest.param({"sampling": {"top_k": 3}}, marks=pytest.mark.mps),
        {"glossary": "terms.tsv"},
    ],
    ids=["beam", "sampling", "glossary"],
)
@pytest.mark.parametrize(
    "decoder", [{"depth": 1, "heads": 2}, {"type": "lstm", "size": 8}], ids=["transformer", "lstm"]
)
def test_a_search_over_a_decoder(toy, here, device, search, decoder):
    write_lines(Path("terms.tsv"), ["a\tfour three"])
    model = seqwright.load(saved(toy, "text", "text", decoder=decoder, search=SHORT | search)).to(device)
    examples, texts = ["a b c", "d a", "b"], ["one two", "three", "four"]
    assert_alike(model.predict(examples, n_best=2), on_cpu(model).predict(examples, n_best=2))
    assert_alike(model.score(examples, texts), on_cpu(model).score(examples, texts))


@pytest.mark.parametrize(
    ("output_type", "output"), [("classes", {}), ("transcript", {"criterion": "asg"}), ("text", {"search": SHORT})]
)
def test_an_ensemble(toy, here, device, output_type, output):
    path, examples = saved(toy, "series", output_type, **output), toy.examples["test"]["series"][:3]
    gpu, cpu = (seqwright.load(path, ensemble=[path]).to(name) for name in (device, "cpu"))
    assert_alike(gpu.predict(examples), cpu.predict(examples))


@pytest.mark.parametrize(("input_type", "output_type"), [("audio", "transcript"), ("series", "classes")])
def test_a_stream(toy, tmp_path, device, input_type, output_type):
    model, example = streaming(toy, tmp_path, input_type, output_type).to(device), examples_of(toy, input_type)[0]
    assert_alike([fed(model, pieces(example, 0, len(example) // 2))[1]], on_cpu(model).predict([example]))


def test_aligning_and_the_commands(toy, here, device, cli):
    path, recording = saved(toy, "audio", "transcript"), toy.examples["test"]["audio"][0]
    gpu, cpu = (seqwright.load(path).to(name).align(recording, "one two") for name in (device, "cpu"))
    assert [(each.start, each.end) for each in gpu.words] == [(each.start, each.end) for each in cpu.words]
    assert cli("predict", path, recording)[:2] == (0, seqwright.load(path).predict([recording])[0].value + "\n")
    assert cli("evaluate", path, "--report", "page.html")[0] == 0


def test_the_server(toy, here, device, monkeypatch):
    pytest.importorskip("fastapi")
    from seqwright.serving.batching import Batcher
    from seqwright.serving.limits import Limits
    from seqwright.serving.predict_route import predict
    from seqwright.serving.service import Service

    def run_on_the_device(batcher, jobs, run=Batcher._run):
        """A fake GPU is known only to the threads that enter it."""
        with ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode)
            return run(batcher, jobs)

    modes = torch.overrides._get_current_function_mode_stack()
    monkeypatch.setattr(Batcher, "_run", run_on_the_device)
    model = seqwright.load(saved(toy, "text", "text", search=SHORT)).to(device)
    with closing(Service({"run": model}, Limits())) as service:
        [answer] = json.loads(predict(service, b'{"examples": ["a b"]}').body)["predictions"]
    assert answer["value"] == on_cpu(model).predict(["a b"])[0].value
