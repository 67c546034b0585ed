import copy
import itertools
import random
from typing import get_args

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seqwright import ops
from seqwright.ops.rnn_base import Activation

ACTIVATIONS = get_args(Activation)
LAYERS = {
    "tuned lstm": lambda: ops.LSTM(3, 5, True),
    "torch's lstm": lambda: ops.LSTM(3, 5, True, biases=1).double(),
    "plain lstm": lambda: ops.LSTM(3, 5, True, "softsign").double(),
    "gru": lambda: ops.GRU(3, 5, True),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


def inputs_for(layer, lengths, time=None):
    """x, the lengths, and each part of an initial state."""
    dtype, width = next(layer.parameters()).dtype, len(layer.directions) * layer.hidden_size
    x = torch.randn(len(lengths), time or max(lengths), layer.input_size, dtype=dtype)
    state = torch.randn(2 if isinstance(layer, ops.LSTM) else 1, len(lengths), width, dtype=dtype)
    return x, torch.tensor(lengths), *state


def call(layer, x, lengths, *state):
    """The outputs and each part of the final state."""
    if isinstance(layer, ops.GRU):
        return layer(x, lengths, *state)
    outputs, final = layer(x, lengths, state or None)
    return outputs, *final


def with_gradients(layer, x, lengths, *state):
    x, *state = (tensor.detach().to(next(layer.parameters()).dtype).requires_grad_() for tensor in (x, *state))
    results = call(layer, x, lengths, *state)
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(result.shape, generator=generator).to(x.dtype) for result in results]
    return *results, *torch.autograd.grad(results, [x, *state, *layer.parameters()], weights)


def assert_tuned_equals_plain(layer, inputs):
    plain_results = with_gradients(copy.deepcopy(layer).double(), *inputs)
    for tuned, plain in zip(with_gradients(layer, *inputs), plain_results, strict=True):
        assert (tuned - plain).norm() <= 1e-5 * plain.norm()


@pytest.mark.parametrize("cell_activation", ACTIVATIONS)
def test_tuned_lstm_equals_plain_on_random_shapes(cell_activation):
    for output_activation in ACTIVATIONS:
        sizes = random.randint(1, 20), random.choice([1, 5, 16, 23, 48, 70])
        options = {"biases": random.choice([1, 2]), "cell_clip": random.choice([None, 0.7])}
        options["peepholes"] = random.random() < 0.5
        layer = ops.LSTM(*sizes, random.random() < 0.5, cell_activation, output_activation, **options)
        lengths = [random.randint(0, 12) for _ in range(random.randint(1, 15))]
        assert_tuned_equals_plain(layer, inputs_for(layer, lengths, time=12))


@pytest.mark.parametrize("activation", ["tanh", "softplus"])
@pytest.mark.parametrize("scale", [1e-4, 30])
def test_tuned_lstm_equals_plain_on_tiny_and_on_saturating_inputs(activation, scale):
    layer = ops.LSTM(4, 16, False, activation, activation, biases=1)
    torch.nn.init.zeros_(layer.directions[0].input_bias)
    x, lengths, h, c = inputs_for(layer, [9, 6, 8])
    assert_tuned_equals_plain(layer, (scale * x, lengths, scale * h, scale * c))


def test_peepholes_show_the_old_cell_to_two_gates_and_the_new_one_to_the_third():
    layer = ops.LSTM(3, 5, biases=1, peepholes=True)
    (x, lengths, h, c), [own] = inputs_for(layer, [4, 4]), layer.directions
    _, *final = call(layer, x, lengths, h, c)
    to_i, to_f, to_o = own.peepholes.chunk(3)
    for step in x.unbind(1):
        i, f, g, o = (step @ own.input_weight.T + h @ own.hidden_weight.T + own.input_bias).chunk(4, 1)
        c = (f + to_f * c).sigmoid() * c + (i + to_i * c).sigmoid() * g.tanh()
        h = (o + to_o * c).sigmoid() * c.tanh()
    torch.testing.assert_close(final, [h, c])


def test_softplus_does_not_overflow_in_a_growing_cell():
    layer = ops.LSTM(3, 4, False, "softplus", "softplus")
    with torch.no_grad():
        layer.directions[0].hidden_weight.zero_()
        layer.directions[0].input_bias[4:8] = 30  # the forget gate stays open
    inputs = inputs_for(layer, [600])
    tuned, plain = call(layer, *inputs), with_gradients(copy.deepcopy(layer).double(), *inputs)
    assert tuned[2].max() > 100
    torch.testing.assert_close(tuned[0].double(), plain[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("ours", "theirs"), [(ops.LSTM, torch.nn.LSTM), (ops.GRU, torch.nn.GRU)])
@pytest.mark.parametrize("lengths", [[4, 9, 1, 9], [1, 1]])
def test_equals_torchs_packed_layer(ours, theirs, lengths):
    layer, peer = ours(3, 7, True), theirs(3, 7, batch_first=True, bidirectional=True)
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(peer.parameters()), layer.parameters())
    x, lengths, *_ = inputs_for(layer, lengths)
    packed, final = peer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    final = [part.transpose(0, 1).flatten(1) for part in (final if ours is ops.LSTM else [final])]
    torch.testing.assert_close(call(layer, x, lengths), (pad_packed_sequence(packed, batch_first=True)[0], *final))


