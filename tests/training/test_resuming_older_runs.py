"""A checkpoint from a release that did not have some key yet."""

from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import getitem

import pytest

import seqwright
from seqwright.findings import Location
from seqwright.model.file import read_without_code, write_model_file
from seqwright.training.learner import Learner
from seqwright.training.resuming import Changes
from tests.training.runs import RUN, assert_same_run, refusal_code, train

pytestmark = pytest.mark.usefixtures("tracks")

CHECKPOINT = RUN / "checkpoint.safetensors"
CONV = ("inputs", "track", "layers", 0, "conv")


def without(saved, *keys):
    config = deepcopy(saved.spec.config)
    for *way, name in keys:
        del reduce(getitem, way, config)[name]
    return replace(saved, spec=replace(saved.spec, config=config))


def forget(*keys):
    write_model_file(CHECKPOINT, without(read_without_code(CHECKPOINT), *keys))


def test_keys_at_their_defaults_need_no_flag():
    settings = ["train.decay=none", "train.warmup=2", "train.select_by=last", "train.clip_norm=1"]
    train(*settings, "train.epochs=3", "run_dir=whole")
    train(*settings)
    forget(
        ("train", "accumulate"),
        ("train", "clip_norm"),  # which the config spells out
        ("train", "weight_decay"),  # which is filled in later
        ("train", "clock"),
        ("train", "optimizer", "amsgrad"),
        ("data", "dev_share"),
        ("inputs", "track", "join_by"),
        (*CONV, "dilation"),
    )
    train(*settings, "train.epochs=3")
    assert_same_run("whole", RUN)


@pytest.mark.parametrize(
    ("key", "setting"),
    [
        (("train", "clip_norm"), "train.clip_norm=2"),
        (("train", "weight_decay"), "train.weight_decay=0.5"),
        (("train", "clock"), "train.clock.delay=1"),
        ((*CONV, "dilation"), "inputs.track.layers.0.conv.dilation=2"),
        (("train", "lengths"), "train.lengths.track.max=100"),
    ],
)
def test_another_value_for_such_a_key_is_a_change(key, setting):
    train()
    forget(key)
    assert refusal_code(setting) == ("checkpoint-mismatch" if key[0] == "inputs" else "run-exists")


def test_any_key_that_the_config_leaves_out_may_be_the_new_one():
    layers = [
        "inputs.track.layers=[{conv: {channels: 8}}, {residual: {layers: [{linear: 8}, dropout]}}, {lstm: {size: 8}}]"
    ]
    train(*layers)
    plan, saved = seqwright.check("run.yaml", overrides=layers).plan, read_without_code(CHECKPOINT)
    network = Learner(plan).network

    def leaves(value, key=()):
        if isinstance(value, dict | list):
            for part, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from leaves(item, (*key, part))
        elif isinstance(key[-1], str) and key[-1] != "type":
            yield key

    def changes_without(key):
        try:
            return Changes.since(without(saved, key), plan, network, Location("here")).keys
        except seqwright.RefusedError:  # as another network
            return [key]

    keys = list(leaves(saved.spec.config))
    changed = {key for each in keys for key in changes_without(each)}
    shorthand = {("inputs", "track", "layers", 1, "residual", "layers", 0, "linear", "size")}
    assert len(keys) > 80 and (*CONV, "channels") in changed and changed <= {*plan.written, *shorthand}
