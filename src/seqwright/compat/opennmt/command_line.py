"""This module parses the command line of `onmt-main`, which has v2's order (flags, run, its flags) or v1's."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from seqwright.commands import terminal
from seqwright.findings import Code, Finding, Location, listed, nearest, quoted, refusal, suggestion

_HELP = """\
Usage: seqwright onmt-main --config FILE... [FLAGS] RUN [FLAGS]

Run OpenNMT-tf's commands with its own YAML files and flags, of v1 or v2. RUN may also come first.

Runs:
  train                Check, then train or resume. Prints the path of the model.
                       --with_eval, --num_gpus N, --continue_from_checkpoint, --resume, --restart
  train_and_eval       v1's name for `train --with_eval`.
  eval                 Print the loss and the scorers. --features_file FILE..., --labels_file FILE
  infer                --features_file FILE..., --predictions_file FILE, --log_prediction_time
  score                --features_file FILE..., --predictions_file FILE, --output_file FILE
  export               --output_dir DIR, --format NAME
  average_checkpoints  --output_dir DIR, --max_count N
  update_vocab         --output_dir DIR, --src_vocab FILE, --tgt_vocab FILE

Flags:
  --config FILE...     YAML files, merged from left to right.
  --model_type NAME    A model of the catalog.
  --model FILE.py      A model file, which is read and never run. `model_dir` remembers either.
  --auto_config        Add the model's own settings.
  --checkpoint_path P  A model or a run of ours, or a checkpoint or folder that OpenNMT-tf 2 wrote.
  --model_dir DIR, --run_dir DIR, --data_dir DIR, --seed N, --intra_op_parallelism_threads N
                       As in OpenNMT-tf.
  --set KEY=VALUE      Override a native setting. Repeatable.
  --allow CODE         Overrule the findings with this code. Repeatable.
  --resume             Go on from the checkpoint even though settings other than the budget have changed.
  --restart            Move an earlier run aside and start again.

`seqwright check` checks these files, and `seqwright convert` prints their native config or writes their model."""


_TRAINING = ("with_eval", "num_gpus", "continue_from_checkpoint", "resume", "restart")
# The flags of each run, and how many of the first of them it needs.
_RUNS: dict[str, tuple[tuple[str, ...], int]] = {
    "train": (_TRAINING, 0),
    "train_and_eval": (_TRAINING, 0),
    "eval": (("features_file", "labels_file"), 0),
    "infer": (("features_file", "predictions_file", "log_prediction_time"), 1),
    "score": (("features_file", "predictions_file", "output_file"), 1),
    "export": (("output_dir", "format"), 0),
    "average_checkpoints": (("output_dir", "max_count"), 1),
    "update_vocab": (("output_dir", "src_vocab", "tgt_vocab"), 1),
}
_FOR_EVERY_RUN_IN_V1 = ("num_gpus", "features_file", "predictions_file", "log_prediction_time")
_INERT_SWITCHES = ("gpu_allow_growth", "mixed_precision", "jit_compile", "eager_execution")
_INERT_VALUES = ("log_level", "inter_op_parallelism_threads", "session_config", "task_type", "task_index")
_CLUSTER = ("chief_host", "worker_hosts", "ps_hosts")
_SWITCHES = ("with_eval", "continue_from_checkpoint", "resume", "restart", "log_prediction_time", "horovod")


@dataclass(frozen=True)
class Arguments:
    """An `Arguments` holds the flags of one call of `onmt-main`, by upstream's names."""

    command: str
    config: Sequence[Path]
    notes: Sequence[Finding]  # on the flags that have no effect
    model_type: str | None = None
    model: Path | None = None
    auto_config: bool = False
    model_dir: str | None = None
    run_dir: Path | None = None
    data_dir: Path | None = None
    checkpoint_path: Path | None = None
    seed: int | None = None
    intra_op_parallelism_threads: int = 0
    overrides: Sequence[str] = ()
    allow: Sequence[Code] = ()

    with_eval: bool = False
    num_gpus: int = 1
    continue_from_checkpoint: bool = False
    resume: bool = False
    restart: bool = False
    features_file: Sequence[Path] = ()
    labels_file: Path | None = None
    predictions_file: Path | None = None
    output_file: Path | None = None
    log_prediction_time: bool = False
    output_dir: Path | None = None
    format: str = "saved_model"
    max_count: int = 8
    src_vocab: Path | None = None
    tgt_vocab: Path | None = None


