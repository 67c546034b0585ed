"""`inspect` shows what a model file holds and expects."""

import json

import pytest

import seqwright
from tests.toys import RATE, WORDS


@pytest.mark.parametrize(
    ("pairing", "expects"),
    [
        (("series", "values"), {"columns": ["p", "q", "r", "s"]}),
        (("audio", "classes"), {"sample_rate": RATE}),
        (("text", "transcript"), {}),
        (("text", "text"), {}),
    ],
)
def test_it_names_what_the_model_expects_and_counts_its_parameters(cli, trained, pairing, expects):
    run = trained(*pairing)
    status, out, _ = cli("inspect", run, "--json")
    facts = json.loads(out)
    parameters = sum(each.numel() for each in seqwright.load(run).network.parameters())
    assert (status, facts["parameters"], facts["is_checkpoint"]) == (0, parameters, False)
    assert facts["inputs"]["x"].items() >= ({"type": pairing[0]} | expects).items()
    assert facts["output"]["type"] == facts["config"]["output"]["type"] == pairing[1]
    status, out, _ = cli("inspect", run)
    assert status == 0 and f"a model of {parameters:,} parameters" in out and "trained with:" in out
    assert pairing[1] == "values" or all(f"`{word}`" in out for word in WORDS)


def test_a_checkpoint_is_called_one(cli, trained):
    assert ": a checkpoint of " in cli("inspect", trained("series", "values") / "checkpoint.safetensors")[1]


def test_another_file_is_refused(cli, here):
    (here / "notes.txt").write_text("no model")
    status, _, err = cli("inspect", "notes.txt")
    assert status == 1 and "notes.txt" in err and "error[" in err
