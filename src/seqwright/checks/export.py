"""These checks try a config's `export`, so that no run ends in a model that cannot be exported."""

import inspect
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from seqwright.cache import recall, remember
from seqwright.export import Export
from seqwright.files import writing
from seqwright.findings import Findings, RefusedError, require_extra
from seqwright.inference import Model
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.model.custom_modules import given_modules
from seqwright.settings import PREDICTION_ONLY

_FORMAT_NAMES = {"onnx": "ONNX", "ctranslate2": "CTranslate2", "transformers": "transformers"}


def check_export_packages(export: Export | None, findings: Findings) -> None:
    """Report the packages that the export needs and this Python lacks."""
    if export:
        with findings.scope("export", "to"):
            extra = "pretrained" if export.to == "transformers" else export.to
            require_extra(extra, f"an export to {_FORMAT_NAMES[export.to]}", *export.packages)


def check_export(export: Export | None, architecture: Architecture, findings: Findings) -> None:
    """Report an export that the complete settings rule out."""
    if export:
        with findings.scope(), _at_the_setting():
            export.require_possible(architecture)


def dry_run_export(export: Export | None, spec: ModelSpec, first_weights: Mapping[str, Tensor]) -> None:
    """Export the untrained model, unless one of the same architecture has been exported before."""
    if export is None:
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = Model(replace(spec, tables={}), Network(spec.architecture, spec.states))
    model.network.load_weights(first_weights)  # a base model has none of its own
    export.destination(model, Path(spec.config["run_dir"])).require_free()
    if recall("exports", key := _cache_key(export, model)):
        return
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder, _at_the_setting():
        export.write(model, Path(folder))
    remember("exports", key, {"passed": True})


@contextmanager
def _at_the_setting() -> Iterator[None]:
    """Point the findings that have no place of their own at `export`."""
    try:
        yield
    except RefusedError as refused:
        raise RefusedError(
            each if each.at else replace(each, at=("export", "to")) for each in refused.findings
        ) from None


def _cache_key(export: Export, model: Model) -> list[object]:
    architecture = model.spec.architecture
    return [
        export.model_dump(exclude={"when"}),
        {package: version(package) for package in ("seqwright", "torch", *export.packages)},
        architecture.model_dump(mode="json", include={"inputs"}),
        architecture.output.model_dump(mode="json", exclude=set(architecture.output.keys_with(PREDICTION_ONLY))),
        {name: weight.shape for name, weight in model.network.weights().items()},
        _own_code(model.network) if given_modules(architecture) else [],
    ]


def _own_code(network: Network) -> list[str]:
    """Return the text of each file that defines a module of `network`. Code with no file never counts as known."""
    kinds = {type(module) for module in network.modules()}
    try:
        return sorted({Path(inspect.getfile(kind.forward)).read_text(encoding="utf-8") for kind in kinds})
    except (OSError, TypeError, ValueError):
        return [uuid.uuid4().hex]
