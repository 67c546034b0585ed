"""A read back to the host waits for all the work that a GPU has queued. A step has few, however deep its network."""

import pytest

from seqwright.training.learner import Learner
from seqwright.training.optimizers import AnyOptimizer
from tests.devices.comparing import plan_of
from tests.devices.fake import fake_gpu
from tests.toys import PAIRINGS

EVERY_STEP = 2  # the loss with its weight, and the gradient's norm


def reads_in_a_step(config):
    """Take the first step of a resumed run, as its optimizer's state has come by way of the CPU."""
    with fake_gpu("cuda") as gpu:
        first, resumed = Learner(plan := plan_of(config)), Learner(plan)
        first.update(plan.updates(0)[0], 0, 0.01)
        resumed.load_optimizer_tensors({name: each.cpu() for name, each in first.optimizer_tensors().items()})
        gpu.reads.clear()
        resumed.update(plan.updates(0)[1], 1, 0.01)
    return gpu.reads


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_a_pairing_adds_one_for_lengths_that_a_stride_has_changed(toy, tmp_path, input_type, output_type):
    reads = reads_in_a_step(toy.config(input_type, output_type, tmp_path))
    assert len(reads) == EVERY_STEP + (input_type != "text"), reads


@pytest.mark.parametrize(
    ("layers", "output", "more"),
    [
        ([{"transformer": {"size": 16, "depth": 3}}], {"type": "text", "decoder": {"depth": 3}}, 0),
        ([{"lstm": {"size": 8, "depth": 3}}], {"type": "text", "decoder": {"type": "lstm", "size": 8}}, 2),
        ([{"conv": 8}, "batch_norm"] * 3, {"type": "classes"}, 0),
        ([{"conformer": {"depth": 2, "heads": 2}}], {"type": "transcript"}, 0),
        ([{"conv": 8}], {"type": "transcript", "criterion": "asg"}, 3),  # its scores, transitions and targets
    ],
    ids=["transformer", "lstm", "batch norm", "conformer", "asg"],
)
def test_depth_adds_none(toy, tmp_path, layers, output, more):
    config = toy.config("text", output["type"], tmp_path)
    config["inputs"]["x"]["layers"] = layers
    config["output"] |= output
    assert len(reads := reads_in_a_step(config)) == EVERY_STEP + more, reads


@pytest.mark.parametrize("optimizer", [each.kind for each in AnyOptimizer.__metadata__[0].members])
def test_an_optimizer_and_accumulation_add_none(toy, tmp_path, optimizer):
    config = toy.config("text", "classes", tmp_path, optimizer=optimizer, accumulate=3)
    assert len(reads := reads_in_a_step(config)) == EVERY_STEP, reads
