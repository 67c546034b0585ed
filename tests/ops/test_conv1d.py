import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from seqwright.ops.conv import conv1d, dispatch, workspace
from seqwright.ops.conv.plan import WORKSPACE_LIMIT, Shape, choose, direct_cost, plan_for
from seqwright.ops.conv.tiled import buffer_sizes

TOLERANCE = 1e-5

layouts = pytest.mark.parametrize("channels_last", [False, True], ids=["channels first", "channels last"])


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def signal(batch, channels, frames, channels_last=False):
    return torch.randn(batch, frames, channels).mT if channels_last else torch.randn(batch, channels, frames)


def operands(batch=4, frames=200, in_channels=96, out_channels=80, kernel=15, groups=1, channels_last=False):
    """Input, weight and bias. The default sizes are large enough for tiles."""
    input = signal(batch, in_channels, frames, channels_last)
    weight = torch.randn(out_channels, in_channels // groups, kernel)
    return [tensor.requires_grad_() for tensor in (input, weight, torch.randn(out_channels))]


def is_tiled(output):
    node = output.grad_fn
    while node is not None and "Tiled" not in node.name():
        node = node.next_functions[0][0] if node.next_functions else None
    return node is not None


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= TOLERANCE * expected.abs().max()


def assert_matches_float64(tensors, **settings):
    """Compare the values and all wanted gradients with torch's in float64, and return the values."""
    doubles = [tensor.detach().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    output, expected = conv1d(*tensors, **settings), F.conv1d(*doubles, **settings)
    assert_close(output, expected)

    grad_output = signal(*output.shape, channels_last=bool(torch.randint(2, ())))
    grads = torch.autograd.grad(output, [t for t in tensors if t.requires_grad], grad_output)
    expected_grads = torch.autograd.grad(expected, [t for t in doubles if t.requires_grad], grad_output.double())
    for grad, expected_grad in zip(grads, expected_grads, strict=True):
        assert_close(grad, expected_grad)
    return output


def value_and_gradients(tensors):
    output = conv1d(*tensors, padding=7)
    return [output, *torch.autograd.grad(output.square().sum(), tensors)]


@layouts
@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_match_float64(seed, channels_last):
    rng = random.Random(seed)
    groups = rng.choice([1, 1, 1, 1, 4])
    kernel, stride, dilation = rng.choice([1, 2, 3, 5, 7, 12, 33]), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2, 5])
    frames = dilation * (kernel - 1) + rng.randint(1, 400)
    in_channels, out_channels = (groups * rng.randint(1, 128 // groups) for _ in range(2))
    tensors = operands(rng.randint(1, 6), frames, in_channels, out_channels, kernel, groups, channels_last)
    assert_matches_float64(tensors, stride=stride, padding=rng.randint(0, kernel), dilation=dilation, groups=groups)


@layouts
@pytest.mark.parametrize("seed", range(60))
def test_any_plan_matches_float64(seed, channels_last, monkeypatch):
    """Small shapes in small pieces, to reach every kind of edge: ragged chunks and blocks, tiles of padding alone."""
    rng = random.Random(seed)

    def any_plan(shape, *_):
        tile = max(8, 2 * rng.randint(shape.kernel // 2 + 1, 2 * shape.kernel))
        sizes = {name: rng.randint(2, 6) for name in ("chunk_examples", "chunk_tiles", "in_block", "out_block")}
        return replace(plan_for(shape, tile), **sizes)

    monkeypatch.setattr(dispatch, "choose", any_plan)
    monkeypatch.setattr(dispatch, "_TINY", 0)
    stride, dilation, padding = rng.choice([1, 1, 2, 4]), rng.choice([1, 1, 2, 3]), rng.choice([0, 1, 5, 90])
    kernel = stride + rng.randint(1, 20)
    frames = max(1, dilation * (kernel - 1) - 2 * padding + rng.randint(1, 120))
    tensors = operands(rng.randint(1, 5), frames, rng.randint(1, 9), rng.randint(1, 9), kernel, 1, channels_last)
    assert is_tiled(assert_matches_float64(tensors, stride=stride, padding=padding, dilation=dilation))


@pytest.mark.parametrize(
    ("frames", "channels", "kernel"), [(600, 256, 3), (300, 256, 7), (300, 128, 48), (3000, 24, 250), (20, 600, 5)]
)
def test_tiles_stay_accurate_on_input_far_from_zero(frames, channels, kernel):
    input, weight, bias = operands(max(2, 800 // frames), frames, channels, channels, kernel, channels_last=True)
    assert is_tiled(assert_matches_float64([input + 10, weight, bias], padding=kernel // 2))


@layouts
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((1, 7471, 31, 20, 7), {"stride": 8, "dilation": 3}),
        ((6, 32000, 1, 250, 250), {"stride": 160, "padding": 45}),
        ((8, 300, 20, 128, 5), {"stride": 2, "padding": 2}),
        ((4, 600, 64, 48, 1), {"padding": 2}),
        ((8, 400, 64, 64, 9, 64), {"groups": 64, "padding": 4}),
    ],
    ids=["strided and dilated", "waveform", "widening", "pointwise", "depthwise"],
)
def test_direct_forms_match_float64(sizes, settings, channels_last):
    assert_matches_float64(operands(*sizes, channels_last=channels_last), **settings)


@pytest.mark.parametrize("wanted", range(3), ids=["input", "weight", "bias"])
def test_each_gradient_alone(wanted):
    tensors = [tensor.requires_grad_(index == wanted) for index, tensor in enumerate(operands())]
    assert is_tiled(assert_matches_float64(tensors))


def test_without_bias_and_on_strided_views():
    input, weight, _ = operands(frames=400, in_channels=192)
    assert is_tiled(assert_matches_float64([input[:, ::2, ::2], weight[:, ::2]]))


@pytest.mark.parametrize("settings", [{"padding": "same"}, {"padding": "valid"}, {"stride": (1,), "padding": [3]}])
def test_takes_torchs_other_spellings(settings):
    assert is_tiled(assert_matches_float64(operands(), **settings))


def test_takes_unbatched_and_empty_input():
    input, weight, bias = operands(frames=1000)
    for unusual in input[0], input[:0]:
        assert torch.equal(conv1d(unusual, weight, bias), F.conv1d(unusual, weight, bias))


@pytest.mark.parametrize(
    "wrong",
    [{"stride": 0}, {"padding": -1}, {"dilation": 50}, {"groups": 2}, {"bias": torch.zeros(1)}, {"padding": "full"}],
)
def test_wrong_calls_raise_torchs_errors(wrong):
    input, weight, _ = operands()
    with pytest.raises(RuntimeError) as expected:
        F.conv1d(input, weight, **wrong)
    with pytest.raises(RuntimeError) as actual:
        conv1d(input, weight, **wrong)
    assert str(actual.value) == str(expected.value)


@pytest.mark.parametrize(
    ("kernel", "settings"), [(15, {}), (31, {"stride": 2}), (15, {"dilation": 2}), (1, {}), (2, {})]
)
def test_channels_last_stays_channels_last(kernel, settings):
    assert conv1d(*operands(batch=8, kernel=kernel, channels_last=True), **settings).mT.is_contiguous()


@pytest.mark.parametrize(("kernel", "settings"), [(15, {}), (31, {"stride": 2}), (15, {"dilation": 2})])
def test_contiguous_stays_contiguous(kernel, settings):
    output = conv1d(*operands(batch=8, kernel=kernel), **settings)
    assert is_tiled(output)
    assert output.is_contiguous()


@layouts
def test_output_can_be_changed_in_place(channels_last):
    tensors = operands(channels_last=channels_last)
    (grad,) = torch.autograd.grad(conv1d(*tensors).mul_(2).sum(), tensors[0])
    assert_close(grad, torch.autograd.grad(2 * F.conv1d(*tensors).sum(), tensors[0])[0])


def test_second_derivatives():
    def penalty_gradient(function, input, weight, bias):
        (grad,) = torch.autograd.grad(function(input, weight, bias, padding=3).square().sum(), input, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), weight)[0]

    tensors = operands()
    assert_close(penalty_gradient(conv1d, *tensors), penalty_gradient(F.conv1d, *(t.double() for t in tensors)))


def test_a_nan_stays_in_its_example():
    input, weight, bias = (tensor.detach() for tensor in operands())
    clean = conv1d(input, weight, bias)
    input[0, :, -1] = input[2, :, 0] = torch.nan
    assert torch.equal(conv1d(input, weight, bias)[1::2], clean[1::2])


def test_repeats_bit_for_bit_whatever_the_workspace_held():
    tensors = operands()
    workspace.release()
    first = value_and_gradients(tensors)
    size = 2 * workspace.held_bytes() // 4
    workspace.borrow(size)[0].shaped(size).fill_(torch.nan)
    assert all(map(torch.equal, value_and_gradients(tensors), first))


def test_threads_do_not_share_a_workspace():
    jobs = [operands(frames=200 + 10 * index) for index in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for job, results in zip(jobs, list(pool.map(value_and_gradients, jobs)), strict=True):
            for result, expected in zip(results, value_and_gradients(job), strict=True):
                assert_close(result, expected)


def test_training_can_follow_inference_mode():
    tensors = operands()
    workspace.release()
    with torch.inference_mode():
        inferred = conv1d(*tensors)
    assert torch.equal(assert_matches_float64(tensors), inferred)


def test_workspace_is_bounded_for_any_shape():
    rng = random.Random(0)
    for _ in range(500):
        shape = Shape(*(round(2 ** rng.uniform(1, bits)) for bits in (10, 24, 13, 13, 10)))
        if plan := choose(shape, True, direct_cost(shape)):
            assert sum(buffer_sizes(plan)) <= WORKSPACE_LIMIT


def test_other_dtypes_devices_and_autocast_take_torchs_operator():
    tensors = operands()
    doubles = [tensor.double() for tensor in tensors]
    assert torch.equal(conv1d(*doubles), F.conv1d(*doubles))
    assert conv1d(*(tensor.to("meta") for tensor in tensors)).shape == (4, 80, 186)
    with torch.autocast("cpu", torch.bfloat16):
        assert conv1d(*tensors).dtype == torch.bfloat16


def test_works_under_vmap():
    input, weight, bias = operands()
    outputs = torch.vmap(lambda x: conv1d(x, weight, bias))(torch.stack([input, -input]))
    assert_close(outputs[0], F.conv1d(input, weight, bias))


def test_exports_as_a_plain_convolution_of_any_size():
    class Model(torch.nn.Conv1d):
        def forward(self, input):
            return conv1d(input, self.weight, self.bias)

    model, dynamic = Model(96, 80, 15), torch.export.Dim.DYNAMIC
    program = torch.export.export(model, (signal(4, 96, 200),), dynamic_shapes=[{0: dynamic, 2: dynamic}])
    assert [node.target for node in program.graph.nodes if node.op == "call_function"] == [
        torch.ops.aten.conv1d.default
    ]
    input = signal(2, 96, 20)
    assert_close(program.module()(input), model(input))
