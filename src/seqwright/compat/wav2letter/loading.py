"""These functions give a flags file to the native commands: `train`, `check` and `convert`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqwright.checks import Report
from seqwright.compat.wav2letter.decode_config import convert_search_alone, open_decoding
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.gflags_parser import assignment, read_file
from seqwright.compat.wav2letter.train_config import convert_training, is_for_decoding
from seqwright.config import Config, Loader
from seqwright.findings import Code, Findings, Key, Location, RefusedError
from seqwright.model import Architecture
from seqwright.settings import Document, validate


def flags_of_file(path: Path, findings: Findings, overrides: Sequence[str] = ()) -> Flags:
    """Read a flags file and those that it names. `overrides` are `KEY=VALUE`, as for `--set`."""
    return Flags([*read_file(path, findings), *map(assignment, overrides)], Location.of(path), findings)


def config_loader(path: Path) -> Loader:
    """Return the loader of the run that `wav2letter train` would make of this file."""
    return lambda findings: convert_training(flags_of_file(path, findings))


def check_decoding(path: Path, overrides: Sequence[str], allow: Collection[Code]) -> Report | None:
    """Check a file for `decode` by opening its model and its data. Return None if the file trains."""
    findings = Findings(allow)
    with findings.scope():
        flags = flags_of_file(path, findings, overrides)
        if not is_for_decoding(flags):
            return None
        open_decoding(flags, allow, greedy=False)
    return Report(list(findings))


def convert_file(path: Path, overrides: Sequence[str], findings: Findings) -> Any:
    """Return the native settings as plain values: a whole config, or only the search if the file decodes."""
    flags = flags_of_file(path, findings, overrides)
    if is_for_decoding(flags):
        document = convert_search_alone(flags)
        output = {"type": "transcript", **document.values["output"]}
        model = {"inputs": {"speech": {"type": "audio"}}, "output": output}
        validate(Architecture, Document(model, document.origins), check_paths=False)
        return document.values
    document = convert_training(flags, must_exist=False)
    return _pruned(document, validate(Config, document, check_paths=False))


def _pruned(document: Document, config: Config) -> Any:
    """Drop the keys that the user did not write and that only repeat our own defaults."""
    values, full, unwritten = document.values, config.model_dump(), document.origins.written[()].location
    for key, origin in document.origins.written.items():
        if origin.location == unwritten and key and isinstance(key[-1], str) and key[-1] != "type":
            shorter = _without(values, key)
            with suppress(RefusedError):
                if validate(Config, Document(shorter, document.origins), check_paths=False).model_dump() == full:
                    values = shorter
    return values


def _without(values: Any, key: Key) -> Any:
    if isinstance(values, list):
        return [_without(item, key[1:]) if index == key[0] else item for index, item in enumerate(values)]
    if key[0] not in values:
        return values
    if len(key) > 1:
        return {**values, key[0]: _without(values[key[0]], key[1:])}
    return {name: value for name, value in values.items() if name != key[0]}
