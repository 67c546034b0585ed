"""Model files and checkpoints are safetensors files with JSON in their metadata. Reading one runs no code."""

import hashlib
import json
import math
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata as packages
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqwright.data import OUTPUT, Data
from seqwright.files import protect, protecting_inputs, require_replaceable, write_atomically
from seqwright.findings import Code, Findings, Location, RefusedError, broken_install, dotted, quoted, refusal
from seqwright.layers.containers import entering_shapes
from seqwright.layers.user_module import Given
from seqwright.model.architecture import Architecture, dump_states
from seqwright.model.custom_modules import has_modules, with_code, without_code
from seqwright.model.data_profile import DataProfile
from seqwright.model.network import Network
from seqwright.model.relative_paths import resolve_paths, with_relative_paths
from seqwright.model.run_file_names import CHECKPOINT, MODEL_FILE, SNAPSHOTS
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Tables
from seqwright.outputs.capabilities import UsesTables
from seqwright.settings import Document, Role, validate

FORMAT_VERSION = 2

_VERSION = "seqwright_format"
_CHECKSUM = "sha256"
_LONGEST_METADATA = 2**22  # characters of a fitted state; safetensors allows 100 MB for all of its header


@dataclass(frozen=True)
class SavedModel:
    """A `SavedModel` is the content of a model file or a checkpoint."""

    spec: ModelSpec
    weights: Mapping[str, Tensor]
    # What only a checkpoint has: the trainer's own tensors, and its state as JSON.
    training_tensors: Mapping[str, Tensor]
    trainer_state: str | None = None
    format_version: int = FORMAT_VERSION  # of the file that it was read from


def save_model(path: Path, spec: ModelSpec, weights: Mapping[str, Tensor]) -> None:
    """Write a model where a user asks for it. Of models, it replaces only an earlier one that no other run keeps."""
    metadata = _metadata_of(path) or {}
    folder, run_dir = path.resolve().parent, Path(spec.config["run_dir"])
    is_kept_by_a_run = (path.name == MODEL_FILE and (folder / CHECKPOINT).exists()) or folder.name == SNAPSHOTS
    is_own = not is_kept_by_a_run or path.resolve() == (run_dir / MODEL_FILE).resolve()
    with protecting_inputs():
        protect(run_dir, spec.named_files)
        require_replaceable(path, is_earlier_model=_VERSION in metadata and "training" not in metadata and is_own)
    write_model_file(path, SavedModel(spec, weights, {}))


def write_model_file(path: Path, contents: SavedModel, like: Path | None = None, relative: bool = True) -> None:
    """Write `contents` with a checksum, over whatever is at `path`.

    See `write_atomically` for `like`. Only a file that never leaves this machine does without `relative` paths.
    """
    tensors = {f"network/{name}": tensor for name, tensor in contents.weights.items()}
    tensors |= {f"training/{name}": tensor for name, tensor in contents.training_tensors.items()}
    tensors |= _table_tensors(contents.spec.tables)
    metadata = {_VERSION: str(FORMAT_VERSION), "seqwright_version": json.dumps(packages.version("seqwright"))}
    config, path_keys = with_relative_paths(contents.spec, path) if relative else (contents.spec.config, [])
    metadata |= {"config": json.dumps(config), "paths": json.dumps(path_keys)}
    metadata["profile"] = contents.spec.profile.model_dump_json()
    for name, state in dump_states(contents.spec.states).items():
        if len(state) <= _LONGEST_METADATA:
            metadata[f"fitted/{name}"] = state
        else:
            tensors[f"fitted/{name}"] = torch.frombuffer(bytearray(state.encode()), dtype=torch.uint8)
    if contents.trainer_state:
        metadata["training"] = contents.trainer_state
    metadata[_CHECKSUM] = _checksum(metadata, tensors)
    write_atomically(path, _safetensors_parts(tensors, metadata), is_own=True, like=like)


