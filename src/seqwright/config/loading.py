"""A config from any source is read as one document, with the overrides applied."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqwright.arch import is_arch
from seqwright.config.schema import Config
from seqwright.data.formats.in_memory import IN_MEMORY, Given
from seqwright.data.splitting import PARTS
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.model.custom_modules import keep_given_modules
from seqwright.settings import Document, read_assignment, read_yaml

# Reads another tool's settings as a native config, and reports what it cannot take over.
Loader = Callable[[Findings], Document]
ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | Loader


def read_document(source: ConfigSource, overrides: Sequence[str], findings: Findings) -> Document:
    """Read `source`, apply the `overrides`, which are `KEY=VALUE` as for `--set`, and fill in `run_dir`."""
    if isinstance(source, Config | Mapping):
        document, run_dir = Document.from_python(_python_values(source)), Path("runs", "model")
    elif callable(source):
        document, run_dir = source(findings), Path("runs", "model")
    else:
        path = Path(source)
        document, run_dir = _read_file(path, findings), path.parent.resolve() / "runs" / path.stem
    for assignment in overrides:
        document = document.overridden(*read_assignment(assignment, findings))
    if document.values.get("run_dir") is None:
        return Document({**document.values, "run_dir": run_dir}, document.origins)
    return document


def _python_values(source: Config | Mapping[str, Any]) -> dict[str, Any]:
    """Return a config from Python as plain values. Data in memory is wrapped, so that nothing takes it for settings."""
    if isinstance(source, Config):
        values = keep_given_modules(source, source.model_dump(mode="json", exclude_unset=True))
        held = {name: parts[0] for name, parts in source.data.splits.items() if IN_MEMORY in str(values["data"][name])}
        return values | {"data": values["data"] | held}
    if not isinstance(data := source.get("data"), dict):
        return dict(source)
    wrapped = {name: Given.wrapping(data[name], f"config['data'][{name!r}]") for name in PARTS if name in data}
    return {**source, "data": data | wrapped}


def _read_file(path: Path, findings: Findings) -> Document:
    at, help = Location.of(path, 1), "write a config with the sections `data`, `inputs` and `output`"
    if is_arch(path):
        help = "name it as an input's `layers` in a config, or with `--arch` in a flags file"
        raise refusal(Code.INVALID_YAML, "this is an `.arch` file, which holds a network and no data", at, help)
    document = read_yaml(path, findings)
    if not isinstance(document.values, dict):
        raise refusal(Code.INVALID_YAML, "this file holds no `key: value` settings", at, help)
    return document
