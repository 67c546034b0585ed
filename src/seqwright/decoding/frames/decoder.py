"""Beam search for CTC and ASG, with or without a lexicon, and with or without a model of words or of tokens."""

import copy
import math
from typing import Any, Literal, Self, get_args

import numpy as np

from seqwright.decoding.frames.beam import Beam
from seqwright.decoding.frames.lexicon import Spellings, SpellingTree
from seqwright.decoding.frames.path import FramePath, finite
from seqwright.decoding.frames.settings import FrameSearch, Smearing
from seqwright.decoding.kernels.layout import NO_WORD, NONE, ROOT, UNKNOWN_WORD, Array, Graph, Options, frozen
from seqwright.decoding.ngrams.model import NO_NGRAMS, NgramModel


class FrameDecoder:
    """Built once for a lexicon and a model. Any number of threads may then decode with it, with any settings.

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
        """From one to `n_best` paths through `scores` (time, classes), best first, that differ in what they say.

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

    def _best_paths(self, scores: Array, options: Options, count: int) -> list[FramePath]:
        graph = self._graph
        # As in wav2letter, an utterance begins as if after a separator; unless a word may need one to begin with.
        last = graph.separator if graph.separator != NONE and (graph.closed or graph.free) else graph.blank
        beam = Beam(graph, options, self._model.first_context if self._model else ROOT, last)
        beam.advance(scores)

        hypotheses = beam.hypotheses
        if (finished := hypotheses["node"] == ROOT).any():
            hypotheses = hypotheses[finished]
        totals = hypotheses["score"]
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
    """The indices and scores of the `count` best, once those that differ only in their last class are merged."""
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
