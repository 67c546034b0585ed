from collections import Counter
from itertools import product

import numpy as np
import pytest
from safetensors.numpy import load, save

from seqwright.decoding import estimate_ngrams, ngrams_from_arrays, read_ngrams
from seqwright.findings import Code, Findings, RefusedError
from tests.decoding.plain_ngrams import arpa_text, random_ngrams, sentence_scores


def read(ngrams, path):
    path.write_text(arpa_text(ngrams), encoding="utf-8")
    return read_ngrams(path, Findings())


def zipf_sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [[f"w{index}" for index in rng.zipf(1.4, rng.integers(0, 9)) % 300] for _ in range(count)]


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_a_pruned_model_scores_by_the_rule_of_backing_off(order, tmp_path):
    ngrams = random_ngrams(np.random.default_rng(order), "ab", order)
    model = read(ngrams, tmp_path / "model.arpa")
    assert model.order == order
    for words in product("abz", repeat=5):
        assert model.scores(words) == pytest.approx(sentence_scores(ngrams, words), abs=1e-5)


def test_the_ceiling_bounds_every_score(tmp_path):
    model = read(random_ngrams(np.random.default_rng(0), "abc", 4), tmp_path / "model.arpa")
    contexts, words = np.indices((1 + sum(model.counts), len(model.words))).reshape(2, -1)
    assert 0 < model.look_up(contexts, words)[0].max() <= model.ceiling + 1e-6


def test_a_20_gram_counts_though_all_its_prefixes_are_missing(tmp_path):
    ngrams = {(word,): (-1, -0.5) for word in ["<s>", "</s>", "<unk>", "a"]} | {("<s>", *"a" * 19): (-0.25, 0)}
    assert read(ngrams, tmp_path / "model.arpa").scores("a" * 20) == [-1.5] * 18 + [-0.25, -1.5, -1.5]


@pytest.mark.parametrize(("given", "score"), [("<unk>", -3), ("<UNK>", -3), ("other", -100)])
def test_words_that_the_model_lacks_score_as_its_unknown_word(given, score, tmp_path):
    model = read({("<s>",): (-99, 0), ("</s>",): (-1, 0), (given,): (-3, 0)}, tmp_path / "model.arpa")
    assert model.words[model.unknown].lower() == "<unk>" and model.scores(["new"]) == [score, -1]


def test_a_model_travels_as_arrays_that_are_not_copied():
    model = estimate_ngrams([["grüß", " ", "\n"], ["grüß"]], 3)
    arrays = load(save(model.arrays()))
    loaded = ngrams_from_arrays(arrays)
    assert (loaded.words, loaded.scores(["grüß", " "])) == (model.words, model.scores(["grüß", " "]))
    assert all(np.shares_memory(array, arrays[name]) for name, array in loaded.arrays().items())


def test_the_arrays_keep_their_meaning():
    """They are part of the model file's format. The bigrams are `<s> a` and `a </s>`."""
    arrays = {
        "vocabulary": np.frombuffer(b"<s>\0</s>\0a\0<unk>", np.uint8),
        "marks": np.int32([0, 1, 3]),
        "counts": np.int64([4, 2]),
        "ceiling": np.float32([-0.25]),
        "last_words": np.int32([0, 0, 1, 2, 3, 2, 1]),
        "probabilities": np.float32([0, -99, -1, -2, -3, -0.25, -0.5]),
        "suffixes": np.int32([0, 0, 0, 0, 0, 3, 2]),
        "backoffs": np.float32([0, -4, 0, -8, 0]),
        "children": np.int32([1, 5, 6, 6, 7, 7]),
    }
    model = ngrams_from_arrays(arrays)
    assert (model.scores("aa"), model.scores("b")) == ([-0.25, -10, -0.5], [-7, -1])
    for name, faulty in [("suffixes", arrays["suffixes"][1:]), ("counts", np.int32([4, 2]))]:
        with pytest.raises(ValueError, match=name):
            ngrams_from_arrays(arrays | {name: faulty})


@pytest.mark.parametrize(("sentences", "order"), [(300, 1), (300, 4), (1, 12)])
def test_a_written_model_reads_back_exactly(sentences, order, tmp_path):
    model = estimate_ngrams(zipf_sentences(sentences), order, ["naïve"])
    model.write_arpa(tmp_path / "model.arpa")
    np.testing.assert_equal(read_ngrams(tmp_path / "model.arpa", Findings()).arrays(), model.arrays())


def test_a_word_with_a_space_is_not_written(tmp_path):
    with pytest.raises(RefusedError) as refused:
        estimate_ngrams([["a", " "]], 2).write_arpa(tmp_path / "model.arpa")
    assert [finding.code for finding in refused.value.findings] == [Code.INVALID_VALUE]


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("sentences", [[], [[]], [["a"]] * 5, [["<s>", "<UNK>", "</s>"]], zipf_sentences(400)], ids=len)
def test_every_context_has_a_distribution(sentences, order):
    model = estimate_ngrams(sentences, order, ["unseen", "a"])
    contexts, words = np.indices((1 + sum(model.counts), len(model.words)))
    probabilities = 10 ** model.look_up(contexts.ravel(), words.ravel())[0].reshape(words.shape)
    assert np.allclose(probabilities.sum(1), 1, atol=1e-5)
    assert probabilities[:, [model.words.index("unseen"), model.unknown]].min() > 1e-12


def test_the_estimate_is_modified_kneser_ney():
    sentences, order = zipf_sentences(1000), 3
    marked = [("<s>", *words, "</s>") for words in sentences]
    seen = Counter(words[at : at + n] for words in marked for n in (1, 2, 3) for at in range(len(words) - n + 1))
    counts = Counter(ngram[1:] for ngram in seen if len(ngram) > 1)
    counts.update({ngram: n for ngram, n in seen.items() if len(ngram) == order or (ngram[1:] and ngram[0] == "<s>")})
    frequency = Counter((len(ngram), count) for ngram, count in counts.items())
    model = estimate_ngrams(sentences, order)

    def discount(length, count):
        ratio, k = frequency[length, 1] / (frequency[length, 1] + 2 * frequency[length, 2]), min(count, 3)
        return k and k - (k + 1) * ratio * frequency[length, k + 1] / frequency[length, k]

    def probability(ngram):
        if not ngram:
            return 1 / (len(model.words) - 1)
        rivals = [count for other, count in counts.items() if other[:-1] == ngram[:-1]]
        freed, lower = sum(discount(len(ngram), count) for count in rivals), probability(ngram[1:])
        return (counts[ngram] - discount(len(ngram), counts[ngram]) + freed * lower) / sum(rivals) if rivals else lower

    for words in zipf_sentences(8, seed=1):
        text = ("<s>", *words, "</s>")
        expected = [probability(text[max(0, stop - order) : stop]) for stop in range(2, len(text) + 1)]
        assert model.scores(words) == pytest.approx(np.log10(expected), abs=1e-5)