@every_layer
def test_padding_changes_nothing(make):
    layer = make()
    x, lengths, *state = inputs_for(layer, [5, 0, 8, 1], time=9)
    for example, length in enumerate(lengths):
        x[example, length:] = torch.nan
    outputs, *final = call(layer, x, lengths, *state)
    for example, length in enumerate(lengths):
        one = slice(example, example + 1)
        alone = call(layer, x[one, :length], lengths[one], *(part[one] for part in state))
        torch.testing.assert_close(alone, (outputs[one, :length], *(part[one] for part in final)))
        assert not outputs[example, length:].any()
    assert all(result.isfinite().all() for result in with_gradients(layer, x, lengths, *state))


@every_layer
def test_a_batch_of_empty_examples_keeps_its_state(make):
    layer = make()
    x, lengths, *state = inputs_for(layer, [0, 0], time=3)
    outputs, *rest = call(layer, x, lengths, *state)
    assert not outputs.any()
    assert all(map(torch.equal, rest, state))


@pytest.mark.parametrize("kind", [ops.LSTM, ops.GRU])
def test_a_sequence_can_be_continued_from_its_state(kind):
    layer = kind(3, 6)
    x, lengths, *state = inputs_for(layer, [10, 10])
    whole, *final = call(layer, x, lengths, *state)
    for start, stop in itertools.pairwise([0, 4, 5, 10]):
        outputs, *state = call(layer, x[:, start:stop], torch.tensor([stop - start] * 2), *state)
        torch.testing.assert_close(outputs, whole[:, start:stop])
    torch.testing.assert_close(state, final)


def test_threads_share_an_lstm_without_changing_it(on_threads):
    layer = ops.LSTM(8, 64, True)
    inputs = inputs_for(layer, [random.randint(20, 60) for _ in range(20)])
    first, second = (on_threads(3, with_gradients, layer, *inputs) for _ in range(2))
    assert all(map(torch.equal, first, second))
    on_threads(3, assert_tuned_equals_plain, layer, inputs)


def test_a_broken_input_is_not_hidden():
    for activation in ACTIVATIONS:
        layer = ops.LSTM(3, 4, False, activation, activation, cell_clip=1)
        x, lengths, *_ = inputs_for(layer, [4, 4])
        x[0, 1, 0] = torch.nan
        assert layer(x, lengths)[0][:, -1].isnan().all(1).tolist() == [True, False]


def test_parameter_names_are_those_of_saved_models():
    with torch.device("meta"):
        layers = ops.LSTM(3, 5, True, biases=1), ops.GRU(3, 5)
    assert [{name: tuple(p.shape) for name, p in layer.state_dict().items()} for layer in layers] == [
        {
            f"directions.{direction}.{name}": shape
            for direction in (0, 1)
            for name, shape in [("input_weight", (20, 3)), ("hidden_weight", (20, 5)), ("input_bias", (20,))]
        },
        {
            "directions.0.input_weight": (15, 3),
            "directions.0.hidden_weight": (15, 5),
            "directions.0.input_bias": (15,),
            "directions.0.hidden_bias": (15,),
        },
    ]


@every_layer
def test_bad_arguments_are_refused(make):
    layer = make()
    x, lengths, *state = inputs_for(layer, [4, 2])
    with pytest.raises(ValueError, match="`lengths` must be from 0 to 4, but holds 5"):
        call(layer, x, lengths + 1)
    with pytest.raises(ValueError, match=r"`x` must have the shape \(batch, time, channels=3\)"):
        call(layer, x[..., :2], lengths)
    with pytest.raises(ValueError, match=r"`state` must have the shape \(batch=2, width=10\)"):
        call(layer, x, lengths, *(part[:1] for part in state))


@pytest.mark.parametrize("option", [{"cell_activation": "gelu"}, {"biases": 0}, {"cell_clip": 0}])
def test_bad_settings_are_refused(option):
    with pytest.raises(ValueError, match=str(*option.values())):
        ops.LSTM(3, 4, **option)


@pytest.mark.parametrize("kind", [ops.LSTM, ops.GRU, ops.RNN])
@pytest.mark.parametrize("lengths", [[4, 4], [4, 2]])
def test_autocast_leaves_recurrent_layers_in_their_own_dtype(kind, lengths):
    layer, x, lengths = kind(3, 5), torch.randn(2, 4, 3).bfloat16(), torch.tensor(lengths)
    expected, _ = layer(x.float(), lengths)
    with torch.autocast("cpu", torch.bfloat16):
        outputs, _ = layer(x, lengths)
    assert torch.equal(outputs, expected)
