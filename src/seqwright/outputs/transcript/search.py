"""A transcript's decoder turns the scores of frames into words with their times, and its weights can be tuned."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby, islice, pairwise, product
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Array, Sequences
from seqwright.data.growing_array import Growing
from seqwright.decoding import FrameDecoder, FramePath, FrameSearch, best_path
from seqwright.decoding.cpu_kernels.flat_arrays import HotWords
from seqwright.decoding.frame_search import Weight
from seqwright.decoding.hot_words import NO_HOT_WORDS, hot_word_automaton
from seqwright.ops.parallel_for import map_jobs
from seqwright.outputs.capabilities import TextScorer
from seqwright.outputs.head import Encoded, Head, OnlineSearch, OutputDecoder
from seqwright.outputs.prediction import Prediction, Word
from seqwright.outputs.text_base import ranked
from seqwright.outputs.transcript.alignment import spelled_like
from seqwright.outputs.transcript.criteria import Alignment, Heard
from seqwright.outputs.transcript.head import Clock, TranscriptHead
from seqwright.outputs.transcript.lexicon_and_lm import SearchTables, model_ids
from seqwright.settings import Count, ShortForm

_NANOSECONDS_PER_HYPOTHESIS = 300  # and frame
_PROPOSALS = 8  # texts from each member of an ensemble
_NEVER = -1e4  # a score that no beam keeps
_MOST_SPELLINGS = 8  # of a hot phrase


def _listed(given: Any) -> Any:
    return [each.strip() for each in given.split(",") if each.strip()] if isinstance(given, str) else given


_Phrase = Annotated[str, Field(max_length=100)]
_Phrases = Annotated[tuple[_Phrase, ...], Field(max_length=1000), ShortForm(str, _listed)]


class Search(FrameSearch):
    """This section sets the beam search of a `transcript`. A path's score is the sum of its frames (log-probabilities
    for CTC), ASG's transitions, and what `lm_weight` and the three scores add.
    """

    tune: bool | None = None
    """After training, sets `lm_weight` and `word_score`, and then those of a `rescorer`, to what gives the lowest WER
    on dev, or on a random 100,000 frames of it. By default true, unless any of them is set.
    """
    hot_words: _Phrases = ()
    """Words or phrases to favour, such as names. They need be in no lexicon and no language model."""
    hot_word_score: Weight = 2.0
    """Is added for each token of a hot word."""
    rescore_best: Annotated[Count, Field(le=1000)] = 20
    """The `rescorer` picks among so many of the best texts."""
    rescore_weight: Weight = 0.5
    """Multiplies the natural log-probability that the `rescorer` gives a text."""
    rescore_word_score: Weight = 0.0
    """Is added for each word of a text that is rescored."""


class Candidates(NamedTuple):
    """`Candidates` are the texts among which a rescorer picks, for one example."""

    texts: Sequence[str]
    scores: Sequence[float]  # of the search
    log_probabilities: Sequence[float]  # of the rescorer

    def totals(self, search: Search) -> Array:
        words = np.array([len(text.split()) for text in self.texts])
        added = search.rescore_weight * np.array(self.log_probabilities) + search.rescore_word_score * words
        return np.asarray(self.scores + added)


class TranscriptDecoder(OutputDecoder[TranscriptHead]):
    """A `TranscriptDecoder` finds words and their times: greedily, or by a beam search that its tables guide."""

    takes_ensembles = True

    def __init__(self, tables: SearchTables, search: Search, scorer: TextScorer | None = None) -> None:
        self.scorer = scorer
        self.vocabulary, self.labels, self.search = tables.vocabulary, tables.labels, search
        phrases = [[spelled_like(word, self.vocabulary) for word in each.split()] for each in search.hot_words]
        hot = [list(filter(None, words)) for words in phrases if words and all(words)]
        tables, added = tables.with_words([word for words in hot for word in words])
        self.lexicon, self.model = tables.lexicon, tables.model
        self._hot = [" ".join(words) for words in hot]
        self._is_greedy = self.lexicon is None and self.model is None and not hot
        names = tables.scored_names() + ["<unk>"] * (tables.unit == "token" and self.labels.has_blank)
        self._unit, self._model_ids = tables.unit, None if self.model is None else model_ids(names, self.model, added)
        self._frames = FrameDecoder(
            self.labels.size,
            self.labels.blank,
            self.vocabulary.separator,
            spellings=self.lexicon.spellings if self.lexicon else None,
            model=self.model,
            model_ids=self._model_ids,
            unit=tables.unit,
            hot_words=self._automaton(hot) if hot else NO_HOT_WORDS,
        )

    def _automaton(self, phrases: Sequence[Sequence[str]]) -> HotWords:
        ways = (islice(product(*map(self.vocabulary.spellings, words)), _MOST_SPELLINGS) for words in phrases)
        spellings = [self.labels.pack(list(chain.from_iterable(way))) for own in ways for way in own]
        return hot_word_automaton(spellings, self.labels.size, self.vocabulary.separator, self.search.hot_word_score)

    def decode(self, head: TranscriptHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        if encoded.others:
            return self._decode_together([(head, encoded), *encoded.others], n_best)
        return self.decode_frames(head.emissions(encoded), head.alignment.transition_scores(), head.clock, n_best)

    def decode_frames(
        self, emissions: Sequence[Array], transitions: Array | None, clock: Clock, n_best: int
    ) -> list[Prediction]:
        found = self._paths(emissions, transitions, self.search, self._proposals(n_best))
        return [
            self._ranked([self.prediction(path, scores, totals, clock) for path in paths], n_best)
            for scores, totals, paths in zip(emissions, map(_totals, emissions), found, strict=True)
        ]

    def _proposals(self, n_best: int) -> int:
        return max(n_best, self.search.rescore_best) if self.scorer else n_best

    def _ranked(self, best_first: Sequence[Prediction], n_best: int) -> Prediction:
        if self.scorer:
            texts, scores = [each.value for each in best_first], [each.score or 0.0 for each in best_first]
            totals = Candidates(texts, scores, self.scorer.log_probabilities(texts)).totals(self.search)
            order = np.argsort(-totals, kind="stable").tolist()
            best_first = [replace(best_first[index], score=float(totals[index])) for index in order]
        return ranked(best_first, n_best)

    def candidates(self, emissions: Sequence[Array], transitions: Array | None, search: Search) -> Iterator[Candidates]:
        """Yield what the rescorer picks from for each of the `emissions`, under other `search` settings."""
        assert self.scorer
        for paths in self._paths(emissions, transitions, search, search.rescore_best):
            texts = list(map(self._text, paths))
            yield Candidates(texts, [path.score for path in paths], self.scorer.log_probabilities(texts))

    def online(self, head: TranscriptHead) -> OnlineSearch:
        transitions = head.alignment.transition_scores()
        return _Online(
            self, head.clock, transitions, None if self._is_greedy else self._frames.with_transitions(transitions)
        )

    def _decode_together(self, members: Sequence[tuple[Head, Encoded]], n_best: int) -> list[Prediction]:
        """Let each member propose texts, and rank them by their mean log-likelihood under all members.

        To average frames would not do: models that were trained apart give a token at different frames.
        """
        proposed: list[dict[str, tuple[Prediction, list[int], float]]] = []
        scored: list[tuple[Alignment, list[Array]]] = []
        for head, encoded in members:
            assert isinstance(head, TranscriptHead)
            scored.append((head.alignment, emissions := head.emissions(encoded)))
            count = self._proposals(max(n_best, _PROPOSALS))
            found = self._paths(emissions, head.alignment.transition_scores(), self.search, count)
            proposed = proposed or [{} for _ in found]
            for own, scores, paths in zip(proposed, emissions, found, strict=True):
                for path in paths:
                    prediction = self.prediction(path, scores, _totals(scores), head.clock)
                    own.setdefault(
                        prediction.value, (prediction, self._labels_of(path, len(scores)), self._prior(path))
                    )
        answers = []
        for row, own in enumerate(proposed):
            predictions, targets, priors = zip(*own.values(), strict=True)
            likelihoods = [_log_likelihoods(alignment, emissions[row], targets) for alignment, emissions in scored]
            totals = np.mean(likelihoods, 0) + priors
            order = np.argsort(-totals, kind="stable").tolist()
            best_first = [replace(predictions[each], score=float(totals[each])) for each in order]
            answers.append(self._ranked(best_first, n_best))
        return answers

    def _labels_of(self, path: FramePath, frames: int) -> list[int]:
        return [label for label, _ in groupby(path.classes[:frames].tolist()) if label != self.labels.blank]

    def _prior(self, path: FramePath) -> float:
        """Return what the language model, the words of the lexicon and hot words add to a path's score."""
        words = [index for index, _ in path.words or ()]
        total = sum(self.search.word_score if index >= 0 else self.search.unknown_score or 0 for index in words)
        text = f" {self._text(path)} "
        hot = zip(self._hot, self.vocabulary.encode(self._hot), strict=True)
        total += self.search.hot_word_score * sum(text.count(f" {phrase} ") * len(ids) for phrase, ids in hot)
        if self.model is None or self._model_ids is None:
            return total
        scored = words if self._unit == "word" else self._labels_of(path, len(path.classes))
        names = [self.model.words[self._model_ids[index] if index >= 0 else self.model.unknown] for index in scored]
        return total + self.search.lm_weight * sum(self.model.scores(names))

    def texts(self, emissions: Sequence[Array], transitions: Array | None, search: Search) -> list[str]:
        """Return the best text for each of the `emissions`, (frames, classes), under other `search` settings."""
        return [self._text(paths[0]) for paths in self._paths(emissions, transitions, search, 1)]

    def _text(self, path: FramePath) -> str:
        return " ".join(word for word, _ in self._words(path))

    def _paths(
        self, emissions: Sequence[Array], transitions: Array | None, search: Search, n_best: int
    ) -> list[list[FramePath]]:
        if self._is_greedy and n_best == 1:
            return [[best_path(scores, transitions)] for scores in emissions]
        frames = self._frames.with_transitions(transitions)
        jobs = [partial(frames.decode, self.closed(scores), search, n_best) for scores in emissions]
        return map_jobs(jobs, sum(map(len, emissions)) * search.beam * _NANOSECONDS_PER_HYPOTHESIS)

    def closed(self, scores: Array) -> Array:
        """Return `scores`, with a last frame of the separator if a lexicon's words need one to end."""
        separator = self.vocabulary.separator
        if self.lexicon is None or separator is None or self.vocabulary.ends_texts_with_separator:
            return scores
        frame = np.full((1, self.labels.size), _NEVER, np.float32)
        frame[0, [separator, separator if self.labels.blank is None else self.labels.blank]] = 0
        return np.concatenate([scores, frame])

    def _words(self, path: FramePath) -> list[tuple[str, list[Heard]]]:
        heard = self.labels.unpack(path.classes)
        if path.words is None or self.lexicon is None:
            return self._spelled_out(heard)
        ends = np.searchsorted([each.frames.start for each in heard], [end for _, end in path.words], side="right")
        words = []
        for (index, _), (start, stop) in zip(path.words, pairwise([0, *ends.tolist()]), strict=True):
            spoken = [each for each in heard[start:stop] if each.token != self.vocabulary.separator]
            words += (
                [(self.lexicon.words[index], spoken or heard[start:stop])] if index >= 0 else self._spelled_out(spoken)
            )
        return words

    def _spelled_out(self, heard: list[Heard]) -> list[tuple[str, list[Heard]]]:
        tokens = [each.token for each in heard]
        spans = self.vocabulary.word_spans(tokens)
        return [(word, heard[span]) for span in spans for word in self.vocabulary.decode(tokens[span]).split()]

    def prediction(self, path: FramePath, scores: Array, totals: Array, clock: Clock) -> Prediction:
        """Return the words of a path, with their times. `totals` are each frame's log-sum of `scores`.

        A word's confidence is the geometric mean of its tokens' probabilities, each at its best frame.
        """
        frames = len(scores)
        on_path = scores[np.arange(frames), path.classes[:frames]] - totals
        chosen = [*on_path.tolist(), 0.0]  # for the frame that may have been added
        words = [
            Word(
                word,
                clock.at(heard[0].frames.start),
                clock.at(min(heard[-1].frames.stop, frames)),
                round(math.exp(sum(max(chosen[each.frames]) for each in heard) / len(heard)), 4),
            )
            for word, heard in self._words(path)
        ]
        return Prediction(" ".join(word.word for word in words), float(path.score), words=words)


