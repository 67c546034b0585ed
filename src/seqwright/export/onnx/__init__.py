"""An ONNX export is one file or, for a model that decodes step by step, a folder with an encoder and a decoder."""

from pathlib import Path

from seqwright.export.dummy_inputs import dummy_batches
from seqwright.export.metadata import as_metadata, write_description
from seqwright.export.onnx.conversion import ExportError, convert, verify
from seqwright.export.onnx.diagnosis import blamed
from seqwright.export.onnx.graphs import Graph, decoder_step, encoder, require_distinct_names, whole
from seqwright.findings import require_extra
from seqwright.model import Architecture, ModelSpec, Network

PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def require_possible(architecture: Architecture) -> None:
    """Refuse a missing package, or inputs whose names would clash in a graph."""
    require_extra("onnx", "an export to ONNX", *PACKAGES)
    require_distinct_names(architecture)


def write(spec: ModelSpec, network: Network, path: Path) -> None:
    """Write the export at `path`, and verify it."""
    batches, stepper = dummy_batches(spec, network), network.head.stepper()
    if stepper is None:
        _write_from_inputs(whole(spec, network, batches), path, as_metadata(spec, network), spec, network)
        return
    first = encoder(spec, network, stepper, batches)
    _write_from_inputs(first, path / "encoder.onnx", {}, spec, network)
    try:
        _write_graph(decoder_step(network, stepper, first), path / "decoder.onnx", {})
    except ExportError as error:
        raise error.refusal("the decoder") from error
    write_description(spec, network, path)


def _write_from_inputs(graph: Graph, path: Path, metadata: dict[str, str], spec: ModelSpec, network: Network) -> None:
    try:
        _write_graph(graph, path, metadata)
    except ExportError as error:
        raise blamed(error, spec.architecture, network, graph) from error


def _write_graph(graph: Graph, path: Path, metadata: dict[str, str]) -> None:
    content = convert(graph, metadata)
    verify(graph, content)
    path.write_bytes(content)
