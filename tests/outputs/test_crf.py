"""A CRF's loss, best path and probabilities equal those from a list of all paths."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

import seqwright
from seqwright.data import Sequences
from seqwright.layers import Shape
from seqwright.outputs import Encoded, Source
from seqwright.outputs.classes.crf import CrfDecoder, CrfHead
from seqwright.outputs.classes.head import UNLABELLED
from seqwright.outputs.readout import Readout
from tests.toys import write_lines

LENGTHS = [4, 1, 3]


@pytest.fixture
def crf():
    torch.manual_seed(0)
    head = CrfHead(Readout({"x": Source(None, Shape((3,)), Shape((3,)))}, None, None), 3)
    head.transitions.data.normal_()
    values = torch.randn(3, 5, 3)
    return head, Encoded([Sequences(values, torch.tensor(LENGTHS)).with_masked(values)], {})


def all_paths(head, scores):
    paths = list(itertools.product(range(3), repeat=len(scores)))
    totals = [scores[range(len(path)), path].sum() + head.transitions[path[:-1], path[1:]].sum() for path in paths]
    return np.array(paths), torch.stack(totals).log_softmax(0)


def test_the_loss_sums_over_the_paths_that_agree_with_the_labels(crf):
    head, encoded = crf
    labels = torch.tensor([[2, UNLABELLED, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 2, 0, 0]])
    expected = 0
    for scores, own, length in zip(encoded.sources[0].values, labels.numpy(), LENGTHS, strict=True):
        paths, shares = all_paths(head, scores[:length])
        expected -= shares[((paths == own[:length]) | (own[:length] < 0)).all(1)].logsumexp(0)
    total, count = head.loss(encoded, Sequences(labels, torch.tensor(LENGTHS)))
    assert count == 7
    torch.testing.assert_close(*([each, *torch.autograd.grad(each, head.transitions)] for each in (total, expected)))


@torch.no_grad()
def test_the_answer_is_the_likeliest_path(crf):
    head, encoded = crf
    for found, scores, length in zip(
        CrfDecoder("abc").decode(head, encoded), encoded.sources[0].values, LENGTHS, strict=True
    ):
        paths, shares = all_paths(head, scores[:length])
        assert found.value == ["abc"[each] for each in paths[shares.argmax()]]
        assert found.score == pytest.approx(float(shares.max()), abs=1e-5)
        np.testing.assert_allclose(found.probabilities["b"], shares.exp().numpy() @ (paths == 1), atol=1e-5)


@pytest.mark.parametrize("by", ["conv", "gru"])
def test_a_tagger_learns_what_follows_what_and_words_that_it_has_never_seen(here, by):
    """A name starts with a capital, and no layer looks at its neighbours to tell `B` from `I`."""
    random = np.random.default_rng(0)

    def sentences(count):
        for flags in random.random((count, 5)) < 0.5:
            words = ["".join(random.choice(list("abcdefg"), 5)) for _ in flags]
            tags = ["O" if not flag else "I-x" if at and flags[at - 1] else "B-x" for at, flag in enumerate(flags)]
            yield (
                " ".join(word.title() if flag else word for word, flag in zip(words, flags, strict=True)),
                " ".join(tags),
            )

    write_lines(Path("train.csv"), ["text,tags", *map(",".join, sentences(200))])
    text = {"type": "text", "column": "text", "spelling": {"by": by, "alone": True, "longest_word": 4}, "layers": []}
    output = {"type": "classes", "column": "tags", "per": "step", "crf": True, "classes": ["O", "B-x", "I-x", "B-y"]}
    config = {"data": {"train": "train.csv"}, "inputs": {"text": text}, "output": output, "run_dir": "run"}
    model = seqwright.train(config | {"train": {"steps": 100, "learning_rate": 0.03}}, quiet=True)
    texts, tags = zip(*sentences(20), strict=True)
    together = model.predict([*texts, "Abc"])
    assert [" ".join(each.value) for each in together] == [*tags, "B-x"]
    assert model.predict(["Abc"])[0].score == pytest.approx(together[-1].score, abs=1e-4)
    assert list(together[0].probabilities) == output["classes"]

    [finding] = seqwright.check(config | {"output": output | {"classes": ["O", "B-x"]}, "run_dir": "other"}).findings[
        -1:
    ]
    assert (finding.severity, finding.code, finding.file) == ("error", "unseen-class", "train.csv")
