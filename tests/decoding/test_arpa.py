import bz2
import gzip
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from seqwright.decoding import read_ngrams
from seqwright.decoding.ngrams import arpa
from seqwright.findings import Code, Findings

TEXT = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-3\t<unk>
-2\tcafé\t-0.25
-1.5\t7

\\2-grams:
-0.5\t<s> café
-0.75\tcafé 7
-0.125\t7 </s>

\\end\\
"""
PACKED = gzip.compress(TEXT.encode())


@pytest.fixture(params=[arpa.BLOCK_BYTES, 20], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(arpa, "BLOCK_BYTES", request.param)


@pytest.fixture
def path(here, monkeypatch):
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(here / "cache"))
    return here / "model.lm"


def read(path, content=None):
    """The model, or `None` if it is refused, and the findings."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    findings, model = Findings(), None
    with findings.scope():
        model = read_ngrams(path, findings)
    return model, list(findings)


FORMS = {
    "gzip": PACKED,
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "spaces": TEXT.replace("\t", "  ").replace("=", " = "),
    "padded lines": TEXT.replace("\n", " \t\n "),
    "no blank lines": TEXT.replace("\n\n", "\n").rstrip(),
    "decomposed": unicodedata.normalize("NFD", TEXT),
    "text around": f"It begins at \\data\\\nngram 1=nr\n\\1-grams:\np w\n{TEXT}made by hand\n",
    "other numerals": TEXT.replace("-99", "-inf").replace("-0.125", "-1.25E-1").replace("</s>\n", "</s>\t+0.\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_model(form, path, any_blocks):
    model, findings = read(path, FORMS[form])
    assert findings == [] and model.scores(["café", "7"]) == [-0.5, -0.75, -0.125]
    np.testing.assert_equal(model.arrays(), read(path.with_name("plain"), TEXT)[0].arrays())


FAULTS = {
    "empty": ("", None, "not an ARPA file"),
    "a corpus": ("some words\n", None, "not an ARPA file"),
    "cut in a line": (TEXT[: TEXT.index("é 7")], 14, "ends here"),
    "cut between lines": (TEXT[: TEXT.index("\\2")], 10, "ends here"),
    "cut in a heading": (TEXT[: TEXT.index("-grams")], 5, "expected `\\1-grams:`"),
    "no counts": (TEXT.replace("ngram 1=5\nngram 2=3\n", ""), 3, "no counts"),
    "a bad count": (TEXT.replace("2=3", "2=three"), 3, "expected `ngram 2=COUNT`"),
    "too few": (TEXT.replace("2=3", "2=4"), 3, "announces 4 2-grams, but the file has 3"),
    "too many": (TEXT.replace("1=5", "1=1"), 2, "announces 1 1-gram, but the file has 5"),
    "a lost unigram": (TEXT.replace("-1.5\t7\n", ""), 2, "the file has 4"),
    "a lost section": (TEXT.replace("2=3\n", "2=3\nngram 3=1"), 17, "expected `\\3-grams:`"),
    "a bad probability": (TEXT.replace("-0.75", "-0,75"), 14, "not `-0,75`"),
    "a bad weight": (TEXT.replace("-0.25", "nan"), 9, "not `nan`"),
    "not a logarithm": (TEXT.replace("\n-0.", "\n0."), 13, "0.5 is above 0 (and 2 more like it)"),
    "a word too few": (TEXT.replace("café 7", "café"), 14, "has 2 fields"),
    "a word too many": (TEXT.replace("<s> café", "<s> café café"), 13, "not `café`"),
    "a broken unigram": (TEXT.replace("-1.5\t7", "-1.57"), 10, "has 1 field"),
    "an unlisted word": (TEXT.replace("café 7", "café 8"), 14, "`8` is not among the 1-grams"),
    "no start": (TEXT.replace("-99\t<s>", "-99\tthe"), 12, "without `<s>`"),
}
FILE_FAULTS = {
    "Latin-1": (TEXT.encode("latin-1"), Code.NOT_UTF8, 9, "0xe9"),
    "UTF-16": (TEXT.encode("utf-16"), Code.NOT_UTF8, 1, "0xff"),
    "cut gzip": (PACKED[:-30], Code.UNREADABLE_FILE, None, "cannot be read"),
    "damaged gzip": (PACKED[:-8] + bytes(8), Code.UNREADABLE_FILE, None, "CRC"),
    "bzip2": (bz2.compress(TEXT.encode()), Code.NOT_SUPPORTED, None, "bzip2"),
    "ConvLM": (b"\x01\0\0\x80\x0e\0\0\0fl::Sequential", Code.NOT_SUPPORTED, None, "ConvLM"),
    "too large": (TEXT.replace("2=3", "2=3000000000"), Code.NOT_SUPPORTED, 3, "more than"),
    "missing": (None, Code.MISSING_FILE, None, "does not exist"),
} | {name: (text, Code.MALFORMED_LINE, line, words) for name, (text, line, words) in FAULTS.items()}


@pytest.mark.parametrize("fault", FILE_FAULTS)
def test_a_fault_gives_one_finding_at_its_line(fault, path, any_blocks):
    content, code, line, words = FILE_FAULTS[fault]
    model, [finding] = read(path, content)
    assert (model, finding.severity, finding.code, finding.file, finding.line) == (None, "error", code, path.name, line)
    assert words in finding.message and finding.help


def test_independent_faults_are_reported_together(path):
    _, findings = read(path, TEXT.replace("-3", "x").replace("café 7", "café 8").replace("2=3", "2=9"))
    assert [finding.line for finding in findings] == [8, 14, 3]


def test_of_a_repeated_ngram_the_likelier_counts(path):
    model, [finding] = read(path, TEXT.replace("-0.125\t7 </s>", "-0.25\t<s> cafe\u0301"))
    assert (finding.severity, finding.line, model.scores(["café"])[0]) == ("warning", 15, -0.25)
    assert "line 13" in finding.message


def test_a_model_is_parsed_once_and_keeps_its_findings(path, monkeypatch):
    model, [finding] = read(path, TEXT.replace("7 </s>", "café 7"))
    monkeypatch.delattr(arpa, "parse_arpa")
    monkeypatch.chdir(path.parent.parent)
    cached, [kept] = read(path)
    np.testing.assert_equal(cached.arrays(), model.arrays())
    assert (kept.message, kept.line, Path(kept.file).absolute()) == (finding.message, finding.line, path)


def test_a_changed_file_is_read_again_and_the_old_model_stays_usable(path):
    old, _ = read(path, TEXT)
    new, _ = read(path, TEXT.replace("-0.5\t<s>", "-0.25\t<s>"))
    assert [model.scores(["café"])[0] for model in (old, new)] == [-0.5, -0.25]
    assert len(list(path.parent.glob("cache/ngrams/*"))) == 1


@pytest.mark.parametrize("length", [0, 500])
def test_a_damaged_cache_is_made_again(length, path):
    read(path, TEXT)
    [entry] = path.parent.glob("cache/ngrams/*/*.arrow")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:length])
    assert read(path)[0].scores(["café"])[0] == -0.5 and entry.read_bytes() == whole
