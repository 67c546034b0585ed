"""Each fault gives exactly its own findings, in the words of its snapshot, and passes once it is repaired.

After a change of wording, run `pytest tests/findings --update-snapshots` and read the diff as a user would.
"""

import re
from pathlib import Path

import pytest

from seqwright.checks.fixes import Fixer
from seqwright.findings import Code, catalog, render
from tests.findings.actions import check, install
from tests.findings.examples import EXAMPLES

SNAPSHOTS = Path(__file__).parent / "snapshots"
UNDONE = dict.fromkeys((each.set_up, each.call) for each in EXAMPLES.values() if not (each.repair or each.then))


def masked(text, example):
    text = text.replace(str(Path.cwd()), "<here>")
    return re.sub(example.varying, "<varies>", text) if example.varying else text


def test_every_code_has_an_example():
    assert {example.code for example in EXAMPLES.values()} == set(Code)


def test_every_snapshot_has_an_example(updating):
    orphans = [file for file in SNAPSHOTS.iterdir() if file.stem not in EXAMPLES]
    while updating and orphans:
        orphans.pop().unlink()
    assert orphans == []


@pytest.mark.parametrize(("set_up", "call"), UNDONE)
def test_a_sound_set_up_has_no_findings(here, set_up, call):
    install(set_up)
    assert call() == []
    assert call is not check or not Path("runs").exists()


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_fault_gives_its_message_and_its_repair_passes(here, updating, name):
    example, snapshot = EXAMPLES[name], SNAPSHOTS / f"{name}.txt"
    if example.needs:
        pytest.importorskip(example.needs)
    install(example.set_up)
    example.fault()
    with example.during():
        findings = example.call()
        text = masked("".join(f"{render(finding).plain}\n\n" for finding in findings), example)
        if example.call is check:  # again, from the cache
            assert masked("".join(f"{render(finding).plain}\n\n" for finding in check()), example) == text

    diff = Fixer().apply(findings) if not (example.repair or example.then) else ""
    text = f"{text}{diff}".rstrip() + "\n"
    if updating:
        snapshot.write_bytes(text.encode())
    assert [f"{each.severity} {each.code} {each.at}" for each in findings] == example.expected
    assert text == snapshot.read_text(encoding="utf-8")
    assert all(finding.help and finding.severity in catalog.entry(finding.code).severities for finding in findings)

    if example.repair:
        example.repair()
    if diff or example.repair or example.then:
        assert (example.then or example.call)() == []
