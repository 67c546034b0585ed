"""What ties one call to an earlier one: the models in `model_dir`, and upstream's names for them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from seqwright.cli import terminal
from seqwright.cli.opennmt.calls import Call
from seqwright.compat.opennmt import Request, Setup
from seqwright.findings import Code, Findings, Location, listed, refusal
from seqwright.model import MODEL_FILE
from seqwright.training.averaging import snapshot_files
from seqwright.training.run_folder import CHECKPOINT

START = "start.safetensors"  # the weights from which a run in this folder starts

_NUMBERED = re.compile(r"(?:model\.)?ckpt-(\d+)")


def request_of(call: Call) -> Request:
    is_v1 = call.run == "train_and_eval"
    return Request(
        files=call.config,
        model_type=call.model_type,
        model_file=call.model,
        auto_config=call.auto_config,
        model_dir=call.model_dir,
        run_dir=call.run_dir,
        data_dir=call.data_dir,
        seed=call.seed,
        devices=call.num_gpus,
        with_eval=call.with_eval or is_v1,
        is_v1=is_v1,
    )


@contextmanager
def reading_setup(call: Call, sections: Collection[str]) -> Iterator[Setup]:
    """For a run that uses a trained model. At the end, what was found is shown, or raised if there are errors."""
    findings = Findings(call.allow)
    findings.extend(call.notes)
    with findings.scope():
        setup = Setup.read(request_of(call), sections, findings)
    findings.raise_errors()
    with findings.scope():
        yield setup
    findings.raise_errors()
    terminal.show_findings(findings)


def find_model(call: Call, setup: Setup) -> Path:
    """The model that `--checkpoint_path` stands for; by default, that of `model_dir`."""
    path = call.checkpoint_path or setup.paths.model_dir
    at = Location(f"--checkpoint_path {path}") if call.checkpoint_path else setup["model_dir"].at
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        return path
    step = _NUMBERED.fullmatch(path.name)
    folder = path.parent if step else path
    if folder.name == "avg" and not os.path.isdir(folder):  # noqa: PTH112 (a run's model is the average already)
        folder, step = folder.parent, None
    snapshots = {file.stem.removeprefix("step-"): file for file in snapshot_files(folder)}
    if step and step[1] in snapshots:
        return snapshots[step[1]]
    for file in () if step else (folder / MODEL_FILE, folder / CHECKPOINT):
        if os.path.isfile(file):  # noqa: PTH113
            return file
    if holds_tensorflow(folder):
        message = "a checkpoint that OpenNMT-tf wrote cannot be read"
        raise refusal(Code.NOT_SUPPORTED, message, at, "train again from its config: `seqwright onmt-main ... train`")
    help = f"the steps kept there are {listed(snapshots)}" if snapshots else "train first, or name another folder"
    raise refusal(Code.MISSING_FILE, f"there is no model at `{Location.of(path)}`", at, help)


def holds_tensorflow(folder: Path) -> bool:
    return any(folder.glob("*ckpt-*.index"))
