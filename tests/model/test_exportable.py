"""No layer or front end may need rewriting for export: each must run in ONNX Runtime at sizes it was not traced at."""

import numpy as np
import pytest
import torch

from seqwright.data import Scaler, Sequences
from seqwright.data.scaler import Scaling
from seqwright.findings import Findings
from seqwright.inputs.audio.features import Mfcc, Raw
from seqwright.inputs.audio.input import AudioState
from seqwright.layers import Shape, build_chain
from seqwright.layers.attention import Blocks
from seqwright.model import Architecture, Network
from seqwright.outputs import Encoded
from seqwright.outputs.text.decoder import TransformerDecoder
from seqwright.outputs.values.autoregression import Autoregression
from seqwright.outputs.values.forecast_head import ForecastHead, OwnPast
from seqwright.outputs.values.output import ValuesState
from seqwright.tokens import Space, TextState
from tests.layers.cases import EXPORTED, KINDS, parse, random_batch

onnxruntime = pytest.importorskip("onnxruntime")

STRIDED = {"conv": {"channels": 6, "kernel": 4, "stride": 2, "dilation": 2}}
LENGTH_CHANGES = [
    STRIDED,
    {"conv": {"channels": 6, "kernel": 2, "groups": 3, "padding": 2}},
    {"pad": {"steps": [2, 1], "value": 0.5}},
    {"conv2d": {"channels": 2, "stride": 2}},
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


def scaler(width):
    return Scaler.fit([np.random.default_rng(0).normal(1, 2, (5, width))], width)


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
            "track": {"type": "series", "columns": ["a", "b"], "layers": LENGTH_CHANGES},
        },
        "output": {"type": "values", "columns": ["y"], "relative_to": ["b"], "per": "sequence", "pooling": "mean"},
    }
    one = scaler(1)
    states = {
        "speech": AudioState(scaler=scaler(10), longest=8000),
        "words": TextState(vocabulary=Space().fit(["a b c d e"], Findings())),
        "track": scaler(2),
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


class SideBySide(torch.nn.Module):
    """Every layer on the same input, so that no error fades in a later one. A stride makes the length a formula."""

    def __init__(self):
        super().__init__()
        self.strided, *layers = (build_chain(parse([case]), Shape((6,))) for case in (STRIDED, *EXPORTED))
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, values, lengths):
        sequences = self.strided(Sequences(values, lengths))
        return [layer(sequences).values for layer in self.layers]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@torch.no_grad()
def test_every_layer_exports(tmp_path):
    assert {layer.kind for layer in parse(EXPORTED)} == KINDS
    torch.manual_seed(0)
    graph, traced, free = SideBySide().eval(), random_batch([40, 61, 23]), torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}, {0: free}]
    # The exporter's optimizer is slow on so large a graph; the whole network below goes through it.
    program = torch.onnx.export(
        graph, (traced.values, traced.lengths), dynamic_shapes=shapes, optimize=False, verbose=False
    )
    program.save(tmp_path / "layers.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "layers.onnx")
    for batch in map(random_batch, ([13], [1, 30], [150, 2, 77, 18, 64])):
        results = session.run(None, {"values": batch.values.numpy(), "lengths": batch.lengths.numpy()})
        for case, result, expected in zip(EXPORTED, results, graph(batch.values, batch.lengths), strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-4, rtol=1e-4, err_msg=str(case))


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


class Ends(torch.nn.Module):
    """The front ends and the head that `build` does not have."""

    def __init__(self):
        super().__init__()
        local = Mfcc(filters=8, coefficients=4, deltas=1, normalize="bands", context=(3, 1))
        self.features = torch.nn.ModuleList(each.build(8000, None) for each in (local, Raw(normalize="utterance")))
        fitted = Autoregression.fit([np.random.default_rng(0).normal(size=(50, 2))], 6, 3)
        self.head = ForecastHead(None, Scaling(scaler(2)), [("x", 1), ("x", 0)], fitted, OwnPast(size=4), "mse")
        torch.nn.init.normal_(self.head.correction.projection.weight)

    def forward(self, audio, samples, rows, lengths):
        forecast = self.head(Encoded([], {"x": Sequences(rows, lengths)}))
        return *(each(Sequences(audio, samples)).values for each in self.features), forecast.values


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@torch.no_grad()
def test_cepstra_raw_audio_and_a_forecast_export_too(tmp_path):
    def given(lengths):
        audio, rows = random_batch([300 * length for length in lengths], 1), random_batch(lengths, 2)
        return 0.1 * audio.values[:, :, 0], audio.lengths, rows.values, rows.lengths

    torch.manual_seed(0)
    ends, free = Ends().eval(), torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}, {0: free}] * 2
    torch.onnx.export(ends, given([9, 7]), dynamic_shapes=shapes, dynamo=True, verbose=False).save(
        tmp_path / "ends.onnx"
    )
    session, other = onnxruntime.InferenceSession(tmp_path / "ends.onnx"), given([3, 20, 8])
    feed = {node.name: tensor.numpy() for node, tensor in zip(session.get_inputs(), other, strict=True)}
    for actual, expected in zip(session.run(None, feed), ends(*other), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-3)