def _safetensors_parts(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> Iterator[bytes | memoryview]:
    """Yield a safetensors file one tensor at a time. The library's writers need all of it in memory, or a path."""
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))  # so that each is aligned
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in names:
        tensor, start = tensors[name], end
        end += tensor.nbytes
        header[name] = {"dtype": _dtype_name(tensor.dtype), "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    yield from (_bytes_of(tensors[name]) for name in names)


@cache
def _dtype_name(dtype: torch.dtype) -> str:
    """Ask the library what it calls a dtype."""
    content = safetensors.torch.save({"empty": torch.empty(0, dtype=dtype, device="cpu")})
    return str(json.loads(content[8:])["empty"]["dtype"])


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


def is_foreign_model(path: Path) -> bool:
    """Return whether `path` is a whole safetensors file that seqwright did not write."""
    metadata = _metadata_of(path)
    return metadata is not None and _VERSION not in metadata


def stored_config(path: Path) -> Mapping[str, Any] | None:
    """Return the config of the model file at `path` as it was written, without reading any tensor.

    There is none if the file is absent or damaged, which whoever reads the rest of it reports.
    """
    with suppress(RefusedError), blaming(path):
        config = _config_in(_metadata_of(path) or {})
        validate(Data, Document.from_python(config["data"]), check_paths=False)
        sections = [config["data"], config[OUTPUT], *config["inputs"].values()]
        return config if all(isinstance(each, dict) for each in sections) and "window" in config["data"] else None
    return None


def _config_in(metadata: Mapping[str, str]) -> dict[str, Any]:
    """Parse a file's config, and spell out what an earlier format did where the default is now another."""
    require_modest(config := json.loads(metadata["config"]))
    if metadata[_VERSION] == "1":
        config["data"].setdefault("keep_apart", False)
        if config[OUTPUT]["type"] == "text":
            config[OUTPUT]["search"].setdefault("keep_markup", False)
    for field in (*config["inputs"].values(), config[OUTPUT]):
        if (field.get("tokenizer") or {}).get("type") == "sentencepiece":
            field["tokenizer"].setdefault("normalize", True)
            field["tokenizer"].setdefault("byte_fallback", False)
    return dict(config)


def _metadata_of(path: Path) -> dict[str, str] | None:
    with suppress(safetensors.SafetensorError, OSError):
        if path.is_file():
            with safetensors.safe_open(path, "pt") as file:
                return dict(file.metadata() or {})
    return None


def _table_tensors(tables: Tables) -> dict[str, Tensor]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are read-only, and only read
        return {
            f"tables/{key}/{name}": torch.from_numpy(table[name]) for key, table in tables.items() for name in table
        }


def _tables(tensors: Mapping[str, Tensor], keys: Sequence[str]) -> Tables:
    arrays = {name: tensor.numpy() for name, tensor in _below("tables/", tensors).items()}
    return {key: table for key in keys if (table := _below(f"{key}/", arrays))}


def model_file(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` names. A run's folder stands for its best model."""
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def read_model_file(path: Path, trust_code: bool = False, modules: Sequence[Given] = ()) -> SavedModel:
    """Read a file whose network is to be built. One that names the user's modules needs `trust_code`, or `modules`."""
    return _read(path, lambda architecture: with_code(architecture, path, trust_code, modules), is_whole=True)


def read_without_code(path: Path, *, is_whole: bool = True) -> SavedModel:
    """Read the weights, the fitted state and the settings of any file. Its own modules cannot be built.

    Unless it `is_whole`, a checkpoint comes without the frozen weights of its base models.
    """
    refused = refusal(Code.UNTRUSTED_CODE, "the modules that this model names are not imported", Location.of(path))
    return _read(path, lambda architecture: without_code(architecture, refused), is_whole)


def _read(path: Path, settle_code: Callable[[Architecture], Architecture], is_whole: bool) -> SavedModel:
    return _assembled(*_unchanged_parts(path), path, settle_code, is_whole)


def model_from_bytes(content: bytes, name: Path) -> SavedModel:
    """Read a model file that lies within another, whose checksum covers it. Findings call it by `name`."""
    with blaming(name):
        tensors = safetensors.torch.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    _check_version(metadata.get(_VERSION), name)
    return _assembled(metadata, tensors, name, lambda architecture: with_code(architecture, name, False, ()), False)


def _assembled(
    metadata: Mapping[str, str],
    tensors: Mapping[str, Tensor],
    path: Path,
    settle_code: Callable[[Architecture], Architecture],
    is_whole: bool,
) -> SavedModel:
    with blaming(path):
        config = _config_in(metadata)
        resolve_paths(config, json.loads(metadata.get("paths", "[]")), path)  # format 1 has absolute ones
        require_numbers(tensors)
        architecture = Architecture.model_validate({name: config[name] for name in Architecture.model_fields})
    architecture = settle_code(architecture)
    with blaming(path):
        long_states = {name: str(_bytes_of(text), "utf-8") for name, text in _below("fitted/", tensors).items()}
        states = architecture.parse_states(_below("fitted/", metadata) | long_states)
        tables = _tables(tensors, architecture.output.keys_with({Role.TABLE}))
        profile = DataProfile.model_validate_json(metadata.get("profile", "{}"))
        spec = ModelSpec(architecture, states, config, tables, profile)
        require_agreement(spec)
    protect(path, spec.named_files)
    weights, training_tensors = _below("network/", tensors), _below("training/", tensors)
    if is_whole and "training" in metadata and architecture.bases:
        weights = _with_fixed_weights(weights, path)
    return SavedModel(spec, weights, training_tensors, metadata.get("training"), int(metadata[_VERSION]))


def _with_fixed_weights(weights: dict[str, Tensor], checkpoint: Path) -> dict[str, Tensor]:
    """Add the weights that a checkpoint does not repeat, from the model of its run."""
    if not (model := checkpoint.with_name(MODEL_FILE)).is_file():
        message = "this checkpoint leaves the frozen weights of its base model to the model file of its run"
        raise refusal(Code.MISSING_FILE, message, Location.of(checkpoint), f"keep it beside that `{MODEL_FILE}`")
    return _below("network/", _unchanged_parts(model)[1]) | weights


def _unchanged_parts(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    if not path.is_file():
        help = "name a model file, or the folder of a run that has reached its first evaluation"
        raise refusal(Code.MISSING_FILE, "there is no model here", Location.of(path), help)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = dict(file.metadata() or {})
            _check_version(metadata.get(_VERSION), path)
            with blaming(path):
                # Copies: a view would keep the file mapped, and on Windows nothing could then replace it.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (it is no dict)
                checksum = _checksum({key: text for key, text in metadata.items() if key != _CHECKSUM}, tensors)
    except (safetensors.SafetensorError, OSError) as error:
        with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if {"configuration.json", "coefficients.bin"} <= set(archive.namelist()):
                message = "a model that DL4J wrote is not read: no reader could be checked against it"
                help = "train again on the same files, from the config that `seqwright init` writes"
                raise refusal(Code.NOT_SUPPORTED, message, Location.of(path), help) from None
        raise damaged(path, f"this is not a whole model file: {error}") from None
    if metadata.get(_CHECKSUM) != checksum:
        raise damaged(path, "this file has changed since it was written")
    return metadata, tensors


def _check_version(version: str | None, path: Path) -> None:
    if version is None:
        help = "name the `model.safetensors` that `seqwright train` wrote"
        raise refusal(Code.BAD_MODEL_FILE, "seqwright did not write this file", Location.of(path), help)
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        message = f"this file has format version {version[:20]}, but this seqwright reads up to {FORMAT_VERSION}"
        raise refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "upgrade seqwright")


def _below(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def _checksum(metadata: Mapping[str, str], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(_bytes_of(tensor))
    return digest.hexdigest()


_MOST_VALUES = 1_000_000
_DEEPEST = 100
_LONGEST_WINDOW = 2**22  # steps
_SPARE_NUMBERS = 2**24  # for the tensors that no file holds, such as a filter bank
_LEAST_COST = 2**10  # of a tensor, in numbers, so that very many small ones count too
_MAKERS = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_MISFIT = "its weights do not fit its settings"


def damaged(path: Path, message: str) -> RefusedError:
    """Return the error for a model file that is not as it was written."""
    return refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "copy it again from where it was trained")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Blame the file at `path` for whatever fails in the block, as our code relies on what `check` made sure of."""
    try:
        yield
    except RefusedError as refused:
        if refused.findings[0].code == Code.MISSING_PACKAGE:
            raise RefusedError([replace(refused.findings[0], at=Location.of(path))]) from None
        raise damaged(path, f"this file is damaged: {refused.findings[0].message}") from None
    except ImportError as error:
        raise broken_install(error) from error
    except ValidationError as error:
        first = error.errors()[0]
        message = f"this version of seqwright cannot read this file's {quoted(dotted(first['loc']))}: {first['msg']}"
        raise refusal(Code.BAD_MODEL_FILE, message, Location.of(path), "upgrade seqwright, or copy it again") from None
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{quoted(repr(error), 200)} arose from its content"
        raise damaged(path, f"this file is damaged: {reason}") from error


def require_modest(config: Any) -> None:
    """Raise `ValueError` if a config is too deep or too large to be one that was checked."""
    level, count = [config], 0
    for _ in range(_DEEPEST):
        sections = (each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list))
        level = [item for section in sections for item in section]
        count += len(level)
    if level or count > _MOST_VALUES:
        raise ValueError(f"its settings nest deeper than {_DEEPEST} levels or have over {_MOST_VALUES:,} values")
    json.dumps(config, ensure_ascii=False).encode(errors="surrogateescape")  # JSON can spell what is no character


def require_agreement(spec: ModelSpec) -> None:
    """Raise `ValueError` unless settings, fitted state and tables belong together. No code of the user's runs."""
    architecture = spec.architecture
    if not isinstance(spec.config["run_dir"], str):
        raise ValueError("it has no `run_dir`")
    if "test" not in spec.config["data"]:
        raise ValueError("its `data` is incomplete")
    if (spec.data.window or architecture.horizon) and not all(field.by_rows for field in architecture.fields.values()):
        raise ValueError("it cuts windows from fields that have no rows")
    for name, field in architecture.fields.items():
        if not field.agrees_with(spec.states[name], architecture.inputs):
            raise ValueError(f"the settings of {quoted(name)} are incomplete, or do not go with what was fitted")
    if isinstance(architecture.output, UsesTables):
        architecture.output.check_tables(spec.states[OUTPUT], spec.tables)


def restored_network(spec: ModelSpec, weights: Mapping[str, Tensor], path: Path) -> Network:
    """Build the network with the `weights` of the file at `path`, at a cost in proportion to them."""
    architecture = spec.architecture
    # A weight that several fields share may first be made for each of them.
    room = _SPARE_NUMBERS + 2 * len(architecture.fields) * sum(_cost(each.shape) for each in weights.values())
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
        if has_modules(architecture):  # they are trusted, and have findings of their own
            network = Network(architecture, spec.states)
        else:
            with blaming(path), _Allowance(room):
                _require_shapes(spec)
                network = Network(architecture, spec.states)
    if not network.accepts(weights):
        raise damaged(path, f"this file is damaged: {_MISFIT}")
    network.load_weights(weights)
    return network.eval()


def require_numbers(tensors: Mapping[str, Tensor]) -> None:
    """Raise `ValueError` if a tensor is complex or holds NaN."""
    for name, tensor in tensors.items():
        if tensor.is_complex() or tensor.isnan().any():
            raise ValueError(f"{quoted(name)} holds values that are no real numbers")


def _require_shapes(spec: ModelSpec) -> None:
    architecture = spec.architecture
    if architecture.output.attach(architecture.sources(), Findings()).model_dump() != architecture.output.model_dump():
        raise ValueError("the settings of its output do not go with its layers")
    # Padding takes memory that no weight accounts for.
    for name in architecture.encoded:
        shapes = architecture.shapes(name)
        inner = entering_shapes(architecture.layers(name), shapes[0]).values()
        for window in {window for shape in (*shapes, *inner) for window in shape.windows}:
            if max(window.span, window.stride, window.before, window.after) > _LONGEST_WINDOW:
                raise ValueError(f"a layer of {quoted(name)} spans, skips or pads over {_LONGEST_WINDOW:,} steps")


def _cost(shape: Sequence[int]) -> int:
    return max(math.prod(shape), _LEAST_COST)


class _Allowance(TorchFunctionMode):
    """This mode refuses a tensor before it is made. The meta device would do, but its first use imports for seconds."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self._left = numbers

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if args and func in _MAKERS:
            # A base model is first built whole but without memory, and may then lose most of itself.
            is_real = torch.device((kwargs or {}).get("device") or torch.get_default_device()).type != "meta"
            self._left -= _cost((args[0] if isinstance(args[0], Sequence) else args) if is_real else ())
            if self._left < 0:
                raise ValueError(_MISFIT)
        return func(*args, **(kwargs or {}))