def _totals(scores: Array) -> Array:
    highest = scores.max(1, keepdims=True)
    return np.asarray(highest[:, 0] + np.log(np.exp(scores - highest).sum(1)))


class _Online(OnlineSearch):
    """This keeps a beam going from piece to piece, or else follows the best path."""

    def __init__(
        self, decoder: TranscriptDecoder, clock: Clock, transitions: Array | None, frames: FrameDecoder | None
    ) -> None:
        self._decoder, self._clock, self._transitions = decoder, clock, transitions
        self._search = frames and (frames, frames.begin(decoder.search))
        self._scores, self._totals = Growing(), Growing()

    def advance(self, scores: Array) -> None:
        self._scores.append(scores)
        self._totals.append(_totals(scores))
        if self._search:
            self._search[1].advance(scores)

    def so_far(self) -> Prediction:
        path = (
            self._search[0].leading(self._search[1])
            if self._search
            else best_path(self._scores.array, self._transitions)
        )
        return self._decoder.prediction(path, self._scores.array, self._totals.array, self._clock)

    def finish(self) -> Prediction:
        if not len(self._scores):
            return Prediction("")
        if self._decoder.scorer:  # it needs the rivals that this beam has merged away
            return self._decoder.decode_frames([self._scores.array], self._transitions, self._clock, 1)[0]
        if not self._search:
            return self.so_far()
        frames, beam = self._search
        beam.advance(self._decoder.closed(self._scores.array[:0]))
        return self._decoder.prediction(frames.conclude(beam), self._scores.array, self._totals.array, self._clock)


