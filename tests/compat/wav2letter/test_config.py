"""Each flag becomes its native setting, or gets a finding."""

import re
from pathlib import Path

import pytest

from seqwright.checks.fixes import Fixer
from seqwright.compat.wav2letter.flag_table import FLAGS, Support
from seqwright.config import Config
from seqwright.findings import Code, Finding, RefusedError, SetKey, render
from seqwright.settings import validate
from tests.compat.wav2letter.setups import BASE, FIRST, brief, load, values, without

NO_FEATURES = without(BASE, "features_type")
OLD = NO_FEATURES + "--mfsc\n"


def setting(text, dotted, *arguments):
    """Return a setting from a config that the native schema accepts."""
    document, findings = load(text, *arguments)
    assert document, findings
    validate(Config, document, check_paths=False)
    found = document.values
    for part in dotted.split("."):
        found = found[int(part)] if part.isdecimal() else found.get(part)
    return found


def test_flags_that_are_not_given_have_upstreams_defaults():
    assert setting(BASE, "train") == {
        "batch_size": 1,
        "optimizer": {"type": "sgd", "momentum": 0},
        "learning_rate": 1,
        "weight_decay": 0,
        "clip_norm": 0,
        "steps": 5000,
        "warmup": 0,
        "decay": "none",
        "seed": 0,
        "select_by": "wer",
    }
    assert setting(BASE, "output.loss_scale") == "none" and setting(BASE, "output.projection") is False
    assert setting(without(BASE, "criterion"), "output.criterion.type") == "asg"
    assert load(BASE)[1] == []


ADAM = {"type": "adamw", "epsilon": 1e-8, "betas": [0.9, 0.999]}


@pytest.mark.parametrize(
    ("flags", "key", "expected"),
    [
        ("--netoptim=adam", "train.optimizer", ADAM),
        ("--netoptim=amsgrad", "train.optimizer", ADAM | {"amsgrad": True}),
        ("--netoptim=novograd --adambeta2=0.5", "train.optimizer", ADAM | {"type": "novograd", "betas": [0.9, 0.5]}),
        ("--netoptim=rmsprop --optimrho=0.8", "train.optimizer", {"type": "rmsprop", "epsilon": 1e-8, "rho": 0.8}),
        ("--netoptim=adam --weightdecay=0.01 --lr=0.5", "train.weight_decay", 0.01),
        ("--netoptim=adadelta --weightdecay=0.01 --lr=0.5", "train.weight_decay", 0.02),
        ("--netoptim=amsgrad --weightdecay=0.01 --lr=0.5", "train.weight_decay", 0.02),
        ("--netoptim=adagrad --weightdecay=0.01", "train.weight_decay", 0),
        (
            "--criterion=asg --lrcrit=0.1 --momentum=0.9 --weightdecay=0.1",
            "train.output",
            {"optimizer": {"type": "sgd", "momentum": 0}, "learning_rate": 0.1, "weight_decay": 0},
        ),
        (
            "--criterion=asg --transdiag=4 --linseg=50",
            "output.criterion",
            {"type": "asg", "self_transition": 4, "linear_steps": 50},
        ),
        ("--onorm=input --sqnorm", "output.loss_scale", "sqrt_input"),
        ("--sqnorm", "output.loss_scale", "none"),
        ("--gamma=0.5 --stepsize=2000", "train.decay", {"type": "exponential", "factor": 0.5, "every": 2000}),
        ("--gamma=0.5 --stepsize=2000 --lrcosine", "train.decay", "quarter_cosine"),
        ("--lrcosine --iter=9223372036854775807", "train.decay", "none"),
        ("--lr_decay=30 --lr_decay_step=20", "train.halve", {"from_epoch": 30, "every": 20}),
        ("--batching_strategy=dynamic --batching_max_duration=60000 --framestridems=20", "train.batch_size", 3000),
        ("--batching_strategy=dynamic --batching_max_duration=500 --features_type=raw", "train.batch_size", 8000),
        ("--minisz=200 --maxtsz=90", "train.lengths", {"speech": {"min": 0.2}, "output": {"max": 90}}),
        ("--localnrmlleftctx=300", "inputs.speech.features.context", [300, 0]),
        ("--saug_start_update=0 --saug_fmaskf=9", "inputs.speech.layers.0.spec_augment.frequency_width", 9),
        ("--wordseparator=", "output.tokenizer.separator", None),
        (
            "--criterion=s2stransformer --encoderdim=64 --am_decoder_tr_layers=6",
            "output.decoder",
            {"size": 64, "heads": 4, "feed_forward": 256, "depth": 6, "dropout": 0},
        ),
        ("--set=train.batch_size=7 --batchsize=2", "train.batch_size", 7),
    ],
)
def test_flags_become_native_keys(flags, key, expected):
    assert setting(BASE, key, *flags.split()) == expected


