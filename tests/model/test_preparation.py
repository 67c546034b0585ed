"""Each split is prepared once, and again when anything that it depends on changes."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright.cache import Manifest, cache_folder, cached
from seqwright.model import preparation
from tests.findings.edits import swap
from tests.findings.setups import classes, speech
from tests.toys import write_lines


@pytest.fixture
def prepared(here, monkeypatch):
    """Checks the config, and gives the names of the files that had to be read."""
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(here / "cache"))
    read, names = preparation.read_fields, []

    def spy(config, files, findings):
        names.append(files[0]["output"].path.name)
        return read(config, files, findings)

    def check(*overrides):
        names.clear()
        assert seqwright.check("run.yaml", overrides=overrides).ok
        return list(names)

    monkeypatch.setattr(preparation, "read_fields", spy)
    return check


def test_only_what_changed_is_prepared_again(prepared):
    Path("run.yaml").write_text(classes())
    assert prepared() == ["train.csv", "dev.csv"]
    assert prepared("inputs.track.layers=[{gru: 3}]", "train.seed=1", "output.label_smoothing=0.1") == []
    assert prepared("inputs.track.columns=[a]") == ["train.csv", "dev.csv"]

    written = Path("dev.csv").stat()
    swap("0.1", "0.2", "dev.csv")()
    os.utime("dev.csv", ns=(written.st_atime_ns, written.st_mtime_ns))  # as `cp -p` would leave it
    assert prepared() == ["dev.csv"]
    swap("0.1", "0.2", "train.csv")()
    assert prepared() == ["train.csv", "dev.csv"]  # the scaler has changed


def test_a_file_that_changes_after_its_header_was_read_is_not_cached_as_it_was(prepared, monkeypatch):
    Path("run.yaml").write_text(classes())

    def edit_then_prepare(*arguments):
        time.sleep(0.05)  # a file's times tick more coarsely than the clock
        swap("0.1", "0.2", "train.csv")()
        return preparation.prepare(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("seqwright.checks.stages.prepare", edit_then_prepare)
        prepared()
    assert "train.csv" in prepared()


def test_a_changed_recording_is_noticed(prepared):
    Path("run.yaml").write_text(speech())
    assert (prepared(), prepared()) == (["train.lst"], [])
    soundfile.write("5.wav", np.zeros(4000), 8000)
    assert prepared() == ["train.lst"]


def test_a_damaged_or_interrupted_entry_is_never_used(prepared, monkeypatch):
    Path("run.yaml").write_text(speech())
    prepared()
    for path in cache_folder().rglob("*.values"):
        path.write_bytes(path.read_bytes()[:-4])
    assert prepared() == ["train.lst"]

    shutil.rmtree(cache_folder())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparation, "Manifest", lambda *parts: (_ for _ in ()).throw(KeyboardInterrupt))
        prepared()
    assert list(cache_folder().iterdir()) == []


def test_examples_are_mapped_from_disk_and_the_scaler_never_sees_dev(here):
    Path("run.yaml").write_text(classes().replace("dev: dev.csv, ", ""))
    plan = seqwright.check("run.yaml").plan
    assert (len(plan.train), len(plan.dev)) == (27, 3) and not set(plan.train.ids) & set(plan.dev.ids)
    assert not plan.train["track"][0].flags.writeable
    np.testing.assert_allclose(plan.spec.states["track"].mean, plan.train["track"].rows().mean(0), rtol=1e-5)


def test_an_entry_whose_source_is_newer_than_the_clock_lasts_but_is_not_used_again(here):
    source, written = write_lines(here / "source", ["a"]), []

    def write(folder):
        written.append(write_lines(folder / "made", ["b"]))
        return Manifest([source], [])

    for count in (1, 2):
        made = cached("test", str(here), write, lambda folder, _: folder / "made", read_since=0)
        assert made.exists() and len(written) == count
