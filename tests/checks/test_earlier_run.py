"""Whatever `train` tells of an earlier run in its first seconds, `check` tells too, and changes nothing."""

from pathlib import Path

import pytest

import seqwright
from tests.findings import actions
from tests.findings.examples import EXAMPLES
from tests.findings.setups import learning

pytestmark = pytest.mark.usefixtures("here")

# These need some steps to show, or another command than `check` has flags for.
NEED_A_RUN = {"constant-output", "diverging", "report-failed", "slow-run", "worse-than-baseline"}
NEED_A_RUN |= {"nccl-failed", "process-lost"}  # of several processes
OF_TRAINING = [
    name
    for name, example in EXAMPLES.items()
    if example.call in (actions.train, actions.resume) and example.code not in NEED_A_RUN
]


def told_by_check():
    before = {path: path.read_bytes() for path in Path().glob("runs/*/*") if path.is_file() and path.name != ".lock"}
    findings = seqwright.check(actions.config_file()).findings
    assert all(path.read_bytes() == content for path, content in before.items())
    return {(finding.code, finding.message) for finding in findings}


@pytest.mark.parametrize("name", OF_TRAINING)
def test_check_tells_what_train_does(name):
    example = EXAMPLES[name]
    if example.needs:
        pytest.importorskip(example.needs)
    actions.install(example.set_up)
    example.fault()
    with example.during():
        assert example.code in {code for code, _ in told_by_check()}


def test_a_model_without_its_checkpoints_is_named_in_the_same_words():
    actions.install(learning)
    actions.train()
    for checkpoint in actions.RUN.glob("checkpoint*"):
        checkpoint.unlink()
    assert told_by_check() == {(finding.code, finding.message) for finding in actions.train()} != set()
