"""Models that agree on their labels answer together."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.inference.data_loading import read_split
from tests.export.models import untrained
from tests.formats.make import predictions
from tests.toys import write_lines

FORMATS = Path(__file__).parents[1] / "formats" / "version-2"


def pair(name, here):
    """Return a small model, another with disturbed weights, their ensemble and their data."""
    first = seqwright.load(FORMATS / name)
    second, generator = copy.deepcopy(first), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in second.network.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=generator)
    second.save(here / "second.safetensors")
    data = FORMATS / name / json.loads((FORMATS / name / "expected.json").read_text())["file"]
    return first, second, seqwright.load(FORMATS / name, ensemble=["second.safetensors"]), data


@pytest.mark.parametrize("name", ["classes", "classes-joined", "values", "values-blend"])
def test_values_and_probabilities_are_the_means_of_the_members(name, here):
    *models, data = pair(name, here)

    def numbers(model):
        found = predictions(model, data)[0]
        by_name = found.get("probabilities") or found.get("quantiles")
        return np.array(list(by_name.values()) if by_name else found["value"])

    first, second, together = map(numbers, models)
    assert not np.allclose(first, second)
    np.testing.assert_allclose(together, (first + second) / 2, atol=1e-5)


def test_each_token_has_the_mean_of_the_members_probabilities(here):
    pair("text", here)
    paths, details = [FORMATS / "text", "second.safetensors"], ["output.search.details=true"]
    together = seqwright.load(paths[0], overrides=details, ensemble=paths[1:])
    [found] = together.predict(["a b"])
    scored = [seqwright.load(path, overrides=details).score(["a b"], [found.value])[0] for path in paths]
    means = np.exp([each.token_scores for each in scored]).mean(0)
    np.testing.assert_allclose(np.exp(found.token_scores), means, atol=1e-5)
    with pytest.raises(ValueError, match="no single model"):
        together.save("both.safetensors")
    with pytest.raises(ValueError, match="no single model"):
        seqwright.export_model(together, "onnx", "both.onnx")


def test_a_transcript_has_the_mean_of_the_members_log_likelihoods(trained, toy, here):
    config = toy.config("text", "transcript", "other", steps=30)
    config["inputs"]["x"] = {"type": "text", "tokenizer": "characters", "layers": [{"conv": 16}]}
    members = [seqwright.load(trained("text", "transcript")), seqwright.train(config, quiet=True)]
    text = toy.examples["test"]["text"][0]
    [found] = seqwright.load(trained("text", "transcript"), ensemble=["other"]).predict([text])
    with torch.no_grad():
        data = {"x": write_lines(here / "in", [text]), "output": write_lines(here / "out", [found.value])}
        splits = [read_split(each.spec, data) for each in members]
        losses = [each.network.loss(own.padded("cpu"))[0] for each, own in zip(members, splits, strict=True)]
    assert found.score == pytest.approx(-np.mean(losses), abs=1e-3)
    assert [word.word for word in found.words] == found.value.split()


@pytest.mark.parametrize("name", ["transcript", "transcript-lexicon"])
def test_an_ensemble_of_one_model_twice_says_what_that_does_with_its_tables(name):
    data = FORMATS / name / "train.lst"
    alone, twice = (seqwright.load(FORMATS / name, ensemble=own).predict_file(data) for own in ([], [FORMATS / name]))
    assert [each.value for each in twice] == [each.value for each in alone]


def test_the_commands_take_ensembles_and_refuse_models_that_disagree(cli, here):
    *_, together, data = pair("values", here)
    flags = ["--ensemble", "second.safetensors", "--json"]
    assert list(map(json.loads, cli("predict", FORMATS / "values", data, *flags)[1].splitlines())) == predictions(
        together, data
    )
    assert (
        json.loads(cli("evaluate", FORMATS / "values", data, *flags)[1])["metrics"] == together.evaluate(data).metrics
    )
    for other in ("classes", "values-blend"):
        status, _, err = cli("predict", FORMATS / "values", data, "--ensemble", FORMATS / other)
        assert status == 1 and "cannot join the ensemble" in err


@pytest.mark.parametrize("first", [{"tokenizer": {"type": "space", "size": 3}}, {"spelling": {}}])
def test_each_member_reads_a_text_as_it_would_alone(first, toy, here):
    """The first may lack some of the words, or store more than their ids."""
    config, texts = toy.config("text", "classes", here), ["a b c d", "d x c"]
    for name, own in (("first", first), ("second", {"tokenizer": "space"})):
        untrained(config | {"inputs": {"x": {"type": "text", "layers": [], **own}}}).save(name)
    models = seqwright.load("first"), seqwright.load("second"), seqwright.load("first", ensemble=["second"])
    first, second, together = (
        np.array([list(each.probabilities.values()) for each in model.predict(texts)]) for model in models
    )
    np.testing.assert_allclose(together, (first + second) / 2, atol=1e-5)
