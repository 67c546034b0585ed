"""`seqwright convert` prints a native config for our own flags and for upstream's recipes."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from seqwright.config import Config
from seqwright.findings import Findings
from seqwright.settings import read_yaml, validate
from tests.compat.wav2letter.setups import BASE, load


def parsed(text):
    return YAML(typ="safe").load(text)


def assert_same_run(printed, text, *arguments):
    Path("elsewhere").mkdir(exist_ok=True)
    Path("elsewhere/native.yaml").write_text(printed, encoding="utf-8")
    documents = read_yaml(Path("elsewhere/native.yaml"), Findings()), load(text, *arguments)[0]
    native, foreign = (validate(Config, document, check_paths=False).model_dump() for document in documents)
    assert native == foreign


def test_the_printed_config_gives_the_same_run_from_any_folder(cli):
    text = BASE + '--surround=|\n--wordseparator=null\n--datadir="my: data #1"\n--netoptim=adam\n--seed=0\n--v=2\n'
    Path("run.cfg").write_text(text)
    setting = "data.test=lists/test.lst"
    status, out, err = cli("convert", "run.cfg", "--set", setting)
    assert status == 0 and "note[no-effect]" in err
    assert_same_run(out, text, f"--set={setting}")
    config = parsed(out)
    assert config["output"]["criterion"] == "ctc" and config["train"]["seed"] == 0
    assert "sampling" not in config["output"]["tokenizer"]  # neither written nor other than our default


def test_flags_for_decoding_give_the_keys_of_the_output(cli, here):
    Path("run.cfg").write_text("--am=run\n--lexicon=words\n--beamsize=9\n--unkscore=-4\n")
    status, out, err = cli("convert", "run.cfg")
    assert status == 0 and list(parsed(out)) == ["output"] and "no key for `am`" in err
    output = parsed(out)["output"]
    assert (output["lexicon"], output["search"]["beam"], output["search"]["unknown_score"]) == (f"{here}/words", 9, -4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BASE + "--lr=-1", "run.cfg:7"),
        ("--am=run\n--beamsize=0", "run.cfg:2"),
        ("data: {train: a.csv}", "error[not-supported]"),
        (None, "error[missing-file]"),
    ],
)
def test_a_fault_prints_no_config(cli, text, expected):
    if text:
        Path("run.cfg").write_text(text)
    status, out, err = cli("convert", "run.cfg")
    assert (status, out) == (1, "") and expected in err


def sgd(momentum):
    return {"type": "sgd", "momentum": momentum, "nesterov": False}


ADAGRAD = {"type": "adagrad", "epsilon": 1e-8, "initial_sum": 0}
ADADELTA = {"type": "adadelta", "rho": 0.9, "epsilon": 1e-8}
HALVING = {"type": "exponential", "factor": 0.5, "every": 40}
# The optimizer and rate; the steps, warm-up, decay and halving; the batch size.
TRAINING = {
    "conv_glu_librispeech_train": (sgd(0.8), 0.6, None, 0, "none", None, 4),
    "learnable_frontend_train_baseline_conv_relu": (sgd(0.5), 0.1, None, 0, "none", None, 1),
    "mls_train_english": (ADAGRAD, 0.02, None, 64001, "none", {"from_epoch": 30, "every": 20}, 8),
    "seq2seq_tds_librispeech_train": (sgd(0), 0.05, 200, 0, HALVING, None, 16),
    "slimIPL_10h_supervised": (ADAGRAD, 0.03, None, 64000, "none", {"from_epoch": 10**6, "every": 500}, 20000),
    "sota_2019_librispeech_train_am_transformer_ctc": (
        *(ADADELTA, 0.4, None, 32000, "none"),
        *({"from_epoch": 180, "every": 40}, 8),
    ),
    "streaming_convnets_librispeech_train_am_500ms_future_context": (
        *(sgd(0), 0.4, None, 0, "none"),
        *({"from_epoch": 10000}, 8),
    ),
    "tutorial_train": (sgd(0), 0.1, 25, 0, "none", None, 4),
}
# Whether there is a lexicon; the language model's unit; the beams and threshold; the scores.
DECODING = {
    "conv_glu_wsj_decode": (True, "word", 5000, 250000, 50, 5.5, 2.1, -1),
    "lexicon_free_librispeech_decoder_char_20gram_lexfree_clean": (False, "token", 2000, 250000, 50, 3.099, 0, -0.445),
    "sota_2019_librispeech_decode_tds_ctc_ngram_other": (True, "word", 500, 100, 100, 1.832, 2.193, 0),
    "tutorial_decode": (True, "word", 500, 250000, 25, 2.5, 1, -0.5),
}


def filled(shared, name):
    text = re.sub(r"\[[.\w]+\]", "/corpus", (shared / "formats" / "flags" / f"{name}.cfg").read_text())
    Path("run.cfg").write_text(text)
    return text


def test_every_recipe_is_covered(shared):
    assert {path.stem for path in (shared / "formats" / "flags").glob("*.cfg")} == {*TRAINING, *DECODING}


@pytest.mark.parametrize("name", TRAINING)
def test_a_training_recipe_converts(cli, shared, name):
    text = filled(shared, name)
    if ".so" in text:
        status, _, err = cli("convert", "run.cfg")
        assert status == 1 and err.count("error[") == 1 and "`.so` plugin" in err
        Path("run.cfg").write_text(text := text.replace(".so", ".arch"))
    status, out, err = cli("convert", "run.cfg")
    assert status == 0 and err.count("note[") <= 5
    assert re.findall(r"warning\[(.*?)\]", err) == ["epochs-or-updates"] * ("--iter" in text)
    train = parsed(out)["train"]
    optimizer = validate(Config, load(text)[0], check_paths=False).model_dump()["train"]["optimizer"]
    keys = ("learning_rate", "steps", "warmup", "decay", "halve", "batch_size")
    assert (optimizer, *map(train.get, keys)) == TRAINING[name]
    assert_same_run(out, text)


@pytest.mark.parametrize("name", DECODING)
def test_a_decoding_recipe_converts(cli, shared, name):
    filled(shared, name)
    status, out, _ = cli("convert", "run.cfg")
    output = parsed(out)["output"]
    keys = ("beam", "token_beam", "threshold", "lm_weight", "word_score", "silence_score")
    numbers = [round(output["search"].get(key, 0), 3) for key in keys]
    assert status == 0 and (bool(output["lexicon"]), output["language_model"]["unit"], *numbers) == DECODING[name]
