import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise, product

import numpy as np
import pytest
from pydantic import ValidationError

from seqwright.decoding import FrameDecoder, FrameSearch, best_path, estimate_ngrams, frame_search
from tests.decoding.problems import KINDS, Problem, TieError, enumerated, flat, labels_of, plain_search

UNPRUNED = {"beam": 10**6, "threshold": 1e6}
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(map(str, kind)))


def peaked(path, classes):
    return np.where(np.eye(classes)[path], 0, -10).astype(np.float32)


def summary(paths):
    return [(path.score, path.classes.tolist(), path.words) for path in paths]


@every_kind
@pytest.mark.parametrize("unknown", [False, True])
def test_an_unpruned_search_finds_what_enumerating_all_paths_does(kind, unknown, tmp_path):
    problem = Problem(kind, unknown, tmp_path, frames=5 - unknown, tokens=3, words=4)
    # After an unknown word, a closed lexicon follows flashlight's own rules, which the next test spells out.
    search = problem.search(**UNPRUNED, **{} if unknown and not problem.closed else {"unknown_score": None})
    ways = enumerated(problem, search)

    def decode(n_best, **settings):
        return problem.decoder.decode(problem.scores, search.model_copy(update=settings), n_best)

    best = sorted((max(score for score, *_ in each) for each in ways.values()), reverse=True)
    sums = sorted((np.logaddexp.reduce([score for score, *_ in each]) for each in ways.values()), reverse=True)
    assert [path.score for path in decode(10**6, merge="history")] == pytest.approx(best, abs=1e-4)
    assert [path.score for path in decode(10**6, merge="history", log_add=True)] == pytest.approx(sums, abs=1e-4)
    [path] = decode(1, merge="context")
    winners = [way[1:] for each in ways.values() for way in each if way[0] > best[0] - 1e-4]
    assert path.score == pytest.approx(best[0], abs=1e-4) and (path.classes.tolist(), path.words) in winners
    if problem.unit is None:  # then all paths share one context
        assert decode(1, merge="context", log_add=True)[0].score == pytest.approx(np.logaddexp.reduce(sums), abs=1e-4)


@every_kind
def test_pruning_early_keeps_the_beam_that_pruning_late_would(kind, tmp_path):
    compared = 0
    for seed, (log_add, token_beam, _) in enumerate(product([False, True], [None, 3], range(2))):
        problem = Problem(kind, seed, tmp_path, frames=12, tokens=6, words=3 if kind[2] != "word" else 12)
        settings = {"beam": int(problem.rng.integers(1, 12)), "threshold": problem.rng.uniform(2, 12)}
        search = problem.search(merge="history", log_add=log_add, token_beam=token_beam, **settings)
        paths = problem.decoder.decode(problem.scores, search, search.beam)
        with suppress(TieError):
            assert [path.score for path in paths] == pytest.approx(plain_search(problem, search), abs=1e-4)
            compared += 1
    assert compared >= 2


@pytest.mark.parametrize("log_add", [False, True])
def test_running_out_of_room_changes_nothing(log_add, tmp_path, monkeypatch):
    problem = Problem(("ctc", "open", "word"), 0, tmp_path, frames=200, tokens=6, words=12)
    search = problem.search(beam=30, log_add=log_add, merge="history")
    roomy = problem.decoder.decode(problem.scores, search, 5)
    for name in ("_FIRST_POOL", "_FIRST_TRAIL", "_SCORES_AT_ONCE"):
        monkeypatch.setattr(frame_search, name, 50 if name == "_SCORES_AT_ONCE" else 2)
    assert summary(problem.decoder.decode(problem.scores, search, 5)) == summary(roomy)


def test_a_long_search_over_many_classes_holds_little_memory():
    scores = np.random.default_rng(0).standard_normal((600, 10_000), np.float32)
    decoder, search = FrameDecoder(10_000, 0, None), FrameSearch(beam=2000)
    decoder.decode(scores[:100], search)  # compiles
    tracemalloc.start()
    [path] = decoder.decode(scores, search)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(path.classes, scores.argmax(1)) and peak < 12e6  # the scores take 24 MB, and all steps 14


def test_threads_can_share_a_decoder(tmp_path):
    problem = Problem(("asg", "closed", "word"), 0, tmp_path, frames=300, tokens=6, words=12)
    searches = [problem.search() for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda search: summary(problem.decoder.decode(problem.scores, search)), searches))
    assert together == [summary(problem.decoder.decode(problem.scores, search)) for search in searches]


def test_a_word_of_one_token_lasts_until_a_blank_parts_it_from_its_repeat():
    decoder = FrameDecoder(3, 2, None, spellings=flat([(0, [0]), (1, [1])]))
    [path] = decoder.decode(peaked([0, 0, 0, 2, 0, 1, 1], 3), FrameSearch(word_score=1))
    assert (path.score, path.words) == (3, [(0, 0), (0, 4), (1, 5)])


