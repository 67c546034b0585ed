"""Small random decoding problems of every kind, and two plain ways to solve them."""

import functools
from collections import defaultdict
from itertools import groupby, pairwise, product

import numpy as np

from seqwright.decoding import FrameDecoder, FrameSearch, Spellings, read_ngrams
from seqwright.findings import Findings
from tests.decoding.plain_ngrams import arpa_text, random_ngrams, sentence_scores

# Spellings that all end in the separator, that need not, and that know of none; then no lexicon, with one and without.
LEXICONS = ["closed", "open", "unseparated", "free", "free-unseparated"]
KINDS = [
    (criterion, lexicon, unit)
    for criterion, lexicon, unit in product(["ctc", "asg"], LEXICONS, [None, "word", "token"])
    if not (unit == "word" and lexicon.startswith("free"))
]


class Problem:
    def __init__(self, kind, seed, folder, frames, tokens, words):
        criterion, lexicon, self.unit = kind
        self.rng = rng = np.random.default_rng([seed, KINDS.index(kind)])
        self.classes = tokens + (criterion == "ctc")
        self.blank = tokens if criterion == "ctc" else None
        self.separator = None if lexicon.endswith("unseparated") else 0
        self.free, self.closed = lexicon.startswith("free"), lexicon == "closed"
        self.scores = rng.normal(0, 2, (frames, self.classes)).astype(np.float32)
        self.transitions = rng.normal(size=(tokens, tokens)).astype(np.float32) if criterion == "asg" else None

        spelt = [rng.integers(self.closed, tokens, rng.integers(1, 4)).tolist() for _ in range(words + 1)]
        spelt[0] = [1]
        spelt = [(*spelling, 0) if self.closed else tuple(spelling) for spelling in spelt]
        self.spellings = list(dict.fromkeys((index % words, spelling) for index, spelling in enumerate(spelt)))
        self.prefixes = {spelling[:length] for spelling in spelt for length in range(1, len(spelling) + 1)}
        self.by_token = self.free or self.unit == "token"

        names = [str(index) for index in range(self.classes if self.by_token else words)]
        self.ngrams = random_ngrams(rng, names[:-1], 3)  # the model lacks the last
        self.model_scores = functools.cache(lambda units: sentence_scores(self.ngrams, map(str, units)))
        (folder / f"{seed}.arpa").write_text(arpa_text(self.ngrams))
        model = read_ngrams(folder / f"{seed}.arpa", Findings()) if self.unit else None
        self.decoder = FrameDecoder(
            self.classes,
            self.blank,
            self.separator,
            transitions=self.transitions,
            spellings=None if self.free else flat(self.spellings),
            model=model,
            model_ids=model.ids(names) if model else None,
            unit=self.unit or "word",
        )

    def search(self, **settings):
        drawn = {name: self.rng.uniform(-2, 2) for name in ("word_score", "silence_score", "unknown_score")}
        drawn |= {"lm_weight": self.rng.uniform(-0.3, 2), "smearing": str(self.rng.choice(["max", "none", "logadd"]))}
        return FrameSearch(**drawn | settings)

    def words_of(self, spelling):
        return [word for word, other in self.spellings if other == spelling]

    def frame_score(self, search, frame, previous, token):
        score = float(self.scores[frame, token]) + search.silence_score * (token == self.separator)
        return score + (float(self.transitions[token, previous]) if frame and self.blank is None else 0)

    def model_score(self, search, units, part=slice(None)):
        return search.lm_weight * sum(self.model_scores(units)[part]) if self.unit else 0


def flat(spellings):
    words, tokens = zip(*spellings, strict=True)
    return Spellings(np.concatenate(tokens, dtype=np.int32), np.int32([len(each) for each in tokens]), np.int32(words))


def enumerated(problem, search):
    """For each history: the score, the classes and the timed words of every way to read every path as it."""
    found = defaultdict(list)
    for path in product(range(problem.classes), repeat=len(problem.scores)):
        acoustic = sum(problem.frame_score(search, frame, *pair) for frame, pair in enumerate(pairwise((0, *path))))
        for labels in _labellings(problem, path):
            for words, tokens in _readings(problem, search, path, labels):
                history = tokens if problem.by_token else tuple(word for word, _ in words)
                bonus = sum(search.word_score if word >= 0 else search.unknown_score for word, _ in words)
                score = acoustic + bonus + problem.model_score(search, history)
                found[history].append((score, list(path), None if problem.free else list(words)))
    return found


