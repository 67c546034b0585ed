"""An export describes all that a program needs besides the network: columns, classes, tokens and the like."""

import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seqwright.data import OUTPUT
from seqwright.model import ModelSpec, Network

PRODUCER = "seqwright"
DESCRIPTION_FILE = "export.json"
VERSION_KEY = "seqwright_export"
_VERSION = 1

# What stands in the description for the content of a file, from a name for that file and the content.
_Store = Callable[[str, bytes], str]


def as_metadata(spec: ModelSpec, network: Network) -> dict[str, str]:
    """Describe the model for a single file: each part as JSON, with the tokenizers' files in base64."""
    description = _describe(spec, network, lambda _, content: base64.b64encode(content).decode())
    return {key: json.dumps(value, ensure_ascii=False) for key, value in description.items()}


def write_description(spec: ModelSpec, network: Network, folder: Path) -> None:
    """Describe the model in a folder that is otherwise complete: one JSON file, and the tokenizers' files."""

    def store(name: str, content: bytes) -> str:
        (folder / name).write_bytes(content)
        return name

    description = _describe(spec, network, store)
    files = sorted([DESCRIPTION_FILE, *(file.name for file in folder.iterdir())])
    text = json.dumps({"files": files} | description, ensure_ascii=False, indent=1)
    (folder / DESCRIPTION_FILE).write_text(text + "\n", encoding="utf-8")


def _describe(spec: ModelSpec, network: Network, store: _Store) -> dict[str, Any]:
    architecture, states, inputs = spec.architecture, spec.states, {}
    for number, (name, input) in enumerate(architecture.inputs.items(), 1):  # a name may not suit a file
        own = {"type": input.kind, **input.export_metadata(states[name])}
        inputs[name] = _without_bytes(own, f"input-{number}", store)
    output = architecture.output.export_metadata(states[OUTPUT]) | network.head.export_metadata()
    return {
        VERSION_KEY: _VERSION,
        "window": spec.data.window,
        "inputs": inputs,
        OUTPUT: _without_bytes({"type": architecture.output.kind, **output}, OUTPUT, store),
    }


def _without_bytes(metadata: dict[str, Any], owner: str, store: _Store) -> dict[str, Any]:
    def plain(key: str, value: Any) -> Any:
        if isinstance(value, bytes):
            return store(f"{owner}.{key.replace('_', '.')}", value)
        return _without_bytes(value, owner, store) if isinstance(value, dict) else value

    return {key: plain(key, value) for key, value in metadata.items()}
