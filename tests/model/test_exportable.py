"""No layer or front end may need rewriting for export: one network that holds them all must run in ONNX Runtime."""

import numpy as np
import pytest
import torch

from seqwright.data import Scaler, Sequences
from seqwright.layers import LAYERS, Shape
from seqwright.layers.attention import Blocks
from seqwright.model import Architecture, Network
from seqwright.outputs.text.decoder import TransformerDecoder
from seqwright.outputs.values.output import ValuesState
from seqwright.tokens import Space
from tests.layers.cases import CASES, parse, random_batch

onnxruntime = pytest.importorskip("onnxruntime")

# Those that keep the length sit in residuals, so that no layer's error fades before the end.
EVERY_LAYER = [
    {"conv": {"channels": 6, "kernel": 4, "stride": 2, "dilation": 2}},
    *({"residual": [case, {"linear": 6}]} for case in CASES if parse([case])[0].shape(Shape((6,))).lengths(9) == 9),
    {"conv": {"channels": 6, "kernel": 2, "groups": 3, "padding": 2}},
    {"max_pool": 2},
    {"conv": {"channels": 6, "kernel": 2, "padding": "valid"}},
    {"mean_pool": 3},
    {"pool": "max"},
]
NAMES = ("speech", "words", "track")


class Graph(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, speech, speech_lengths, words, words_lengths, track, track_lengths):
        pairs = (speech, speech_lengths), (words, words_lengths), (track, track_lengths)
        batch = {name: Sequences(*pair) for name, pair in zip(NAMES, pairs, strict=True)}
        return self.network.head(self.network(batch)).values


def build():
    settings = {
        "inputs": {
            "speech": {
                "type": "audio",
                "sample_rate": 8000,
                "features": {"filters": 10, "normalize": "bands"},
                "layers": [{"linear": 4}],
            },
            "words": {"type": "text", "embedding": 4, "layers": [{"pool": "last"}]},
            "track": {"type": "series", "columns": ["a", "b"], "layers": EVERY_LAYER},
        },
        "output": {"type": "values", "columns": ["y"], "relative_to": ["b"], "per": "sequence", "pooling": "mean"},
    }
    one = Scaler(mean=[1], deviation=[2])
    states = {
        "speech": Scaler(mean=[0] * 10, deviation=[1] * 10),
        "words": Space().fit(["a b c d e"]),
        "track": Scaler(mean=[1, 2], deviation=[3, 0.5]),
        "output": ValuesState(targets=one, learnt=one, anchors=[("track", 1)], least_squares=None),
    }
    return Graph(Network(Architecture.model_validate(settings), states)).eval()


def inputs(lengths):
    lengths = torch.tensor(lengths)
    steps = {"speech": 200 + 97 * lengths, "words": 1 + lengths // 2, "track": lengths}
    values = {
        "speech": 0.1 * torch.randn(len(lengths), int(steps["speech"].max())),
        "words": torch.randint(5, (len(lengths), int(steps["words"].max()))),
        "track": torch.randn(len(lengths), int(steps["track"].max()), 2),
    }
    padded = [Sequences(values[name], steps[name]).with_masked(values[name]) for name in NAMES]
    return tuple(tensor for each in padded for tensor in (each.values, each.lengths))


def test_the_network_holds_every_layer():
    def kinds(layers):
        return {kind for layer in layers for kind in (layer.kind, *kinds(getattr(layer, "layers", ())))}

    assert kinds(parse(EVERY_LAYER)) == {member.kind for member in LAYERS.members}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_onnx_equals_torch_at_other_sizes(tmp_path):
    torch.manual_seed(0)
    graph, free = build(), torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}, {0: free}] * len(NAMES)
    program = torch.onnx.export(graph, inputs([40, 61, 23]), dynamic_shapes=shapes, dynamo=True, verbose=False)
    program.save(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for lengths in ([1], [7], [3, 30], [150, 2, 77, 18, 64]):
        given = inputs(lengths)
        feed = {node.name: tensor.numpy() for node, tensor in zip(session.get_inputs(), given, strict=True)}
        with torch.no_grad():
            np.testing.assert_allclose(session.run(None, feed)[0], graph(*given), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@torch.no_grad()
def test_a_cached_decoder_step_exports_too(tmp_path):
    torch.manual_seed(0)
    decoder, free = TransformerDecoder(Blocks(size=8, depth=1, heads=2), [6], 5).eval(), torch.export.Dim.DYNAMIC

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.decoder = decoder

        def forward(self, tokens, state):
            return self.decoder.step(tokens, state)

    tokens, state = torch.tensor([4, 1, 2]), decoder.start([random_batch([5, 7, 2])])
    for _ in range(4):
        state = decoder.step(tokens, state)[2]
    shapes = [{0: free}, ({0: free, 3: free}, *[{0: free, 2: free}] * 4)]
    torch.onnx.export(Step().eval(), (tokens, state), dynamic_shapes=shapes, verbose=False).save(tmp_path / "step.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "step.onnx")

    tokens, state = torch.tensor([4, 4]), decoder.start([random_batch([1, 11])])
    for _ in range(3):
        feed = {node.name: each.numpy() for node, each in zip(session.get_inputs(), (tokens, *state), strict=True)}
        log_probabilities, _, state = decoder.step(tokens, state)
        np.testing.assert_allclose(session.run(None, feed)[0], log_probabilities, atol=1e-5)
