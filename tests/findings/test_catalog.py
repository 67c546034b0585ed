"""`seqwright explain` and the manual's page show one text for each code."""

import re
import subprocess
import sys
from pathlib import Path

from docs.generate import findings_page
from seqwright.findings import Code, catalog
from seqwright.findings.codes import OVERRULABLE_ERRORS
from tests.findings.actions import install
from tests.findings.edits import swap
from tests.findings.setups import tracks

DOCS = Path(__file__).parents[2] / "docs/reference"
ENTRIES = [entry for entries in catalog.sections().values() for entry in entries]


def test_every_code_has_one_entry():
    assert sorted(entry.code for entry in ENTRIES) == sorted(Code)
    for entry in ENTRIES:
        assert entry.details and "\n#" not in entry.details
        assert set(entry.severities) <= {"error", "warning", "note"}
        assert "error" in entry.severities or entry.code not in OVERRULABLE_ERRORS


def test_the_links_lead_to_pages():
    assert [name for name in re.findall(r"\]\(([\w./-]+\.md)", findings_page()) if not (DOCS / name).exists()] == []


def test_explain_gives_the_entry_as_plain_text_that_fits_the_terminal(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    for entry in ENTRIES:
        status, out, err = cli("explain", entry.code)
        assert (status, err) == (0, "") and entry.meaning in " ".join(out.split())
        assert "```" not in out and "](" not in out
        assert all(len(line) <= 70 or line.startswith("    ") for line in out.splitlines())
        assert ("the run goes on." in " ".join(out.split("\n\n")[-1].split())) == (entry.code in OVERRULABLE_ERRORS)


def test_explain_lists_the_codes_and_imports_nothing_heavy():
    code = "import sys; from seqwright.cli import main; main(['explain']); print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert sorted(re.findall(r"^  (\S+)", result.stdout, re.MULTILINE)) == sorted(Code)
    assert not {"torch", "numpy", "pydantic"} & set(result.stderr.split())


def test_an_unknown_code_is_a_wrong_call(cli):
    assert cli("explain", "unkown_key") == (
        2,
        "",
        "error: no finding has the code `unkown_key`; did you mean `unknown-key`?\n",
    )
    assert "`seqwright explain` lists them" in cli("explain", "E0308")[2]


def test_a_refusal_mentions_explain_once_and_a_warning_does_not(cli, here):
    install(tracks)
    swap("epochs: 2", "learning_rate: 2")()
    assert "seqwright explain" not in cli("check", "run.yaml")[2]
    swap("kernel: 3", "kernal: 3, stride: 0")()
    for arguments in (["check", "run.yaml"], ["train", "run.yaml"], ["evaluate", "gone"]):
        said = cli(*arguments)[2]
        assert re.findall(r"`seqwright explain (\S+)`", said) == re.findall(r"error\[(\S+)\]", said)[:1] != []
