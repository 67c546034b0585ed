"""The format of model files and checkpoints: safetensors, with JSON in its metadata. Reading one runs no code."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata as packages
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from seqwright.files import write_atomically
from seqwright.findings import Code, Location, refusal
from seqwright.layers.module import Given
from seqwright.model.architecture import Architecture, dump_states
from seqwright.model.consistency import blaming, damaged, require_agreement, require_modest, require_numbers
from seqwright.model.own_modules import with_code, without_code
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Tables
from seqwright.settings import Role

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"

_VERSION = "seqwright_format"
_CHECKSUM = "sha256"


@dataclass(frozen=True)
class Contents:
    spec: ModelSpec
    weights: Mapping[str, Tensor]
    # What only a checkpoint has: the trainer's own tensors, and its position as JSON.
    training_tensors: Mapping[str, Tensor]
    training_position: str | None = None


def write_file(path: Path, contents: Contents) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in contents.weights.items()}
    tensors |= {f"training/{name}": tensor for name, tensor in contents.training_tensors.items()}
    tensors |= _table_tensors(contents.spec.tables)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {_VERSION: str(FORMAT_VERSION), "seqwright_version": json.dumps(packages.version("seqwright"))}
    metadata["config"] = json.dumps(contents.spec.config)
    metadata |= {f"fitted/{name}": state for name, state in dump_states(contents.spec.states).items()}
    if contents.training_position:
        metadata["training"] = contents.training_position
    metadata[_CHECKSUM] = _checksum(metadata, tensors)
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def _table_tensors(tables: Tables) -> dict[str, Tensor]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are read-only, and only read
        return {
            f"tables/{key}/{name}": torch.from_numpy(table[name]) for key, table in tables.items() for name in table
        }


def _tables(tensors: Mapping[str, Tensor], keys: Sequence[str]) -> Tables:
    arrays = {name: tensor.numpy() for name, tensor in _below("tables/", tensors).items()}
    return {key: table for key in keys if (table := _below(f"{key}/", arrays))}


def model_file(path: str | os.PathLike[str]) -> Path:
    """A run's folder stands for its best model."""
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def read_file(path: Path, trust_code: bool = False, modules: Sequence[Given] = ()) -> Contents:
    """Building the network imports the user's modules, so a file that names any needs `trust_code`, or `modules`."""
    return _read(path, lambda architecture: with_code(architecture, path, trust_code, modules))


def read_without_code(path: Path) -> Contents:
    """For the weights, the fitted state and the settings of any file. Its own modules cannot be built."""
    refused = refusal(Code.UNTRUSTED_CODE, "the modules that this model names are not imported", Location.of(path))
    return _read(path, lambda architecture: without_code(architecture, refused))


def _read(path: Path, settle_code: Callable[[Architecture], Architecture]) -> Contents:
    metadata, tensors = _unchanged_parts(path)
    with blaming(path):
        require_modest(config := json.loads(metadata["config"]))
        require_numbers(tensors)
        architecture = Architecture.model_validate({name: config[name] for name in Architecture.model_fields})
    architecture = settle_code(architecture)
    with blaming(path):
        states = architecture.parse_states(_below("fitted/", metadata))
        spec = ModelSpec(architecture, states, config, _tables(tensors, architecture.output.keys_with({Role.TABLE})))
        require_agreement(spec)
    return Contents(spec, _below("network/", tensors), _below("training/", tensors), metadata.get("training"))


def _unchanged_parts(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    if not path.is_file():
        help = "name a model file, or the folder of a run that has reached its first evaluation"
        raise refusal(Code.MISSING_FILE, "there is no model here", Location.of(path), help)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = dict(file.metadata() or {})
            _check_version(metadata.get(_VERSION), path)
            with blaming(path):
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
                checksum = _checksum({key: text for key, text in metadata.items() if key != _CHECKSUM}, tensors)
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, f"this is not a whole model file: {error}") from None
    if metadata.get(_CHECKSUM) != checksum:
        raise damaged(path, "this file has changed since it was written")
    return metadata, tensors


def _check_version(version: str | None, path: Path) -> None:
    if version is None:
        help = "name the `model.safetensors` that `seqwright train` wrote"
        raise refusal(Code.BAD_MODEL_FILE, "seqwright did not write this file", Location.of(path), help)
    if version != str(FORMAT_VERSION):
        message = f"this file has format version {version[:20]}, but this seqwright reads up to {FORMAT_VERSION}"
        raise refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "upgrade seqwright")


def _below(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def _checksum(metadata: Mapping[str, str], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