def _log_likelihoods(alignment: Alignment, emissions: Array, targets: Sequence[Sequence[int]]) -> Array:
    """Score each of the `targets` on the same `emissions` (frames, classes)."""
    device = next(alignment.parameters(), torch.empty(0)).device
    labels = pad_sequence([torch.tensor(each, dtype=torch.int64) for each in targets], batch_first=True)
    scores = torch.from_numpy(emissions).expand(len(targets), -1, -1).contiguous()
    losses, _ = alignment(
        Sequences(scores, torch.full((len(targets),), len(emissions))).to(device),
        Sequences(labels, torch.tensor(list(map(len, targets)))).to(device),
    )
    return np.asarray(-losses.clamp(max=-_NEVER).cpu().numpy(), np.float64)


_FIRST_STEPS = {"lm_weight": 1.0, "word_score": 2.0, "rescore_weight": 0.25, "rescore_word_score": 2.0}
_HALVINGS = 2
_MOST_MOVES = 8  # at each size of step


def tune(search: Search, keys: Collection[str], errors: Callable[[Search], float]) -> Search:
    """Run a pattern search over `keys`. It also steps diagonally, as more weight calls for a higher word score."""
    errors = cache(errors)
    # Far from the best weights the errors are flat, as when no word is given at all, so the defaults compete too.
    search = min(search, search.model_copy(update={key: getattr(Search(), key) for key in keys}), key=errors)
    for halvings in range(_HALVINGS + 1):
        for _ in range(_MOST_MOVES):
            # The present point comes first, and so wins a tie.
            choices = (
                [getattr(search, key) + sign * _FIRST_STEPS[key] / 2**halvings for sign in (0, 1, -1)] for key in keys
            )
            around = (search.model_copy(update=dict(zip(keys, point, strict=True))) for point in product(*choices))
            sane = (each for each in around if min(each.lm_weight, each.rescore_weight) >= 0)
            best = min(sane, key=errors, default=search)
            if best == search:
                break
            search = best
    return search
