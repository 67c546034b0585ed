"""A search with hot words finds the path that is best once each finished one is counted."""

from itertools import groupby, product

import numpy as np
import pytest

from seqwright.decoding import FrameDecoder, FrameSearch
from seqwright.decoding.hot_words import hot_word_automaton

BLANK, SCORE = 3, 1.5


def tokens_of(path):
    return [label for label, _ in groupby(path) if label != BLANK]


def bonus(tokens, spellings, separator):
    if separator is not None:
        words = [list(run) for is_gap, run in groupby(tokens, lambda token: token == separator) if not is_gap]
        return SCORE * sum(len(word) for word in words if word in spellings)
    return SCORE * sum(len(own) for own in spellings for at in range(len(tokens)) if tokens[at : at + len(own)] == own)


@pytest.mark.parametrize("merge", ["context", "history"])
@pytest.mark.parametrize(("separator", "spellings"), [(2, [[0, 1], [1], [0, 1, 0]]), (None, [[0, 1, 2], [2, 2]])])
def test_the_best_of_all_paths_is_found(separator, spellings, merge):
    decoder = FrameDecoder(4, BLANK, separator, hot_words=hot_word_automaton(spellings, 4, separator, SCORE))
    paths, changed = np.array(list(product(range(4), repeat=6))), 0
    bonuses = np.array([bonus(tokens_of(path), spellings, separator) for path in paths.tolist()])
    for seed in range(20):
        scores = np.random.default_rng(seed).normal(0, 1.5, (6, 4)).astype(np.float32)
        plain = scores[np.arange(6), paths].sum(1)
        [found] = decoder.decode(scores, FrameSearch(beam=10**4, threshold=1e6, merge=merge))
        assert found.score == pytest.approx((plain + bonuses).max(), abs=1e-4)
        changed += (plain + bonuses).argmax() != plain.argmax()
    assert changed > 5
