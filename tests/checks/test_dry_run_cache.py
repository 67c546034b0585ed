"""A dry run is repeated whenever its outcome could be another, and only then."""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch

import seqwright
from seqwright.cache import cache_folder
from seqwright.checks import dry_run, dry_run_cache, memory
from seqwright.findings import Code, refusal
from seqwright.outputs.transcript import lexicon_and_lm
from tests.toys import write_lines, write_tracks
from tests.training.runs import assert_same_run, train

pytestmark = pytest.mark.usefixtures("tracks")


@pytest.fixture
def rehearsals(monkeypatch, here):
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(here / "cache"))
    monkeypatch.setattr(dry_run, "_rehearse", spy := mock.Mock(wraps=dry_run._rehearse))
    return spy


def codes(config="run.yaml", *overrides):
    return [each.code for each in seqwright.check(config, overrides=overrides).findings]


def test_the_second_check_says_the_same_without_a_dry_run(rehearsals):
    first, second = (seqwright.check("run.yaml", overrides=["train.steps=2"]) for _ in range(2))
    assert rehearsals.call_count == 1 and first.findings == second.findings != []
    assert replace(second.forecast, free_disk=0, peak_memory=0) == replace(first.forecast, free_disk=0, peak_memory=0)


def test_a_run_is_the_same_after_a_remembered_dry_run(rehearsals):
    train()
    Path("runs/run").rename("runs/first")
    train()
    assert rehearsals.call_count == 1
    assert_same_run("runs/first", "runs/run")


CHANGES = {
    "config": lambda _: Path("run.yaml").write_text(Path("run.yaml").read_text().replace("relu", "tanh")),
    "data": lambda _: write_tracks(Path("train.csv"), seed=1),
    "packages": lambda _: Path("site/other-2.0.dist-info").mkdir(),
    "our code": lambda _: Path("site/layer.py").write_text("changed = True"),
    "threads": lambda patch: patch.setattr(torch, "get_num_threads", lambda: 2),
    "device": lambda patch: patch.setattr(dry_run_cache, "device_name", lambda _: "cuda:0 Other"),
    "free memory": lambda patch: patch.setattr(memory, "room_for_batches", lambda _: 50_000_000),
    "damage": lambda _: [each.write_text("{") for each in cache_folder("dry-runs").glob("*/*")],
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_is_repeated_once_after_a_change_of(rehearsals, monkeypatch, here, change):
    (here / "site").mkdir()
    Path("site/layer.py").touch()
    monkeypatch.setattr(sys, "path", [*sys.path, str(here / "site")])
    monkeypatch.setattr(dry_run_cache, "_PACKAGE", here / "site")
    assert not codes()
    CHANGES[change](monkeypatch)
    assert not codes() and not codes() and rehearsals.call_count == 2


def test_it_is_repeated_for_other_first_weights(rehearsals):
    for seed in (0, 1):
        train("run_dir=first", f"train.seed={seed}", restart=True)
        before = rehearsals.call_count
        assert not codes("run.yaml", "train.start_from=first") and rehearsals.call_count == before + 1


def test_memory_and_disk_that_have_become_short_are_found(rehearsals):
    assert not codes()
    with mock.patch.object(dry_run, "free_disk", return_value=1000):
        assert codes() == ["out-of-disk"]
    with mock.patch.object(memory, "room_for_batches", return_value=1000):
        assert codes() == ["out-of-memory"]


def test_a_failure_is_found_each_time(rehearsals):
    with mock.patch.object(dry_run, "_evaluate_longest", side_effect=refusal(Code.OUT_OF_MEMORY, "too long")):
        assert codes() == codes() == ["out-of-memory"]


@pytest.mark.parametrize("setting", ["train.minutes=1", "inputs.track.layers=[{module: {import: 'own:Own'}}]"])
def test_a_budget_in_minutes_and_a_module_of_the_users_are_always_tried(rehearsals, setting):
    Path("own.py").write_text("import torch\nclass Own(torch.nn.Module):\n  def forward(self, x, lengths): return x")
    assert not codes("run.yaml", setting) and not codes("run.yaml", setting) and rehearsals.call_count == 2


def test_a_cache_that_cannot_be_written_only_costs_time(rehearsals):
    cache_folder().mkdir(parents=True)
    cache_folder("dry-runs").touch()
    assert not codes() and not codes() and rehearsals.call_count == 2


@pytest.mark.parametrize("unit", ["word", "token"])
def test_a_language_model_is_estimated_once_for_the_same_transcripts(rehearsals, toy, here, unit):
    config = toy.config("series", "transcript", here / "run")
    config["output"]["language_model"] = {"unit": unit}
    with mock.patch.object(lexicon_and_lm, "estimate_ngrams", wraps=lexicon_and_lm.estimate_ngrams) as estimate:
        first, second = (seqwright.check(config).plan.spec for _ in range(2))
        assert estimate.call_count == 1 and first.has_tables(second.tables)
        assert not first.has_tables(
            seqwright.check(config, overrides=["output.language_model.order=2"]).plan.spec.tables
        )
        lines = config["data"]["train"]["output"].read_text().splitlines()
        config["data"]["train"]["output"] = write_lines(here / "other.txt", ["one two", *lines[1:]])
        assert not first.has_tables(seqwright.check(config).plan.spec.tables)
    assert rehearsals.call_count == 3
