"""From the scores of frames to words with their times: greedily, or by a beam search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal

import numpy as np

from seqwright.data import Array
from seqwright.decoding import FrameDecoder, FramePath, FrameSearch, NgramModel, best_path
from seqwright.findings import Code, Findings, Severity, counted, listed, refusal
from seqwright.ops.threads import map_jobs
from seqwright.outputs.head import Tables
from seqwright.outputs.prediction import Prediction, Word
from seqwright.outputs.transcript.labels import Heard, Labels
from seqwright.outputs.transcript.tables import WordList, class_names, model_ids
from seqwright.outputs.written import ranked
from seqwright.tokenizers import Vocabulary

LEXICON, LANGUAGE_MODEL = "lexicon", "language_model"

_NANOSECONDS_PER_HYPOTHESIS = 300  # and frame
_NEVER = -1e4  # a score that no beam keeps
_MARKS = ("<s>", "</s>", "<unk>")
# Lexicons often hold rare words that their language model lacks. These shares mean that the two do not belong together.
_WORRYING_SHARE = 0.5
_HOPELESS_SHARE = 0.9


class Search(FrameSearch):
    """The beam search of a `transcript`. A path's score is the sum of its frames (log-probabilities for CTC), ASG's
    transitions, and what `lm_weight` and the three scores add.
    """

    tune: bool | None = None
    """After training, sets `lm_weight` and `word_score` to what gives the lowest WER on dev, or on a random 100,000
    frames of it. By default true, unless either is set.
    """


@dataclass(frozen=True)
class Clock:
    """Where frames lie in the input, in its users' unit."""

    first: float  # the start of the first frame
    frame: float

    def at(self, frame: int) -> float:
        return round(max(self.first + frame * self.frame, 0), 3)


@dataclass
class Searcher:
    vocabulary: Vocabulary
    labels: Labels
    tables: Tables
    unit: Literal["word", "token"] = "word"  # of the language model
    transitions: Array | None = None

    @cached_property
    def model(self) -> NgramModel | None:
        return NgramModel.from_arrays(self.tables[LANGUAGE_MODEL]) if LANGUAGE_MODEL in self.tables else None

    @cached_property
    def lexicon(self) -> WordList | None:
        """A model of words needs one. If none is named, the tokenizer's or else the model's own words make it up."""
        if LEXICON in self.tables:
            return WordList.from_arrays(self.tables[LEXICON])
        if self.model is None or self.unit == "token":
            return None
        words = self.vocabulary.listed_words() or [word for word in self.model.words if word.lower() not in _MARKS]
        cased = (next(filter(self.vocabulary.spellings, (word, word.lower(), word.upper())), word) for word in words)
        return WordList.spell(dict.fromkeys(cased, ()), self.vocabulary, self.labels)

    def check_language_model(self, findings: Findings) -> None:
        """Whether it knows what it is to score."""
        if self.model is None:
            return
        if not (names := self._scored_names()):
            message = f"the tokens cannot spell any of this model's words, such as {listed(self.model.words[3:8])}"
            raise refusal(Code.UNKNOWN_WORDS, message, help="use a model of the language of the transcripts")
        ids = model_ids(names, self.model)
        lacking = [name for name, index in zip(names, ids, strict=True) if index == self.model.unknown]
        if lacking := [name for name in lacking if name.lower() not in _MARKS]:
            share = len(lacking) / len(names)
            message = (
                f"the language model lacks {len(lacking):,} of {counted(len(names), self.unit)}, "
                f"and scores them as `<unk>`: {listed(lacking, 5)}"
            )
            other = "token" if self.unit == "word" else "word"
            help = f"check that it is made from text like the transcripts; if it is a model of {other}s, set its `unit`"
            severity: Severity = (
                "error" if share > _HOPELESS_SHARE else "warning" if share > _WORRYING_SHARE else "note"
            )
            findings.add(severity, Code.UNKNOWN_WORDS, message, help=help)

    def transcribe(self, emissions: Sequence[Array], search: Search, clock: Clock, n_best: int) -> list[Prediction]:
        """`emissions` holds (frames, classes) for each example."""
        return [
            ranked([self._prediction(path, scores, clock) for path in paths], n_best)
            for scores, paths in zip(emissions, self._paths(emissions, search, n_best), strict=True)
        ]

    def texts(self, emissions: Sequence[Array], search: Search) -> list[str]:
        best = (paths[0] for paths in self._paths(emissions, search, 1))
        return [" ".join(word for word, _ in self._words(path)) for path in best]

    def _paths(self, emissions: Sequence[Array], search: Search, n_best: int) -> list[list[FramePath]]:
        if not self.tables and n_best == 1:
            return [[best_path(scores, self.transitions)] for scores in emissions]
        jobs = [partial(self._decoder.decode, self._closed(scores), search, n_best) for scores in emissions]
        return map_jobs(jobs, sum(map(len, emissions)) * search.beam * _NANOSECONDS_PER_HYPOTHESIS)

    def _closed(self, scores: Array) -> Array:
        """A lexicon's words end at a separator. If the network has not learnt to give a last one, a frame is added."""
        separator = self.vocabulary.separator
        if self.lexicon is None or separator is None or self.vocabulary.ends_texts_with_separator:
            return scores
        frame = np.full((1, self.labels.size), _NEVER, np.float32)
        frame[0, [separator, separator if self.labels.blank is None else self.labels.blank]] = 0
        return np.concatenate([scores, frame])

    def _scored_names(self) -> list[str]:
        return self.lexicon.words if self.lexicon and self.unit == "word" else class_names(self.vocabulary, self.labels)

    @cached_property
    def _decoder(self) -> FrameDecoder:
        names = self._scored_names() + ["<unk>"] * (self.unit == "token" and self.labels.has_blank)
        return FrameDecoder(
            self.labels.size,
            self.labels.blank,
            self.vocabulary.separator,
            transitions=self.transitions,
            spellings=self.lexicon.spellings if self.lexicon else None,
            model=self.model,
            model_ids=None if self.model is None else model_ids(names, self.model),
            unit=self.unit,
        )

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
        """A word's confidence is the geometric mean of its tokens' probabilities, each at its best frame."""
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
