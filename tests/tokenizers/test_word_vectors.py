import gzip

import pytest

import seqwright
from seqwright.findings import Code, Findings, RefusedError
from seqwright.tokenizers import Pretrained, Space

VOCABULARY = Space().fit(["the The THE café Paris at none"], Findings())
BODY = "the 1 2\nother 0 0\nThe 3 4e0\ncafe\u0301 5 6\nparis 7 8\nat home 0 0\nat -9 10\nthe 0 0\n"
EXPECTED = {"the": [1, 2], "The": [3, 4], "THE": [1, 2], "café": [5, 6], "Paris": [7, 8], "at": [-9, 10]}


@pytest.fixture
def read(tmp_path):
    def run(content, **keys):
        (tmp_path / "vectors").write_bytes(content if isinstance(content, bytes) else content.encode())
        settings, findings = Pretrained(path=tmp_path / "vectors", **keys), Findings()
        ids, rows = settings.vectors(VOCABULARY, findings)
        assert rows.shape == (len(ids), settings.width())
        return {VOCABULARY.tokens[index]: row for index, row in zip(ids, rows.tolist(), strict=True)}, list(findings)

    return run


@pytest.mark.parametrize(
    ("content", "header"),
    [
        (BODY, None),
        (BODY, True),
        (f"8 2\n{BODY}", None),
        (f"my vectors\n{BODY}", True),
        (f"\ufeff8 2\n{BODY}\n".replace("\n", " \r\n"), None),
        (gzip.compress(BODY.replace(" ", "\t").encode(), mtime=0), False),
    ],
    ids=["glove", "no header after all", "word2vec", "title", "windows", "gzip"],
)
def test_formats(read, content, header):
    vectors, [note] = read(content, header=header)
    assert vectors == EXPECTED
    assert (note.severity, note.message[:13]) == ("note", "6 of 7 tokens")


def test_case_can_matter(read):
    assert list(read(BODY, any_case=False)[0]) == ["the", "The", "café", "at"]


def test_another_language_is_a_warning(read):
    vectors, [finding] = read("der 1 2\n")
    assert (vectors, finding.severity) == ({}, "warning")


def test_faulty_lines_are_located(read):
    vectors, findings = read("the 1 2\nat 1\nparis 1 nan\n")
    assert [(each.code, each.line) for each in findings[:2]] == [(Code.MALFORMED_LINE, 2), (Code.NOT_A_NUMBER, 3)]
    assert "at" not in vectors


@pytest.mark.parametrize(
    ("content", "header", "said"),
    [
        ("", None, "no vectors"),
        (b"1 2\nthe \x00\x00\x80?\x00\x00\x00@", None, "binary"),
        ("1 3\nthe 1 2\n", None, "header says 3"),
        ("1 2\nthe 1 2\n", False, "is a header"),
    ],
)
def test_other_files_are_refused(read, content, header, said):
    with pytest.raises(RefusedError, match=said):
        read(content, header=header)


def test_the_file_sets_the_width_of_an_input(corpus, fields):
    config = corpus.config("space", "space", pretrained=corpus.write("vectors", ["ba 1 2 3"]), embedding=8)
    [finding] = seqwright.check(config).findings
    assert (finding.code, finding.file) == (Code.SIZE_MISMATCH, "config['inputs']['src']['embedding']")
    field = fields(config)["src"]
    assert field.pretrained.embedding(None) == 3
    assert field.data_settings() == fields(corpus.config("space", "space"))["src"].data_settings()
