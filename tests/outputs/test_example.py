"""The output that CONTRIBUTING.md gives as an example works once it is listed."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

import seqwright
from seqwright.outputs import AnyOutput


@pytest.fixture
def config(here):
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/ordinal.py"))
    (members := AnyOutput.__metadata__[0].members).append(example["Ordinal"])
    stars = [1 + row // 3 % 5 for row in range(150)]
    pd.DataFrame({"id": [row // 3 for row in range(150)], "v": stars, "stars": stars}).to_csv("t.csv", index=False)
    yield {
        "data": {"train": "t.csv", "group_by": "id"},
        "inputs": {"x": {"type": "series", "layers": [{"linear": 4}]}},
        "output": {"type": "ordinal", "column": "stars"},
        "train": {"steps": 60, "learning_rate": 0.05},
    }
    members.pop()


def test_it_trains_loads_and_beats_its_baseline(config):
    seqwright.train(config, quiet=True)
    evaluation = seqwright.load("runs/model").evaluate("t.csv")
    assert evaluation.metrics["mae"] < evaluation.baselines["median"]["mae"] / 2


def test_its_faults_stand_at_their_own_lines(config):
    Path("t.csv").write_text(Path("t.csv").read_text().replace("0,1,1\n1,", "0,1,1.5\n1,", 1))
    errors = [(each.code, each.line) for each in seqwright.check(config).findings if each.severity == "error"]
    assert errors == [("invalid-value", 4)]
