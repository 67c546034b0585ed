"""KenLM's binary files score as its `query` does, and search as the ARPA file that they were built from."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright.decoding import FrameDecoder, FrameSearch, ngrams_from_arrays, read_ngrams
from seqwright.decoding.ngrams import kenlm
from seqwright.findings import Findings, RefusedError
from tests.decoding.kenlm.make import BUILDS, FOLDER, VOCABULARY
from tests.fuzz.mutation import fuzz, require_presentable, written

SENTENCES = [line.split() for line in (FOLDER / "sentences.txt").read_text(encoding="utf-8").splitlines()]


def read(name):
    return read_ngrams(FOLDER / name, Findings())


@pytest.mark.parametrize("name", BUILDS)
def test_a_thousand_sentences_score_as_with_query(name, monkeypatch):
    monkeypatch.setattr(kenlm, "_CHUNK", 24)
    model = ngrams_from_arrays(read(f"{name}.bin").arrays())
    model.validate()
    scores = [model.scores(words) for words in SENTENCES]
    np.testing.assert_allclose(list(map(sum, scores)), np.load(FOLDER / "totals.npz")[name], rtol=0, atol=1e-4)
    assert max(map(max, scores)) <= model.ceiling and {*model.words} == {*VOCABULARY, "<s>", "</s>", "<unk>"}


@pytest.mark.parametrize("name", ["probing", "trie-compressed"])
def test_threads_that_share_a_file_search_as_with_its_arpa_file(name):
    classes = len(VOCABULARY) + 1
    frames = np.random.default_rng(0).normal(0, 2, (12, 10, classes)).astype(np.float32)

    def search(model):
        ids = model.ids([*VOCABULARY, "<unk>"])
        decoder = FrameDecoder(classes, classes - 1, None, model=model, model_ids=ids, unit="token")
        with ThreadPoolExecutor(3) as threads:
            found = threads.map(lambda scores: decoder.decode(scores, FrameSearch(beam=3000), 2), frames)
        return [(path.classes.tolist(), pytest.approx(path.score, abs=1e-4)) for paths in found for path in paths]

    assert [(classes, score.expected) for classes, score in search(read(f"{name}.bin"))] == search(read("4.arpa"))


def test_a_model_file_holds_the_binary_and_every_door_searches_with_it(toy, trained, here, cli):
    def answers(model):
        return [(each.value, round(each.score, 3)) for each in model.predict(recordings)]

    def with_model(path):
        overrides = [f"output.language_model={path}", "output.search.hot_words=[two]"]
        return seqwright.load(trained("audio", "transcript"), overrides=overrides)

    recordings = toy.examples["test"]["audio"][:4]
    (here / "lm.gz").write_bytes(gzip.compress((FOLDER / "trie.bin").read_bytes()))
    with_model("lm.gz").save("model.safetensors")
    (here / "lm.gz").unlink()
    model = seqwright.load("model.safetensors")
    assert answers(model) == answers(with_model(FOLDER / "4.arpa"))
    stream = model.stream()
    stream.feed(soundfile.read(recordings[0], dtype="float32")[0])
    assert stream.finish().value == answers(model)[0][0]
    assert cli("inspect", "model.safetensors")[0] == 0


def changed(name, start, new):
    content = bytearray((FOLDER / f"{name}.bin").read_bytes())
    content[start : start + len(new)] = new
    return bytes(content)


FAULTS = {
    "without words": ((FOLDER / "no-words.bin").read_bytes(), "not-supported", "`-v`"),
    "unfinished": (changed("trie", 34, b"incomplete\n"), "unreadable-file", "did not finish"),
    "older": (changed("trie", 49, b"4"), "not-supported", "format version"),
    "big-endian": (changed("trie", 60, b"\x3f\x80\0\0"), "not-supported", "big-endian"),
    "a later structure": (changed("trie", 96, b"\6"), "not-supported", "unknown kind"),
    "a false count": (changed("probing", 116, b"\xff" * 8), "unreadable-file", "more n-grams"),
    "a hole in a table": (changed("probing", 8000, bytes(2048)), "unreadable-file", "hash table"),
    "a hole in a trie": (changed("trie", 2000, bytes(512)), "unreadable-file", "out of order"),
    "no numbers": (changed("probing", 520, b"\xff" * 16), "unreadable-file", "no log10 probabilities"),
    "Latin-1": ((FOLDER / "trie.bin").read_bytes().replace("é".encode(), b"\xe9e"), "unreadable-file", "not UTF-8"),
}


def refused(content):
    with pytest.raises(RefusedError) as error:
        read_ngrams(written("lm.bin", content), Findings())
    [finding] = error.value.findings
    assert finding.file == "lm.bin" and finding.help
    return finding


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, here):
    content, code, words = FAULTS[fault]
    finding = refused(content)
    assert finding.code == code and words in finding.message


@pytest.mark.parametrize("name", ["probing", "trie-both"])
def test_a_file_that_is_cut_anywhere_is_refused(name, here):
    content = (FOLDER / f"{name}.bin").read_bytes()
    for length in [*range(8, len(content), 97), *range(len(content) - 30, len(content))]:
        assert refused(content[:length]).code == "unreadable-file"


def test_a_damaged_file_gives_finite_scores_or_a_finding(here):
    def trial(random):
        name = random.choice(list(BUILDS))
        start = random.choice([random.randrange(88, 150), random.randrange((FOLDER / f"{name}.bin").stat().st_size)])
        new = random.choice([random.randbytes(1), random.randbytes(8), bytes(40), b"\xff" * 40])
        try:
            model = read_ngrams(written("lm.bin", changed(name, start, new)), Findings())
        except RefusedError as error:
            require_presentable(error.findings)
            raise
        contexts, words = np.full(500, model.first_context), np.random.default_rng(0).integers(99, size=(6, 500))
        for each in words:
            scores, contexts = model.look_up(contexts, each % len(model.words))
            assert np.isfinite(scores).all() and 0 <= contexts.min() <= contexts.max() < len(model.ngrams.links)

    fuzz(trial, 600)
