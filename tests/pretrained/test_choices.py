"""`init` leads to a base model, and `check` chooses how to use it and knows how fine-tuning goes wrong."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import seqwright
from seqwright.checks import stages
from seqwright.data import Sequences
from seqwright.outputs import Encoded
from seqwright.outputs.transcript.pretrained import has_closed_vocabulary
from seqwright.pretrained import hub
from seqwright.training.learner import Learner
from tests.toys import write_lines


@pytest.fixture(autouse=True)
def _no_dry_run(monkeypatch):
    """These choices come before it."""
    monkeypatch.setattr(stages, "dry_run_training", lambda *given: None)
    monkeypatch.setattr(stages, "check_budget", lambda *given: None)


def said(report, severity):
    return [f"{each.code}: {each.message}" for each in report.findings if each.severity == severity]


def base_of(report):
    return report.plan.spec.architecture.bases["x"]


def test_speech_is_cut_and_frozen_on_a_cpu_and_learns_given_hours(config_of):
    report = seqwright.check(config_of("frozen speech"))
    base, output = base_of(report), report.plan.spec.architecture.output
    assert (base.layers, base.learn, base.keeps_head, output.tokenizer.kind) == (2, 0, False, "space")
    assert "gets a fresh head, not its own" in said(report, "note")[0] and not said(report, "warning")
    assert report.plan.settings.learning_rate == 0.002

    report = seqwright.check(config_of("frozen speech", minutes=120))
    base, settings = base_of(report), report.plan.settings
    assert (base.is_whole, base.learn, base.keeps_head) == (True, "all", True)
    assert report.plan.spec.architecture.output.tokenizer.kind == "characters"
    assert settings.learning_rate == 1e-4 < settings.fresh_learning_rate


def test_speech_of_many_new_words_keeps_the_head_that_can_spell_them(base, here):
    texts = [f"call {first}{second}" for first, second in itertools.product("abcd", "efgh")]
    config = {"data": {"train": recordings(texts)}, "output": {"type": "transcript"}}
    report = seqwright.check(config | {"inputs": {"x": {"type": "audio", "base_model": base("wav2vec2")}}})
    assert (base_of(report).is_whole, base_of(report).is_frozen, base_of(report).keeps_head) == (True, False, True)
    assert report.plan.settings.batch_size == 4


def test_a_kept_head_may_end_a_text_with_a_space_or_not(config_of):
    plan = seqwright.check(config_of("speech with its head")).plan
    head, vocabulary = Learner(plan).network.head, plan.spec.states["output"].vocabulary
    [word], size = vocabulary.encode(["one"]), len(vocabulary.tokens) + 1
    head.readout.projection = torch.nn.Identity()

    def loss(heard):
        scores = 30 * torch.eye(size)[[*heard, *[size - 1] * (6 - len(heard))]]
        encoded = Encoded([Sequences(scores[None], torch.tensor([6]))], {})
        return head.loss(encoded, Sequences(torch.tensor([word]), torch.tensor([3])))[0]

    assert loss(word) < 1e-3 and loss([*word, vocabulary.separator]) < 1e-3
    assert loss([word[0], vocabulary.separator, *word[1:]]) > 20


def test_words_are_tokens_only_if_dev_has_hardly_any_new_one():
    commands = ["go left", "go right", "stop"] * 40
    assert has_closed_vocabulary(commands, commands[:9]) and has_closed_vocabulary(commands, [])
    assert not has_closed_vocabulary(commands, [*commands, "go north", "go south"])
    assert not has_closed_vocabulary([*commands, "go north", "go south"], [])
    assert not has_closed_vocabulary(["go left", "stop now"], ["go"])


def test_a_rate_for_fresh_weights_gets_a_warning_only_where_the_base_learns(config_of):
    [warning] = said(seqwright.check(config_of("classifier", learning_rate=0.002)), "warning")
    assert "is one for fresh weights" in warning
    assert not said(seqwright.check(config_of("classifier", learning_rate=2e-5)), "warning")
    assert not said(seqwright.check(config_of("frozen text", learning_rate=0.002)), "warning")


def own_pairs(config, sources, targets):
    config["data"] = {
        "train": {"x": write_lines(Path("in.txt"), sources), "output": write_lines(Path("out.txt"), targets)}
    }
    return seqwright.check(config)


def test_characters_that_the_decoder_cannot_write_are_refused(config_of, toy, here):
    sources = toy.examples["train"]["text"]
    report = own_pairs(config_of("marian"), sources, [f"{text} žluť" for text in sources])
    [error] = said(report, "error")
    assert "lacks `ž`, `ť`, which it can never write" in error


def test_examples_beyond_the_context_are_left_out_of_training_or_read_in_parts(config_of, toy, here):
    sources = [" ".join("ab" * 30), *toy.examples["train"]["text"][1:]]
    config = config_of("bart's decoder") | {"allow": ["unrelated-fields"]}
    report = own_pairs(config, sources, toy.path("train", "text-out").read_text().splitlines())
    assert any("longer than the 40 tokens that the base model takes; 1 of" in each for each in said(report, "warning"))
    report = own_pairs(config_of("classifier"), sources, toy.path("train", "classes-out").read_text().splitlines())
    assert any("read in parts" in each for each in said(report, "note")) and not said(report, "warning")


def test_the_task_is_the_one_that_suits_the_targets(config_of, base, toy, here):
    """The targets are what the base model itself says under one task, which it has been made to care about."""
    import transformers

    with hub.quietly():
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(base("t5"))
        tokenizer = transformers.AutoTokenizer.from_pretrained(base("t5"))
        batch = tokenizer(["count: a", "spell: a"], text_target=["one two", "b c"], padding=True, return_tensors="pt")
        optimizer = torch.optim.Adam(model.parameters(), 0.005)
        for _ in range(500):
            if (loss := model(**batch).loss) < 0.05:
                break
            optimizer.zero_grad(), loss.backward(), optimizer.step()
        assert loss < 0.05
        model.save_pretrained("own"), tokenizer.save_pretrained("own")
    config, pairs = config_of("t5"), (["a"] * 30, ["b c"] * 30)
    config["inputs"]["x"]["base_model"] = "own"
    assert base_of(own_pairs(config, *pairs)).task == "spell:"
    config["inputs"]["x"]["base_model"] = {"name": "own", "task": "count:"}
    assert any("under `spell:`" in each for each in said(own_pairs(config, *pairs), "warning"))


def test_whisper_takes_the_language_that_it_hears_and_warns_of_another(config_of):
    config = config_of("whisper")
    heard = seqwright.check(config).plan.spec.architecture.output.search.language
    assert heard in ("en", "de")
    config["output"]["search"]["language"] = "de" if heard == "en" else "en"
    assert any(f"hears `{heard}`" in each for each in said(seqwright.check(config), "warning"))


@pytest.mark.parametrize(
    ("case", "change", "expected"),
    [
        ("classifier", "inputs.x.tokenizer=space", "`tokenizer` does not go with `base_model`"),
        ("classifier", "inputs.x.base_model.layers=9", "has only 3 layers"),
        ("classifier", "inputs.x.base_model.seconds=9", "`seconds` does not apply to a `roberta` model"),
        ("classifier", "inputs.x.type=audio", "this base model reads `text`"),
        ("frozen speech", "inputs.x.sample_rate=8000", "has learnt from 16,000 Hz"),
        ("marian", "output.search.language=de", "only Whisper's decoder takes a `language`"),
        ("speech with a fresh decoder", "output.decoder=base", "`decoder: base` needs one input"),
    ],
)
def test_a_setting_that_does_not_go_with_the_base_is_refused(case, change, expected, config_of):
    assert any(expected in each for each in said(seqwright.check(config_of(case), overrides=[change]), "error"))


def text_variants(text):
    """So many different texts are transcripts, not classes."""
    return [" ".join(words) for words in itertools.product(text.split(), repeat=3)]


def recordings(texts):
    for index in range(len(texts)):
        soundfile.write(f"{index}.wav", np.random.default_rng(index).normal(0, 0.1, 9000 + 50 * index), 16000)
    return write_lines(Path("train.lst"), [f"u{index} {index}.wav 0 {text}" for index, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("text", "name"),
    [("yes it is", "wav2vec2-base-960h"), ("Yes, it is.", "whisper-base"), ("ano je to", "whisper-small")],
)
def test_init_recommends_a_base_for_the_language_and_downloads_nothing(text, name, cli, here, monkeypatch):
    monkeypatch.setattr(hub, "_snapshot", None)
    status, _, errors = cli("init", recordings(text_variants(text)))
    assert (
        status == 0
        and name in errors
        and "MB, Apache-2.0" in errors
        and "base_model" not in Path("config.yaml").read_text()
    )


@pytest.mark.parametrize(("name", "output"), [("wav2vec2", "transcript"), ("whisper", "text")])
def test_init_writes_the_base_that_it_is_given(name, output, base, cli, here):
    status, _, errors = cli("init", recordings(text_variants("one two three")), "--base-model", base(name))
    assert status == 0, errors
    config = json.loads(seqwright.check("config.yaml").plan.spec.architecture.model_dump_json())
    assert (config["output"]["type"], config["inputs"]["audio"]["base_model"]["name"]) == (output, str(base(name)))
    changed = seqwright.check("config.yaml", overrides=["inputs.audio.base_model.learn=1"])
    assert changed.plan.spec.architecture.bases["audio"].learn == 1
    assert "reads `text`" in cli("init", "train.lst", "--base-model", base("bert"), "--output", "other.yaml")[2]
