import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import seqwright
from seqwright.data import Examples
from seqwright.findings import Code, Findings, SetKey

SPECIALS = ["<blank>", "<s>", "</s>"]


def lines(path):
    return Path(path).read_text("utf-8").splitlines()


@pytest.fixture
def reported(corpus, fields):
    """What fitting and then encoding say about a source text."""

    def run(settings, train, later=None):
        field, findings = fields(corpus.config(settings, "space"))["src"], Findings()
        state = field.fit(Examples.from_python(train), {}, findings)
        for texts in (train, later or train[:50]):
            list(field.encode(Examples.from_python(texts), state, findings))
        return list(findings)

    return run


def test_unsplit_text_is_one_error_a_side_which_the_fix_cures(corpus, cli):
    config = Path(corpus / "config.yaml")
    YAML().dump(corpus.config(corpus.listed("src"), corpus.listed("tgt")), config)
    Path(corpus / "tgt.model").rename(corpus / "away")
    source, target = seqwright.check(config).findings
    for finding, side in ((source, "src"), (target, "tgt")):
        words, known = " ".join(corpus.texts[side]).split(), lines(corpus / f"{side}.vocab")
        assert (finding.severity, finding.code) == ("error", Code.UNKNOWN_TOKENS)
        assert f"SentencePiece pieces, but the text of `{side}.txt` is not split" in finding.message
        assert f"{sum(word not in known for word in words) / len(words):.0%}" in finding.message
        assert "path:" in lines(config)[finding.line - 1]
    assert source.fix
    assert not target.fix  # the other side's model is no cure

    Path(corpus / "away").rename(corpus / "any-name.model")  # the cached finding must not hide it
    assert cli("check", config, "--fix")[0] == 0
    assert YAML().load(config)["output"]["tokenizer"]["sentencepiece_model"] == corpus / "any-name.model"


@pytest.mark.parametrize("side", ["src", "tgt"])
def test_correct_set_ups_give_no_finding(corpus, reported, side):
    texts, pieces = corpus.texts[side], lines(corpus / f"{side}.pieces")
    assert not reported(corpus.listed(side), pieces)
    assert not reported(corpus.listed(side, model=True), texts)
    assert not reported("space", pieces)
    assert not reported({"size": 50}, [text.replace("a", "a@@ ") for text in texts])
    words = corpus.write("words", [*SPECIALS, *sorted(set(" ".join(texts).split()))[3:], "▁x", "a@@", "b￭"])
    assert not reported({"type": "vocabulary", "path": words}, texts)


@pytest.mark.parametrize("mark", ["@@ ", "￭ "])
def test_joiners_are_missed_even_where_few_tokens_are_unknown(corpus, reported, mark):
    texts = corpus.texts["src"]
    pieces = [text.replace(".", f"{mark}.") for text in texts]
    tokens = sorted(set(" ".join(pieces).split()))
    settings = {"type": "vocabulary", "path": corpus.write("joined", SPECIALS + tokens)}
    assert not reported(settings, pieces)
    [finding] = reported(settings, texts)
    assert finding.severity == "error"
    assert "not split into pieces" in finding.message
    assert int(finding.message.split("%")[0].split()[-1]) < 40


def test_pieces_are_not_split_again(corpus, reported):
    for settings in (corpus.listed("src", model=True), corpus / "src.model", {"size": 50}):
        [finding] = reported(settings, lines(corpus / "src.pieces"))
        assert finding.severity == "error"
        assert "already split into SentencePiece pieces" in finding.message


def test_later_text_must_be_split_as_the_training_text_was(corpus, reported):
    texts, pieces = corpus.texts["src"], lines(corpus / "src.pieces")
    [raw] = reported(corpus.listed("src"), pieces, later=texts)
    [split] = reported(corpus.listed("src", model=True), texts, later=pieces[:1])
    assert (raw.severity, split.severity) == ("error", "warning")
    assert "not split into pieces" in raw.message
    assert "already split" in split.message


def test_a_vocabulary_of_characters_needs_its_key(corpus, reported):
    settings = {"type": "vocabulary", "path": corpus.write("letters", [*SPECIALS, *"▁bdgkaeio."])}
    [finding] = reported(settings, corpus.texts["src"])
    assert finding.fix == SetKey(("tokenizer", "characters"), True)
    assert not reported(settings | {"characters": True}, corpus.texts["src"])


def test_swapped_vocabularies(corpus):
    [finding] = seqwright.check(corpus.config(corpus.listed("tgt"), corpus.listed("src"), "pieces")).findings
    assert "swapped" in finding.message


def test_a_file_that_is_no_model_is_passed_over(corpus, reported):
    shutil.copy(corpus / "src.model", corpus / "z.model")
    corpus.write("src.model", ["no model"])
    [finding] = reported(corpus.listed("src"), corpus.texts["src"])
    assert finding.fix == SetKey(("tokenizer", "sentencepiece_model"), corpus / "z.model")
