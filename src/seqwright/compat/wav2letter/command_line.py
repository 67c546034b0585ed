"""This module parses the command line of `seqwright wav2letter`, which takes wav2letter's own arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seqwright.commands import terminal
from seqwright.compat.wav2letter.gflags_parser import RawFlag, parse_arguments
from seqwright.findings import Code, Location, quoted, suggestion

if TYPE_CHECKING:  # it imports torch, and help should answer at once
    from seqwright.training import OnChange

_HELP = """\
Usage: seqwright wav2letter COMMAND [--flagsfile=FILE] [FLAGS]

Run wav2letter's programs with their own flags, of v0.2 or of flashlight's ASR app.

Commands:
  train           Check, then train. Prints the path of the best model.
  continue DIR    Go on with the run in DIR, with its saved flags under those given now.
  fork MODEL      Start a new run from MODEL's weights and saved flags, with a fresh optimizer.
  test            Transcribe the lists in --test greedily with the model in --am, and print the error rates.
  decode          The same by beam search, with --lexicon and --lm.
  align FILE      Write the time of each word of the lists in --test to FILE.

Flags:
  --NAME=VALUE, --NAME VALUE, --SWITCH, --noSWITCH
                  Any of wav2letter's flags. The command line wins over the flags file.
  --schedule_unit=updates|epochs
                  What --iter, --stepsize and --linseg count. By default, updates.
  --set KEY=VALUE Override a native setting. Repeatable.
  --allow CODE    Overrule the findings with this code. Repeatable.
  --resume        Go on from the checkpoint even though flags other than --iter have changed.
  --restart       Move an earlier run aside and start again.

`seqwright check FILE` checks a flags file, and `seqwright convert FILE` prints its native config."""

_COMMANDS = ("train", "continue", "fork", "test", "decode", "align")
_OPERANDS = {"continue": "the folder of the run", "fork": "the model", "align": "the file to write"}


@dataclass(frozen=True)
class Arguments:
    """An `Arguments` holds one call: the program, its operand, wav2letter's flags and our own options."""

    command: str
    operand: Path | None
    flags: list[RawFlag]
    allow: list[Code]
    on_change: "OnChange"

    @property
    def source(self) -> Location:
        """This is the place where a missing flag belongs."""
        files = [flag.text for flag in self.flags if flag.name in ("flagsfile", "flagfile") and flag.text]
        return Location.of(files[-1]) if files else Location(f"wav2letter {self.command}")


def parse(argv: Sequence[str]) -> Arguments | None:
    """Split a command line into our own options and wav2letter's flags. If it asks for help, print that instead."""
    if {"--help", "-help", "-h", "--helpfull", "--helpshort"} & set(argv):
        terminal.print_lines(_HELP.splitlines())
        return None
    if not argv or argv[0].startswith("-"):
        raise terminal.UsageError(f"name a command first: {', '.join(_COMMANDS)}")
    command, *rest = argv
    if command not in _COMMANDS:
        help = suggestion(command, _COMMANDS, "commands")
        raise terminal.UsageError(f"there is no command {quoted(command)}; {help}")

    on_change = terminal.on_change("--resume" in rest, "--restart" in rest)
    if on_change != "ask" and command not in ("train", "fork") and (command, on_change) != ("continue", "resume"):
        raise terminal.UsageError(f"`--{on_change}` does not apply to `{command}`")
    flags, words = parse_arguments([word for word in rest if word not in ("--resume", "--restart")])

    if command in _OPERANDS and not any(words[:1]):
        raise terminal.UsageError(f"name {_OPERANDS[command]} after `{command}`")
    operand = Path(words.pop(0)) if command in _OPERANDS else None
    if words:
        help = "a switch takes its value after `=`, and a flags file goes in `--flagsfile=FILE`"
        raise terminal.UsageError(f"{quoted(words[0])} is no flag; {help}")
    for flag in flags:
        if flag.name in ("set", "allow", "flagsfile") and not flag.text:
            raise terminal.UsageError(f"`--{flag.name}` needs a value")

    allow = terminal.codes([flag.text or "" for flag in flags if flag.name == "allow"])
    on_change = "resume" if command == "continue" else on_change
    return Arguments(command, operand, [flag for flag in flags if flag.name != "allow"], allow, on_change)