def parse(arguments: Sequence[str]) -> Arguments | None:
    """Parse a command line in v2's order or in v1's. If it asks for help or the version, print that instead."""
    if {"--help", "-h"} & set(arguments):
        terminal.print_lines(_HELP.splitlines())
        return None
    if {"--version", "-v"} & set(arguments):
        terminal.print_lines([f"seqwright {version('seqwright')}"])
        return None
    position = _position_of_run(arguments)
    run = arguments[position]
    parsed, unknown = _parser().parse_known_args([*arguments[:position], *arguments[position + 1 :]])
    given = {name: value for name, value in vars(parsed).items() if value not in (None, "") and value is not False}
    if unknown:
        flags = [f"--{name}" for name in vars(parsed) if name != "overrides"]
        raise terminal.UsageError(f"{quoted(unknown[0])} is no flag here; {suggestion(unknown[0], flags, 'flags')}")
    own, needed = _RUNS[run]
    for name in ("config", *own[:needed]):
        if name not in given:
            raise terminal.UsageError(f"`{run}` needs `--{name}`")
    foreign = [name for name in given if name not in own and any(name in flags for flags, _ in _RUNS.values())]
    if wrong := [name for name in foreign if position or name not in _FOR_EVERY_RUN_IN_V1]:
        raise terminal.UsageError(f"`--{wrong[0]}` does not apply to `{run}`")
    _refuse_conflicts(given)
    inert = [name for name in given if name in (*_INERT_SWITCHES, *_INERT_VALUES, *foreign)]
    kept = {field.name: given[field.name] for field in fields(Arguments) if field.name in given.keys() - set(inert)}
    kept["allow"] = terminal.codes(given.get("allow", ()))
    return Arguments(command=run, notes=_notes(inert), **kept)


def _position_of_run(arguments: Sequence[str]) -> int:
    """Return the index of the word that names the run. A folder may be called `train`, too."""
    without_value = {f"--{name}" for name in (*_SWITCHES, *_INERT_SWITCHES, "auto_config", "auto-config")}
    free = {
        position: word
        for position, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False))
        if not word.startswith("-") and (not before.startswith("--") or "=" in before or before in without_value)
    }
    for position, word in free.items():
        if word in _RUNS:
            return position
    for word in free.values():
        if "." not in word and (near := nearest(word, _RUNS)):
            raise terminal.UsageError(f"there is no run {quoted(word)}; did you mean `{near}`?")
    raise terminal.UsageError(f"name a run: {', '.join(_RUNS)}")


def _refuse_conflicts(given: dict[str, Any]) -> None:
    for first, second in (("model", "model_type"), ("resume", "restart"), ("continue_from_checkpoint", "restart")):
        if first in given and second in given:
            raise terminal.UsageError(f"pass `--{first}` or `--{second}`, not both")
    if name := next((name for name in ("horovod", *_CLUSTER) if name in given), None):
        help = "use `--num_gpus` on one machine, and `torchrun` across several"
        raise refusal(Code.NOT_SUPPORTED, f"`--{name}` is not supported", Location(f"--{name}"), help)


def _notes(inert: Sequence[str]) -> list[Finding]:
    flags = [f"--{name}" for name in inert]
    message = f"{listed(flags)} {'has' if len(flags) == 1 else 'have'} no effect here"
    return [Finding("note", Code.NO_EFFECT, message, Location(flags[0]))] if flags else []


class Parser(argparse.ArgumentParser):
    """A `Parser` raises `UsageError` where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise terminal.UsageError(f"{message}; see `{self.prog} --help`")


def _parser() -> Parser:
    parser = Parser("seqwright onmt-main", add_help=False)
    parser.add_argument("--config", nargs="+", type=Path)
    parser.add_argument("--features_file", nargs="+", type=Path)
    parser.add_argument("--model_type", "--model-type")
    parser.add_argument("--auto_config", "--auto-config", action="store_true")
    parser.add_argument("--output_dir", "--export_dir", "--export_dir_base", type=_path)
    parser.add_argument("--format", "--export_format")
    parser.add_argument("--set", dest="overrides", action="append")
    parser.add_argument("--allow", action="append")
    files = ("model", "labels_file", "predictions_file", "output_file", "src_vocab", "tgt_vocab")
    for name in (*files, "run_dir", "data_dir", "checkpoint_path"):
        parser.add_argument(f"--{name}", type=_path)
    for name, lowest in (("seed", 0), ("intra_op_parallelism_threads", 0), ("num_gpus", 1), ("max_count", 1)):
        parser.add_argument(f"--{name}", type=_number_from(lowest))
    for name in ("model_dir", *_INERT_VALUES, *_CLUSTER):
        parser.add_argument(f"--{name}")
    for name in (*_SWITCHES, *_INERT_SWITCHES):
        parser.add_argument(f"--{name}", action="store_true")
    return parser


def _path(text: str) -> Path | None:
    """Return a path, or None for the empty value that scripts pass for none."""
    return Path(text) if text else None


def _number_from(lowest: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"{quoted(text)} is no whole number from {lowest}")
        return int(text)

    return number
