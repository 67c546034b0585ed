"""CTranslate2, for a Transformer from one text to another."""

from pathlib import Path
from typing import Literal

from seqwright.export.ctranslate2.parts import Parts, require_supported
from seqwright.export.ctranslate2.spec import build_spec
from seqwright.export.ctranslate2.verification import verify, verify_quantized
from seqwright.export.description import write_description
from seqwright.findings import require_extra
from seqwright.model import Architecture, ModelSpec, Network

Quantization = Literal["float32", "int8"]

PACKAGES = ("ctranslate2",)


def require_possible(architecture: Architecture) -> None:
    require_supported(architecture)
    require_extra("ctranslate2", "an export to CTranslate2", *PACKAGES)


def write(spec: ModelSpec, network: Network, folder: Path, quantization: Quantization) -> None:
    parts = Parts.of(spec, network)
    _save(parts, folder, "float32")  # in any case, as rounding would hide a small mistake
    verify(parts, folder)
    if quantization != "float32":
        _save(parts, folder, quantization)
        verify_quantized(parts, folder)
    write_description(spec, network, folder)


def _save(parts: Parts, folder: Path, quantization: Quantization) -> None:
    spec = build_spec(parts)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
