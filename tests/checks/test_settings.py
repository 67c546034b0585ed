"""A finding can be overruled, and an odd value in any place of a config gives a located error."""

import copy
import random
from pathlib import Path

import pytest

import seqwright
from tests.findings.edits import line
from tests.findings.setups import tracks
from tests.toys import PAIRINGS


def test_a_judgement_can_be_overruled_but_a_broken_file_cannot(here):
    Path("run.yaml").write_text(tracks().replace("[a, b]", "[a, y]"))
    assert not seqwright.check("run.yaml").ok
    for report in (
        seqwright.check("run.yaml", allow=["target-in-input"]),
        seqwright.check("run.yaml", overrides=["allow=[target-in-input]"]),
    ):
        assert report.ok and [finding.severity for finding in report.findings] == ["note"]
    line("train.csv", 2, "t0,x,1,2,even")()
    assert not seqwright.check("run.yaml", allow=["target-in-input", "not-a-number"]).ok


ODD_VALUES = [None, 0, -1, 3, 0.5, True, "", "x", "output", "step", "pool", [], [1], ["p"], {}, {1: 2}, float("nan")]


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_any_value_at_any_key_gives_a_plan_or_a_located_error(toy, here, input_type, output_type):
    def places(section):
        for key in section if isinstance(section, dict) else range(len(section)):
            yield section, key
            if isinstance(section[key], dict | list):
                yield from places(section[key])

    complete = seqwright.check(toy.config(input_type, output_type, here)).plan.spec.config
    chooser = random.Random(input_type + output_type)
    for _ in range(25):
        config = copy.deepcopy(complete)
        section, key = chooser.choice(list(places(config)))
        section[key] = chooser.choice(ODD_VALUES)
        report = seqwright.check(config)
        assert report.ok == (report.plan is not None) and all(finding.file for finding in report.findings)
