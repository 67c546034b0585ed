"""Train, evaluate and export sequence models: speech to text, translation, time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqwright.api import check, load, train
    from seqwright.checks import Report
    from seqwright.config import Config
    from seqwright.data.formats.tfrecord import write_records
    from seqwright.export import export_model
    from seqwright.findings import Finding, RefusedError
    from seqwright.inference import Comparison, Evaluation, Model, Stream
    from seqwright.outputs import Prediction, Word

__all__ = [
    "Comparison",
    "Config",
    "Evaluation",
    "Finding",
    "Model",
    "Prediction",
    "RefusedError",
    "Report",
    "Stream",
    "Word",
    "check",
    "export_model",
    "load",
    "train",
    "write_records",
]

# Imported on first use: torch takes seconds, and `seqwright --help` should not.
_MODULES = {
    "Comparison": "inference",
    "Config": "config",
    "Evaluation": "inference",
    "Finding": "findings",
    "Model": "inference",
    "Prediction": "outputs",
    "RefusedError": "findings",
    "Report": "checks",
    "Stream": "inference",
    "Word": "outputs",
    "check": "api",
    "export_model": "export",
    "load": "api",
    "train": "api",
    "write_records": "data.formats.tfrecord",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "ops":
            return import_module("seqwright.ops")
        if name not in _MODULES:
            raise AttributeError(f"module 'seqwright' has no attribute {name!r}")
        return getattr(import_module(f"seqwright.{_MODULES[name]}"), name)
