"""These functions tell by its content which tool a file belongs to, and hand it to that tool's package."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from seqwright.checks import Report
from seqwright.compat.opennmt import run_config as opennmt
from seqwright.compat.opennmt.train_config import config_loader
from seqwright.compat.wav2letter import loading as wav2letter
from seqwright.compat.wav2letter.gflags_parser import is_flags_file
from seqwright.config import Config, ConfigSource, read_document
from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.settings import validate


def native_source(source: ConfigSource) -> ConfigSource:
    """Return a loader if `source` is the path of another tool's file, and otherwise `source` itself."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if is_flags_file(path):
        return wav2letter.config_loader(path)
    return config_loader(opennmt.ConfigFlags([path])) if opennmt.is_config(path) else source


def source_of_arguments(flags: opennmt.ConfigFlags) -> ConfigSource:
    """Return what a command's files stand for. Only OpenNMT-tf's come several at once, or with flags of their own."""
    return config_loader(flags) if _needs_opennmt(flags) else flags.files[0]


def check_without_training(path: Path, overrides: Sequence[str], allow: Collection[Code]) -> Report | None:
    """Check another tool's file that only uses a trained model. Return None for any other file."""
    return wav2letter.check_decoding(path, overrides, allow) if is_flags_file(path) else None


def convert(flags: opennmt.ConfigFlags, overrides: Sequence[str], findings: Findings) -> Any:
    """Return the native config for another tool's files, as plain values. The paths in it need not exist."""
    first = flags.files[0]
    if _needs_opennmt(flags) or opennmt.is_config(first):
        document = read_document(config_loader(flags, must_exist=False), overrides, findings)
        validate(Config, document, check_paths=False)
        return document.values
    if is_flags_file(first):
        return wav2letter.convert_file(first, overrides, findings)
    read_text(first)  # which says so if it is missing or no text
    help = "name a wav2letter flags file, which has a `--name=value` on each line, or OpenNMT-tf's YAML files"
    raise refusal(Code.NOT_SUPPORTED, "this is no file that can be converted", Location.of(first), help)


def convert_model(
    flags: opennmt.ConfigFlags, checkpoint: Path | None, output: Path, overrides: Sequence[str], findings: Findings
) -> None:
    """Write the trained model of OpenNMT-tf's files as a model file, with the search that they ask for."""
    from seqwright.compat.opennmt.trained_models import open_model

    if not (_needs_opennmt(flags) or opennmt.is_config(flags.files[0])):
        read_text(flags.files[0])  # which says so if it is missing or no text
        message, help = "only OpenNMT-tf's models can be converted", "name its YAML files, or leave out `--output`"
        raise refusal(Code.NOT_SUPPORTED, message, Location.of(flags.files[0]), help)
    model = open_model(opennmt.RunConfig.read(flags, ("infer",), findings), checkpoint, overrides)
    findings.raise_errors()
    model.save(output)


def _needs_opennmt(flags: opennmt.ConfigFlags) -> bool:
    return len(flags.files) > 1 or bool(flags.model_type or flags.model_file or flags.auto_config)