@pytest.mark.parametrize(
    ("flags", "kind", "filters", "is_guess"),
    [
        ("", "mfsc", 80, True),
        ("--runname=a", "raw", None, True),
        ("--runname=a --batching_strategy=none", "mfsc", 80, True),
        ("--mfsc", "mfsc", 40, False),
        ("--mfcc --filterbanks=23", "mfcc", 23, False),
        ("--mfsc=false", "raw", None, False),
        ("--runname=a --features_type=mfsc", "mfsc", 80, False),
    ],
)
def test_the_generation_decides_the_features(flags, kind, filters, is_guess):
    features = setting(NO_FEATURES, "inputs.speech.features", *flags.split())
    assert (features["type"], features.get("filters")) == (kind, filters)
    assert [finding.code for finding in load(NO_FEATURES, *flags.split())[1]] == [Code.INFERRED_SETTING] * is_guess


def test_paths_follow_upstreams_rules(here):
    Path("data/lists").mkdir(parents=True)
    Path("data/lists/b.lst").touch()
    flags = "--datadir=data --train=a.lst,/lists/b.lst, --valid=clean:/abs/dev.lst --archdir=nets --tokensdir=am/"
    config = values(BASE, *flags.split(), "--rundir=out", "--runname=one", "--tag=x", "--lexicon=words")
    assert config["data"] == {"train": [f"{here}/data/a.lst", f"{here}/data/lists/b.lst"], "dev": "/abs/dev.lst"}
    assert config["inputs"]["speech"]["layers"] == [{"arch": f"{here}/nets/net.arch"}]
    tokenizer = config["output"]["tokenizer"]
    assert (tokenizer["tokens"], tokenizer["lexicon"]) == (f"{here}/am/tokens.txt", f"{here}/words")
    assert (config["run_dir"], values(BASE)["run_dir"]) == (f"{here}/out/one_x", f"{here}/runs/run")


def test_a_wrong_folder_is_one_fault_and_a_wrong_name_gets_the_nearest():
    Path("tokens.txt").touch()
    Path("nett.arch").touch()
    _, findings = load(BASE + "--datadir=gone", must_exist=True)
    assert brief(findings) == [("error", "missing-file", FIRST), ("error", "missing-file", 3)]
    assert findings[1].help == "did you mean `nett.arch`?"


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        (without(OLD, "iter") + "--iter=25", ("warning", "epochs-or-updates", 6), "ends after 25 updates"),
        (without(BASE, "iter") + "--iter=20", ("note", "epochs-or-updates", 6), "--schedule_unit=epochs"),
        (OLD + "--stepsize=40\n--gamma=0.5", ("warning", "epochs-or-updates", FIRST), "`stepsize=40` counts updates"),
        (without(OLD, "criterion") + "--lrcrit=1\n--linseg=1", ("note", "epochs-or-updates", FIRST), "`linseg=1`"),
        (without(BASE, "iter"), ("note", "inferred-setting", None), "never stops"),
        (without(BASE, "criterion") + "--criterion=asg", ("warning", "learning-rate", 6), "0 by default"),
        (without(BASE, "criterion") + "--criterion=asg\n--lrcrit=0", ("warning", "learning-rate", 7), "transitions"),
        (without(BASE, "valid"), ("note", "different-behaviour", 1), "set aside"),
        (without(BASE, "valid") + "--valid=a:a.lst,b:b.lst", ("note", "different-behaviour", 6), "scored as one"),
        (BASE + "--nthread=4\n--beamsize=9\n--input=wav", ("note", "no-effect", FIRST), "`beamsize` (for `decode`)"),
        (BASE + "--mfcc", ("error", "invalid-value", FIRST), "different features"),
        (without(BASE, "arch") + "--arch=net.so", ("error", "not-supported", 6), "`.so`"),
        (without(BASE, "arch"), ("error", "missing-key", None), "`arch` is missing"),
        (BASE + "--batching_strategy=dynamic", ("error", "missing-key", None), "batching_max_duration"),
        ("--am=run\n--lm=lm.arpa", ("error", "missing-key", 1), "wav2letter decode"),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_one_cause_gives_one_finding(text, expected, words):
    _, findings = load(text)
    assert brief(findings) == [expected]
    assert words in render(findings[0]).plain


