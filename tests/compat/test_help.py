"""A finding in another tool's files stands at the user's own line, and its help works in that tool's terms."""

import re
from pathlib import Path

import pytest

import seqwright
from seqwright.compat.opennmt.run_config import ConfigFlags
from seqwright.compat.opennmt.train_config import config_loader
from tests.compat.opennmt.setups import write_vocabulary
from tests.user_mistakes.setups import opennmt, wav2letter


def faults(*more):
    """Check OpenNMT-tf's files with `--auto_config`, and these further files on top."""
    files = [Path("config.yml"), *(Path(f"{number}.yml") for number in range(len(more)))]
    for file, text in zip(files[1:], more, strict=True):
        file.write_text(text)
    findings = seqwright.check(config_loader(ConfigFlags(files, None, Path("model.py"), auto_config=True))).findings
    return [each for each in findings if each.severity != "note"]


@pytest.fixture
def _preset():
    opennmt(model="num_units=64, num_heads=2")
    data = Path("config.yml").read_text().partition("params:")[0]
    Path("config.yml").write_text(f"{data}params: {{maximum_decoding_length: 5, beam_width: 1}}\n")


@pytest.mark.usefixtures("_preset")
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("train: {max_step: 300}", "short-budget"),
        ("train: {single_pass: true}", "short-budget"),
        ("params: {optimizer: SGD}", "unknown-key"),
        ("params: {decay_type: ExponentialDecay}", "missing-key"),
        ("params: {decay_type: InvSqrtDecay}", "unknown-key"),
        ("params: {decay_params: {model_dim: 64, warmup_steps: 2}}", "learning-rate"),
    ],
)
def test_what_a_line_of_the_users_makes_of_auto_config_is_reported_at_that_line(line, code):
    assert [(each.code, each.file) for each in faults(line)] == [(code, "0.yml")]


@pytest.mark.usefixtures("_preset")
@pytest.mark.parametrize("factor", [1e-6, 500])
def test_the_rate_that_is_advised_under_noams_schedule_passes(factor):
    [finding] = faults(f"params: {{learning_rate: {factor:f}}}")
    assert faults(f"params: {{{re.findall('`(learning_rate: .*?)`', finding.help)[0]}}}") == []


@pytest.mark.usefixtures("_preset")
def test_the_help_on_a_warm_up_from_auto_config_gives_all_that_must_be_written():
    [finding] = faults("train: {max_step: 6000}")
    advised = re.findall("`({.*})`", finding.help)[0].replace("8000", "2000")
    assert faults("train: {max_step: 6000}", f"params: {{decay_params: {advised}}}") == []


def test_the_help_on_a_warm_up_names_wav2letters_flags():
    def short(**flags):
        findings = seqwright.check(wav2letter(**flags)[0]).findings
        return [each for each in findings if each.code == "short-budget"]

    [finding] = short(iter=2000, warmup=4000)
    assert finding.help == "raise `--iter`, or lower `--warmup`" and short(iter=2000, warmup=100) == []


def test_check_says_as_train_does_that_old_vocabularies_undo_update_vocab(cli):
    arguments = opennmt(train="max_step: 1")
    write_vocabulary("new.vocab", [*Path("source.vocab").read_text().split()[3:], "more"])
    assert cli("onmt-main", "--config", *arguments, "train")[0] == 0
    assert cli("onmt-main", "--config", *arguments, "update_vocab", "--output_dir=up", "--src_vocab=new.vocab")[0] == 0
    Path("config.yml").write_text(Path("config.yml").read_text().replace("model_dir: run", "model_dir: up"))
    said = [cli("check", *arguments)[2], cli("onmt-main", "--config", *arguments, "train")[2]]
    assert all("1 are gone; gone: `more`" in each and "run-exists" not in each for each in said)
