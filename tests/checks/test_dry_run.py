"""The dry run estimates what a run will take, and refuses one that the machine cannot hold."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright.cache import cache_folder
from seqwright.checks import dry_run as dry_run
from seqwright.checks import memory
from seqwright.model import preparation
from tests.findings.setups import SERIES_CONFIG
from tests.toys import TRACKS_CONFIG, write_lines, write_tracks

pytestmark = pytest.mark.usefixtures("here")


def long_sequences(rows, layers, **train):
    random = np.random.default_rng(0)
    return {
        "data": {
            split: {"x": [random.normal(size=(n, 2)) for n in own], "output": ["ab"[i % 2] for i in range(len(own))]}
            for split, own in (("train", rows), ("dev", [8, 8]))
        },
        "inputs": {"x": {"type": "series", "layers": layers}},
        "output": {"type": "classes"},
        "train": {"batch_size": 64, **train},
    }


def errors(report):
    return [each for each in report.findings if each.severity == "error"]


def test_the_forecast_counts_steps_epochs_and_the_cache(monkeypatch):
    monkeypatch.setenv("SEQWRIGHT_CACHE", "cache")
    write_tracks(Path("train.csv"))
    Path("run.yaml").write_text(TRACKS_CONFIG)
    cold, warm = (seqwright.check("run.yaml", overrides=["train.steps=6"]).forecast for _ in range(2))
    assert (warm.steps_per_epoch, warm.steps, warm.epochs) == (4, 6, 1.5)
    stored = max(sum(file.stat().st_size for file in entry.iterdir()) for entry in cache_folder().iterdir())
    assert cold.cache_size == warm.cache_size == stored < warm.free_disk
    assert warm.seconds > 6 * warm.seconds_per_step > 0


def test_a_forecast_is_timed_with_its_refit_and_needs_no_whole_epoch():
    write_lines(Path("train.csv"), ["load", *map(str, np.random.default_rng(0).integers(100, size=9000))])
    Path("run.yaml").write_text(SERIES_CONFIG.replace(" time: day,", "") + "train: {batch_size: 2}")
    short, usual = (seqwright.check("run.yaml", overrides=[f"train.steps={steps}"]) for steps in (30, 3000))
    assert usual.forecast.epochs < 1 and usual.forecast.seconds > 1.5 * 3000 * usual.forecast.seconds_per_step
    [advice] = (each.help for each in (*short.findings, *usual.findings) if each.code == "short-budget")
    assert 300 <= int(advice.split()[-1].replace(",", "")) <= 3000


@pytest.mark.parametrize(
    "layers", [[{"lstm": 64}], [{"conv": 128}, "relu", {"conv": 128}], [{"transformer": {"size": 32}}]]
)
def test_the_batch_size_that_is_advised_fits(monkeypatch, layers):
    monkeypatch.setattr(memory, "room_for_batches", lambda *_: 5_000_000)
    [finding] = errors(seqwright.check(long_sequences([100] * 64, layers)))
    assert finding.code == "out-of-memory" and "a batch of 64 examples takes about" in finding.message
    size, together = map(int, re.search(r"`batch_size: (\d+)`, and `accumulate: (\d+)`", finding.help).groups())
    assert size > 1 and size * together >= 64
    assert seqwright.check(long_sequences([100] * 64, layers, batch_size=size)).ok


@pytest.mark.parametrize(("room", "words"), [(3_000_000, "the longest example alone"), (30_000_000, "a batch of 64")])
def test_one_long_example_is_named_with_a_limit_that_leaves_it_out(monkeypatch, room, words):
    monkeypatch.setattr(memory, "room_for_batches", lambda *_: room)
    lengths, layers = [5] * 20 + [4096] + [6] * 43, [{"lstm": 64}]
    [finding] = errors(seqwright.check(long_sequences(lengths, layers)))
    assert words in finding.message and "4,096 rows" in finding.message and finding.message.endswith("[20]")
    assert "`lengths: {x: {max: 6}}`, which leaves out 1 example" in finding.help
    assert seqwright.check(long_sequences(lengths, layers, lengths={"x": {"max": 6}})).ok


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_batch_far_too_large_is_refused_without_taking_the_memory():
    script = """
import resource, psutil, seqwright, torch
from seqwright.checks.memory import peak_memory
from tests.checks.test_dry_run import long_sequences
used = psutil.Process().memory_info()
resource.setrlimit(resource.RLIMIT_DATA, (used.data + 2 * 10**9, resource.RLIM_INFINITY))
report = seqwright.check(long_sequences([1441] * 256, [{"linear": 512}, "tanh", {"linear": 512}], batch_size=256))
print(report.findings[-1].code, peak_memory(torch.device("cpu")) - used.rss)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
    code, grown = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert code == "out-of-memory" and int(grown) < 500e6


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_under_the_cap_what_the_machine_lacks_is_not_granted(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda _: 10**8)
    with pytest.raises(MemoryError), memory.capped():
        np.empty(4 * 10**9, np.uint8)
    assert np.empty(4 * 10**9, np.uint8).size


def test_checkpoints_that_will_not_fit_on_the_disk_are_refused(monkeypatch):
    monkeypatch.setattr(dry_run, "free_disk", lambda _: 10_000)
    [finding] = errors(seqwright.check(long_sequences([5] * 8, [{"linear": 500}])))
    assert finding.code == "out-of-disk" and "`run_dir`" in finding.help


def test_recordings_that_will_not_fit_in_the_cache_are_not_decoded(monkeypatch):
    monkeypatch.setattr(preparation, "free_disk", lambda _: 1_000_000)
    soundfile.write("a.flac", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)
    write_lines(Path("train.lst"), [f"u{index} a.flac 1000 a" for index in range(100)])
    config = {"data": {"train": "train.lst"}, "inputs": {"x": {"type": "audio"}}, "output": {"type": "transcript"}}
    [finding] = errors(seqwright.check(config))
    assert (finding.code, finding.file) == ("out-of-disk", "train.lst") and "3.2 MB" in finding.message


def test_what_a_killed_check_left_and_what_nobody_uses_leave_the_cache(monkeypatch):
    monkeypatch.setenv("SEQWRIGHT_CACHE", "cache")
    write_tracks(Path("train.csv"))
    Path("run.yaml").write_text(TRACKS_CONFIG)
    seqwright.check("run.yaml")
    entries = set(cache_folder().iterdir())
    for entry in entries:
        entry.rename(entry.with_name(f"partial-{entry.name}-killed"))
    for name, days in (("old", 31), ("recent", 29)):
        (cache_folder() / name).mkdir()
        os.utime(cache_folder() / name, (0, time.time() - days * 86_400))
    assert seqwright.check("run.yaml").ok
    assert set(cache_folder().iterdir()) == entries | {cache_folder() / "recent"}