def test_the_user_can_say_what_the_schedule_counts():
    Path("train.lst").write_text("id a.wav 1 word\n" * 10 + "\n")
    text = (
        without(OLD, "iter", "criterion")
        + "--iter=25\n--gamma=0.5\n--stepsize=4\n--linseg=1\n--lrcrit=1\n--batchsize=4"
    )
    for unit, expected in (("updates", (25, None, 4, 1)), ("epochs", (None, 25, 12, 3))):
        document, findings = load(text, f"--schedule_unit={unit}")
        train, criterion = document.values["train"], document.values["output"]["criterion"]
        assert (train.get("steps"), train.get("epochs"), train["decay"]["every"], criterion["linear_steps"]) == expected
        assert findings == []
    assert brief(load(OLD, "--iter=20")[1]) == [("note", "epochs-or-updates", None)]


@pytest.mark.parametrize(
    ("flags", "lexicon", "unit"),
    [
        ("", True, "word"),
        ("--nouselexicon", True, "word"),
        ("--decodertype=tkn", True, "token"),
        ("--decodertype=tkn --nouselexicon", False, "token"),
    ],
)
def test_the_decoder_type_picks_the_search(here, flags, lexicon, unit):
    output = values("--lexicon=words\n--lm=lm.arpa\n--lmweight=2", *flags.split(), decode=True)["output"]
    assert output["lexicon"] == (f"{here}/words" if lexicon else None)
    assert output["language_model"] == {"path": f"{here}/lm.arpa", "unit": unit}


@pytest.mark.parametrize("name", ["hf:distilbert/distilgpt2", "/runs/lm"])
def test_another_neural_model_rescores_in_place_of_a_convlm(name):
    output = values(f"--lm={name}\n--lmweight=0.7\n--wordscore=2\n--lmtype=convlm", decode=True)["output"]
    assert (output["rescorer"], output["language_model"]) == (name, None)
    assert [output["search"][key] for key in ("rescore_weight", "rescore_word_score", "word_score")] == [0.7, 2, 0]


def test_a_convlm_is_refused_and_a_language_model_without_weight_is_a_warning():
    Path("lm").write_bytes(b"\x01\0\0\x80\x0e\0\0\0fl::Sequential")
    assert brief(load("--lm=lm\n--lmweight=1\n--lmtype=convlm", decode=True)[1]) == [("error", "not-supported", 1)]
    assert brief(load("--lm=lm", decode=True)[1]) == [("warning", "no-effect", 1)]


def test_native_findings_point_at_the_flag_and_repair_it():
    document, _ = load(BASE + "--seed=1\n--momentum=1.5\n--samplerate=8000")
    with pytest.raises(RefusedError) as refused:
        validate(Config, document, check_paths=False)
    assert [(finding.line, finding.at.span) for finding in refused.value.findings] == [(FIRST + 1, (2, 10))]
    repairs = [SetKey(("inputs", "speech", "sample_rate"), 16000), SetKey(("output", "repeat_labels"), 1)]
    Fixer().apply(document.origins.locate(Finding("error", Code.INVALID_VALUE, "", fix=fix)) for fix in repairs)
    assert Path("run.cfg").read_text() == BASE + "--seed=1\n--momentum=1.5\n--replabel=1\n--samplerate=16000"


