"""A causal base model rescores the best transcripts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

import seqwright
from seqwright.findings import Findings
from seqwright.pretrained.causal import MODEL_TYPES, CausalModel, read_causal_model

TEXTS = ["one two", "", "four three two one abc", "two"]


def plain_scores(folder, texts):
    """Score each text alone, by transformers' own loss."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    rows = [torch.tensor([[0, *tokenizer.encode(text, add_special_tokens=False), 2]]) for text in texts]
    return [-model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in rows]


@pytest.mark.parametrize("kind", MODEL_TYPES)
def test_texts_score_as_with_transformers_in_any_batch(base, kind):
    model = CausalModel(read_causal_model(base(kind)))
    assert model.log_probabilities(TEXTS) == pytest.approx(plain_scores(base(kind), TEXTS), abs=1e-3)
    short, long, capitals = model.log_probabilities(["one " * 9 + "two", "one " * 60, "ONE " * 9 + "TWO"])
    assert long < short == pytest.approx(capitals)  # past its 24 positions


def test_the_best_texts_are_ranked_anew_by_every_door_and_from_the_model_file_alone(toy, trained, base, here):
    run, recordings = trained("audio", "transcript"), toy.examples["test"]["audio"][:4]
    shutil.copytree(base("gpt2"), "lm")
    weights = ["output.search.rescore_best=6", "output.search.rescore_weight=3", "output.search.rescore_word_score=200"]
    seqwright.load(run, overrides=["output.rescorer=lm", *weights]).save("model.safetensors")
    shutil.rmtree("lm")
    assert str(here).encode() not in (here / "model.safetensors").read_bytes()

    model, changed = seqwright.load("model.safetensors"), 0
    pairs = zip(seqwright.load(run).predict(recordings, n_best=6), model.predict(recordings, n_best=3), strict=True)
    for (first, second), path in zip(pairs, recordings, strict=True):
        texts = [each.value for each in first.alternatives]
        totals = np.array([each.score + 200 * len(each.value.split()) for each in first.alternatives])
        totals += 3 * np.array(plain_scores(base("gpt2"), texts))
        expected = [(texts[index], pytest.approx(totals[index], abs=1e-2)) for index in np.argsort(-totals)[:3]]
        assert [(each.value, each.score) for each in second.alternatives] == expected
        stream = model.stream()
        stream.feed(soundfile.read(path, dtype="float32")[0])
        assert stream.finish().value == model.predict([path])[0].value == second.value
        changed += second.value != first.value
    assert changed
    assert model.spec.overridden(["output.search.beam=3"], Findings()).decoder.scorer is model.spec.decoder.scorer

    table = dict(model.spec.tables["rescorer"])
    config = json.loads(table["config"].tobytes()) | {"n_embd": 2**20}
    table["config"] = np.frombuffer(json.dumps(config).encode(), np.uint8)
    with pytest.raises(seqwright.RefusedError, match="lacks some of the weights"):
        seqwright.Model(replace(model.spec, tables={"rescorer": table}), model.network).predict(recordings)


def test_what_is_no_language_model_is_refused(trained, base, here):
    run = trained("audio", "transcript")
    for name, code in ((base("bert"), "not-supported"), (run, "invalid-value"), ("gone", "missing-file")):
        with pytest.raises(seqwright.RefusedError) as refused:
            seqwright.load(run, overrides=[f"output.rescorer={name}"])
        assert [finding.code for finding in refused.value.findings] == [code]
