"""A feature whose extra is missing names the extra before any work starts.

The data here is no text, so to read it would give another finding.
"""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from tests.compat.opennmt.test_commands import write_files

PROJECT = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())["project"]
EXTRAS = {
    extra: [re.match(r"\w+", requirement)[0] for requirement in requirements]
    for extra, requirements in PROJECT["optional-dependencies"].items()
    if extra != "dev"
}
CONFIG = """\
data: {train: {source: train.src, output: train.tgt}}
inputs: {source: {type: text, layers: [transformer]}}
output: {type: text}
"""
# What asks for each extra: a setting of ours, and arguments of `onmt-main` with settings of its own.
NATIVE = {
    "onnx": "export.to=onnx",
    "ctranslate2": "export.to=ctranslate2",
    "opennmt": "inputs.source.tokenizer={type: vocabulary, path: source.vocab, opennmt: {mode: aggressive}}",
    "tensorboard": "train.tensorboard=true",
}
FOREIGN = {
    "onnx": ([], "eval: {export_on_best: loss}"),
    "ctranslate2": ([], "eval: {export_on_best: loss, export_format: ctranslate2}"),
    "opennmt": ([], "data: {source_tokenization: {type: OpenNMTTokenizer, params: {mode: aggressive}}}"),
    "tensorboard": (["--set", "train.tensorboard=true"], ""),
}
ONMT = ["onmt-main", "--model", "model.py", "--config", "config.yml", "more.yml"]


def spoil_the_data():
    for name in ("train.src", "train.tgt", "dev.src", "dev.tgt"):
        Path(name).write_bytes(b"\xff\n")


@pytest.fixture
def refused(here, cli, monkeypatch):
    """Run a command without an extra's packages, which must refuse it and write nothing."""
    write_files(here)

    def run(extra, *arguments):
        spoil_the_data()
        before = set(here.rglob("*"))
        for package in EXTRAS[extra]:
            monkeypatch.setitem(sys.modules, package, None)
        status, _, err = cli(*arguments)
        assert (status, re.findall(r"error\[(.*?)\]", err)) == (1, ["missing-package"])
        message, place, help = re.search(r"error\[.*?\]: (.*)\n  --> (.*)\n(?:.*\n)*?help: (.*)", err).groups()
        assert all(f"`{package}`" in message for package in EXTRAS[extra])
        python, *pip, specifiers = shlex.split(help.split("`")[1].replace('" "', " "))
        assert (python, pip) == (sys.executable, ["-m", "pip", "install"])
        assert sorted(re.findall(r"(\w+)>=", specifiers)) == sorted(EXTRAS[extra])
        assert set(here.rglob("*")) == before
        return place

    return run


def test_every_extra_is_tried():
    # A recording asks for the first, in `tests/data/test_media.py`, and a base model for the second. A checkpoint
    # asks for the last, in `tests/compat/opennmt/test_checkpoints.py`.
    assert EXTRAS.keys() - NATIVE.keys() == {"media", "pretrained", "serve", "tensorflow"}


def test_the_server_names_its_missing_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    status, _, err = cli("serve", "model")
    assert status == 1 and "error[missing-package]" in err and '-m pip install "fastapi>=' in err


@pytest.mark.parametrize("extra", NATIVE)
@pytest.mark.parametrize("command", ["check", "train"])
def test_a_config_names_its_missing_extra(refused, command, extra):
    Path("run.yaml").write_text(CONFIG)
    assert refused(extra, command, "run.yaml", "--set", NATIVE[extra]).startswith("--set ")


@pytest.mark.parametrize("extra", FOREIGN)
def test_opennmts_files_name_their_missing_extra(refused, extra):
    flags, settings = FOREIGN[extra]
    Path("more.yml").write_text(settings)
    assert refused(extra, *ONMT, *flags, "train", "--with_eval") == (" ".join(flags) or "more.yml:1")


@pytest.mark.parametrize(("extra", "format"), [("onnx", "saved_model"), ("ctranslate2", "ctranslate2")])
def test_exporting_a_model_names_its_missing_extra(refused, cli, extra, format):
    Path("more.yml").write_text("train: {max_step: 1}")
    assert cli(*ONMT, "train")[0] == 0
    assert refused(extra, "export", "run", "--to", extra, "--output", "out") == "run/model.safetensors"
    assert refused(extra, *ONMT, "export", "--format", format, "--output_dir", "out") == "run/model.safetensors"


def test_using_a_model_with_opennmts_tokenizer_names_its_missing_extra(refused, cli):
    pytest.importorskip("pyonmttok")
    Path("more.yml").write_text(f"{FOREIGN['opennmt'][1]}\ntrain: {{max_step: 1}}")
    assert cli(*ONMT, "train")[0] == 0
    refused("opennmt", *ONMT, "infer", "--features_file", "dev.src")
    refused("opennmt", "predict", "run", "dev.src")


def test_building_a_vocabulary_names_its_missing_extra(refused):
    tokenizer = ["--tokenizer_config", '{"mode": "aggressive"}']
    assert refused("opennmt", "onmt-build-vocab", *tokenizer, "--save_vocab", "new", "train.src") == tokenizer[0]