def _labellings(problem, path):
    """The frames at which tokens begin. With a lexicon, ASG may read a run of one class as several."""
    starts = [
        frame for frame, token in enumerate(path) if token != problem.blank and path[frame - 1 : frame] != (token,)
    ]
    if problem.blank is not None or problem.free:
        return [starts]
    choices = [[[frame]] if frame in starts else [[frame], []] for frame in range(len(path))]
    return [[frame for chosen in choice for frame in chosen] for choice in product(*choices)]


def _readings(problem, search, path, labels):
    """The timed words, and the tokens that spell them, of each way to cut the labels into words and pauses."""
    if problem.free:
        yield (), tuple(path[frame] for frame in labels if frame or path[frame] != problem.separator)
        return
    if not labels:
        yield (), ()
        return
    continues_a_run = path[labels[0] - 1 : labels[0]] == (path[labels[0]],)
    if path[labels[0]] == problem.separator and not continues_a_run:
        yield from _readings(problem, search, path, labels[1:])
    for length in range(1 + continues_a_run, len(labels) + 1):
        spelling = tuple(path[frame] for frame in labels[:length])
        unknown = [-1] if spelling in problem.prefixes and search.unknown_score is not None else []
        for word in problem.words_of(spelling) or unknown:
            for words, tokens in _readings(problem, search, path, labels[length:]):
                yield ((word, labels[length - 1]), *words), spelling + tokens


class TieError(Exception):
    """Equal scores at the edge of the beam, of which a search may keep either."""


def plain_search(problem, search):
    """The final scores, best first, of a search that makes every move and only then prunes. It merges by history."""
    join = np.logaddexp.reduce if search.log_add else max

    def pruned(candidates):
        least = max(score for _, score in candidates) - search.threshold
        merged = defaultdict(list)
        for state, score in candidates:
            if score >= least:
                merged[state].append(score)
        ranked = sorted(((state, join(scores)) for state, scores in merged.items()), key=lambda pair: -pair[1])
        if len(ranked) > search.beam and ranked[search.beam - 1][1] - ranked[search.beam][1] < 1e-6:
            raise TieError
        return ranked[: search.beam]

    ahead = _look_ahead(problem, search)
    beam = [(((), (), problem.separator if problem.closed or problem.free else None), 0.0)]
    for frame, scores in enumerate(problem.scores):
        allowed = np.argsort(-scores)[: search.token_beam].tolist()
        if not frame and problem.blank is None and problem.separator is None and not problem.free:
            allowed = range(problem.classes)
        beam = pruned(
            [
                (new, score + gain + ahead(new[1]) - ahead(old[1]) + problem.frame_score(search, frame, old[2], new[2]))
                for old, score in beam
                for new, gain in _moves(problem, search, *old, allowed)
            ]
        )
    beam = [(state, score) for state, score in beam if not state[1]] or beam
    ended = [(state[:2], score + problem.model_score(search, state[0], slice(-1, None))) for state, score in beam]
    return [score for _, score in pruned(ended)]


def _look_ahead(problem, search):
    @functools.cache
    def smeared(prefix):
        own = np.logaddexp.reduce([problem.model_scores((word,))[0] for word in problem.words_of(prefix)])
        below = [smeared(longer) for longer in problem.prefixes if longer[:-1] == prefix]
        return (max if search.smearing == "max" else np.logaddexp.reduce)([own, *below])

    applies = problem.unit == "word" and search.smearing != "none"
    return lambda prefix: search.lm_weight * smeared(prefix) if prefix and applies else 0


def _moves(problem, search, history, prefix, last, allowed):
    def read(unit):
        return (*history, unit), problem.model_score(search, (*history, unit), slice(-2, -1))

    if problem.free:
        for token in allowed:
            after, gain = (history, 0) if token in (last, problem.blank) else read(token)
            yield (after, (), token), gain
        return
    lingering = {problem.blank, last if prefix or not problem.closed else None, None if prefix else problem.separator}
    yield from (((history, prefix, token), 0) for token in lingering - {None})
    for token in (token for token in allowed if (*prefix, token) in problem.prefixes):
        longer, merges = (*prefix, token), token == last and problem.blank is not None
        after, gain = read(token) if problem.by_token else (history, 0)
        if not merges and any(other[:-1] == longer for other in problem.prefixes):
            yield (after, longer, token), gain
        words = problem.words_of(longer)
        if not words and search.unknown_score is not None:
            words = [-1]
        if token == last and (merges or not prefix) and not (problem.closed and (prefix or words == [-1])):
            continue
        for word in words:
            ended, score = (after, gain) if problem.by_token else read(word)
            yield (ended, (), token), score + (search.word_score if word >= 0 else search.unknown_score)


def labels_of(classes, blank):
    return [token for token, _ in groupby(classes) if token != blank]
