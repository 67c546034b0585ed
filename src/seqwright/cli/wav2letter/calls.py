"""A command line, split into our own options and wav2letter's flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqwright.cli import terminal
from seqwright.compat.wav2letter.syntax import Written, parse_arguments
from seqwright.findings import Code, Location, quoted
from seqwright.training import OnChange

_OPERANDS = {"continue": "the folder of the run", "fork": "the model"}
_ON_CHANGE: dict[str, OnChange] = {"--resume": "resume", "--restart": "restart"}


@dataclass(frozen=True)
class Call:
    command: str
    operand: Path | None
    flags: list[Written]
    allow: list[Code]
    on_change: OnChange

    @property
    def source(self) -> Location:
        """Where a missing flag belongs."""
        files = [flag.text for flag in self.flags if flag.name in ("flagsfile", "flagfile") and flag.text]
        return Location.of(files[-1]) if files else Location(f"wav2letter {self.command}")


def parse(command: str, arguments: Sequence[str]) -> Call:
    changes = [option for option in _ON_CHANGE if option in arguments]
    if len(changes) > 1:
        raise terminal.UsageError("pass `--resume` or `--restart`, not both")
    if changes and (command in ("test", "decode") or (command, *changes) == ("continue", "--restart")):
        raise terminal.UsageError(f"`{changes[0]}` does not apply to `{command}`")
    flags, words = parse_arguments([argument for argument in arguments if argument not in _ON_CHANGE])

    if command in _OPERANDS and not any(words[:1]):
        raise terminal.UsageError(f"name {_OPERANDS[command]} after `{command}`")
    operand = Path(words.pop(0)) if command in _OPERANDS else None
    if words:
        help = "a switch takes its value after `=`, and a flags file goes in `--flagsfile=FILE`"
        raise terminal.UsageError(f"{quoted(words[0])} is no flag; {help}")
    if bare := next(
        (flag.name for flag in flags if flag.name in ("set", "allow", "flagsfile") and not flag.text), None
    ):
        raise terminal.UsageError(f"`--{bare}` needs a value")

    allow = terminal.codes([flag.text or "" for flag in flags if flag.name == "allow"])
    on_change = "resume" if command == "continue" else _ON_CHANGE[changes[0]] if changes else "ask"
    return Call(command, operand, [flag for flag in flags if flag.name != "allow"], allow, on_change)
