"""Checkpoints that OpenNMT-tf 2.32 wrote give its own answers here. `make_checkpoints.py` has made them."""

import ast
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
from ruamel.yaml import YAML

import seqwright
from seqwright.compat.opennmt import tensorflow_checkpoints, tensorflow_variables
from seqwright.findings import extras

CHECKPOINTS = Path(__file__).with_name("checkpoints")
MODELS = sorted(path.parent.name for path in CHECKPOINTS.glob("*/config.yml"))

LONGEST = 12  # tokens of a text


@pytest.fixture
def onmt(here, cli):
    shutil.copytree(CHECKPOINTS, here, dirs_exist_ok=True)

    def run(model, arguments, more=""):
        Path("more.yml").write_text(more)
        return cli("onmt-main", "--config", f"{model}/config.yml", "more.yml", *arguments.split())

    return run


@pytest.fixture(scope="session")
def reader():
    """Give one process that runs the reader for each line of arguments, as TensorFlow takes seconds to start."""
    if not find_spec("tensorflow"):
        pytest.skip("needs the extra `tensorflow`")
    program = (
        "import json, runpy, sys\n"
        "main = runpy.run_path(sys.argv[1])['main']\n"
        "for line in sys.stdin: print(main(*json.loads(line)), flush=True)"
    )
    file = Path(tensorflow_checkpoints.__file__).with_name("tensorflow_reader.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program, file], text=True, bufsize=1, **pipes) as process:
        yield process


@pytest.fixture
def warm(reader, monkeypatch):
    def run(command, **options):
        print(json.dumps(command[3:]), file=reader.stdin)
        return subprocess.CompletedProcess(command, int(not reader.stdout.readline()), b"", b"")

    monkeypatch.setattr(tensorflow_variables, "subprocess", SimpleNamespace(run=run, DEVNULL=None))


def assert_same_lines(ours, theirs):
    for line, expected in zip(ours, theirs, strict=True):
        if " ||| " not in expected:
            assert line == expected
            continue
        (score, text, *attention), (their_score, their_text, *their_attention) = (
            each.split(" ||| ") for each in (line, expected)
        )
        assert text == their_text
        if len(text.split()) < LONGEST:  # else upstream's has no end
            assert float(score) == pytest.approx(float(their_score), abs=1e-4)
        for matrices in zip(attention, their_attention, strict=True):
            own, wider = (np.loadtxt(each.split(";"), ndmin=2) for each in matrices)
            # Upstream also prints its batch's padding, and the steps of the sources that it has merged with the first.
            np.testing.assert_allclose(own, wider[:, : own.shape[1]], atol=1e-4)


def files_of(model):
    data = YAML().load(Path(model, "config.yml"))["data"]
    features = re.findall(r"[\w.]+", str(data["train_features_file"]))
    return f"--features_file {' '.join(features)}", data.get("train_labels_file")


@pytest.mark.usefixtures("warm")
def test_a_tagger_answers_a_blank_line_with_one(onmt):
    Path("new.txt").write_text("fig fig\n\nfig\n")
    status, out, err = onmt("tagger", "infer --features_file new.txt")
    assert (status, [len(line.split()) for line in out.splitlines()]) == (0, [2, 0, 1]), err


def test_every_kind_of_model_has_a_checkpoint():
    assert len(MODELS) == 9


@pytest.mark.usefixtures("warm")
@pytest.mark.parametrize("model", MODELS)
def test_it_infers_scores_and_evaluates_as_upstream(onmt, model):
    expected, (features, labels) = json.loads(Path(model, "expected.json").read_text()), files_of(model)
    status, out, err = onmt(model, f"infer {features}")
    assert status == 0, err
    # We repeat a prompt as it was typed, also a word that the vocabulary lacks.
    assert_same_lines(out.replace("fig", "<unk>").splitlines(), expected["infer"])
    assert len(set(expected["infer"])) > 1
    if "score" in expected:
        out = onmt(model, f"score {features} {f'--predictions_file {labels}' if labels else ''}")[1]
        assert_same_lines(out.splitlines(), expected["score"])
    found = ast.literal_eval(onmt(model, "eval")[1])
    # Upstream divides the loss of a CRF by the sequences.
    names = {"tagger": ["accuracy"], "classifier": ["accuracy", "loss"]}.get(model, ["loss", "perplexity"])
    assert [found[name] for name in names] == pytest.approx([expected["eval"][name] for name in names], abs=1e-4)


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs the extra `tensorflow`")
def test_a_converted_model_needs_no_other_file_and_exports(onmt, cli):
    expected = json.loads(Path("shared-relative/expected.json").read_text())["infer"]
    assert cli("convert", "shared-relative/config.yml", "--output", "model.safetensors")[:2] == (
        0,
        "model.safetensors\n",
    )
    assert onmt("shared-relative", "export --format ctranslate2 --output_dir exported")[0] == 0  # which verifies it
    shutil.rmtree("shared-relative")
    Path("words.vocab").unlink()
    found = seqwright.load("model.safetensors").predict_file("words.txt")
    assert_same_lines([f"{each.score:f} ||| {each.value}" for each in found], expected)
    assert str(Path.cwd()).encode() not in Path("model.safetensors").read_bytes()


@pytest.mark.usefixtures("warm")
def test_training_goes_on_from_its_step_its_loss_and_its_moments(onmt):
    loss = json.loads(Path("lstm/expected.json").read_text())["eval"]["loss"]
    status, _, err = onmt("lstm", "train --with_eval")  # no step is left
    assert status == 0 and "with its optimizer state" in err and "checkpoint-mismatch" not in err
    [record] = (each for each in map(json.loads, Path("lstm/metrics.jsonl").read_text().splitlines()) if "dev" in each)
    assert (record["step"], record["dev"]["loss"]) == (60, pytest.approx(loss, abs=1e-4))
    saved = safetensors.torch.load_file("lstm/checkpoint.safetensors")
    weights = [name.removeprefix("network/") for name in saved if name.startswith("network/")]
    assert all(saved[f"training/{name}/exp_avg_sq"].any() and saved[f"training/{name}/step"] == 60 for name in weights)

    status, _, err = onmt("lstm", "train --with_eval", "train: {max_step: 62}")
    assert status == 0 and "after step 60" in err
    assert ast.literal_eval(onmt("lstm", "eval")[1])["loss"] == pytest.approx(loss, abs=0.1)
    assert ast.literal_eval(onmt("lstm", "--checkpoint_path lstm/ckpt-60.index eval")[1])["loss"] == pytest.approx(
        loss, abs=1e-4
    )

    assert (
        onmt(
            "lstm",
            "--model lstm/model_description.py --model_dir tuned --checkpoint_path lstm/ckpt-60 train",
            "train: {max_step: 1}\nparams: {learning_rate: 1e-6}",
        )[0]
        == 0
    )
    assert ast.literal_eval(onmt("lstm", "--model_dir tuned eval")[1])["loss"] == pytest.approx(loss, abs=1e-3)


@pytest.mark.usefixtures("warm")
@pytest.mark.parametrize(
    ("file", "old", "new", "code", "words"),
    [
        ("words.vocab", b"an\n", b"", "checkpoint-mismatch", "it has 9 tokens for `output`, not 8"),
        ("transformer/model_description.py", b"num_layers=2", b"num_layers=1", "checkpoint-mismatch", "also has"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(onmt, file, old, new, code, words):
    Path(file).write_bytes(Path(file).read_bytes().replace(old, new))
    status, out, err = onmt("transformer", "infer --features_file words.txt")
    assert (status, out) == (1, "") and f"error[{code}]" in err and words in err and "ckpt-60.index" in err


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs the extra `tensorflow`")
def test_a_damaged_checkpoint_is_refused(onmt):
    data = Path("transformer/ckpt-60.data-00000-of-00001")
    data.write_bytes(data.read_bytes()[:1000])
    status, out, err = onmt("transformer", "infer --features_file words.txt")
    assert (status, out) == (1, "") and "error[bad-model-file]: TensorFlow cannot read" in err


@pytest.mark.parametrize(
    ("model", "file", "old", "new", "words"),
    [
        (
            "transformer",
            "transformer/model_description.py",
            "Transformer(",
            "Transformer(WordEmbedder(4), ",
            "residual",
        ),
        ("transformer", "words.vocab", "<s>\n</s>", "</s>\n<s>", "lines 2 and 3"),
        ("language-model", "language-model/config.yml", "start: true", "start: false", "sequence_controls"),
    ],
)
def test_weights_that_would_mean_something_else_here_are_refused(onmt, model, file, old, new, words):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    status, _, err = onmt(model, "infer --features_file words.txt")
    assert status == 1 and "error[not-supported]" in err and words in err


def test_without_tensorflow_its_extra_is_named_and_a_restart_needs_none(onmt, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "tensorflow" else find_spec(name))
    status, _, err = onmt("transformer", "train")
    assert status == 1 and "error[missing-package]" in err and "`tensorflow`" in err
    assert onmt("transformer", "train --restart", "train: {max_step: 2}")[0] == 0
    assert tensorflow_checkpoints.in_folder(Path("transformer")) == [Path("transformer/ckpt-60")]
