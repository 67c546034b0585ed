import math
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from seqwright.data import Examples, Stored
from seqwright.findings import Findings
from seqwright.tokenizers.base import Sampling

DRAWS = 4000


def distance(first, second):
    """The total variation between two distributions, each given by weights."""
    return (
        sum(abs(first[way] / first.total() - second[way] / second.total()) for way in first.keys() | second.keys()) / 2
    )


@pytest.mark.parametrize("best", [None, 3])
def test_a_unigram_way_is_as_likely_as_its_score_says(corpus, fitted, best):
    model, text = corpus.processor("src"), " ".join(corpus.texts["src"][0].split()[:2])[:7]
    ways = model.nbest_encode_as_ids(text, best or 512)
    assert 3 <= len(ways) < 512
    exact = Counter({tuple(way): math.exp(0.3 * sum(map(model.get_score, way))) for way in ways})
    sampled = fitted(corpus / "src.model").sample([text] * DRAWS, Sampling(0.3, best), np.random.default_rng(0))
    assert distance(Counter(map(tuple, sampled)), exact) < 0.06


def test_bpe_drops_each_merge_with_that_chance(corpus, fitted):
    model, vocabulary = corpus.processor("tgt"), fitted(corpus / "tgt.model")
    word = max(" ".join(corpus.texts["tgt"]).split(), key=lambda word: len(word) - len(model.encode(word)))

    def ways(symbols, dropped):
        """Each outcome with its probability. A pair is its two symbols and where it starts."""
        pairs = [(len("".join(symbols[:at])), at, *symbols[at : at + 2]) for at in range(len(symbols) - 1)]
        pairs = [pair for pair in pairs if pair[2] + pair[3] in vocabulary.ids and (pair[0], *pair[2:]) not in dropped]
        if not pairs:
            return Counter({tuple(model.piece_to_id(symbols)): 1})
        start, at, left, right = max(pairs, key=lambda pair: model.get_score(vocabulary.ids[pair[2] + pair[3]]))
        merged = ways([*symbols[:at], left + right, *symbols[at + 2 :]], dropped)
        kept = ways(symbols, {*dropped, (start, left, right)})
        return Counter({way: 0.8 * merged[way] + 0.2 * kept[way] for way in merged.keys() | kept.keys()})

    sampled = vocabulary.sample([word] * DRAWS, Sampling(0.2), np.random.default_rng(0))
    assert distance(Counter(map(tuple, sampled)), ways(list(f"▁{word}"), set())) < 0.05


@pytest.mark.parametrize("way", ["trained", "file", "unigram", "best", "bpe", "opennmt"])
def test_variants_spell_the_text_and_depend_on_the_generator_alone(corpus, fields, way):
    if way == "opennmt":
        pytest.importorskip("pyonmttok")
    side = "tgt" if way == "bpe" else "src"
    settings = {
        "trained": {"size": 50, "sampling": 0.2},
        "file": {"type": "file", "path": corpus / "src.model", "sampling": 0.2},
        "best": corpus.listed(side, model=True, sampling=0.2, sampling_best=8),
        "opennmt": corpus.listed(
            side, opennmt={"mode": "none", "sp_model_path": corpus / "src.model", "sp_nbest_size": -1}
        ),
    }.get(way, corpus.listed(side, model=True, sampling=0.2))
    field = fields(corpus.config(settings, "space", end_token=True))["src"]
    state = field.fit(Examples.from_python(corpus.texts[side]), {}, Findings())
    examples, vocabulary = Examples.from_python([*corpus.texts[side][:30], "", "Жук"]), state.vocabulary
    stored = Stored.pack(field.encode(examples, state, Findings()), examples, examples.items)

    def varied(state, seed):
        return [ids.tolist() for ids in field.vary(stored, state, np.random.default_rng(seed))]

    first = varied(state, 0)
    assert field.varies()
    assert varied(state, 1) != first == varied(state, 0) == varied(pickle.loads(pickle.dumps(state)), 0)
    assert [vocabulary.decode(ids[:-1]) for ids in first[:30]] == corpus.texts[side][:30]
    assert first[30:] == [[], stored[31].tolist()]
    assert [stored[index].tolist()[:-1] for index in range(30)] == vocabulary.encode(corpus.texts[side][:30])


@pytest.mark.parametrize(("side", "best"), [("src", None), ("src", 8), ("tgt", None)])
def test_no_piece_outside_the_vocabulary_is_brought_in(corpus, fitted, side, best):
    texts = corpus.texts[side][:5]
    split = corpus.processor(side).encode(texts, out_type=str)
    corpus.write(f"{side}.vocab", sorted({piece for pieces in split for piece in pieces}))
    vocabulary = fitted(corpus.listed(side, model=True))
    sampled = vocabulary.sample(texts * 20, Sampling(0.3, best), np.random.default_rng(0))
    assert list(map(vocabulary.decode, sampled)) == texts * 20


def test_another_process_draws_the_same(corpus, fitted):
    """SentencePiece's own sampler does not."""
    draw = "sample(['gagegi dagaba'] * 20, Sampling(0.2), numpy.random.default_rng(0))"
    script = (
        "import numpy, sys, pickle; from seqwright.tokenizers.base import Sampling;"
        f"print(pickle.load(sys.stdin.buffer).{draw}, 'torch' in sys.modules)"
    )
    vocabulary = fitted(corpus.listed("src", model=True))
    other = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(vocabulary), capture_output=True)
    own = vocabulary.sample(["gagegi dagaba"] * 20, Sampling(0.2), np.random.default_rng(0))
    assert other.stdout.decode().strip() == f"{own} False"


def test_sampling_leaves_prepared_data_valid(corpus, fields):
    plain, sampled = (fields(corpus.config(keys, "space"))["src"] for keys in ({}, {"sampling": 0.1}))
    assert plain.data_settings() == sampled.data_settings()
    assert not plain.varies()
