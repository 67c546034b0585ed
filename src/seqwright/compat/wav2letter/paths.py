"""This module finds files by upstream's rules, and a run's model and saved flags by upstream's names for them.

Paths are relative to the working directory, and some flags lie under a folder that another names.
"""

import os
import re
from pathlib import Path

from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.gflags_parser import FlagValue, as_text, format_line, read_file, report_placeholder
from seqwright.findings import Code, Findings, Location, nearest, quoted, refusal
from seqwright.model import MODEL_FILE
from seqwright.pretrained.hub import HUB_PREFIX

_FOLDERS = {"train": "datadir", "valid": "datadir", "test": "datadir", "arch": "archdir", "tokens": "tokensdir"}
_LISTS = ("train", "valid", "test")
_OTHER_PATHS = ("rundir", "lexicon", "lm", "am", "sclite", "sfx_config", "rndv_filepath")
_TAG = re.compile(r"[^/\\:]+:(?!\\)")

SAVED_FLAGS = "saved-flags.cfg"
_HEADER = "# The flags of this run. `continue`, `fork`, `test` and `decode` read them, under those that they are given."
_UPSTREAM_NAME = re.compile(r"\d+_model_.*\.bin")
_OUR_START = re.compile(rb'.{8}\{"', re.DOTALL)  # safetensors: the header's length, then JSON


def paths(flags: Flags, name: str, must_exist: bool) -> list[Path]:
    """Return the files that a flag names. There are none if it is empty, or has a fault, which is then reported."""
    folder_flag = _FOLDERS.get(name, "")
    entries = _entries(name, flags[name])
    folder = flags[folder_flag].strip() if folder_flag and entries else ""
    involved = [flags.given[each] for each in (name, folder_flag if folder else "") if each in flags]
    if sum(report_placeholder(given, flags.findings) for given in involved):
        return []
    found = [_joined(folder, entry) for entry in entries]
    missing = [path for path in found if must_exist and not os.path.exists(path)]  # noqa: PTH110 (never raises)
    for path in missing:
        # A wrong folder is one fault, however many files lie under it.
        base = _joined("", folder)
        if folder and path.is_relative_to(base) and not os.path.isdir(base):  # noqa: PTH112
            _report_missing(flags, folder_flag, base, "the working directory")
        else:
            _report_missing(flags, name, path, f"`{folder_flag}`" if folder else "the working directory")
    return [] if missing else found


def run_folder(flags: Flags) -> Path:
    """Return the folder that `rundir`, `runname` and `tag` name together."""
    name = "_".join(filter(None, (flags["runname"], flags["tag"])))
    roots = paths(flags, "rundir", must_exist=False)
    if not roots and not name:
        name = f"runs/{Path(flags.source.file).stem}"
    return _joined("", f"{roots[0] if roots else '.'}/{name}")


def portable(flags: Flags, name: str) -> str:
    """Return the value of a flag as text that means the same in any working directory."""
    value = flags.peek(name)
    is_path = name in (*_FOLDERS, *_FOLDERS.values(), *_OTHER_PATHS)
    if not is_path or value.startswith(HUB_PREFIX) or (name in _FOLDERS and flags.peek(_FOLDERS[name])):
        return as_text(value)
    return ",".join(str(_joined("", entry)) for entry in _entries(name, value))


def _entries(name: str, value: str) -> list[str]:
    entries = [entry.strip() for entry in (value.split(",") if name in _LISTS else [value])]
    if name == "valid":
        entries = [entry[tag.end() :] if (tag := _TAG.match(entry)) else entry for entry in entries]
    return [entry for entry in entries if entry]


def _joined(folder: str, name: str) -> Path:
    """Join a folder and a name. The old generation puts the folder before an absolute path too; the new does not."""
    folder, name = os.path.expanduser(folder), os.path.expanduser(name)  # noqa: PTH111 (never raises)
    chained = f"{folder}/{name}"
    path = Path(chained) if folder and os.path.exists(chained) else Path(folder, name)  # noqa: PTH110
    return Path(os.path.normpath(path.absolute()))


def _report_missing(flags: Flags, name: str, path: Path, relative_to: str) -> None:
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []  # noqa: PTH208
    near = nearest(path.name, neighbours)
    help = f"did you mean `{near}`?" if near else f"correct `--{name}`; a relative path starts from {relative_to}"
    at = flags.given[name].written.text_at if name in flags else flags.at(_FOLDERS.get(name, name))
    flags.findings.add("error", Code.MISSING_FILE, f"{quoted(Location.of(path), 1000)} does not exist", at, help)


def find_model(path: Path, at: Location) -> Path:
    """Return the model that `path` stands for: itself, that of a run's folder, or of `RUN/001_model_last.bin`."""
    is_file, is_folder = os.path.isfile(path), os.path.isdir(path)  # noqa: PTH112, PTH113 (these never raise)
    if is_file:
        if path.suffix == ".bin" and not starts_as_ours(path):
            message = "a model that wav2letter or flashlight wrote is not read: no reader could be checked against them"
            raise refusal(Code.NOT_SUPPORTED, message, at, "train again from its flags: `seqwright wav2letter train`")
        return path
    model = (path if is_folder or not _UPSTREAM_NAME.fullmatch(path.name) else path.parent) / MODEL_FILE
    if not os.path.isfile(model):  # noqa: PTH113
        help = "name a model file, or the folder of a run that has reached its first evaluation"
        raise refusal(Code.MISSING_FILE, f"there is no model at `{Location.of(path)}`", at, help)
    return model


def starts_as_ours(path: Path) -> bool:
    """Tell a safetensors file from a model that upstream wrote."""
    try:
        with path.open("rb") as file:
            return bool(_OUR_START.match(file.read(10)))
    except OSError:
        return True  # the model's reader says what is wrong


def saved_flags(run: Path, findings: Findings) -> list[FlagValue]:
    """Read a run's saved flags. A model has none if it left its folder, or was trained from a native config."""
    return read_file(run / SAVED_FLAGS, findings) if os.path.isfile(run / SAVED_FLAGS) else []  # noqa: PTH113


def format_flags(flags: Flags) -> str:
    """Return the text that `saved_flags` reads back, in any working directory."""
    names = dict.fromkeys([*flags.given, "tokens"])  # its default is a path, too
    lines = [_HEADER, *(format_line(name, portable(flags, name)) for name in names)]
    assignments = {str(given.value).partition("=")[0].strip(): str(given.value) for given in flags.assignments}
    lines += [format_line("set", text) for key, text in assignments.items() if key != "run_dir"]
    return "".join(f"{line}\n" for line in lines)
