"""This module finds and opens the trained model that `model_dir` or `--checkpoint_path` stands for."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from seqwright.commands.model_and_data_arguments import load_model
from seqwright.compat.opennmt import tensorflow_checkpoints
from seqwright.compat.opennmt.decode_config import report_other_tokenization, search_override
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.data import OUTPUT
from seqwright.findings import Code, Location, listed, refusal
from seqwright.inference import Model
from seqwright.model import MODEL_FILE
from seqwright.model.file import stored_config
from seqwright.model.run_file_names import CHECKPOINT
from seqwright.training.averaging import snapshot_files

_NUMBERED = re.compile(r"((?:model\.)?ckpt-(\d+))(\.index|\.data-\d+-of-\d+)?")


def find_checkpoint(config: RunConfig, named: Path | None) -> Path:
    """Return a model file of ours, or else the stem of a checkpoint that OpenNMT-tf wrote."""
    folder_flag = config.flags.model_dir and Location(f"--model_dir {config.flags.model_dir}")
    path = named or config.paths.model_dir
    at = Location(f"--checkpoint_path {named}") if named else folder_flag or config["model_dir"].at
    step = None if os.path.isdir(path) else _NUMBERED.fullmatch(path.name)  # noqa: PTH112 (never raises)
    if os.path.isfile(path) and not (step and step[3]):  # noqa: PTH113
        return path
    folder = path.parent if step else path
    if folder.name == "avg" and not os.path.isdir(folder):  # noqa: PTH112 (a run's model is the average already)
        folder, step = folder.parent, None
    theirs = tensorflow_checkpoints.in_folder(folder)
    steps = {each.name.removeprefix("ckpt-"): each for each in theirs}
    steps |= {file.stem.removeprefix("step-"): file for file in snapshot_files(folder)}
    if step and step[2] in steps:
        return steps[step[2]]
    ours = (file for file in (folder / MODEL_FILE, folder / CHECKPOINT) if os.path.isfile(file))  # noqa: PTH113
    if not step and (latest := next(ours, theirs[-1] if theirs else None)):
        return latest
    if tensorflow_checkpoints.holds_v1(folder):
        message = "a checkpoint of OpenNMT-tf 1 cannot be read"
        raise refusal(Code.NOT_SUPPORTED, message, at, tensorflow_checkpoints.HOW_TO_UPGRADE)
    help = f"the steps kept there are {listed(steps)}" if steps else "train first, or name another folder"
    if os.path.isfile(folder / "saved_model.pb"):  # noqa: PTH113
        help = "this is an export; name the `model_dir` that it was made from"
    raise refusal(Code.MISSING_FILE, f"there is no model at `{Location.of(path)}`", at, help)


def find_model(config: RunConfig, named: Path | None) -> Path:
    """Return a model file. A checkpoint of OpenNMT-tf's own is converted to one in the cache."""
    found = find_checkpoint(config, named)
    return tensorflow_checkpoints.converted(found, config) if tensorflow_checkpoints.is_one(found) else found


def open_model(config: RunConfig, named: Path | None, overrides: Sequence[str], details: bool = False) -> Model:
    """Open the model with the search that the files ask for now, as upstream does."""
    file = find_model(config, named)
    searches = (stored_config(file) or {}).get(OUTPUT, {}).get("type") != "classes"
    model = load_model(file, [*([search_override(config, details)] if searches else []), *overrides])
    report_other_tokenization(config, model.spec)
    return model
