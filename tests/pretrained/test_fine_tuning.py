"""A model with a base keeps every property of any other, and its files hold what they should."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

import seqwright
from seqwright.inference.zero_shot import before_training
from seqwright.model.file import read_without_code
from seqwright.pretrained.wav2vec2 import Wav2Vec2
from seqwright.training import feature_cache
from tests.pretrained.runs import CASES, examples
from tests.training.runs import log


def weights_in(config, name="model.safetensors"):
    return read_without_code(config["run_dir"] / name, is_whole=False).weights


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        if isinstance(one.value, np.ndarray):
            np.testing.assert_allclose(one.value, other.value, rtol=1e-4)
        else:
            assert (one.value, one.score) == (other.value, pytest.approx(other.score, abs=2e-3))


@pytest.mark.parametrize("case", CASES)
def test_the_file_alone_gives_the_answers_of_the_run_in_any_batch(case, tuned, toy, here, monkeypatch):
    config = tuned(case)
    shutil.copy(config["run_dir"] / "model.safetensors", "moved.safetensors")
    monkeypatch.setattr("seqwright.pretrained.base_model_settings.locate", None)  # none of its files may be looked for
    model, given = seqwright.load("moved.safetensors"), examples(case, toy)
    assert_same(model.predict(given), [model.predict([each])[0] for each in given])
    monkeypatch.undo()
    evaluated, dev = model.evaluate(config["data"]["dev"]), log("dev", config["run_dir"])
    assert evaluated.metrics["loss"] in [pytest.approx(each["loss"], rel=2e-3) for each in dev.values()]
    assert str(config["run_dir"].parent).encode() not in (here / "moved.safetensors").read_bytes()


@pytest.mark.parametrize("case", ["frozen speech", "speech with its head", "whisper", "t5"])
def test_a_resumed_run_equals_an_uninterrupted_one(case, tuned, config_of):
    seqwright.train(config := config_of(case, steps=3), quiet=True)
    seqwright.train(config, overrides=["train.steps=6"], quiet=True)
    found, expected = (weights_in(each, "checkpoint.safetensors") for each in (config, tuned(case)))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_an_encoder_loads_however_large_the_decoder_that_it_has_lost(config_of, here):
    import transformers

    config = config_of("whisper's encoder")
    shutil.copytree(config["inputs"]["x"]["base_model"]["name"], "large")
    settings = transformers.AutoConfig.from_pretrained("large", decoder_ffn_dim=150_000)
    transformers.WhisperForConditionalGeneration(settings).save_pretrained("weights")
    for name in ("config.json", "model.safetensors"):
        shutil.copy(here / "weights" / name, "large")
    config["inputs"]["x"]["base_model"] = "large"
    assert seqwright.check(config).ok


def test_two_processes_read_the_same_cached_features_as_one(config_of):
    configs = [config_of("frozen text", steps=3) for _ in range(2)]
    for devices, config in enumerate(configs, 1):
        config["inputs"]["x"]["layers"] = [{"linear": 4}]
        seqwright.train(config, devices=devices, quiet=True)
    torch.testing.assert_close(*(weights_in(each, "checkpoint.safetensors") for each in configs), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("case", ["frozen speech", "speech with its head", "t5", "marian"])
def test_the_model_has_the_published_names_and_a_checkpoint_only_what_learns(case, tuned, base):
    config, published = tuned(case), safetensors.torch.load_file(base(CASES[case][0]) / "model.safetensors")
    own = {name.partition(".model.")[2]: each for name, each in weights_in(config).items() if ".model." in name}
    assert all(name in published or "lora_" in name or "embed_positions" in name for name in own)
    kept = {name.partition(".model.")[2]: each for name, each in weights_in(config, "checkpoint.safetensors").items()}
    fixed = own.keys() & published.keys() - kept.keys()
    assert fixed and all(torch.equal(own[name], published[name]) for name in fixed)
    assert not any(torch.equal(kept[name], published[name]) for name in kept.keys() & published if "k_proj" not in name)
    whole = seqwright.load(config["run_dir"] / "checkpoint.safetensors").network.weights()
    assert whole.keys() == weights_in(config).keys()


def test_a_frozen_base_runs_once_however_often_the_head_is_trained(config_of, monkeypatch, here):
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(here / "cache"))
    passes, features = [], feature_cache._features
    monkeypatch.setattr(feature_cache, "_features", lambda *given: passes.append(1) or features(*given))
    report = seqwright.check(config_of("frozen speech"))
    steps = report.plan.spec.architecture.inputs["x"].shape().lengths(report.plan.train["x"].lengths).sum()
    assert not passes and report.forecast.cache_size > 2 * 16 * steps
    for rate in (0.001, 0.002):
        seqwright.train(config_of("frozen speech", learning_rate=rate), quiet=True)
    assert len(passes) == 2  # the training data, and dev


def test_a_head_on_a_frozen_base_learns(config_of):
    config = config_of("whisper's encoder", steps=150, evaluate_every=150, learning_rate=0.02)
    config["inputs"]["x"]["layers"] = ["batch_norm", {"gru": {"size": 16, "bidirectional": True}}]
    evaluation = seqwright.train(config, quiet=True).evaluate()
    assert evaluation.metrics["accuracy"] > 0.9 > evaluation.baselines["majority"]["accuracy"]


@pytest.mark.parametrize("case", ["speech with its head", "tagger", "marian", "whisper"])
def test_a_run_that_keeps_the_head_starts_as_the_base_model(case, config_of, base, toy):
    config = config_of(case, steps=1, learning_rate=1e-12, fresh_learning_rate=1e-12)
    name, settings, output = CASES[case]
    config["inputs"]["x"]["base_model"].pop("seconds", None)
    search = [f"output.search.{key}={value}" for key, value in config["output"].get("search", {}).items()]
    model = seqwright.train(config, quiet=True, allow=["learning-rate"])
    search += [
        f"output.search.language={own}"
        for own in [getattr(getattr(model.spec.architecture.output, "search", 0), "language", 0)]
        if own
    ]
    task = [f"inputs.text.base_model.task='{settings['task']}'"] if "task" in settings else []
    published = seqwright.load(base(name), overrides=[*search, *task])
    if output == "transcript":  # it has only the letters of the training data
        ours, theirs = (each.network.head.readout.projection.weight for each in (model, published))
        letters = [each.spec.states["output"].vocabulary.ids for each in (model, published)]
        torch.testing.assert_close(
            ours[[letters[0]["o"], letters[0][" "], -1]], theirs[[letters[1]["O"], letters[1][" "], -1]]
        )
    elif output == "text":
        texts = ["one two"] * 3
        assert_same(*(each.score(examples(case, toy, 3), texts) for each in (model, published)))
    else:
        assert_same(*(each.predict(examples(case, toy)) for each in (model, published)))


def test_the_base_is_a_baseline_and_harm_is_called_so(config_of, tuned, toy, base, here, caplog):
    evaluation = seqwright.load(tuned("tagger")["run_dir"]).evaluate()
    published = seqwright.load(base("tagger")).evaluate(
        {"text": toy.path("test", "text-in"), "output": toy.path("test", "tags-out")}
    )
    assert evaluation.baselines["base_model"]["f1"] == published.metrics["f1"] > 0
    worse = type(evaluation)(1, {"f1": 0.5}, {"majority": {"f1": 0}, "base_model": {"f1": 0.7}})
    assert "training has done harm" in worse.baseline_warnings("f1", 1, None)[0].message

    config = config_of("tagger")
    config["inputs"]["x"]["base_model"]["name"] = shutil.copytree(base("tagger"), here / "own")
    config["train"] |= {"steps": 2, "evaluate_every": 1}
    with (
        mock.patch("seqwright.report.reporter._LEAST_SECONDS_BETWEEN", 0),
        mock.patch("seqwright.report.reporter._MOST_SHARE_OF_TIME", 1e9),
        mock.patch("seqwright.inference.evaluation.before_training", wraps=before_training) as asked,
    ):
        model = seqwright.train(config, quiet=True)
    assert asked.call_count == 2  # in the dry run and for the verdict, and not for the report's curves
    shutil.rmtree("own")
    assert "base_model" not in model.evaluate().baselines


def test_a_run_starts_from_a_tuned_model_and_goes_on_without_it(tuned, config_of):
    config = config_of("tagger", steps=2, start_from=tuned("tagger")["run_dir"] / "checkpoint.safetensors")
    config["inputs"]["x"]["base_model"]["learn"] = 1
    seqwright.train(config, quiet=True)
    del config["train"]["start_from"]
    model = seqwright.train(config, overrides=["train.steps=4", "train.select_by=last"], resume=True, quiet=True)
    start = seqwright.load(tuned("tagger")["run_dir"] / "checkpoint.safetensors").network.weights()
    fixed = model.network.fixed_weights()
    torch.testing.assert_close(fixed, {name: start[name] for name in fixed}, atol=0, rtol=0)


def test_a_config_in_a_model_file_names_no_code(base, here):
    import json

    folder = Path(shutil.copytree(base("classifier"), "own"))
    foreign = {
        "_attn_implementation": "someone/kernel",
        "attn_implementation": "someone/kernel",
        "auto_map": {"AutoConfig": "x.Y"},
    }
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | foreign))
    (folder / "x.py").write_text("raise SystemExit('remote code has run')")
    seqwright.load(folder).save("model.safetensors")
    with safetensors.safe_open("model.safetensors", "pt") as file:
        assert "someone/kernel" not in file.metadata()["config"] and "x.Y" not in file.metadata()["config"]
    assert (
        seqwright.load("model.safetensors").predict(["one"])[0].value
        == seqwright.load(folder).predict(["one"])[0].value
    )


def test_a_broken_install_is_not_blamed_on_the_files(tuned, monkeypatch):
    config = tuned("frozen speech")
    monkeypatch.setattr(Wav2Vec2, "model_class", mock.Mock(side_effect=ImportError("it needs a newer package")))
    with pytest.raises(seqwright.RefusedError, match=r"missing-package.*it needs a newer package"):
        seqwright.load(config["run_dir"])
