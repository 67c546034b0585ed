"""This module decodes CTC and ASG scores: by their best path, or by a beam search with a lexicon and n-grams."""

import copy
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field

from seqwright.decoding.cpu_kernels.flat_arrays import (
    HOT_SHIFT,
    HYPOTHESIS,
    NO_WORD,
    NONE,
    ROOT,
    STEP,
    TALLY,
    UNKNOWN_WORD,
    Array,
    Graph,
    HotWords,
    Options,
    Workspace,
    frozen,
)
from seqwright.decoding.hot_words import NO_HOT_WORDS
from seqwright.decoding.ngrams.model import NO_NGRAMS, NgramModel
from seqwright.decoding.prefix_tree import Smearing, Spellings, SpellingTree
from seqwright.settings import Count, NonNegative, Role, Settings

# Any use is met within the bounds, and they keep every sum finite.
Weight = Annotated[float, Field(ge=-1e30, le=1e30, strict=True)]


class FrameSearch(Settings):
    """A path scores its frames and transitions, plus the weights below times what each of them counts."""

    default_role = Role.SEARCH

    beam: Annotated[Count, Field(le=1_000_000)] = 100
    """The hypotheses that are kept after each frame."""
    token_beam: Count | None = None
    """Only so many of a frame's best classes may begin a token. By default, all may."""
    threshold: NonNegative = 25.0
    """Hypotheses that score further below the frame's best are dropped."""
    lm_weight: Weight = 1.0
    """Multiplies the language model's log10 probability."""
    word_score: Weight = 0.0
    """Is added for each word of the lexicon."""
    unknown_score: Weight | None = None
    """Is added for each word outside the lexicon. By default, no such word is allowed."""
    silence_score: Weight = 0.0
    """Is added for each frame of the separator."""
    smearing: Smearing = "max"
    """How an unfinished word is scored in advance: as the best word that it may become, as the sum of them all
    (`logadd`), or not at all.
    """
    log_add: bool = False
    """Merged hypotheses add their probabilities. Otherwise the best one counts."""
    merge: Literal["context", "history"] = "context"
    """Hypotheses merge when the words that the language model still sees agree. With `history`, as in wav2letter, all
    must agree, which needs a wider beam.
    """


_HUGE = np.float32(1e30)


@dataclass(frozen=True)
class FramePath:
    """A `FramePath` gives each frame a class."""

    score: float
    classes: Array  # (time,) int32
    # With a lexicon: each word's id, or -1 if it is unknown or unfinished, and the first frame of its last token.
    words: list[tuple[int, int]] | None


def finite(scores: Array) -> Array:
    """Return scores that can be added and compared, so that some path always wins. NaN counts as the lowest."""
    return frozen(np.minimum(np.fmax(scores, -_HUGE), _HUGE), np.float32)


def best_path(scores: Array, transitions: Array | None = None) -> FramePath:
    """Return each frame's best class in `scores` (time, classes) or, with ASG's `transitions`, the Viterbi path."""
    frames, classes = scores.shape
    if transitions is None or not frames:
        return FramePath(float(scores.max(1).sum(dtype=np.float64)), scores.argmax(1).astype(np.int32), None)
    if transitions.shape != (classes, classes):
        raise ValueError(f"transitions of shape {transitions.shape} do not fit {classes} classes")
    from seqwright.decoding.cpu_kernels.backtracking import viterbi

    path, origins = np.empty(frames, np.int32), np.empty(scores.shape, np.int32)
    return FramePath(viterbi(finite(scores), finite(transitions), np.empty((2, classes)), origins, path), path, None)


_SCORES_AT_ONCE = 1 << 18  # bounds the memory for ranking classes, and the wait for an interrupt
_FIRST_POOL = 1 << 14
_FIRST_TRAIL = 1 << 17


