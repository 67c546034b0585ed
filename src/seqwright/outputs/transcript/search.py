"""A transcript's decoder turns the scores of frames into words with their times, and its weights can be tuned."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from itertools import pairwise, product

import numpy as np

from seqwright.data import Array
from seqwright.decoding import FrameDecoder, FramePath, FrameSearch, best_path
from seqwright.ops.threads import map_jobs
from seqwright.outputs.head import Encoded, OutputDecoder
from seqwright.outputs.prediction import Prediction, Word
from seqwright.outputs.transcript.criteria import Heard
from seqwright.outputs.transcript.head import Clock, TranscriptHead
from seqwright.outputs.transcript.tables import SearchTables, model_ids
from seqwright.outputs.written import ranked

_NANOSECONDS_PER_HYPOTHESIS = 300  # and frame
_NEVER = -1e4  # a score that no beam keeps


class Search(FrameSearch):
    """This section sets the beam search of a `transcript`. A path's score is the sum of its frames (log-probabilities
    for CTC), ASG's transitions, and what `lm_weight` and the three scores add.
    """

    tune: bool | None = None
    """After training, sets `lm_weight` and `word_score` to what gives the lowest WER on dev, or on a random 100,000
    frames of it. By default true, unless either is set.
    """


class TranscriptDecoder(OutputDecoder[TranscriptHead]):
    """A `TranscriptDecoder` finds words and their times: greedily, or by a beam search that its tables guide."""

    def __init__(self, tables: SearchTables, search: Search) -> None:
        self.vocabulary, self.labels, self.search = tables.vocabulary, tables.labels, search
        self.lexicon, self.model = tables.lexicon, tables.model
        names = tables.scored_names() + ["<unk>"] * (tables.unit == "token" and self.labels.has_blank)
        self._frames = FrameDecoder(
            self.labels.size,
            self.labels.blank,
            self.vocabulary.separator,
            spellings=self.lexicon.spellings if self.lexicon else None,
            model=self.model,
            model_ids=None if self.model is None else model_ids(names, self.model),
            unit=tables.unit,
        )

    def decode(self, head: TranscriptHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        emissions = head.emissions(encoded)
        found = self._paths(emissions, head.alignment.transition_scores(), self.search, n_best)
        return [
            ranked([self._prediction(path, scores, head.clock) for path in paths], n_best)
            for scores, paths in zip(emissions, found, strict=True)
        ]

    def texts(self, emissions: Sequence[Array], transitions: Array | None, search: Search) -> list[str]:
        """Return the best text for each of the `emissions`, (frames, classes), under other `search` settings."""
        best = (paths[0] for paths in self._paths(emissions, transitions, search, 1))
        return [" ".join(word for word, _ in self._words(path)) for path in best]

    def _paths(
        self, emissions: Sequence[Array], transitions: Array | None, search: Search, n_best: int
    ) -> list[list[FramePath]]:
        if self.lexicon is None and self.model is None and n_best == 1:
            return [[best_path(scores, transitions)] for scores in emissions]
        frames = self._frames.with_transitions(transitions)
        jobs = [partial(frames.decode, self._closed(scores), search, n_best) for scores in emissions]
        return map_jobs(jobs, sum(map(len, emissions)) * search.beam * _NANOSECONDS_PER_HYPOTHESIS)

    def _closed(self, scores: Array) -> Array:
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

    def _prediction(self, path: FramePath, scores: Array, clock: Clock) -> Prediction:
        """Return the words of a path, with their times.

        A word's confidence is the geometric mean of its tokens' probabilities, each at its best frame.
        """
        frames, shifted = len(scores), scores - scores.max(1, keepdims=True)
        chosen = shifted[np.arange(frames), path.classes[:frames]] - np.log(np.exp(shifted).sum(1))
        chosen = np.append(chosen, 0)  # for the frame that may have been added
        words = [
            Word(
                word,
                clock.at(heard[0].frames.start),
                clock.at(min(heard[-1].frames.stop, frames)),
                round(float(np.exp(np.mean([chosen[each.frames].max() for each in heard]))), 4),
            )
            for word, heard in self._words(path)
        ]
        return Prediction(" ".join(word.word for word in words), float(path.score), words=words)


_FIRST_STEPS = {"lm_weight": 1.0, "word_score": 2.0}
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
            best = min((each for each in around if each.lm_weight >= 0), key=errors, default=search)
            if best == search:
                break
            search = best
    return search
