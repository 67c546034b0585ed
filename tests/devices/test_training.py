"""Runs on a GPU, and in bfloat16."""

from dataclasses import replace
from unittest import mock

import pytest
import torch

import seqwright
from seqwright.checks import memory
from seqwright.ops.devices import is_out_of_memory
from seqwright.training.distributed import group
from seqwright.training.learner import Learner
from tests.devices.comparing import assert_alike, on_cpu
from tests.devices.fake import MEMORY, fake_gpu
from tests.outputs import test_forecast_blend as forecasts
from tests.toys import PAIRINGS
from tests.training.runs import RUN, refusal_code, train


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU(s)")


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpus(1)])])
@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_bfloat16_is_near_float32_and_keeps_weights_and_losses_in_float32(toy, tmp_path, name, input_type, output_type):
    config = toy.config(input_type, output_type, tmp_path, device=name, precision="bfloat16")
    plan = seqwright.check(config).plan
    full = replace(plan, settings=plan.settings.model_copy(update={"precision": "float32"}))
    rough, exact = (Learner(each).update(each.updates(0)[0], 0, 0.01) for each in (plan, full))
    assert rough.loss != exact.loss and rough.loss == pytest.approx(exact.loss, rel=0.03)
    assert rough.gradient_norm == pytest.approx(exact.gradient_norm, rel=0.1)
    learner = Learner(plan)
    with torch.autocast(name, torch.bfloat16):
        loss, _ = learner.network.loss(plan.train.take(plan.updates(0)[0][0]).padded(learner.device))
    assert {loss.dtype, *(each.dtype for each in learner.network.parameters())} == {torch.float32}


@pytest.mark.parametrize(
    ("input_type", "output_type"),
    [pytest.param(*each, marks=[pytest.mark.mps] * (each == ("audio", "transcript"))) for each in PAIRINGS],
)
def test_every_pairing_trains_and_answers_as_on_the_cpu(toy, tmp_path, device, input_type, output_type):
    config = toy.config(input_type, output_type, tmp_path, device=device, steps=2, batch_size=4)
    if output_type == "text":
        config["output"]["search"] = {"beam": 2, "length_ratio": 0, "length_allowance": 3}
    model, examples = seqwright.train(config, quiet=True), toy.examples["test"][input_type][:4]
    assert model.network.device.type == device
    assert_alike(model.predict(examples), on_cpu(model).predict(examples))
    assert model.evaluate().metrics["loss"] == pytest.approx(on_cpu(model).evaluate().metrics["loss"], rel=1e-3)


@pytest.mark.mps
def test_a_run_moves_between_a_gpu_and_the_cpu_and_leaves_the_callers_random_state(tracks, device):
    module, settings = torch.get_device_module(device), ["train.moving_average=0.9", "train.average_last=2"]
    module.manual_seed(7)
    before = module.get_rng_state()
    for steps, name in ((2, device), (4, "cpu"), (6, device)):
        model = train(*settings, f"train.steps={steps}", f"train.device={name}")
        assert model.network.device.type == name
    assert torch.equal(module.get_rng_state(), before)
    assert seqwright.load(RUN).network.device.type == "cpu"


@pytest.mark.parametrize(
    "output",
    [pytest.param({}, marks=pytest.mark.mps), {"scaling": "global", "quantiles": None}],
    ids=["blend", "global"],
)
def test_a_forecast_is_fitted_and_calibrated(here, device, output):
    table = forecasts.sales(stores=2)
    series = {} if output else {"known_ahead": ["promo"], "static": ["region"], "layers": [{"conv": 4}]}
    config = forecasts.config(table[~forecasts.last(table)], {"window": 12}, series, output, steps=2)
    model = seqwright.train(config, overrides=[f"train.device={device}"], quiet=True)
    table.loc[forecasts.last(table), "y"] = None
    given = table.dropna() if output else table
    assert_alike(model.predict_file(given), on_cpu(model).predict_file(given))


def test_truncated_backpropagation_equals_that_on_the_cpu(tracks, device):
    layers = "inputs.track.layers=[{conv: {channels: 4, kernel: 5}}, {lstm: 4}]"  # the first segment gives no step
    settings = [layers, "train={steps: 2, truncated_bptt: 2, accumulate: 2, precision: float32, optimizer: sgd}"]
    found, expected = (train(*settings, f"train.device={name}", f"run_dir={name}") for name in (device, "cpu"))
    torch.testing.assert_close(on_cpu(found).network.weights(), expected.network.weights(), atol=1e-4, rtol=1e-3)


def test_a_loss_that_is_not_finite_is_traced(tracks, device):
    rate = ["train.optimizer=sgd", "train.learning_rate=1e30", "train.clip_norm=0"]
    assert (
        seqwright.check("run.yaml", overrides=[*rate, f"train.device={device}"]).findings[-1].code == "non-finite-loss"
    )


@pytest.mark.gpu
@needs_gpus(2)
def test_two_gpus_equal_one(toy, tmp_path):
    settings = {"steps": 20, "optimizer": "sgd", "precision": "float32", "select_by": "last"}
    one, two = (
        seqwright.train(toy.config("text", "classes", tmp_path / str(count), **settings), quiet=True, devices=count)
        for count in (1, 2)
    )
    torch.testing.assert_close(one.network.weights(), two.network.weights(), atol=1e-3, rtol=0)


def test_a_device_that_is_absent_or_cannot_be_shared_is_refused(tracks, monkeypatch):
    with fake_gpu("mps"):
        assert refusal_code("train.device=mps", devices=2) == "invalid-value"
    with fake_gpu("cuda"):
        assert seqwright.check("run.yaml").plan.settings.torch_device().type == "cuda"
        assert refusal_code("train.device=cuda:1") == refusal_code("train.device=mps:0") == "invalid-value"
        monkeypatch.setenv("LOCAL_RANK", "1")
        assert refusal_code() == "invalid-value"


def test_the_blocks_that_torch_keeps_count_as_free():
    blocks = {"memory_reserved": lambda _: 900, "memory_allocated": lambda _: 200}
    with fake_gpu("cuda") as gpu, mock.patch.multiple(torch.cuda, **blocks):
        assert memory.free_memory(gpu.device) == MEMORY + 700


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_memory_that_runs_out_in_a_command_is_a_finding(cli, error):
    assert is_out_of_memory(error) and not is_out_of_memory(RuntimeError("CUDA error: invalid argument"))
    with mock.patch("seqwright.commands.predict.load_model", side_effect=error):
        status, _, said = cli("predict", "model.safetensors", "rows.csv")
    assert status == 1 and "error[out-of-memory]" in said


def test_a_failure_to_set_nccl_up_is_told_in_its_own_words():
    error = torch.distributed.DistBackendError("NCCL error in: utils.cpp:1. More.\nLast error:\nDuplicate GPU detected")
    with mock.patch.object(group, "dist") as dist, fake_gpu("cuda") as gpu:
        dist.all_reduce.side_effect = error
        with pytest.raises(seqwright.RefusedError) as refused, group.joined(gpu.device):
            pass
    [finding] = refused.value.findings
    assert finding.code == "nccl-failed" and "Duplicate GPU" in finding.message and dist.destroy_process_group.called


def test_cudnn_plans_nothing_for_each_shape_and_the_callers_flags_come_back(tracks, monkeypatch):
    def flags():
        return torch.backends.cudnn.benchmark, torch.backends.cuda.cudnn_sdp_enabled()

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    seen = set()
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: seen.add(flags())):
        train("train.steps=1").predict_file("train.csv")
    assert seen == {(False, False)} and flags() == (True, True)
