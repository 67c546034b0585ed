import gzip
import re
from pathlib import Path

import pytest

from seqwright.tokenizers import vocabulary_building

SPECIALS = ["<blank>", "<s>", "</s>"]


@pytest.fixture
def build(cli, corpus, monkeypatch):
    """Gives the exit status, the lines of the vocabulary and the messages."""
    monkeypatch.chdir(corpus.folder)
    Path("one").write_bytes("\ufeffc a b.\r\n\r\nb.  a\r\n".encode())
    Path("two").write_bytes(gzip.compress("e\u0301 a </s>".encode()))

    def run(*arguments):
        status, _, said = cli("onmt-build-vocab", "--save_vocab", "made", *arguments)
        path = Path("made.vocab" if "--sentencepiece" in arguments else "made")
        return status, path.read_text("utf-8").splitlines() if path.exists() else None, said

    return run


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ([], [*SPECIALS, "a", "b.", "c", "é"]),
        (["--size", "4"], [*SPECIALS, "a"]),
        (["--min_frequency=2", "--without_sequence_tokens"], ["<blank>", "a", "b."]),
        (["--size", "5", "--size_multiple", "4"], [*SPECIALS, "a", "b.", "averyunlikelytoken0", "averyunlikelytoken1"]),
        (["--size", "5", "--tokenizer_config", '{"type": "CharacterTokenizer"}'], [*SPECIALS, "▁", "a"]),
    ],
)
def test_tokens_come_by_count_and_then_by_first_appearance(build, flags, lines):
    assert build("one", *flags, "two")[:2] == (0, lines)


def test_sentencepieces_own_list_is_converted(build, corpus):
    status, lines, _ = build("--from_vocab", "src.scores", "--from_format", "sentencepiece")
    assert (status, lines) == (0, Path("src.vocab").read_text("utf-8").splitlines())


@pytest.mark.parametrize("multiple", [1, 8])
def test_sentencepiece_names_the_size_that_fits_and_the_step_still_to_take(build, corpus, fitted, multiple):
    flags = ["--size_multiple", multiple, "--sentencepiece", "num_threads=1"]
    status, lines, said = build("src.txt", "--size", 5000, *flags)
    assert (status, lines) == (1, None)
    size = int(re.search(r"--size (\d+)", said)[1])
    assert build("src.txt", "--size", size + 1, *flags)[0] == 1
    status, lines, said = build("src.txt", "--size", size, *flags)
    assert (status, lines[:3], (len(lines) + 1) % multiple) == (0, SPECIALS, 0)
    assert size <= len(lines) < size + multiple
    assert "source_tokenization" in said
    vocabulary = fitted({"type": "vocabulary", "path": "made.vocab", "sentencepiece_model": "made.model"})
    assert list(map(vocabulary.decode, vocabulary.encode(corpus.texts["src"]))) == corpus.texts["src"]


def test_sentencepiece_after_another_tokenizer(build, corpus):
    pytest.importorskip("pyonmttok")
    corpus.write("first.yml", ["mode: aggressive", "joiner_annotate: true"])
    status, lines, _ = build("src.txt", "--size", 40, "--tokenizer_config", "first.yml", "--sentencepiece")
    assert (status, len(lines) <= 40) == (0, True)
    assert "￭." in lines


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "name the files"),
        (["one", "--sise", "3"], 2, "--sise"),
        (["one", "--size", "many"], 2, "--size"),
        (["one", "--size_multiple", "0"], 2, "--size_multiple"),
        (["--sentencepiece", "one"], 2, "put files before it"),
        (["one", "--save_vocab", "one"], 2, "overwrite"),
        (["absent"], 1, "does not exist"),
        (["one", "--min_frequency", "9"], 1, "no token occurs"),
        (["one", "--tokenizer_config", '{"type": "Mine"}'], 1, "Mine"),
        (["src.txt", "--sentencepiece", "modeltype=bpe"], 1, "modeltype"),
        (["src.txt", "--size", "5", "--sentencepiece"], 1, "needs at least 13"),
    ],
)
def test_faults_write_nothing(build, arguments, status, said):
    result = build(*arguments)
    assert result[:2] == (status, None)
    assert said in result[2]


def test_a_bad_byte_is_located_in_any_block(build, monkeypatch):
    monkeypatch.setattr(vocabulary_building, "_BLOCK", 8)
    Path("bad").write_bytes(b"a b c\n" * 9 + b"\xe9\n")
    assert "bad:10" in build("bad")[2]
