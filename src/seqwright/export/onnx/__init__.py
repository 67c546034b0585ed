"""An ONNX export is one file or, for a model that decodes step by step, a folder with an encoder and a decoder."""

from pathlib import Path

from seqwright.export.dummy_inputs import dummy_batches
from seqwright.export.metadata import as_metadata, write_description
from seqwright.export.onnx.conversion import ExportError, convert, verify
from seqwright.export.onnx.diagnosis import blamed
from seqwright.export.onnx.graphs import Graph, decoder_step, encoder, require_distinct_names, whole
from seqwright.export.onnx.quantization import round_weights
from seqwright.export.onnx.streaming import streaming_graph
from seqwright.findings import require_extra
from seqwright.model import Architecture, ModelSpec, Network

PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def require_possible(architecture: Architecture) -> None:
    """Refuse a missing package, or inputs whose names would clash in a graph."""
    require_extra("onnx", "an export to ONNX", *PACKAGES)
    require_distinct_names(architecture)


def write(spec: ModelSpec, network: Network, path: Path, int8: bool = False, streaming: bool = False) -> None:
    """Write the export at `path`, and verify it. With `int8`, the weights of `network` are rounded."""
    batches, stepper = dummy_batches(spec, network), network.head.stepper()
    if int8:
        round_weights(spec, network, batches)
    if streaming:
        try:
            _write_graph(streaming_graph(spec, network, batches), path, as_metadata(spec, network), int8)
        except ExportError as error:
            raise error.refusal("this model") from error
        return
    graph = whole(spec, network, batches) if stepper is None else encoder(spec, network, stepper, batches)
    try:
        _write_graph(
            graph, path / "encoder.onnx" if stepper else path, {} if stepper else as_metadata(spec, network), int8
        )
    except ExportError as error:
        raise blamed(error, spec.architecture, network, graph) from error
    if stepper:
        try:
            _write_graph(decoder_step(network, stepper, graph), path / "decoder.onnx", {}, int8)
        except ExportError as error:
            raise error.refusal("the decoder") from error
        write_description(spec, network, path)


def _write_graph(graph: Graph, path: Path, metadata: dict[str, str], int8: bool) -> None:
    content = convert(graph, metadata, int8)
    verify(graph, content)
    path.write_bytes(content)
