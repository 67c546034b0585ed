"""A model file holds no code, so the user's own modules must come from somewhere that the caller trusts."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from seqwright.findings import Code, Key, Location, RefusedError, counted, listed, refusal
from seqwright.layers import Layer, all_layers, rewritten
from seqwright.layers.user_module import Given, Module
from seqwright.layers.user_module.source import file_of
from seqwright.model.architecture import Architecture


def given_modules(architecture: Architecture) -> list[Given]:
    """Return what a run passes as `modules` to load its own model."""
    return [layer.code() for _, layer in _modules(architecture)]


def has_modules(architecture: Architecture) -> bool:
    """Return whether any layer is a module of the user's."""
    return any(_modules(architecture))


def unimportable_modules(architecture: Architecture) -> dict[Key, Module]:
    """Return the modules from Python that no other process could make again."""
    return {key: layer for key, layer in _modules(architecture) if layer.import_path is None}


def module_files(architecture: Architecture) -> list[Path]:
    """Return where the code of each of the user's modules is looked for first."""
    layers = (layer for _, layer in _modules(architecture))
    return [file_of(each.import_path, each.folder) for each in layers if each.import_path and each.folder]


def keep_given_modules(architecture: Architecture, values: dict[str, Any]) -> dict[str, Any]:
    """Return `values`, a dump of `architecture`, with the objects from Python back in their places."""
    for key, layer in _modules(architecture):
        if layer.python_object is not None:
            keys: Any = values
            for part in key:
                keys = keys[part]
            keys["import"] = layer.python_object
    return values


def with_code(architecture: Architecture, file: Path, trust_code: bool, modules: Sequence[Given]) -> Architecture:
    """Give each module its code. `modules` stand for all of them in order, or for those with no import path."""
    layers, at = dict(_modules(architecture)), Location.of(file)
    unnamed = unimportable_modules(architecture)
    if modules and len(modules) not in (len(layers), len(unnamed)):
        message = f"`modules` holds {len(modules)}, but this model has {counted(len(layers), 'module')} of your own"
        raise refusal(Code.INVALID_VALUE, message, at, _passing(unnamed or layers) if layers else "pass none")
    given = dict(zip(layers if len(modules) == len(layers) else unnamed, modules, strict=False))
    if not trust_code and (paths := [each.import_path for key, each in layers.items() if key not in given | unnamed]):
        message = f"loading this model would import and run {listed(dict.fromkeys(paths))}"
        help = "if you trust the model file and that code, pass `--trust-code`, or `trust_code=True` in Python"
        raise refusal(Code.UNTRUSTED_CODE, message, at, help)

    def supplied(key: Key, layer: Module) -> Module:
        if key in given:
            return layer.given(given[key])
        if layer.import_path is None:  # no fault yet: a checkpoint is read for its weights alone
            message = f"this model was trained with a `{layer.name}` from Python, which its file cannot make again"
            return layer.withheld(refusal(Code.MODULE_FAILED, message, at, _passing(unnamed)))
        is_beside = file_of(layer.import_path, file.parent).is_file()
        is_gone = not layer.folder or not file_of(layer.import_path, layer.folder).is_file()
        return layer.model_copy(update={"folder": file.parent.absolute()}) if is_beside and is_gone else layer

    return _changed(architecture, supplied)


def without_code(architecture: Architecture, refused: RefusedError) -> Architecture:
    """Return `architecture` with modules that raise `refused` instead of importing anything."""
    return _changed(architecture, lambda _, layer: layer.withheld(refused))


def _passing(layers: dict[Key, Module]) -> str:
    calls = ", ".join(f"{layer.name}(...)" for layer in layers.values())
    return f"call `seqwright.load(path, modules=[{calls}])`, with the arguments used in training"


def _modules(architecture: Architecture) -> Iterator[tuple[Key, Module]]:
    for name, input in architecture.inputs.items():
        for key, layer in all_layers(input.layers or (), ("inputs", name, "layers")):
            if isinstance(layer, Module):
                yield key, layer


def _changed(architecture: Architecture, change: Callable[[Key, Module], Module]) -> Architecture:
    def on_modules(key: Key, layer: Layer) -> Layer:
        return change(key, layer) if isinstance(layer, Module) else layer

    inputs = dict(architecture.inputs)
    for name, input in architecture.inputs.items():
        if input.layers:
            layers = rewritten(input.layers, on_modules, ("inputs", name, "layers"))
            inputs[name] = input.model_copy(update={"layers": layers})
    return architecture.model_copy(update={"inputs": inputs})
