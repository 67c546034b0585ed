"""A resumed run says where it stands, and a refused one what has changed."""

import pytest

import seqwright
from tests.toys import write_lines
from tests.training.runs import train

pytestmark = pytest.mark.usefixtures("tracks")


def refusal(call):
    with pytest.raises(seqwright.RefusedError) as refused:
        call()
    [finding] = refused.value.findings
    return finding


def test_resuming_says_what_and_check_foresees_it(cli):
    train()
    status, _, said = cli("check", "run.yaml", "--set", "train.epochs=5")
    assert status == 0 and "note[run-exists]" in said and "after step 8 (epoch 2), with 12 steps left" in said
    status, _, said = cli("check", "run.yaml", "--set", "train.seed=1")
    assert status == 0 and "note[run-exists]" in said and "changed: `train.seed`" in said
    status, _, said = cli("train", "run.yaml", "--set", "train.epochs=5")
    assert status == 0 and "resuming runs/run after step 8 (epoch 2), with 12 steps left" in said


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_budget_below_the_checkpoint_is_a_warning_with_the_value_for_more(cli, command):
    train("train.epochs=5")
    status, _, said = cli(command, "run.yaml")
    assert status == 0 and "warning[budget-spent]" in said and "run.yaml:16" in said and "`epochs: 7`" in said


def test_another_vocabulary_is_refused_with_what_changed(toy, tmp_path):
    config = toy.config("text", "classes", tmp_path / "run", steps=1)
    seqwright.train(config, quiet=True)
    for split, files in config["data"].items():
        files["x"] = write_lines(tmp_path / split, files["x"].read_text().replace("d", "z").splitlines())
    finding = refusal(lambda: seqwright.train(config, resume=True))
    assert finding.code == "checkpoint-mismatch" and "1 added (`z`), 1 lost (`d`)" in finding.message
