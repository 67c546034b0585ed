"""`seqwright wav2letter ...`: wav2letter's programs, with their own arguments."""

from collections.abc import Sequence

from seqwright.cli import terminal
from seqwright.findings import quoted, suggestion

_HELP = """\
Usage: seqwright wav2letter COMMAND [--flagsfile=FILE] [FLAGS]

Run wav2letter's programs with their own flags, of v0.2 or of flashlight's ASR app.

Commands:
  train           Check, then train. Prints the path of the best model.
  continue DIR    Go on with the run in DIR, with its saved flags under those given now.
  fork MODEL      Start a new run from MODEL's weights and saved flags, with a fresh optimizer.
  test            Transcribe the lists in --test greedily with the model in --am, and print the error rates.
  decode          The same by beam search, with --lexicon and --lm.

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

_COMMANDS = ("train", "continue", "fork", "test", "decode")


def main(arguments: Sequence[str]) -> int:
    if {"--help", "-help", "-h", "--helpfull", "--helpshort"} & set(arguments):
        terminal.print_lines(_HELP.splitlines())
        return 0
    if not arguments or arguments[0].startswith("-"):
        raise terminal.UsageError(f"name a command first: {', '.join(_COMMANDS)}")
    command = arguments[0]
    if command not in _COMMANDS:
        raise terminal.UsageError(
            f"there is no command {quoted(command)}; {suggestion(command, _COMMANDS, 'commands')}"
        )

    from seqwright.cli.wav2letter import calls, scoring, training  # only now, so that help answers at once

    call = calls.parse(command, arguments[1:])
    return scoring.score(call) if command in ("test", "decode") else training.train(call)
