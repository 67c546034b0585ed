import pytest
from pydantic import TypeAdapter

from seqwright.findings import Findings, RefusedError
from seqwright.tokenizers import AnyTokenizerSettings, TextState

TEXTS = ["Zwei Männer stehen am Herd.", "Ein Mann 😀 steht im Café, 5 m weit.", "zwei Hunde stehen"] * 5


def tokenizer(settings):
    return TypeAdapter(AnyTokenizerSettings).validate_python(settings)


@pytest.mark.parametrize(
    "settings",
    ["space", "characters", "sentencepiece", {"size": 40, "algorithm": "unigram"}, {"byte_fallback": False}, "lexicon"],
)
def test_text_comes_back_as_it_went_in_also_after_saving(settings):
    fitted = tokenizer(settings).fit(TEXTS, Findings())
    assert fitted.model_dump_json() == tokenizer(settings).fit(TEXTS, Findings()).model_dump_json()
    vocabulary = TextState.model_validate_json(TextState(vocabulary=fitted).model_dump_json()).vocabulary
    encoded = vocabulary.encode(TEXTS)
    assert [vocabulary.decode(ids) for ids in encoded] == TEXTS
    assert max(map(max, encoded)) < vocabulary.end_id
    for text, ids in zip(TEXTS, encoded, strict=True):
        assert [vocabulary.decode(ids[span]) for span in vocabulary.word_spans(ids)] == text.split()
    [ids] = vocabulary.encode(["Hunde ж"])
    if getattr(tokenizer(settings), "byte_fallback", False):
        assert vocabulary.decode(ids) == "Hunde ж"
    else:
        assert vocabulary.pieces("Hunde ж")[ids.index(vocabulary.unknown)] == "ж"


def test_a_model_file_is_taken_whole(tmp_path):
    trained = tokenizer({"size": 50}).fit(TEXTS, Findings())
    (tmp_path / "pieces.model").write_bytes(trained.sentencepiece_model)
    assert tokenizer(str(tmp_path / "pieces.model")).fit([], Findings()) == trained
    (tmp_path / "pieces.model").write_text("a\t0\n")
    with pytest.raises(RefusedError, match="no SentencePiece model"):
        tokenizer(str(tmp_path / "pieces.model")).fit([], Findings())


SPECIAL = [
    "Fl\u00e4che: 20 m\u00b2 \u2026 Zeta\u2122, \u00bd \ufb01n",
    "\u4f60\u597d\uff0c\u4e3a\u4ec0\u4e48\uff1f\u3000\uff76\uff9e",
    "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 \u200f\u200b!",
    "Quoi\u00a0? 1\u202f000 A",
]


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_the_characters_of_the_training_text_are_never_rewritten(algorithm):
    fitted = tokenizer({"algorithm": algorithm}).fit(SPECIAL * 3, Findings())
    assert fitted == tokenizer({"algorithm": algorithm}).fit(SPECIAL * 3, Findings())  # no temporary path is kept
    assert [fitted.decode(ids) for ids in fitted.encode(SPECIAL)] == SPECIAL
    assert [fitted.joined(fitted.pieces(text)) for text in SPECIAL] == SPECIAL
    # What training lacks is still brought to a known form.
    assert fitted.decode(fitted.encode(["\uff21\tm\u2082\n\u2003 A\x07"])[0]) == "A m2 A"


def test_normalizing_is_a_choice_that_changes_nothing_for_plain_text():
    normalizing = tokenizer({"normalize": True})
    fitted = normalizing.fit(SPECIAL, Findings())
    assert fitted.decode(fitted.encode(["20 m\u00b2"])[0]) == "20 m2"
    assert normalizing.fit(TEXTS, Findings()) == tokenizer("sentencepiece").fit(TEXTS, Findings())
