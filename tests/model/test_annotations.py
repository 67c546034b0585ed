"""Examples can have weights, and pairs of texts their alignments."""

from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.data.prepared_examples import ALIGNMENTS, WEIGHTS, Stored
from seqwright.training.learner import Learner
from tests.toys import OUTPUTS, write_lines, write_tracks

WORDS = list("abcdef")


@pytest.mark.parametrize("output_type", OUTPUTS)
def test_a_weight_is_as_the_example_so_many_times(toy, tmp_path, output_type):
    config = toy.config("text", output_type, tmp_path)
    config["output"] |= {"decoder": {"depth": 1, "dropout": 0}} if output_type == "text" else {}
    count = len(toy.examples["train"]["text"])
    config["data"]["example_weights"] = write_lines(tmp_path / "weights.txt", map(str, np.arange(count) % 3))
    plan = seqwright.check(config).plan
    network, weights = Learner(plan).network.train(), plan.train.annotations[WEIGHTS].rows()
    assert weights.tolist() == [(line - 1) % 3 for line in plan.train.annotations[WEIGHTS].places.lines]

    def loss_and_gradients(rows, is_weighted):
        batch = plan.train.take(rows).padded(torch.device("cpu"))
        total, weight = network.loss({name: each for name, each in batch.items() if is_weighted or name != WEIGHTS})
        return total, weight.float(), torch.autograd.grad(total, list(network.parameters()))

    repeated = np.repeat(np.arange(8), weights[:8].astype(int))
    torch.testing.assert_close(
        loss_and_gradients(np.arange(8), True), loss_and_gradients(repeated, False), atol=1e-3, rtol=1e-3
    )


def test_a_column_of_weights_is_no_input_and_follows_its_examples_past_the_dev_data(here):
    header, *rows = write_tracks(Path("train.csv")).read_text().splitlines()
    ids = list(dict.fromkeys(row.partition(",")[0] for row in rows))
    write_lines(Path("train.csv"), [f"{header},weight", *(f"{row},{ids.index(row.partition(',')[0])}" for row in rows)])
    data = {"train": "train.csv", "group_by": "id", "example_weights": {"column": "weight"}}
    config = {"data": data, "inputs": {"x": {"type": "series"}}, "output": {"type": "classes", "column": "label"}}
    plan = seqwright.check(config).plan
    assert "weight" not in plan.spec.architecture.inputs["x"].columns and not plan.dev.annotations
    assert plan.train.annotations[WEIGHTS].rows().tolist() == list(map(ids.index, plan.train.ids))
    plan.train["output"].hand_over(Path("handed"))  # as to another process
    assert Stored.take_over(Path("handed")).annotations[WEIGHTS].rows().tolist() == list(map(ids.index, plan.train.ids))


@pytest.fixture
def pairs(here):
    """Each target copies its source, but the links say that a word comes from the next one, in a ring."""
    texts = [np.random.default_rng(seed).permutation(WORDS)[:4] for seed in range(100)]
    write_lines(Path("train.txt"), map(" ".join, texts))
    write_lines(Path("links.txt"), ["1-0 2-1 3-2 0-3"] * 100)
    write_lines(Path("weights.txt"), ["1"] * 100)
    layers = [{"transformer": {"size": 16, "depth": 1, "heads": 2, "dropout": 0}}]
    return {
        "data": {
            "train": {"x": "train.txt", "output": "train.txt"},
            "alignments": "links.txt",
            "example_weights": "weights.txt",
        },
        "inputs": {"x": {"type": "text", "tokenizer": "space", "start_token": True, "layers": layers}},
        "output": {"type": "text", "tokenizer": "space", "guided_alignment": {}, "search": {"details": True}},
        "train": {"steps": 160, "learning_rate": 0.02},
        "run_dir": "run",
    }


@pytest.mark.parametrize(
    ("decoder", "guidance"),
    [
        ({"depth": 2, "heads": 2, "dropout": 0, "alignment_heads": "first_head"}, {}),
        ({"type": "lstm", "size": 24, "depth": 1, "dropout": 0}, {"cost": "squared_error", "weight": 10}),
    ],
)
def test_the_reported_attention_learns_the_links(pairs, decoder, guidance):
    pairs["output"] |= {"decoder": decoder, "guided_alignment": guidance}
    [found] = seqwright.train(pairs, quiet=True).score(["a b c d"], ["a b c d"])
    assert found.attention.argmax(1).tolist() == [2, 3, 4, 1]  # after the start token


@pytest.mark.parametrize(
    ("file", "line", "code"),
    [
        *(("weights.txt", wrong, "invalid-value") for wrong in ("-1", "nan", "1,5", "", "1 2")),
        ("weights.txt", "1\n1", "unequal-counts"),
        ("links.txt", "0:1", "malformed-line"),
        ("links.txt", "4-0", "length-mismatch"),
        ("links.txt", "0-4", "length-mismatch"),
    ],
)
def test_a_faulty_line_is_found(pairs, file, line, code):
    pairs["data"]["dev"] = pairs["data"]["train"]
    lines = Path(file).read_text().splitlines()
    write_lines(Path(file), [*lines[:6], line, *lines[7:]])
    [error] = [each for each in seqwright.check(pairs).findings if each.severity == "error"]
    assert (error.code, error.file, error.line) == (code, file, 101 if code == "unequal-counts" else 7)


def test_an_example_may_have_no_links_and_other_weights_are_another_run(pairs):
    write_lines(Path("links.txt"), ["0-0", *[""] * 99])
    pairs["train"]["steps"] = 2
    assert seqwright.check(pairs).plan.train.annotations[ALIGNMENTS].lengths.sum() <= 1
    seqwright.train(pairs, quiet=True)
    write_lines(Path("weights.txt"), ["2"] * 100)
    with pytest.raises(seqwright.RefusedError, match="the train data"):
        seqwright.train(pairs, quiet=True)
