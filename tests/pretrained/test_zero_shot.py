"""A published model answers with no training, and what keeps it from that is a finding."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import seqwright
from seqwright.outputs.text.whisper import _first_frames
from seqwright.pretrained import hub
from tests.toys import write_lines


def speech(seconds, seed=0):
    """Make bursts of a tone, a little under a second apart."""
    time = np.arange(int(16000 * seconds)) / 16000
    noise = np.random.default_rng(seed).normal(0, 0.002, len(time))
    return (0.3 * np.sin(2 * np.pi * 500 * time) * (time % 0.9 < 0.4) + noise).astype(np.float32)


@pytest.fixture(scope="module")
def whisper(base):
    return seqwright.load(
        base("whisper"), overrides=["output.search.length_allowance=6", "output.search.length_ratio=0"]
    )


def test_whisper_takes_any_length_and_times_each_word_inside_it(whisper, here):
    for name, seconds in (("short", 1.3), ("long", 9)):  # its window has 2 seconds
        soundfile.write(f"{name}.wav", speech(seconds), 16000)
    for found, seconds in zip(whisper.predict(["short.wav", "long.wav"]), (1.3, 9), strict=True):
        assert " ".join(word.word for word in found.words) == found.value and found.language in ("en", "de")
        times = [time for word in found.words for time in (word.start, word.end)]
        assert times[::2] == sorted(times[::2]) and times[0] >= 0 and seconds - 2 < times[-1] <= seconds + 0.02


def test_whisper_says_nothing_of_silence_or_of_steady_noise(whisper, here):
    soundfile.write("silence.wav", np.zeros(24000), 16000)
    soundfile.write("noise.wav", np.random.default_rng(0).normal(0, 0.05, 80000), 16000)
    soundfile.write("speech.wav", speech(1.3), 16000)
    assert [bool(each.value) for each in whisper.predict(["silence.wav", "noise.wav", "speech.wav"])] == [
        False,
        False,
        True,
    ]


def test_whisper_takes_a_language_by_its_code_or_its_name(base, here):
    soundfile.write("speech.wav", speech(1.3), 16000)
    found = {
        name: seqwright.load(base("whisper"), overrides=[f"output.search.language={name}"]).predict(["speech.wav"])[0]
        for name in ("de", "German", "en-GB")
    }
    assert [each.language for each in found.values()] == ["de", "de", "en"]
    assert found["de"].score == found["German"].score != found["en-GB"].score
    with pytest.raises(seqwright.RefusedError, match="did you mean `german`"):
        seqwright.load(base("whisper"), overrides=["output.search.language=germn"])


def test_each_token_starts_where_its_attention_does():
    starts = [0, 12, 30, 41]
    owners = np.searchsorted(starts, np.arange(60), "right") - 1
    attention = torch.tensor(owners == np.arange(4)[:, None]) + 0.3 * torch.rand(
        3, 4, 60, generator=torch.manual_seed(0)
    )
    assert _first_frames(attention).tolist() == starts


def test_a_ctc_head_goes_through_a_lexicon_in_either_case(base, here):
    soundfile.write("speech.wav", speech(1.3), 16000)
    write_lines(Path("words.txt"), [f"{word} {' '.join(word)} |" for word in ("a", "no", "yes", "it")])
    plain = seqwright.load(base("wav2vec2")).predict(["speech.wav"])[0]
    searched = seqwright.load(base("wav2vec2"), overrides=["output.lexicon=words.txt"]).predict(["speech.wav"])[0]
    assert plain.value.replace("<unk>", "").isupper() and searched.words
    assert {*searched.value.split()} <= {"a", "no", "yes", "it"}


def test_score_and_inspect_take_a_base_model(base, cli, here):
    write_lines(Path("in.txt"), ["count: a b", "count: c"]), write_lines(Path("out.txt"), ["one two", "three"])
    status, out, _ = cli("score", base("t5"), "text=in.txt", "output=out.txt")
    assert status == 0 and all(float(line) < 0 for line in out.split()) and len(out.split()) == 2
    facts = json.loads(cli("inspect", base("t5"), "--json")[1])
    assert facts["inputs"]["text"]["licence"] == "mit" and facts["parameters"] > 1000


def test_a_model_of_tasks_warns_of_texts_without_one(base, cli, here):
    write_lines(Path("in.txt"), ["a b"])
    short = ("--set", "output.search.length_allowance=2")
    assert "do not start with a task" in cli("predict", base("t5"), "in.txt", *short)[2]
    assert cli("predict", base("t5"), "in.txt", *short, "--set", "inputs.text.base_model.task='count:'")[2] == ""


def only_a_pickle(folder):
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def lacking_a_layer(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file(
        {name: own for name, own in weights.items() if "layer.1." not in name}, folder / "model.safetensors"
    )


def of_another_type(folder):
    (folder / "config.json").write_text('{"model_type": "gpt2"}')


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (only_a_pickle, "a pickle is never loaded"),
        (lacking_a_layer, "lacks 16 weights"),
        (of_another_type, "the type `gpt2` is not supported"),
        (lambda folder: (folder / "config.json").write_text("{"), "transformers cannot read"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "transformers cannot read"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "transformers cannot read"),
    ],
)
def test_a_faulty_folder_is_a_finding(spoil, expected, base, cli, here):
    spoil(Path(shutil.copytree(base("classifier"), "own")))
    status, _, errors = cli("predict", "own", write_lines(Path("in.txt"), ["one"]))
    assert status == 1 and expected in " ".join(errors.split()) and "--> own" in errors


def test_an_encoder_without_a_head_points_to_init(base):
    with pytest.raises(seqwright.RefusedError, match="seqwright init DATA --base-model"):
        seqwright.load(base("bert"))


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("GatedRepoError", "is gated"),
        ("RepositoryNotFoundError", "is not on Hugging Face"),
        ("RevisionNotFoundError", "has no such revision"),
        ("LocalEntryNotFoundError", "cannot be downloaded"),
    ],
)
def test_a_model_that_cannot_be_had_is_a_finding(error, expected, monkeypatch):
    import huggingface_hub

    def refuse(*arguments, **options):
        kind = getattr(huggingface_hub.errors, error)
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(seqwright.RefusedError, match=expected):
        seqwright.load("hf:someone/something@v1")


def test_a_path_never_reaches_the_network(toy, here, monkeypatch):
    monkeypatch.setattr(hub, "_snapshot", None)
    config = toy.config("text", "classes", here)
    config["inputs"]["x"] = {"type": "text", "base_model": "distilbert/distilbert-base-uncased"}
    [finding] = seqwright.check(config).findings
    assert "`hf:distilbert/distilbert-base-uncased`" in finding.help
    with pytest.raises(seqwright.RefusedError, match="there is no model here"):
        seqwright.load("openai/whisper-tiny")


def test_no_other_model_imports_the_library(trained):
    code = "import sys, seqwright; seqwright.load(sys.argv[1]).predict(['a b']); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, trained("text", "classes")], capture_output=True, check=True, text=True
    )
    assert not {"transformers", "huggingface_hub", "tokenizers", "peft", "chronos"} & set(result.stdout.split())


@pytest.mark.parametrize(
    ("name", "said", "expected"),
    [
        ("wav2vec2", "Don't STOP, twenty-one!", 0),
        ("whisper", "Do not stop: 21.", 0),
        ("wav2vec2", "Do not stop: 21.", 100),
    ],
)
def test_normalized_wer_forgives_what_its_printed_rule_says(name, said, expected, base, cli, here, monkeypatch):
    soundfile.write("a.wav", speech(1.3), 16000)
    write_lines(Path("test.lst"), ["a a.wav 0 don't stop twenty one"])
    decoder = type(seqwright.load(base(name)).spec.decoder)
    monkeypatch.setattr(decoder, "decode", lambda *given: [seqwright.Prediction(said)])
    scores = json.loads(cli("evaluate", base(name), "test.lst", "--json")[1])
    assert scores["metrics"]["normalized_wer"] == expected and scores["metrics"]["wer"] >= 100
    assert ("Whisper's English" in scores["signatures"]["normalized_wer"]) == (name == "whisper")


def test_a_summarizer_keeps_to_its_published_search(base, here):
    import transformers

    folder, text = shutil.copytree(base("bart"), here / "bart"), "one two three"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    model.final_logits_bias[0, model.config.eos_token_id] = 100  # so it ends as soon as it may
    model.generation_config.update(min_length=9, no_repeat_ngram_size=2)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    [ids] = model.generate(**tokenizer([text], return_tensors="pt"), max_length=30).tolist()
    [found] = seqwright.load(folder, overrides=["output.search.details=true"]).predict([text])
    assert found.tokens == tokenizer.convert_ids_to_tokens(ids[2:-1]) and len(found.tokens) == 7


def test_a_base_model_can_lead_an_ensemble(base):
    with pytest.raises(seqwright.RefusedError, match="cannot join the ensemble"):
        seqwright.load(base("bart"), ensemble=[base("tagger")])
    alone, twice = (seqwright.load(base("bart"), ensemble=own).predict(["one two"])[0] for own in ([], [base("bart")]))
    assert twice.value == alone.value
