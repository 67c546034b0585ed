"""`inspect` shows what a model file holds, and what it expects."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from seqwright.commands import tables, terminal
from seqwright.data import OUTPUT, Field
from seqwright.findings import Code, RefusedError, in_bytes, listed
from seqwright.inference import Model
from seqwright.model import LayerSummary, ModelSpec
from seqwright.model.file import SavedModel, model_file, read_model_file, read_without_code
from seqwright.model.streaming import Latency
from seqwright.model.summary import summarize
from seqwright.pretrained import HasBaseModel, is_base_model
from seqwright.settings import Record
from seqwright.settings.yaml import as_yaml

_MOST_NAMES = 12
_LAYOUT_KEYS = ("group_by", "time", "window")


def inspect(path: Path, *, as_json: bool, trust_code: bool) -> int:
    """Print a model's fields, layers and config. Its own code runs only with `trust_code`."""
    if is_base_model(path):
        file, model = path, Model.load(path)
        contents = SavedModel(model.spec, model.network.weights(), {})
        size = sum(weight.nbytes for weight in contents.weights.values())
    else:
        file = model_file(path)
        contents = read_model_file(file, trust_code=True) if trust_code else read_without_code(file, is_whole=False)
        size = file.stat().st_size
    spec, layers = contents.spec, _layers(contents.spec)
    fields = {name: _expects(field, spec.states[name]) for name, field in spec.architecture.fields.items()}
    latency = Latency.of(spec.architecture, spec.states, spec.data.window) if layers else None
    facts = {
        "format_version": contents.format_version,
        "bytes": size,
        "is_checkpoint": contents.trainer_state is not None,
        "parameters": sum(layer.parameters for layer in layers) if layers else None,
        "data": {key: getattr(spec.data, key) for key in _LAYOUT_KEYS},
        "inputs": {name: fields[name] for name in spec.architecture.inputs},
        OUTPUT: fields[OUTPUT],
        "tables": list(spec.tables),
        "latency": latency and latency.to_json(),
    }
    if as_json:
        terminal.print_lines([json.dumps(facts | {"layers": list(map(asdict, layers)), "config": spec.config})])
        return 0
    terminal.show(*_overview(file, facts))
    if layers:
        terminal.show(tables.layer_table(layers), *map(str, filter(None, [latency])))
    else:
        terminal.show("It holds modules of its own: pass `--trust-code` to import them and list its layers.")
    if not is_base_model(path):
        terminal.show("", "trained with:", textwrap.indent(as_yaml(_without_published(spec.config)).rstrip(), "  "))
    return 0


def _without_published(value: Any) -> Any:
    """Leave out the hundreds of settings that a base model has published. `--json` has them."""
    if not isinstance(value, Mapping):
        return value
    return {key: _without_published(own) for key, own in value.items() if key != "published" or "gives" not in value}


def _layers(spec: ModelSpec) -> list[LayerSummary]:
    try:
        return summarize(spec.architecture, spec.states)
    except RefusedError as refused:
        if all(finding.code == Code.UNTRUSTED_CODE for finding in refused.findings):
            return []
        raise


def _expects(field: Field[Any, Any], state: Record) -> dict[str, Any]:
    """Return what an export would tell a program of a field, less the tokenizers' own files."""
    facts = {"type": field.kind, "columns": list(field.columns_read()), **field.export_metadata(state)}
    if isinstance(field, HasBaseModel):
        published = field.base.facts
        facts |= {"base_model": str(field.base.name), "revision": published.revision, "licence": published.licence}
    return dict(json.loads(json.dumps(facts, default=lambda content: in_bytes(len(content)))))


def _overview(file: Path, facts: Mapping[str, Any]) -> Iterator[str]:
    parameters = "" if facts["parameters"] is None else f"{facts['parameters']:,} parameters, "
    kind = "checkpoint" if facts["is_checkpoint"] else "model"
    yield f"{file}: a {kind} of {parameters}{in_bytes(facts['bytes'])}, in format {facts['format_version']}"
    sections = {"data": facts["data"], **{f"input `{name}`": own for name, own in facts["inputs"].items()}}
    for title, section in (sections | {OUTPUT: facts[OUTPUT] | {"tables": facts["tables"]}}).items():
        if lines := [f"  {key}: {_shown(value)}" for key, value in section.items() if value]:
            yield from ("", f"{title}:", *lines)
    yield ""


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(own)}" for key, own in value.items())
    return listed(value, _MOST_NAMES) if isinstance(value, list) else str(value)
