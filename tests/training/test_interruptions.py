"""Signals, kills, damaged files, a full disk and a second run."""

import errno
import multiprocessing
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import seqwright
from seqwright.checks import train_checked
from seqwright.model.file import read_without_code, write_model_file
from seqwright.training import state
from seqwright.training.learner import Learner
from seqwright.training.metrics_log import MetricsLogger
from seqwright.training.run_folder import RunFolder
from tests.training.runs import RUN, assert_same_run, log, refusal_code, train

pytestmark = pytest.mark.usefixtures("tracks")

EVERYTHING = [
    "inputs.track.layers=[spec_augment, {conv: {channels: 8}}, batch_norm, dropout, {linear: 8}]",
    "train={steps: 14, moving_average: 0.9, average_last: 3, checkpoint_every: 3, freeze: [track.4], patience: 9}",
]


def during(monkeypatch, owner, name, call, act):
    """Make `act` happen within the `call`th call of a function."""
    real, calls = getattr(owner, name), []

    def hooked(*arguments, **options):
        calls.append(None)
        if len(calls) == call:
            act()
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, hooked)


@pytest.mark.parametrize(
    ("number", "owner", "name", "call", "saved"),
    [
        (signal.SIGINT, Learner, "_backward", 2, 2),
        (signal.SIGTERM, Learner, "_backward", 14, 14),
        (signal.SIGTERM, state, "score_split", 2, 8),
        (signal.SIGINT, state, "score_split", 5, 14),  # of the mean
    ],
)
def test_a_signal_saves_and_stops_and_the_run_goes_on_exactly(capsys, monkeypatch, number, owner, name, call, saved):
    train(*EVERYTHING, "run_dir=whole")
    report, handler = seqwright.check("run.yaml", overrides=EVERYTHING), signal.getsignal(number)
    during(monkeypatch, owner, name, call, lambda: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        train_checked(report, "ask")
    assert f"saved after step {saved}\n" in capsys.readouterr().err and signal.getsignal(number) == handler
    train_checked(report, "ask", quiet=True)
    assert_same_run("whole", RUN)


def test_a_second_ctrl_c_stops_at_once(monkeypatch):
    def twice():
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.25)
        signal.raise_signal(signal.SIGINT)

    report = seqwright.check("run.yaml")
    during(monkeypatch, Learner, "_backward", 2, twice)
    with pytest.raises(KeyboardInterrupt):
        train_checked(report, "ask", quiet=True)
    assert not (RUN / "checkpoint.safetensors").exists()


def test_a_second_run_in_the_folder_is_refused_and_moves_nothing():
    train()
    with RunFolder(seqwright.check("run.yaml").plan).locked():
        assert refusal_code() == refusal_code(restart=True) == "run-locked"
    assert not Path("runs/run.old-1").exists()
    train("train.epochs=3")


def in_bytes(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def in_the_optimizer(change):
    """With a checksum that fits."""

    def damage(path):
        saved = read_without_code(path)
        name = next(name for name in saved.training_tensors if name.endswith("/exp_avg"))
        write_model_file(path, replace(saved, training_tensors=change(dict(saved.training_tensors), name)))

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        in_bytes(lambda old: old[:-100]),
        in_bytes(lambda old: old[:-1] + b"?"),
        in_bytes(lambda old: b""),
        in_the_optimizer(lambda tensors, name: tensors | {name: tensors[name][:1]}),
        in_the_optimizer(lambda tensors, name: {other: each for other, each in tensors.items() if other != name}),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(caplog, damage):
    train(*EVERYTHING, "run_dir=whole")
    train(*EVERYTHING)
    damage(RUN / "checkpoint.safetensors")
    damaged = (RUN / "checkpoint.safetensors").read_bytes()
    train(*EVERYTHING)
    assert (RUN / "checkpoint.unread.safetensors").read_bytes() == damaged
    assert "warning[bad-model-file]" in caplog.text
    assert_same_run("whole", RUN)

    for each in RUN.glob("checkpoint.*"):
        damage(each)
    assert refusal_code(*EVERYTHING) == "bad-model-file"


def test_another_optimizer_starts_afresh_but_the_moving_average_stays():
    train(*EVERYTHING)
    before = read_without_code(RUN / "checkpoint.safetensors").training_tensors
    train(*EVERYTHING, "train.optimizer=sgd", resume=True)  # no step is left, so the checkpoint is only renewed
    after = read_without_code(RUN / "checkpoint.safetensors").training_tensors
    assert after.keys() == {name for name in before if name.startswith("moving_average/")} != set()


@pytest.mark.parametrize("write", [3, 4, 5, 8])
def test_a_full_disk_stops_the_run_and_spoils_nothing(monkeypatch, write):
    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(*EVERYTHING, "run_dir=whole")
    report = seqwright.check("run.yaml", overrides=EVERYTHING)
    during(monkeypatch, os, "fsync", write, fill)
    with pytest.raises(seqwright.RefusedError, match="No space left"):
        train_checked(report, "ask", quiet=True)
    seqwright.load(RUN / "checkpoint.safetensors")
    train_checked(report, "ask", quiet=True)
    assert_same_run("whole", RUN)


def killed(report, arrange):
    """Whether a run that `arrange` has doomed dies before its end. It is forked, so it need not import torch."""

    def doomed():
        arrange()
        train_checked(report, "ask", quiet=True)

    process = multiprocessing.get_context("fork").Process(target=doomed)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_kills_at_random_moments_the_run_equals_an_uninterrupted_one(monkeypatch):
    settings = [*EVERYTHING, "train.steps=60", "train.patience=99"]
    train(*settings, "run_dir=whole")
    report, random = seqwright.check("run.yaml", overrides=settings), np.random.default_rng(0)

    def in_mid_write():
        def tear(descriptor):
            os.ftruncate(descriptor, 500)
            die()

        monkeypatch.setattr(os, "fsync", tear)

    def after_calls(count):
        """Of any function, so it may be anywhere: within a step, an evaluation, or the renaming of files."""

        def arrange():
            left = iter(range(count))
            during(
                monkeypatch, Learner, "update", 1, lambda: sys.setprofile(lambda *_: next(left, None) is None and die())
            )

        return arrange

    after_the_first_model = lambda: during(monkeypatch, MetricsLogger, "on_log", 2, die)  # noqa: E731
    assert killed(report, after_the_first_model) and (RUN / "model.safetensors").exists() and not log("dev")
    assert killed(report, in_mid_write)
    assert all(killed(report, after_calls(count)) for count in random.integers(1, 70_000, 18).tolist())
    assert 8 < max(log("dev")) < 60
    train_checked(report, "ask", quiet=True)
    assert_same_run("whole", RUN)
