import gzip
import sys
from pathlib import Path

import pytest

import seqwright
from seqwright.data import Examples, Stored
from seqwright.findings import Code, Findings, RefusedError
from seqwright.tokenizers import TextState

SPECIALS = ["<blank>", "<s>", "</s>"]


def saved(vocabulary):
    return TextState.model_validate_json(TextState(vocabulary=vocabulary).model_dump_json()).vocabulary


def test_ids_are_the_lines_and_then_the_unknown_token(corpus, fitted):
    vocabulary = fitted({"type": "vocabulary", "path": corpus.write("words", [*SPECIALS, "a", "b"])})
    assert (vocabulary.size, vocabulary.start_id, vocabulary.end_id, vocabulary.unknown) == (6, 1, 2, 5)
    assert vocabulary.encode(["b  x a", ""]) == [[4, 5, 3], []]
    assert vocabulary.decode([1, 4, 0, 5, 3, 2]) == "b <unk> a"


@pytest.mark.parametrize("way", ["characters", "sentencepiece_model", "opennmt-bpe", "opennmt-sentencepiece"])
def test_text_comes_back_without_the_files(corpus, fitted, way):
    if way.startswith("opennmt"):
        pytest.importorskip("pyonmttok")
    merges = corpus.write("merges", ["#version: 0.2", "b a", "d e", "ba de</w>"])
    keys = {
        "characters": {"characters": True},
        "sentencepiece_model": {"sentencepiece_model": corpus / "src.model"},
        "opennmt-bpe": {"opennmt": {"mode": "aggressive", "joiner_annotate": True, "bpe_model_path": merges}},
        "opennmt-sentencepiece": {"opennmt": {"mode": "none", "sp_model_path": corpus / "src.model"}},
    }[way]
    texts = corpus.texts["src"]
    pieces = [fitted(corpus.listed("src", **keys)).pieces(text) for text in texts[:20]]
    corpus.write("src.vocab", SPECIALS + sorted({piece for each in pieces for piece in each}))
    vocabulary = fitted(corpus.listed("src", **keys))
    for path in corpus.folder.iterdir():
        path.unlink()
    vocabulary = saved(vocabulary)
    assert [vocabulary.decode(ids) for ids in vocabulary.encode(texts[:20])] == texts[:20]
    assert all(len(each) > len(text.split()) for each, text in zip(pieces, texts, strict=False))
    assert vocabulary.joined(vocabulary.pieces("ba Жук de")) == "ba Жук de"
    assert "<unk>" in vocabulary.decode(vocabulary.encode(["ba Жук de"])[0])


@pytest.mark.parametrize("settings", ["space", "characters", {"size": 50}])
def test_trained_vocabularies_join_foreign_pieces(corpus, tokenizer, settings):
    vocabulary = tokenizer(settings).fit(corpus.texts["src"], Findings())
    text = f"{corpus.texts['src'][0]} Жук ba"
    assert vocabulary.joined(vocabulary.pieces(text)) == text


def test_a_piece_that_only_the_vocabulary_knows_keeps_its_id(corpus, fitted):
    corpus.write("src.vocab", [*SPECIALS, "Ж", "▁"])
    vocabulary = fitted(corpus.listed("src", model=True))
    assert vocabulary.encode(["Ж", "я", ""]) == [[4, 3], [4, 5], []]


def test_pieces_stay_pieces(corpus, fitted):
    vocabulary, lines = fitted(corpus.listed("tgt")), Path(corpus / "tgt.pieces").read_text("utf-8").splitlines()
    assert vocabulary.encode(lines) == fitted(corpus.listed("tgt", model=True)).encode(corpus.texts["tgt"])
    assert [vocabulary.decode(ids) for ids in vocabulary.encode(lines)] == lines


