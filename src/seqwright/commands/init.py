"""`init` asks what the files cannot tell, writes a first config and checks it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rich.prompt import Prompt
from rich.text import Text

from seqwright.commands import terminal
from seqwright.commands.check import check_first
from seqwright.files import write_atomically
from seqwright.findings import Code, listed, safe_console, suggestion
from seqwright.init import Question, Questions, draft_config


def init(data: Sequence[Path], dev: Sequence[Path], test: Sequence[Path], questions: Questions, output: Path) -> int:
    """Write a config for these files to `output`, show it and check it."""
    config = draft_config(data, dev, test, questions, output.absolute().parent)
    write_atomically(output, config.encode())
    terminal.say(f"{config}\n$ seqwright check {output}")
    report = check_first(output)
    if any(finding.code in (Code.UNWRITABLE_PATH, Code.OUT_OF_DISK) for finding in report.findings):
        output.unlink()  # or else it would refuse the same command, once there is room
        terminal.say(f"\n`{output}` is not kept: mend the above, and run this command again")
        return 1
    is_ok = report.ok
    terminal.say(
        f"\nnext: `seqwright train {output}`" if is_ok else f"\nmend the above, then `seqwright check {output}`"
    )
    terminal.print_lines([str(output)])
    return 0 if is_ok else 1


def ask(question: Question) -> str:
    """Ask on a terminal. In a script the likely answer stands and is shown; without one, the call lacks a flag."""
    choices = f" ({listed(question.choices)})" if question.choices else ""
    while sys.stdin.isatty():
        try:
            answer = Prompt.ask(
                Text(question.text + choices), console=safe_console(stderr=True), default=question.likely
            )
        except EOFError:
            break
        if answer and (answer in question.choices if question.choices else answer.isdecimal()):
            return answer
        terminal.say(
            suggestion(answer or "", question.choices, "choices") if question.choices else "give a whole number"
        )
    if question.likely is None:
        raise terminal.UsageError(f"pass `{question.flag}`, as the files do not tell. {question.text}{choices}")
    terminal.say(f"{question.text} Taking `{question.likely}`; for another, pass `{question.flag}`.\n")
    return question.likely