def other_value(flag):
    if flag.choices:
        return flag.choices[1]
    return {bool: not flag.default, int: 7, float: 0.25, str: "other"}[type(flag.default)]


# Between them, these give every flag that we honour a chance to matter.
SETTINGS = [
    NO_FEATURES + "--mfsc=false\n--onorm=target\n--gamma=0.5\n--stepsize=2000\n--lr_decay=3\n--test=test.lst",
    OLD
    + "--criterion=asg\n--netoptim=adam\n--saug_start_update=1\n"
    + "--batching_strategy=dynamic\n--batching_max_duration=9000",
    BASE + "--features_type=mfcc\n--criterion=s2srnn\n--netoptim=rmsprop\n--batching_max_duration=9000",
    BASE + "--criterion=transformer",
]
# These give no key of a config, or none by themselves, and have tests of their own.
COMMAND_FLAGS = {
    "lmtype",
    "flagsfile",
    "flagfile",
    "set",
    "am",
    "maxload",
    "show",
    "showletters",
    "sclite",
    "isbeamdump",
    *("sfx_config", "sfx_start_update"),
    *("enable_distributed", "world_size", "world_rank", "rndv_filepath", "max_devices_per_node"),
}


@pytest.mark.parametrize(
    "flag", [flag for flag in FLAGS.values() if flag.name not in COMMAND_FLAGS], ids=lambda f: f.name
)
def test_every_flag_changes_the_config_or_is_named_in_a_finding(flag):
    argument, changes = f"--{flag.name}={other_value(flag)}", []
    for text, decode in [
        *((text, False) for text in SETTINGS),
        ("--decodertype=tkn\n--lm=lm", True),
        ("--lm=lm", True),
    ]:
        document, findings = load(text, argument, decode=decode)
        own = [finding for finding in findings if f"`{flag.name}`" in finding.message or finding.file == argument]
        changes.append(document is not None and document.values != values(text, decode=decode))
        if flag.support is not Support.HONOURED:
            expected = {
                Support.IDLE: "no-effect",
                Support.DROPPED: "different-behaviour",
                Support.REFUSED: "not-supported",
            }
            assert expected[flag.support] in [finding.code for finding in own]
        elif document and not changes[-1] and flag.name != "uselexicon":  # which a word model overrules
            assert own or flag.name in text
    assert any(changes) == (flag.support is Support.HONOURED)


def test_a_dump_of_every_default_is_accepted():
    dump = "".join(f"--{name}={flag.default}\n" for name, flag in FLAGS.items() if name not in ("set", "schedule_unit"))
    Path("defaults.cfg").write_text(dump)
    document, findings = load("--flagsfile=defaults.cfg\n" + BASE)
    assert document.values == values(BASE) and [finding.code for finding in findings] == [Code.NO_EFFECT]


def test_a_decoder_without_a_rate_of_its_own_learns_with_the_networks():
    flags = without(BASE, "criterion") + "--criterion=transformer\n"
    assert "output" not in values(flags)["train"]
    assert values(flags + "--lrcrit=0.1")["train"]["output"]["learning_rate"] == 0.1


def test_the_docs_list_every_flag_under_its_kind_of_support():
    page = (Path(__file__).parents[3] / "docs/migrating/wav2letter.md").read_text(encoding="utf-8")
    headings = {
        Support.HONOURED: "Honoured",
        Support.IDLE: "No effect",
        Support.DROPPED: "No effect",
        Support.REFUSED: "Refused",
    }
    rows = {part.split("\n")[0]: re.findall(r"^\| (.*?) \|", part, re.MULTILINE) for part in page.split("\n### ")}
    for flag in FLAGS.values():
        patterns = re.findall(r"`([\w*]+)`", " ".join(rows[headings[flag.support]]))
        assert any(re.fullmatch(each.replace("*", ".*"), flag.name) for each in patterns), flag.name
