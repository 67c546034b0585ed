"""Truncated backpropagation through time: the state goes on from segment to segment, and the gradient does not."""

import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import seqwright
from seqwright.inference import evaluation
from seqwright.training.learner import Learner
from tests.toys import write_lines
from tests.training.runs import RUN, assert_same_run, refusal_code, train

LOOKS_AHEAD = "[{conv: {channels: 4, kernel: 5}}, {residual: {layers: [{gru: 4}]}}, {lstm: {size: 4, depth: 2}}]"
CLASSES = "output={type: classes, column: label, pooling: %s}"
SET_UPS = {
    "causal": ["inputs.track.layers=[{lstm: {size: 4, peepholes: true}}]"],
    "looks ahead": [f"inputs.track.layers={LOOKS_AHEAD}", "output.relative_to=[a]"],
    "a class for each step": ["output={type: classes, column: label, per: step}"],
    "last": [f"inputs.track.layers={LOOKS_AHEAD}", CLASSES % "last"],
    "attention": ["inputs.track.layers=[{conv: {channels: 4, stride: 2}}, {lstm: 4}]", CLASSES % "attention"],
}


def learner_of(*overrides, config="run.yaml"):
    report = seqwright.check(config, overrides=overrides)
    assert report.plan, report.findings
    return Learner(report.plan)


@pytest.mark.usefixtures("tracks")
@pytest.mark.parametrize("name", SET_UPS)
def test_the_segments_of_any_batch_add_up_to_the_loss_of_the_whole(name, monkeypatch):
    learner = learner_of(*SET_UPS[name], "train.truncated_bptt=2")
    examples = np.arange(len(learner.plan.train))
    whole = [each.item() for each in learner.loss(learner.batch(examples, None))]
    for batches in ([examples], np.array_split(examples, 5), examples[:, None]):
        update = learner.update(batches, 0, rate=0.0)
        assert [update.loss, update.weight] == pytest.approx(whole, rel=1e-5)

    scores = evaluation.score_split(learner.network, learner.plan.spec, learner.plan.train)
    monkeypatch.setattr(evaluation, "_STEPS_PER_BATCH", 2)  # so that evaluation goes by segments too
    in_segments = evaluation.score_split(learner.network, learner.plan.spec, learner.plan.train)
    assert in_segments["loss"] == pytest.approx(scores["loss"], rel=1e-5)


@pytest.mark.usefixtures("tracks")
def test_each_segment_is_one_update_with_the_state_of_the_last_one():
    plain = "train={optimizer: {type: sgd, momentum: 0}, clip_norm: 0, truncated_bptt: 3}"
    learner = learner_of("inputs.track.layers=[{lstm: 4}]", "output.loss=mse", plain)
    twin, batch = Learner(learner.plan).network, learner.batch(np.arange(8), None)
    learner.update([np.arange(8)], 0, rate=0.1)

    [branch], state, lengths = twin.branches, None, batch["track"].lengths
    inputs, wanted = branch.front_ends[0](batch["track"]).values, twin.head.scaling(batch["output"].values)
    for start in range(0, int(lengths.max()), 3):
        real = batch["output"].mask()[:, start : start + 3]
        outputs, state = branch.layers[0].levels[0](inputs[:, start : start + 3], real.sum((1, 2)), state)
        errors = twin.head.readout.projection(outputs) - wanted[:, start : start + 3]
        errors[real].square().mean().backward()
        torch.optim.SGD(twin.parameters(), 0.1).step()
        twin.zero_grad()
        state = tuple(part.detach() for part in state)
    torch.testing.assert_close(learner.network.weights(), twin.weights())


def write_cues(lengths, seed):
    """The first row of a sequence shows a class, which is the target of every row."""
    random, lines = np.random.default_rng(seed), ["id,cue,noise,label"]
    for index, length in enumerate(lengths):
        sign = 1 - 2 * (index % 2)
        lines += [f"s{index},{sign * (not step)},{random.normal():.2f},c{sign}" for step in range(length)]
    return write_lines(Path(f"cues{seed}.csv"), lines)


def cue_config(lengths, size, **train):
    return {
        "data": {"train": write_cues(lengths, 0), "dev": write_cues(lengths[:8], 1), "group_by": "id"},
        "inputs": {"x": {"type": "series", "columns": ["cue", "noise"], "layers": [{"lstm": size}]}},
        "output": {"type": "classes", "column": "label", "per": "step"},
        "train": train,
    }


def test_a_dependency_of_five_segments_is_used(here):
    config = cue_config([40] * 32, 8, truncated_bptt=8, steps=40, batch_size=16, learning_rate=0.02)
    model = seqwright.train(config, quiet=True)
    predictions = model.predict_file(write_cues([40] * 20, 2))
    assert [each.value[-1] for each in predictions] == ["c1", "c-1"] * 10


class Peak(TorchDispatchMode):
    """This mode counts the most bytes that the tensors made under it hold at once."""

    most = 0

    def __init__(self):
        super().__init__()
        self.alive = weakref.WeakSet()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.alive.update(each.untyped_storage() for each in tree_leaves(result) if isinstance(each, torch.Tensor))
        self.most = max(self.most, sum(each.nbytes() for each in self.alive))
        return result


def test_the_memory_of_a_step_stays_flat_as_sequences_grow_tenfold(here):
    def peak(learner, length):
        with Peak() as mode:
            learner.update([np.flatnonzero(learner.plan.train["x"].lengths == length)], 0, 0.01)
        return mode.most

    config = cue_config([100, 100, 1000, 1000], 16, batch_size=2)
    cut, whole = learner_of("train.truncated_bptt=50", config=config), learner_of(config=config)
    peak(cut, 100)  # the optimizer's state is made
    assert peak(cut, 1000) <= 1.02 * peak(cut, 100) and peak(whole, 1000) > 7 * peak(whole, 100)


@pytest.mark.usefixtures("tracks")
def test_a_resumed_run_equals_an_uninterrupted_one():
    layers = "inputs.track.layers=[{lstm: {size: 4, depth: 2, dropout: 0.3}}, batch_norm]"
    common = [layers, "train={truncated_bptt: 3, decay: none, warmup: 0, evaluate_every: 3, accumulate: 2}"]
    train(*common, "train.steps=3")
    train(*common, "train.steps=6")
    train(*common, "train.steps=6", "run_dir=whole")
    assert_same_run(RUN, "whole")


@pytest.mark.parametrize("kind", ["text", "audio"])
def test_tokens_and_frames_are_cut_too(toy, here, kind):
    config = toy.config(kind, "classes", "run", truncated_bptt=3)
    config["inputs"]["x"]["layers"][-1] = {"gru": 8}
    learner, examples = learner_of(config=config), np.arange(6)
    whole, _ = learner.loss(learner.batch(examples, None))
    assert learner.update([examples], 0, rate=0.0).loss == pytest.approx(whole.item(), rel=1e-4)


@pytest.mark.usefixtures("tracks")
def test_a_loss_that_is_not_finite_is_traced_to_its_layer():
    learner = learner_of("inputs.track.layers=[{lstm: 4}, relu]", "train.truncated_bptt=2")
    learner.network.branches[0].front_ends[0].function.divisors.zero_()
    with pytest.raises(seqwright.RefusedError, match=r"result of `track\.series`"):
        learner.update([np.arange(4)], 0, 0.01)


@pytest.mark.usefixtures("tracks")
def test_a_layer_that_reads_backward_is_refused():
    layers = "inputs.track.layers=[{lstm: {size: 4, bidirectional: true}}]"
    assert refusal_code(layers, "train.truncated_bptt=2") == "invalid-value"