def test_a_word_may_begin_with_the_separator_on_the_first_frame():
    decoder = FrameDecoder(3, 2, 0, spellings=flat([(7, [0, 1])]))
    assert summary(decoder.decode(peaked([0, 1], 3), FrameSearch())) == [(0, [0, 1], [(7, 1)])]


def test_the_model_chooses_among_any_number_of_homophones():
    words = [f"w{index}" for index in range(20)]
    model = estimate_ngrams([["w19"]], 2, words)
    spellings = flat([(index, [0]) for index in range(20)])
    decoder = FrameDecoder(2, 1, None, spellings=spellings, model=model, model_ids=model.ids(words))
    assert decoder.decode(peaked([0], 2), FrameSearch())[0].words == [(19, 0)]


def test_an_unfinished_word_is_reported_as_unknown():
    decoder = FrameDecoder(4, 3, 0, spellings=flat([(0, [1, 0]), (1, [2, 1, 2, 0])]))
    assert decoder.decode(peaked([1, 0, 2, 1], 4), FrameSearch(threshold=5))[0].words == [(0, 1), (-1, 3)]


@pytest.mark.parametrize("spellings", [None, flat([(0, [0]), (1, [1])])], ids=["free", "lexicon"])
def test_merging_by_context_still_gives_rivals_that_differ_early(spellings):
    scores = peaked([0, 2, 1, 2, 0], 3)
    scores[0, 1] = -1
    paths = FrameDecoder(3, 2, None, spellings=spellings).decode(scores, FrameSearch(), n_best=2)
    assert [(path.score, labels_of(path.classes, 2)) for path in paths] == [(0, [0, 1, 0]), (-1, [1, 1, 0])]


@every_kind
def test_there_is_a_path_through_any_scores(kind, tmp_path):
    problem = Problem(kind, 0, tmp_path, frames=6, tokens=4, words=2)
    odd = problem.rng.choice([np.nan, np.inf, -np.inf, 0], problem.scores.shape)
    for scores, log_add in product([odd, odd[:0], np.full_like(odd, -np.inf), np.zeros_like(odd)], [False, True]):
        [path] = problem.decoder.decode(scores, problem.search(beam=2, token_beam=1, threshold=0, log_add=log_add))
        assert np.isfinite(path.score) and path.classes.shape == (len(scores),)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"blank": 3}, "two of the 3 classes"),
        ({"separator": 2}, "two of the 3 classes"),
        ({"transitions": np.zeros((3, 3))}, "for ASG"),
        ({"blank": None, "transitions": np.zeros((2, 2))}, "shape"),
        ({"spellings": flat([(0, [3])])}, "made of the 3 classes"),
        ({"spellings": flat([(0, [2])])}, "without the blank"),
        ({"spellings": flat([(-1, [0])])}, "not negative"),
        ({"model_ids": [0, 1, 2]}, "needs spellings"),
        ({"model_ids": [0, 1], "unit": "token"}, "each of 3"),
        ({"model_ids": [0, 1, 9], "unit": "token"}, "model's ids"),
    ],
)
def test_arguments_that_would_lead_a_kernel_astray_are_refused(arguments, message):
    if "model_ids" in arguments:
        arguments = arguments | {"model": estimate_ngrams([["a"]], 1), "model_ids": np.int32(arguments["model_ids"])}
    with pytest.raises(ValueError, match=message):
        FrameDecoder(**{"classes": 3, "blank": 2, "separator": None} | arguments)


def test_scores_of_another_width_are_refused():
    with pytest.raises(ValueError, match="3 classes"):
        FrameDecoder(3, 2, None).decode(np.zeros((5, 2), np.float32), FrameSearch())


@pytest.mark.parametrize("settings", [{"beam": 0}, {"threshold": -1}, {"lm_weight": True}, {"word_score": np.inf}])
def test_meaningless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        FrameSearch(**settings)


@pytest.mark.parametrize("frames", [0, 1, 5])
@pytest.mark.parametrize("weight", [0, 1])
def test_the_best_path_is_the_best_of_all(frames, weight):
    rng = np.random.default_rng(frames)
    scores, transitions = rng.standard_normal((frames, 3), np.float32), weight * rng.standard_normal((3, 3), np.float32)
    score, classes = max(
        (scores[range(frames), path].sum() + sum(transitions[new, old] for old, new in pairwise(path)), list(path))
        for path in product(range(3), repeat=frames)
    )
    assert summary([best_path(scores, transitions if weight else None)]) == [(pytest.approx(score), classes, None)]
