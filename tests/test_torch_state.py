"""What a caller has set in torch changes no result, and is as it was afterwards."""

from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch

import seqwright
from seqwright.export.destination import Destination
from seqwright.training.learner import Learner
from tests.training.runs import RUN, assert_same_run, train

pytestmark = pytest.mark.usefixtures("tracks")


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def torch_state():
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return *modes, torch.get_default_dtype(), torch.get_default_device(), torch.get_rng_state().tolist()


CALLERS = {
    "float64": partial(default_dtype, torch.float64),
    "autocast": partial(torch.autocast, "cpu"),
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "device": partial(torch.device, "meta"),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_check_train_and_load_give_the_same_under(caller):
    plain = train("run_dir=plain")
    torch.manual_seed(1)
    with CALLERS[caller]():
        before = torch_state()
        assert seqwright.check("run.yaml").ok
        train()
        loaded = seqwright.load(RUN)
        assert torch_state() == before
    assert_same_run("plain", RUN)
    torch.testing.assert_close(loaded.network.weights(), plain.network.weights(), rtol=0, atol=0)


def test_an_export_is_verified_under_all_of_them_at_once():
    pytest.importorskip("onnxscript")
    model = train()
    with ExitStack() as callers:
        for caller in CALLERS.values():
            callers.enter_context(caller())
        before = torch_state()
        seqwright.export_model(model, "onnx", "model.onnx")
        assert torch_state() == before
    Destination(Path("model.onnx"), is_folder=False).require_free()  # it is known for ours


@pytest.mark.parametrize(("optimizer", "counter_device"), [("nadam", "cpu"), ("adamw", "meta")])
def test_a_resumed_optimizer_has_its_counters_where_torch_keeps_them(optimizer, counter_device):
    plan = seqwright.check("run.yaml", overrides=[f"train.optimizer={optimizer}"]).plan
    first, resumed = Learner(plan), Learner(plan)
    first.update(plan.updates(0)[0], 0, 0.01)
    resumed.device = torch.device("meta")  # in place of a GPU
    resumed.load_optimizer_tensors(first.optimizer_tensors())
    for tensor in resumed.optimizer_tensors().values():
        assert tensor.device.type == ("meta" if tensor.ndim else counter_device)
