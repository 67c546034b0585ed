"""Against the values that flashlight's own tests expect, and against runs of flashlight-text 0.0.7."""

import json
from itertools import groupby

import numpy as np
import pytest

from seqwright.decoding import FrameDecoder, FrameSearch, Spellings, best_path, read_ngrams
from seqwright.findings import Findings

SEPARATOR, LAST_CLASS = 0, 28  # the last class is ASG's repeat label, or CTC's blank
SETTINGS = {"threshold": 100, "lm_weight": 2, "word_score": 2, "silence_score": -1, "merge": "history"}
SENTENCE = ["the", "cat", "sat", "on", "the", "mat"]


class Golden:
    def __init__(self, folder):
        self.runs = json.loads((folder / "flashlight_text_0.0.7_results.json").read_text())
        self.scores = np.fromfile(folder / "emission.bin", "<f4").reshape(np.fromfile(folder / "TN.bin", "<i4"))
        self.model = read_ngrams(folder / "lm.arpa", Findings())
        letters = (folder / "letters.lst").read_text().split()
        lines = [line.split() for line in (folder / "words.lst").read_text().splitlines()]
        self.words = list(dict.fromkeys(word for word, *_ in lines))
        ids = {word: index for index, word in enumerate(self.words)}
        word_ids = np.array([ids[word] for word, *_ in lines], np.int32)
        plain = [[letters.index(letter) for letter in spelling] for _, *spelling in lines]

        def decoder(spellings, blank, transitions):
            lengths = np.array([len(spelling) for spelling in spellings], np.int32)
            return FrameDecoder(
                LAST_CLASS + 1,
                blank,
                SEPARATOR,
                transitions=transitions,
                spellings=Spellings(np.concatenate(spellings, dtype=np.int32), lengths, word_ids),
                model=self.model,
                model_ids=self.model.ids(self.words),
            )

        transitions = np.fromfile(folder / "transition.bin", "<f4").reshape(LAST_CLASS + 1, -1)
        self.decoders = {
            ("lexicon", "asg"): decoder([packed(spelling) for spelling in plain], None, transitions),
            ("lexicon", "ctc"): decoder(plain, LAST_CLASS, None),
            # Without a lexicon, flashlight leaves the transitions out of the score that it searches by.
            ("lexicon-free", "asg"): FrameDecoder(LAST_CLASS + 1, None, SEPARATOR),
            ("lexicon-free", "ctc"): FrameDecoder(LAST_CLASS + 1, LAST_CLASS, SEPARATOR),
        }


def packed(spelling):
    return [LAST_CLASS if index % 2 else token for _, run in groupby(spelling) for index, token in enumerate(run)]


@pytest.fixture(scope="module")
def golden(shared):
    return Golden(shared / "formats/golden/decoder")


def test_the_model_scores_a_sentence_as_kenlm_does(golden):
    scores = golden.model.scores(SENTENCE)
    assert scores[:-1] == pytest.approx([-1.05971, -4.19448, -3.33383, -2.76726, -1.16237, -4.64589], abs=1e-5)
    assert sum(scores) == pytest.approx(-19.5123, abs=1e-4)


def test_the_look_ahead_is_that_of_flashlights_trie(golden, shared):
    letters = (shared / "formats/golden/decoder/letters.lst").read_text().split()
    decoder = golden.decoders["lexicon", "asg"]
    lexicon, (look_ahead, _) = decoder._graph.lexicon, decoder._look_ahead("max")
    nodes = []
    for word in SENTENCE:
        node = 0
        for letter in word:
            children = range(lexicon.children[node], lexicon.children[node + 1])
            [node] = (child for child in children if lexicon.tokens[child] == letters.index(letter))
        nodes.append(node)
    assert look_ahead[nodes] == pytest.approx([-1.05971, -2.87742, -2.64553, -3.05081, -1.05971, -3.08968], abs=1e-5)


@pytest.mark.parametrize("index", range(9))
def test_each_run_of_flashlight_text_is_reproduced(golden, index):
    run = golden.runs[index]
    search = FrameSearch(beam=run["beamsize"], smearing=run.get("smearing", "none"), log_add=run["logadd"], **SETTINGS)
    paths = golden.decoders[run["decoder"], run["criterion"]].decode(golden.scores, search, n_best=search.beam)
    assert len(paths) == run["n_hyps"]
    assert [path.score for path in paths[:5]] == pytest.approx(run["scores"], abs=1e-3)
    if "best_words" in run:
        assert [golden.words[word] for word, _ in paths[0].words if word >= 0] == run["best_words"].split()
    else:
        assert paths[0].classes.tolist() == run["best_tokens"][1:-1]


def test_merging_by_context_finds_a_better_path(golden):
    search = FrameSearch(**SETTINGS | {"beam": 2500, "merge": "context"})
    [path] = golden.decoders["lexicon", "asg"].decode(golden.scores, search)
    assert path.score == pytest.approx(-282.275, abs=1e-3)


def test_viterbi_finds_flashlights_path(shared):
    case = json.loads((shared / "formats/golden/criteria/criteria.json").read_text())["asg_viterbi"]
    scores, transitions = (np.array(case[key], np.float32) for key in ("emissions", "transitions"))
    assert best_path(scores, transitions).classes.tolist() == [2, 1, 1, 0]


def test_an4s_model_loads_despite_its_preamble(shared):
    findings = Findings()
    model = read_ngrams(shared / "data/an4/an4.lm", findings)
    assert (model.counts, model.words[model.unknown], list(findings)) == ([107, 1], "<UNK>", [])
    assert model.scores(["YES", "no such word"]) == pytest.approx([-2.0253] * 3)