class Beam:
    """A `Beam` is one search under way.

    The kernels allocate nothing; this gives them room, and more when they run out.
    """

    def __init__(self, graph: Graph, options: Options, context: int, last: int) -> None:
        """Start at the root, in the model's `context`, as if after a frame of the class `last`."""
        self._graph, self.options = graph, options
        first = np.zeros(1, HYPOTHESIS)
        first["key"], first["context"] = context | graph.hot_words.first << HOT_SHIFT, context
        first["last"] = last
        tally = np.zeros(1, TALLY)
        tally["hypotheses"] = tally["steps"] = 1
        trail = _enlarged(np.zeros(1, STEP), _FIRST_TRAIL)  # all paths begin at step 0, which follows itself
        self._work = _workspace(tally, first, min(6 * options.beam, _FIRST_POOL), trail)

    @property
    def hypotheses(self) -> Array:
        return self._work.beam[: self._count("hypotheses")]

    def advance(self, scores: Array) -> None:
        """Search on through `scores` (frames, classes)."""
        from seqwright.decoding.cpu_kernels.frames import search

        frames = max(1, _SCORES_AT_ONCE // scores.shape[1])
        for start in range(0, len(scores), frames):
            block = finite(scores[start : start + frames])
            rankings = frozen(block.argsort(1), np.int64)
            while (done := search(self._graph, self.options, self._work, block, rankings)) < len(block):
                block, rankings = block[done:], rankings[done:]
                self._make_room()

    def trace(self, step: int) -> tuple[Array, Array]:
        """Return each frame's class, and the word that ends on it, along the path to a hypothesis's `step`."""
        from seqwright.decoding.cpu_kernels.backtracking import trace

        classes, words = np.empty((2, self._count("frames")), np.int32)
        trace(self._work.trail, step, classes, words)
        return classes, words

    def _make_room(self) -> None:
        work = self._work
        if self._count("candidates") == len(work.pool):
            self._work = _workspace(work.tally, self.hypotheses, 2 * len(work.pool), work.trail)
            return
        from seqwright.decoding.cpu_kernels.backtracking import drop_dead_ends

        # Paths that merge by context soon run together, so little more than one step a frame stays.
        steps = self._count("steps")
        work.tally["steps"] = steps = drop_dead_ends(work.trail[:steps], self.hypotheses, np.zeros(steps, np.int32))
        needed = 2 * (steps + min(self.options.beam, len(work.pool)))
        if needed > len(work.trail):
            self._work = work._replace(trail=_enlarged(work.trail[:steps], needed))

    def _count(self, name: str) -> int:
        return int(self._work.tally[name][0])


def _workspace(tally: Array, hypotheses: Array, candidates: int, trail: Array) -> Workspace:
    """Return a workspace with an empty pool, for so many `candidates`."""
    tally["candidates"] = 0
    table = np.full(4 << candidates.bit_length(), NONE, np.int32)  # sparse, so that few probes collide
    pool = np.empty(candidates, HYPOTHESIS)
    return Workspace(tally, _enlarged(hypotheses, candidates), pool, table, np.empty(candidates), trail)


def _enlarged(array: Array, length: int) -> Array:
    result = np.empty(length, array.dtype)
    result[: len(array)] = array
    return result


class FrameDecoder:
    """A `FrameDecoder` is built once for a lexicon and a model. Any number of threads may use it, with any settings.

    Without a `blank` the criterion is ASG, whose `transitions` are [new, previous]. Without `spellings` any sequence
    of classes is allowed. `model_ids` gives the model's id for each word id or, if `unit` is "token", for each class.
    """

    def __init__(
        self,
        classes: int,
        blank: int | None,
        separator: int | None,
        *,
        transitions: Array | None = None,
        spellings: Spellings | None = None,
        model: NgramModel | None = None,
        model_ids: Array | None = None,
        unit: Literal["word", "token"] = "word",
        hot_words: HotWords = NO_HOT_WORDS,
    ) -> None:
        _check_classes(classes, blank, separator, transitions)
        free = spellings is None
        if free and model is not None and unit == "word":
            raise ValueError("a model of words needs spellings")
        spellings = spellings or Spellings.of_classes(classes, blank)
        spellings.validate(classes, blank)
        by_token = free or unit == "token"

        self._classes, self._model = classes, model
        self._tree = SpellingTree(spellings, classes)
        self._graph = Graph(
            lexicon=self._tree.lexicon,
            ngrams=model.ngrams if model else NO_NGRAMS,
            hot_words=hot_words,
            model_ids=_checked_ids(model, model_ids, classes if by_token else int(spellings.words.max()) + 1),
            **_transition_fields(transitions),
            unknown_id=model.unknown if model else NONE,
            blank=NONE if blank is None else int(blank),
            separator=NONE if separator is None else int(separator),
            by_token=by_token,
            free=free,
            closed=not free and spellings.all_end_in(separator),
        )
        self._look_aheads = {smearing: self._look_ahead(smearing) for smearing in get_args(Smearing)}

    def with_transitions(self, transitions: Array | None) -> Self:
        """Return a decoder with other ASG `transitions`, which shares this one's lexicon and model."""
        _check_classes(self._classes, None if self._graph.blank == NONE else self._graph.blank, None, transitions)
        other = copy.copy(self)
        other._graph = self._graph._replace(**_transition_fields(transitions))
        return other

    def decode(self, scores: Array, search: FrameSearch, n_best: int = 1) -> list[FramePath]:
        """Return from one to `n_best` paths through `scores` (time, classes), best first, that differ in what they say.

        Paths that end between words are preferred. If the beam holds none, the last word is unfinished, and has id -1.
        """
        if scores.ndim != 2 or scores.shape[1] != self._classes or n_best < 1:
            raise ValueError(f"cannot find {n_best} paths of {self._classes} classes in scores of shape {scores.shape}")
        options = self._options(search)
        if n_best == 1 or options.by_history:
            return self._best_paths(scores, options, n_best)
        # Merging by context forgets each rival that differs before its last few words, so rivals need their own search.
        paths = self._best_paths(scores, options, 1)
        paths += self._best_paths(scores, options._replace(by_history=True), n_best)
        distinct: dict[tuple[int, ...], FramePath] = {}
        for path in sorted(paths, key=lambda path: -path.score):
            distinct.setdefault(self._content(path), path)
        return list(distinct.values())[:n_best]

    def begin(self, search: FrameSearch) -> Beam:
        """Start a search that takes its frames as they come, in `Beam.advance`."""
        return self._begin(self._options(search))

    def leading(self, beam: Beam) -> FramePath:
        """Return the path that leads in a search under way. It may end inside a word, which then is no word yet."""
        best = beam.hypotheses[0]
        return self._path(float(best["score"]), *beam.trace(int(best["step"])), unfinished=False)

    def conclude(self, beam: Beam) -> FramePath:
        """Return the path that `decode` gives for all the frames of this search."""
        return self._ending(beam, 1)[0]

    def _best_paths(self, scores: Array, options: Options, count: int) -> list[FramePath]:
        beam = self._begin(options)
        beam.advance(scores)
        return self._ending(beam, count)

    def _begin(self, options: Options) -> Beam:
        graph = self._graph
        # As in wav2letter, an utterance begins as if after a separator; unless a word may need one to begin with.
        last = graph.separator if graph.separator != NONE and (graph.closed or graph.free) else graph.blank
        return Beam(graph, options, self._model.first_context if self._model else ROOT, last)

    def _ending(self, beam: Beam, count: int) -> list[FramePath]:
        hypotheses, options, hot_words = beam.hypotheses, beam.options, self._graph.hot_words
        if (finished := hypotheses["node"] == ROOT).any():
            hypotheses = hypotheses[finished]
        totals = hypotheses["score"]
        if len(hot_words.columns):
            totals = totals + hot_words.at_end[hypotheses["key"] >> HOT_SHIFT]
        if self._model:
            totals = totals + options.lm_weight * self._model.look_up(hypotheses["context"], self._model.end)[0]
        return [
            self._path(score, *beam.trace(int(hypotheses["step"][index])), unfinished=not finished.any())
            for index, score in _ranked(hypotheses, totals, options, count)
        ]

    def _path(self, score: float, classes: Array, words: Array, unfinished: bool) -> FramePath:
        if self._graph.free:
            return FramePath(score, classes, None)
        if unfinished:
            words[-1] = UNKNOWN_WORD
        frames = np.flatnonzero(words != NO_WORD)
        return FramePath(score, classes, list(zip(words[frames].tolist(), frames.tolist(), strict=True)))

    def _content(self, path: FramePath) -> tuple[int, ...]:
        if path.words is not None:
            return tuple(word for word, _ in path.words)
        labels = path.classes[np.diff(path.classes, prepend=self._graph.separator) != 0]
        return tuple(labels[labels != self._graph.blank].tolist())

    def _options(self, search: FrameSearch) -> Options:
        look_ahead, ceiling = self._look_aheads[search.smearing]
        free = self._graph.free
        return Options(
            look_ahead=look_ahead,
            beam=int(search.beam),
            token_beam=int(min(search.token_beam or self._classes, self._classes)),
            threshold=float(search.threshold),
            lm_weight=float(search.lm_weight),
            lm_ceiling=search.lm_weight * ceiling if search.lm_weight >= 0 else math.inf,
            word_score=0.0 if free else float(search.word_score),
            unknown_score=-math.inf if free or search.unknown_score is None else float(search.unknown_score),
            silence_score=float(search.silence_score),
            log_add=search.log_add,
            by_history=search.merge == "history",
        )

    def _look_ahead(self, smearing: Smearing) -> tuple[Array, float]:
        """Return the look-ahead of each node, and a bound on it and on the model's scores."""
        model, values = self._model, frozen(np.empty(0), np.float32)
        if model and smearing != "none" and not self._graph.by_token:
            values = self._tree.look_ahead(model.look_up(model.first_context, self._graph.model_ids)[0], smearing)
        return values, max(float(values.max(initial=0)), model.ceiling if model else 0)


def _transition_fields(transitions: Array | None) -> dict[str, Any]:
    scores = finite(np.empty((0, 0)) if transitions is None else transitions)
    return {"transitions": scores, "best_transitions": frozen(scores.max(0, initial=0), np.float32)}


def _ranked(hypotheses: Array, totals: Array, options: Options, count: int) -> list[tuple[int, float]]:
    """Return the indices and scores of the `count` best, once those that differ only in their last class are merged."""
    if count == 1 and not options.log_add:
        return [(int(totals.argmax()), float(totals.max()))]
    passing = np.flatnonzero(totals >= totals.max() - options.threshold)
    keys, nodes = hypotheses["key"], hypotheses["node"]
    order = passing[np.lexsort((-totals[passing], nodes[passing], keys[passing]))]
    firsts = np.flatnonzero(np.r_[True, (np.diff(keys[order]) != 0) | (np.diff(nodes[order]) != 0)])
    merged = (np.logaddexp if options.log_add else np.maximum).reduceat(totals[order], firsts)
    return [(int(order[firsts[rank]]), float(merged[rank])) for rank in np.argsort(-merged, kind="stable")[:count]]


def _check_classes(classes: int, blank: int | None, separator: int | None, transitions: Array | None) -> None:
    special = [index for index in (blank, separator) if index is not None]
    if len(set(special)) < len(special) or not all(0 <= index < classes for index in special):
        raise ValueError(f"the blank ({blank}) and the separator ({separator}) must be two of the {classes} classes")
    if transitions is not None and (blank is not None or transitions.shape != (classes, classes)):
        raise ValueError(f"transitions are for ASG, which has no blank, and must have the shape {classes, classes}")


def _checked_ids(model: NgramModel | None, model_ids: Array | None, needed: int) -> Array:
    if model is None:
        return frozen(np.empty(0), np.int32)
    if model_ids is None or len(model_ids) < needed or model_ids.min() < 0 or model_ids.max() >= model.counts[0]:
        raise ValueError(f"`model_ids` must give one of the model's ids for each of {needed} words or classes")
    return frozen(model_ids, np.int32)
