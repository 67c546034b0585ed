"""These are the ways in which a base model could give a wrong result, and say nothing of it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import seqwright
from seqwright.checks import stages
from seqwright.data import Sequences
from seqwright.inputs.audio import pretrained as audio
from seqwright.outputs.text import whisper
from seqwright.pretrained import BaseModelSettings, backbone_type, opened
from seqwright.training.feature_cache import with_cached_features
from tests.toys import write_lines


@pytest.fixture
def no_dry_run(monkeypatch):
    monkeypatch.setattr(stages, "dry_run_training", lambda *given: None)
    monkeypatch.setattr(stages, "check_budget", lambda *given: None)


def amend(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def recordings(name, seconds):
    for index, own in enumerate(seconds):
        soundfile.write(f"{name}{index}.wav", np.random.default_rng(index).normal(0, 0.1, int(16000 * own)), 16000)
    lines = [f"{name}{index} {name}{index}.wav 0 {['one', 'two'][index % 2]}" for index in range(len(seconds))]
    return write_lines(Path(f"{name}.lst"), lines)


def test_the_cache_has_a_dev_example_that_was_too_long_for_an_earlier_run(base, here, no_dry_run, monkeypatch):
    monkeypatch.setattr("seqwright.inputs.audio.input._LONG_SECONDS", 0)  # then the limit is twice the longest
    inputs, dev = {"x": {"type": "audio", "base_model": base("wav2vec2")}}, recordings("d", [0.9, 0.31, 0.32])
    for name, seconds, is_whole in (("short", 0.3, False), ("long", 0.5, True)):
        data = {"train": recordings(name, [seconds] * 20), "dev": dev}
        report = seqwright.check({"data": data, "inputs": inputs, "output": {"type": "transcript"}})
        assert (with_cached_features(report.plan).dev["x"].features.lengths[0] > 0) == is_whole


def quantized(folder):
    amend(folder / "config.json", quantization_config={"quant_method": "bitsandbytes", "load_in_8bit": True})


def headless(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: each for name, each in weights.items() if not name.startswith("classifier")}
    safetensors.torch.save_file(kept, folder / "model.safetensors", {"format": "pt"})


def partly_pickled(folder):
    shard = (folder / "model.safetensors").rename(folder / "model-1-of-2.safetensors")
    torch.save(weights := safetensors.torch.load_file(shard), folder / "rest.bin")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "rest.bin")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (quantized, "are quantized"),
        (headless, "lacks 2 weights, such as `classifier"),
        (partly_pickled, "names `rest.bin`"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "merge_and_unload"),
    ],
)
def test_weights_that_would_be_misread_or_made_up_are_refused(spoil, expected, base, here):
    spoil(Path(shutil.copytree(base("classifier"), "own")))
    with pytest.raises(seqwright.RefusedError) as refused:
        seqwright.load("own")
    [finding] = refused.value.findings
    assert expected in f"{finding.message} {finding.help}"


@pytest.mark.parametrize("language", ["german", "<|en|>"])
def test_whisper_keeps_the_language_and_the_task_that_it_was_tuned_for(language, base, here):
    amend(Path(shutil.copytree(base("whisper"), "own"), "generation_config.json"), language=language, task="translate")
    architecture = seqwright.load("own").spec.architecture
    assert architecture.output.search.language == {"german": "de", "<|en|>": "en"}[language]
    assert architecture.bases["speech"].task == "translate"


def test_a_whisper_that_translates_is_exported_whatever_it_makes_of_noise(config_of, cli, here, monkeypatch):
    config = config_of("whisper", steps=1)
    config["data"] = {"train": recordings("t", [0.3] * 8), "dev": recordings("d", [0.31] * 2)}
    config["inputs"]["x"]["base_model"]["task"] = "translate"
    seqwright.train(config, quiet=True)
    monkeypatch.setattr(whisper, "_NO_SPEECH", 0)
    status, _, errors = cli("export", config["run_dir"], "--to", "transformers", "--output", config["run_dir"] / "out")
    assert status == 0, errors


def test_whispers_window_and_language_follow_from_all_training_files(base, here, no_dry_run, monkeypatch):
    folder, name = Path(shutil.copytree(base("whisper"), "own")), "model.encoder.embed_positions.weight"
    weights = safetensors.torch.load_file(base("whisper") / "model.safetensors")
    safetensors.torch.save_file(weights | {name: weights[name].repeat(2, 1)}, folder / "model.safetensors")
    amend(folder / "config.json", max_source_positions=200)  # 4 seconds
    monkeypatch.setattr(audio, "_FEWEST_TO_SHORTEN", 3)
    monkeypatch.setattr(audio, "_SHORTEST_WINDOW", 1)
    monkeypatch.setattr(audio.Whisper, "heard_languages", lambda _, own: ["en" if own.lengths[0] < 9000 else "de"] * 3)
    data = {"train": [recordings("a", [0.3] * 3), recordings("b", [1.5] * 3)], "dev": recordings("d", [0.31] * 2)}
    inputs = {"x": {"type": "audio", "base_model": folder}}
    report = seqwright.check({"data": data, "inputs": inputs, "output": {"type": "text"}})
    architecture = report.plan.spec.architecture
    assert (architecture.output.search.language, architecture.bases["x"].seconds) == (None, 3)


def test_untrained_chronos_gives_no_quantile_beyond_its_own(base):
    with pytest.raises(seqwright.RefusedError, match=r"from 0\.1 to 0\.9, not 0\.025"):
        seqwright.load(base("bolt"), overrides=["output.horizon=4", "output.quantiles=[0.025, 0.975]"])


@pytest.mark.parametrize("name", ["bolt", "chronos-2"])
def test_chronos_encodes_the_rows_before_its_context_too(name, base):
    settings = opened(BaseModelSettings(name=base(name), learn=0, gives="words"))
    family = backbone_type(settings)
    module = family(settings).reading([0, 1], {}).eval()
    module.model.load_state_dict(family.published_weights(settings)[0], strict=False)
    rows = torch.randn(3, 70, 2, generator=torch.Generator().manual_seed(0))  # its context has 32
    with torch.no_grad():
        found = module(Sequences(rows, torch.tensor([70, 40, 9]))).values
        for row, start, stop in ((0, 0, 6), (0, 6, 38), (0, 38, 70), (1, 0, 8), (2, 0, 9)):
            alone = module(Sequences(rows[None, row, start:stop], torch.tensor([stop - start]))).values[0]
            torch.testing.assert_close(found[row, start:stop], alone, atol=1e-4, rtol=1e-4)
    assert found.isfinite().all()
