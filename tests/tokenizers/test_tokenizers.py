import pytest
from pydantic import TypeAdapter

from seqwright.findings import Findings, RefusedError
from seqwright.tokenizers import AnyTokenizerSettings, TextState

TEXTS = ["Zwei Männer stehen am Herd.", "Ein Mann 😀 steht im Café, 5 m weit.", "zwei Hunde stehen"] * 5


def tokenizer(settings):
    return TypeAdapter(AnyTokenizerSettings).validate_python(settings)


@pytest.mark.parametrize(
    "settings", ["space", "characters", "sentencepiece", {"size": 40, "algorithm": "unigram"}, "lexicon"]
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
    assert vocabulary.pieces("Hunde ж")[ids.index(vocabulary.unknown)] == "ж"


def test_a_model_file_is_taken_whole(tmp_path):
    trained = tokenizer({"size": 50}).fit(TEXTS, Findings())
    (tmp_path / "pieces.model").write_bytes(trained.sentencepiece_model)
    assert tokenizer(str(tmp_path / "pieces.model")).fit([], Findings()) == trained
    (tmp_path / "pieces.model").write_text("a\t0\n")
    with pytest.raises(RefusedError, match="no SentencePiece model"):
        tokenizer(str(tmp_path / "pieces.model")).fit([], Findings())
