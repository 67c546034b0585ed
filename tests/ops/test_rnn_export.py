import pytest
import torch
from torch.export import Dim

from seqwright import ops

onnxruntime = pytest.importorskip("onnxruntime")

LAYERS = {
    "lstm": lambda: ops.LSTM(3, 5, biases=1),
    "bidirectional lstm": lambda: ops.LSTM(3, 5, True),
    "bidirectional gru": lambda: ops.GRU(3, 5, True),
    "lstm with peepholes": lambda: ops.LSTM(3, 5, peepholes=True),
    "clipped lstm": lambda: ops.LSTM(3, 5, True, "elu", "hard_sigmoid", cell_clip=0.4),
}


class Flat(torch.nn.Module):
    """A recurrent layer whose state goes in and comes out as plain tensors."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths, start):
        if isinstance(self.layer, ops.GRU):
            return self.layer(x, lengths, start)
        outputs, (h, c) = self.layer(x, lengths, (start, -start))
        return outputs, h, c


def inputs_for(layer, lengths):
    width = len(layer.directions) * layer.hidden_size
    return torch.randn(len(lengths), max(lengths), 3), torch.tensor(lengths), torch.randn(len(lengths), width)


def assert_export_matches(layer, batches):
    model = Flat(layer).eval()
    shapes = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}]
    program = torch.onnx.export(model, inputs_for(layer, [7, 4]), dynamo=True, dynamic_shapes=shapes, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for lengths in batches:
        inputs = inputs_for(layer, lengths)
        feed = {slot.name: tensor.numpy() for slot, tensor in zip(session.get_inputs(), inputs, strict=True)}
        for exported, live in zip(session.run(None, feed), model(*inputs), strict=True):
            torch.testing.assert_close(torch.from_numpy(exported), live, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_exported_equals_live_at_other_sizes(name):
    torch.manual_seed(0)
    assert_export_matches(LAYERS[name](), [[1], [3, 19, 0, 11], [40]])


def test_exported_softplus_does_not_overflow():
    torch.manual_seed(0)
    layer = ops.LSTM(3, 5, False, "softplus", "softplus")
    with torch.no_grad():
        layer.directions[0].hidden_weight.zero_()
        layer.directions[0].input_bias[5:10] = 20  # the forget gate stays open, so the cell only grows
    assert layer(torch.randn(1, 600, 3), torch.tensor([600]))[1][1].max() > 100
    assert_export_matches(layer, [[600, 250]])
