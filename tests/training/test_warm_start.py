"""Starting from a model with other tokens or classes, and from pretrained vectors."""

import pytest
import torch

import seqwright
from seqwright.training.learner import Learner
from seqwright.training.warm_start import with_vocabularies
from tests.export.models import untrained
from tests.toys import SYMBOLS, WORDS, write_lines

SPECIALS = ["<blank>", "<s>", "</s>"]


def listing(path, tokens):
    return {"type": "vocabulary", "path": write_lines(path, [*SPECIALS, *tokens])}


def started(config):
    report = seqwright.check(config)
    return seqwright.Model(report.plan.spec, Learner(report.plan).network), report.findings


@pytest.mark.parametrize("output", [{"tie_projection": False}, {"share_embedding_with": ["x"]}], ids=str)
def test_reordered_vocabularies_change_nothing_and_new_tokens_little(toy, here, output):
    def config(tokens, **train):
        base = toy.config("text", "text", here / "run", steps=20, **train)
        base["inputs"]["x"]["tokenizer"] = base["output"]["tokenizer"] = listing(here / "tokens", tokens)
        base["output"] |= output
        return base

    tokens = [*SYMBOLS, *WORDS, "unused"]
    first, pairs = seqwright.train(config(tokens), quiet=True), (["a b c"], ["three two one"])
    [before] = first.score(*pairs)
    reordered, _ = started(config(tokens[::-1], start_from=here / "run"))
    assert reordered.score(*pairs)[0].score == pytest.approx(before.score, abs=1e-4)

    changed, findings = started(config(["new", "newer", *tokens[:-1]], start_from=here / "run"))
    assert changed.score(*pairs)[0].score == pytest.approx(before.score, abs=1)
    notes = [each for each in findings if each.code == "changed-vocabulary"]
    assert [(each.severity, "2 are new, and 1 are gone" in each.message) for each in notes] == [("note", True)] * 2

    with_vocabularies(first, dict.fromkeys(["x", "output"], here / "tokens")).save("updated")
    torch.testing.assert_close(seqwright.load("updated").network.weights(), changed.network.weights())


@pytest.mark.parametrize("characters", ["dcba", "eabcd"])
def test_the_characters_of_a_spelling_keep_their_weights(toy, here, characters):
    def config(characters, **train):
        spelling = {"characters": write_lines(here / "characters", ["<blank>", *characters])}
        inputs = {"x": {"type": "text", "spelling": spelling, "layers": []}}
        return toy.config("text", "classes", here / "run", **train) | {"inputs": inputs}

    (first := untrained(config("abcd"))).save("first")
    second, _ = started(config(characters, start_from=here / "first"))
    before, after = (model.predict(["a bad x c"])[0].probabilities for model in (first, second))
    assert after == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize("criterion", ["ctc", "asg"])
def test_a_transcript_keeps_the_scores_of_shared_tokens(toy, here, criterion):
    def config(tokens, **train):
        base = toy.config("series", "transcript", here / "run", steps=20, **train)
        tokenizer = {"type": "lexicon", "tokens": write_lines(here / "tokens", tokens), "separator": None}
        lexicon = write_lines(here / "lexicon", [f"{word} {word}" for word in WORDS])
        base["output"] |= {"criterion": criterion, "tokenizer": tokenizer | {"lexicon": lexicon}}
        return base

    first = seqwright.train(config(WORDS), quiet=True)
    reordered, _ = started(config(WORDS[::-1], start_from=here / "run"))
    assert reordered.evaluate().metrics == pytest.approx(first.evaluate().metrics, abs=1e-4)


def test_pretrained_vectors_start_both_embeddings_and_are_not_needed_later(toy, here):
    vectors = write_lines(here / "vectors", ["a 1 2 3 4", "one 5 6 7 8", "b 0 0 0 1", "two 0 0 1 0"])
    config = toy.config("text", "text", here / "run", steps=2, freeze=["x.text", "output.text.embedding"])
    del config["inputs"]["x"]["embedding"]
    config["inputs"]["x"]["pretrained"] = config["output"]["pretrained"] = {"path": vectors}
    seqwright.train(config, quiet=True)
    vectors.unlink()
    model = seqwright.load(here / "run")
    embeddings = model.network.module_of("x").function, model.network.head.embedding
    for field, token, embedding, first in zip(("x", "output"), ("a", "one"), embeddings, (1, 5), strict=True):
        id = torch.tensor(model.spec.states[field].vocabulary.ids[token])
        torch.testing.assert_close(embedding(id), torch.arange(first, first + 4.0))