@pytest.mark.parametrize(
    ("content", "reported"),
    [
        ("\ufeff<blank>\r\n<s>\r\n</s>\r\ne\u0301 \r\n\r\n 7\r\n\r\n".encode(), []),
        (gzip.compress("<blank>\n<s>\n</s>\né\n7".encode(), mtime=0), []),
        ("<blank> 0\n<s> 0\n</s> 0\né\t12\n7 3\n".encode(), [("note", 1)]),
        ("<unk>\t0\n<s>\t0\n</s>\t0\né\t-0\n7\t-1.5e-05\n".encode(), [("note", 1)]),
        ("<blank>\n<s>\n</s>\né\n7\né\n7\n".encode(), [("warning", 6)]),
        ("<blank>\n<s>\n</s>\né\n7\n<unk>\n".encode(), []),
    ],
    ids=["windows", "gzip", "counts", "scores", "duplicates", "unk"],
)
def test_files_as_people_save_them(tmp_path, fitted, content, reported):
    (tmp_path / "vocab").write_bytes(content)
    findings = Findings()
    vocabulary = fitted({"type": "vocabulary", "path": str(tmp_path / "vocab")}, findings)
    assert vocabulary.tokens == [*SPECIALS, "é", "7", "<unk>"]
    assert [(finding.severity, finding.line) for finding in findings] == reported


@pytest.mark.parametrize(("content", "line"), [("a\nb\ntwo words\n", 3), ("\n\n", None)])
def test_other_files_are_refused(tmp_path, fitted, content, line):
    (tmp_path / "vocab").write_text(content)
    with pytest.raises(RefusedError) as refused:
        fitted({"type": "vocabulary", "path": str(tmp_path / "vocab")})
    assert [(Path(each.file).name, each.line) for each in refused.value.findings] == [("vocab", line)]


def test_faulty_settings_are_findings(corpus, fitted):
    pytest.importorskip("pyonmttok")
    for keys, said in [
        ({"characters": True, "opennmt": {}}, "each say how to split"),
        ({"sampling": 0.1}, "needs `sentencepiece_model`"),
        ({"sentencepiece_model": corpus / "tgt.model", "sampling": 1}, "none would be left"),
        ({"sentencepiece_model": corpus / "src.vocab"}, "no SentencePiece model"),
        ({"opennmt": {"joiner_anotate": True}}, "did you mean `joiner_annotate`"),
        ({"opennmt": {"joiner_new": True}}, "requires joiner_annotate"),
        ({"opennmt": {"case_feature": True}}, "not supported"),
        ({"opennmt": {"bpe_model_path": corpus / "src.model"}}, "no BPE model"),
        ({"opennmt": {"bpe_model_path": corpus / "src.vocab"}}, "no BPE merge"),
    ]:
        with pytest.raises(RefusedError, match=said):
            fitted(corpus.listed("src", **keys))


def test_the_extra_is_named_with_the_settings(corpus, tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyonmttok", None)
    with pytest.raises(RefusedError, match=r"pip install .pyonmttok"):
        tokenizer(corpus.listed("src", opennmt={"mode": "aggressive"}))


@pytest.mark.parametrize("lines", [[*SPECIALS, "a", "b"], ["<blank>", "a", "b"], None])
def test_start_and_end_tokens_surround_all_but_empty_texts(corpus, fields, lines):
    settings = {"type": "vocabulary", "path": corpus.write("words", lines)} if lines else "space"
    field = fields(corpus.config(settings, "space", start_token=True, end_token=True))["src"]
    state = field.fit(Examples.from_python(["a b"]), {}, Findings())
    examples, vocabulary = Examples.from_python(["a x", ""]), state.vocabulary
    stored = Stored.pack(field.encode(examples, state, Findings()), examples, examples.items)
    assert stored[0].tolist() == [vocabulary.start_id, vocabulary.ids["a"], vocabulary.unknown, vocabulary.end_id]
    assert stored.lengths.tolist() == [4, 0]
    assert stored[0].max() < vocabulary.size
    assert field.pieces(stored, state) == [["<s>", "a", "x", "</s>"], []]


def test_a_model_needs_none_of_its_files(corpus):
    target = {"type": "vocabulary", "path": corpus / "tgt.scores", "sentencepiece_model": corpus / "tgt.model"}
    live = seqwright.train(corpus.config(corpus.listed("src", model=True, sampling=0.1), target), quiet=True)
    for path in corpus.folder.glob("*.*"):
        path.unlink()
    texts = corpus.texts["src"][:3]
    assert seqwright.load(corpus / "run").predict(texts) == live.predict(texts)


def test_a_transcript_refuses_it(corpus):
    config = corpus.config("characters", None) | {"output": {"type": "transcript", "tokenizer": corpus.listed("tgt")}}
    [finding] = seqwright.check(config).findings
    assert finding.code == Code.INVALID_VALUE
    assert "OpenNMT vocabulary" in finding.message
