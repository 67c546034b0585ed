import unicodedata

import numpy as np
import pytest

from seqwright.findings import Findings, RefusedError
from seqwright.tokenizers import Lexicon
from seqwright.tokenizers.base import Sampling
from seqwright.tokenizers.lexicon import read_lexicon
from tests.toys import write_lines

LETTERS = ["|", "a A", "b", "c", "é"]


def fit(folder, tokens=None, lexicon=None, texts=(), findings=None, **settings):
    files = {
        name: write_lines(folder / name, lines) for name, lines in (("tokens", tokens), ("lexicon", lexicon)) if lines
    }
    return Lexicon(**files, **settings).fit(texts, Findings() if findings is None else findings)


def spelled(vocabulary, text):
    [ids] = vocabulary.encode([text])
    return " ".join(vocabulary.tokens[token] for token in ids), vocabulary.decode(ids)


@pytest.mark.parametrize("lexicon", [None, ["ab a b |", "c c |"], ["ab a b", "c"]])
def test_words_are_parted_once_whether_or_not_the_lexicon_does_it(tmp_path, lexicon):
    assert spelled(fit(tmp_path, LETTERS, lexicon), "ab c ba") == ("a b | c | b a |", "ab c ba")
    assert spelled(fit(tmp_path, LETTERS, lexicon, surround="|"), "ab c") == ("| a b | c |", "ab c")


def test_entries_on_one_line_share_a_class(tmp_path):
    vocabulary = fit(tmp_path, LETTERS)
    assert len(vocabulary.tokens) == 5 and spelled(vocabulary, "Ab") == ("a b |", "ab")


def test_word_pieces_start_with_the_separator(tmp_path):
    lexicon = ["cab _ca b", "cab _ c a b", "a _a"]
    vocabulary = fit(tmp_path, ["_", "_a", "_ca", "a", "b", "c"], lexicon, separator="_", word_pieces=True)
    assert spelled(vocabulary, "a cab bc") == ("_a _ca b _ b c", "a cab bc")

    random = np.random.default_rng(0)
    samples = vocabulary.sample(["cab a"] * 400, Sampling(0.5), random)
    assert {vocabulary.decode(ids) for ids in samples} == {"cab a"}
    assert np.mean([len(ids) == 5 for ids in samples]) == pytest.approx(0.25, abs=0.07)


def test_phones_come_back_as_words(tmp_path):
    vocabulary = fit(tmp_path, lexicon=["two T UW", "too T UW", "eight EY T"], texts=["two eight"])
    assert vocabulary.tokens == ["EY", "T", "UW", "|"]
    assert spelled(vocabulary, "eight too") == ("EY T | T UW |", "eight two")


def test_without_a_separator_each_token_is_a_word(tmp_path):
    vocabulary = fit(tmp_path, ["aa", "sh"], ["aa aa", "sh sh"], separator=None)
    assert spelled(vocabulary, "sh aa aa") == ("sh aa aa", "sh aa aa")


def test_files_as_people_save_them_give_the_same_vocabulary(tmp_path):
    clean = fit(tmp_path, LETTERS, ["bé b é |"])
    for name, text in (("tokens", "|\r\n\r\na\tA \r\nb\r\nc\r\né"), ("lexicon", "\r\nbé\tb é  |\r\n\r\n")):
        (tmp_path / name).write_bytes(unicodedata.normalize("NFD", text).encode("utf-8-sig"))
    assert Lexicon(tokens=tmp_path / "tokens", lexicon=tmp_path / "lexicon").fit([], Findings()) == clean


def test_faults_are_found_at_their_lines(tmp_path):
    with pytest.raises(RefusedError) as refused:
        fit(tmp_path, ["|", "a", "", "a"])
    assert [(finding.line, finding.message) for finding in refused.value.findings] == [
        (4, "the token `a` already stands on line 2")
    ]
    findings = Findings()
    fit(tmp_path, LETTERS, ["a a |", "AB A B |", "C C |"], findings=findings)
    [finding] = findings
    assert (finding.severity, finding.line) == ("error", 2) and "`B`, which is no token (and 1 more" in finding.message
    with pytest.raises(RefusedError, match="nothing would part the words"):
        fit(tmp_path, ["a", "b"])


WORDS = ["ab a b |", "ba b a |", "cab c a b |", "bc b c |", "ca c a |"]


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("\ta b |", "error"),
        (" c a |", "error"),
        ("\t|", "error"),
        ("|", "error"),
        ("a b c |", "warning"),
        ("  abc a b c |", None),
        ("a\tb c |", None),
        ("2 b c |", None),
        ("a a |", None),
    ],
)
def test_a_line_without_its_word_is_reported(tmp_path, line, severity):
    (tmp_path / "lexicon").write_text("\n".join([*WORDS, line]))
    lexicon = read_lexicon(tmp_path / "lexicon", findings := Findings())
    assert [(each.severity, each.line) for each in findings] == [(severity, 6)] * bool(severity)
    assert len(lexicon) == len(WORDS) + (severity != "error")
