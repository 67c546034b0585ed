"""A run ends with some answers, its score, and whether more training would help."""

import json
import re
from pathlib import Path

import pytest

from seqwright.training import summary

pytestmark = pytest.mark.usefixtures("tracks")


def test_the_summary_shows_answers_and_says_whether_more_would_help(cli):
    _, _, said = cli("train", "run.yaml", "--set", "train.epochs=12", "--set", "train.decay=none")
    assert len(re.findall(r"\n  t\d+\n    truth: -?\d.*\n    model: -?\d", said)) == 3
    assert "for the baseline" in said and "it was still improving" in said
    _, _, said = cli("train", "run.yaml", "--restart", "--set", "train.learning_rate=1e-9")
    assert "still improving" not in said and "warning[worse-than-baseline]" in said


def test_a_loss_that_has_all_but_vanished_asks_for_no_more_training(cli, monkeypatch):
    monkeypatch.setattr(summary, "_SOLVED", 1)
    _, _, said = cli("train", "run.yaml", "--set", "train.epochs=12", "--set", "train.decay=none")
    assert "for the baseline" in said and "still improving" not in said


def test_the_summary_tells_the_windows_of_one_series_apart(cli):
    Path("rows.csv").write_text("\n".join(["level", *map(str, range(300))]))
    config = {"data": {"train": "rows.csv", "window": 8}, "inputs": {"x": {"type": "series"}}, "train": {"steps": 1}}
    Path("rows.yaml").write_text(json.dumps(config | {"output": {"type": "values", "horizon": 1}}))
    _, _, said = cli("train", "rows.yaml")
    shown = dict(re.findall(r"\n  window (\d+)\n    truth: (\d+)\n", said))
    assert len(shown) == 3 and len({int(truth) - int(window) for window, truth in shown.items()}) == 1


@pytest.mark.parametrize(("seconds", "scored"), [(0, "4 dev examples"), (1e9, "dev data")])
def test_a_search_that_would_dwarf_the_run_scores_a_sample(cli, toy, tmp_path, monkeypatch, seconds, scored):
    monkeypatch.setattr(summary, "_EXAMPLES_TO_TIME", 4)
    monkeypatch.setattr(summary, "_SECONDS_TO_SEARCH", seconds)
    monkeypatch.setattr(summary, "_SHARE_TO_SEARCH", 0)
    Path("toy.yaml").write_text(json.dumps(toy.config("text", "text", tmp_path / "toy", steps=1), default=str))
    status, _, said = cli("train", "toy.yaml")
    assert status == 0 and ("scoring 4 of the 24 dev examples" in said) == (not seconds)
    page = (tmp_path / "toy" / "report.html").read_text()
    assert f">{scored}<" in page and "baseline: " in page
