"""No layer may need rewriting for export: each must run in ONNX Runtime at sizes that it was not traced at."""

import pytest
import torch

from seqwright.data import Sequences
from seqwright.export.onnx.conversion import convert, verify
from seqwright.export.onnx.graphs import Graph
from seqwright.layers import Shape, build_chain
from tests.layers.cases import EXPORTED, KINDS, WIDTH, parse, random_batch

pytest.importorskip("onnxruntime")

STRIDED = {"conv": {"channels": WIDTH, "kernel": 4, "stride": 2, "dilation": 2}}


def test_no_kind_of_layer_is_left_out():
    assert {layer.kind for layer in parse(EXPORTED)} == KINDS


# Each export has a fixed cost, but that of a large graph grows faster than the graph.
@pytest.mark.parametrize("cases", [EXPORTED[start : start + 12] for start in range(0, len(EXPORTED), 12)])
@torch.no_grad()
def test_every_layer_exports(cases):
    """All on the same input, so that no error fades in a later one. A stride makes its length a formula."""
    torch.manual_seed(0)
    strided, *layers = modules = [build_chain(parse([case]), Shape((WIDTH,))).eval() for case in (STRIDED, *cases)]

    def side_by_side(arguments):
        sequences = strided(Sequences(*arguments))
        return tuple(layer(sequences).values for layer in layers)

    batches = map(random_batch, ([40, 61, 23], [13], [1, 30], [150, 2, 77, 18, 64]))
    trials = [(batch.values, batch.lengths) for batch in batches]
    graph = Graph(side_by_side, modules, ["values", "lengths"], list(map(str, cases)), trials)
    verify(graph, convert(graph, {}))
