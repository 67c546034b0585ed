"""A `text` output with no input scores texts, and continues them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import seqwright
from tests.toys import write_lines

WORDS = ["one", "two", "three", "four", "five", "six"]
DECODERS = {
    "transformer": {"size": 16, "depth": 1, "heads": 2, "dropout": 0},
    "gru": {"type": "gru", "size": 16, "depth": 1},
}


@pytest.fixture(scope="module", params=DECODERS)
def run(request, tmp_path_factory):
    """Each text counts on from any word to the last, so only its first word is uncertain."""
    folder = tmp_path_factory.mktemp("counting")
    for name, count in (("train", 300), ("test", 40)):
        starts = np.random.default_rng(count).integers(6, size=count)
        write_lines(folder / f"{name}.txt", (" ".join(WORDS[start:]) for start in starts))
    config = {
        "data": {"train": folder / "train.txt", "test": folder / "test.txt"},
        "output": {"type": "text", "tokenizer": "space", "decoder": DECODERS[request.param], "label_smoothing": 0},
        "train": {"steps": 120, "learning_rate": 0.02},
    }
    assert [each for each in seqwright.check(config | {"run_dir": folder}).findings if each.severity != "note"] == []
    seqwright.train(config | {"run_dir": folder}, quiet=True)
    return folder


def test_its_perplexity_is_that_of_its_scores_and_near_the_best_possible(run):
    model, texts = seqwright.load(run), (run / "test.txt").read_text().splitlines()
    evaluation, tokens = model.evaluate(by=["length"], details=True), sum(len(text.split()) + 1 for text in texts)
    scores = [each.score for each in model.score(texts)]
    assert evaluation.metrics["perplexity"] == pytest.approx(math.exp(-sum(scores) / tokens), rel=1e-4)
    assert evaluation.metrics["perplexity"] == pytest.approx(6 ** (len(texts) / tokens), rel=0.1)
    assert evaluation.baselines["unigram"]["perplexity"] > 5 > evaluation.interval.high > evaluation.interval.low
    assert [each["score"] for each in evaluation.details] == pytest.approx(scores, abs=1e-4)


def test_it_continues_each_prompt_as_it_would_alone_and_scores_only_what_it_adds(run):
    model, prompts = seqwright.load(run), ["two three", "five", "", "one two three four", "zero four"]
    found = model.predict(prompts)
    assert [each.value for each in found[:2]] == ["two three four five six", "five six"]
    assert found[2].value.endswith("six") and found[4].value.startswith("zero four")
    alone = [model.predict([prompt])[0] for prompt in prompts]
    assert [(each.value, pytest.approx(each.score, abs=1e-4)) for each in found] == [
        (each.value, each.score) for each in alone
    ]
    [whole] = seqwright.load(run, overrides=["output.search.details=true"]).score([found[0].value])
    assert found[0].score == pytest.approx(whole.token_scores[2:].sum(), abs=1e-4)


def test_samples_start_with_every_word(run):
    [drawn] = seqwright.load(run, overrides=["output.search.sampling={}"]).predict([""], n_best=60)
    assert {each.value.split()[0] for each in drawn.alternatives if each.value} >= set(WORDS)


def test_the_commands_take_it(run, here, cli):
    write_lines(Path("prompts.txt"), ["four", "five"])
    assert cli("predict", run, "prompts.txt")[:2] == (0, "four five six\nfive six\n")
    assert len(cli("score", run, "prompts.txt")[1].split()) == 2
    assert json.loads(cli("evaluate", run, "--json")[1])["examples"] == 40
    assert json.loads(cli("inspect", run, "--json")[1])["inputs"] == {}
    for to in ("ctranslate2", "transformers"):
        status, _, err = cli("export", run, "--to", to, "--output", "out")
        assert status == 1 and "error[not-exportable]" in err
    status, _, err = cli("predict", run, "prompts.txt", "--set", "output.search.prefix=one")
    assert status == 1 and "continues each line" in err


@pytest.mark.parametrize("run", ["transformer"], indirect=True)
def test_it_is_exported_and_served(run, here, cli):
    from tests.serving.running import serving

    assert cli("export", run, "--to", "onnx", "--output", "out")[0] == 0  # which verifies it
    with serving({"counting": seqwright.load(run)}) as client:
        assert client.post("/v1/predict", json={"examples": ["five"]}).json()["predictions"][0]["value"] == "five six"


def test_no_other_output_does_without_inputs(here):
    write_lines(Path("train.txt"), WORDS)
    [finding] = seqwright.check({"data": {"train": "train.txt"}, "output": {"type": "classes"}}).findings
    assert finding.code == "missing-key" and "`inputs`" in finding.message
