"""Users' text never steers the terminal, and a stream that is full, closed or not UTF-8 gives no traceback."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from seqwright.cli import main
from tests.toys import write_lines

ESCAPES = "\x1b]0;title\x07\x9b2J"
CONFIG = """\
data: {train: train.csv, group_by: id}
inputs: {x: {type: series, layers: [{linear: 2}]}}
output: {type: classes, column: label}
train: {steps: 2}
"""
COMMANDS = ["check run.yaml", "evaluate runs/run train.csv", "inspect runs/run", "predict runs/run train.csv"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def told(here, cli):
    """Train on data whose columns, ids and classes hold escape codes and Cyrillic, and give all that was printed."""
    rows = (f"{ESCAPES}{row // 3},{row % 7},{ESCAPES}{['да', 'нет'][row // 3 % 2]}" for row in range(90))
    write_lines(Path("train.csv"), [f"id,{ESCAPES}жара,label", *rows])
    Path("run.yaml").write_text(CONFIG)
    status, out, err = cli("train", "run.yaml")
    assert status == 0
    return out + err


def test_nothing_that_people_read_holds_a_control_character(told, cli, monkeypatch):
    told += "".join(text for command in COMMANDS[:-1] for text in cli(*command.split())[1:])
    told += "".join(cli("init", "train.csv", "--target", "label")[1:] + cli("check", "run.yaml", f"--{ESCAPES}")[1:])
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    assert main(COMMANDS[-1].split()) == main([*COMMANDS[-1].split(), "--json"]) == 0
    for text in (told, terminal.getvalue()):
        assert not set(text) & set("\x1b\x07\x9b") and "\\x1b]0;title\\x07\\x9b2J" in text


def test_predictions_reach_a_file_or_a_pipe_as_typed(told, cli):
    assert f"{ESCAPES}0," in cli(*COMMANDS[-1].split())[1]


def test_results_are_utf8_and_messages_survive_in_any_encoding(told, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert [main(command.split()) for command in COMMANDS] == [0] * len(COMMANDS)
    sys.stderr.flush()
    assert "жара" in sys.stdout.buffer.getvalue().decode() and b"\\u0436" in sys.stderr.buffer.getvalue()


@pytest.mark.parametrize("command", [*COMMANDS, "--help"])
def test_a_closed_standard_output_is_a_finding(told, cli, monkeypatch, command):
    monkeypatch.setattr(sys, "stdout", None)
    status, _, err = cli(*command.split())
    assert status == 1 and "error[unwritable-path]" in err and "standard output" in err


def test_a_run_needs_no_standard_error(told, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert main(["train", "run.yaml", "--restart"]) == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["explain", "explain no-order"])
def test_a_full_standard_output_is_one_finding_even_as_python_exits(command):
    with Path("/dev/full").open("w") as full:
        arguments = [sys.executable, "-m", "seqwright", *command.split()]
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1 and done.stderr.startswith("error[unwritable-path]") and "Error" not in done.stderr
