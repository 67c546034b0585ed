"""`text` and `transcript`, the two outputs that write text, share this base."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from seqwright.data import Array, Examples, Stored
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, Severity, counted, quoted
from seqwright.outputs.base import LineForm, Metrics, Output
from seqwright.outputs.capabilities import FEWEST_TO_DIFFER, Previewable, SharesEmbedding, WritesText
from seqwright.outputs.example_metrics import Detail
from seqwright.outputs.metrics.text import joined_sentences, word_error_rate
from seqwright.outputs.plot_data import Picture, Sample, differences
from seqwright.outputs.prediction import Prediction, Word
from seqwright.settings import Role
from seqwright.tokenizers import TextField, TextState
from seqwright.tokenizers.base import UNKNOWN

_PUNCTUATION = re.compile(r'[.,!?;:"]')
_NEARLY_ALL = 0.9
_MOST_EMPTY = 0.25
_IN_ANY_CASE = "wer_any_case"
_OTHER_CASE = 0.1  # a difference in the share of capitals
_NOTABLE_WER = 10  # points
_LINES_FOR_CASE = 1000
_MOST_COUNTED = 200_000  # lines; enough to find the commonest
_FEWEST_REPEATS, _LEAST_SHARE = 10, 0.01  # of a line that is kept as the commonest


class WrittenState(TextState):
    """A `WrittenState` adds the commonest target, which a baseline predicts, if that is a stock phrase."""

    commonest: Annotated[str, Role.BOOKKEEPING] = ""


class Written(TextField[WrittenState], Output[str, WrittenState], WritesText, Previewable):
    """`Written` is the base of the outputs whose predictions are texts."""

    state_type = WrittenState

    def needs_boundaries(self) -> bool:
        return True

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> WrittenState:
        tied = self.tied_inputs() if isinstance(self, SharesEmbedding) else ()
        vocabulary = self.fit_vocabulary(train, [peers[name][1] for name in tied], peers, findings)
        counts = Counter(filter(None, train.items[:: 1 + len(train) // _MOST_COUNTED]))
        # The state goes into the model file, where a line that is rare would give away somebody's data.
        often = max(_FEWEST_REPEATS, _LEAST_SHARE * counts.total())
        commonest = next((line for line, count in counts.most_common(1) if count >= often), "")
        return WrittenState(vocabulary=vocabulary, commonest=commonest)

    def encode(self, examples: Examples[str], state: WrittenState, findings: Findings) -> Iterator[Array]:
        empty = np.flatnonzero(~np.fromiter(map(bool, examples.items), bool, len(examples)))
        if len(empty):
            # A few may well stand for silence.
            share = len(empty) / len(examples)
            severity: Severity = "error" if share == 1 else "warning" if share > _MOST_EMPTY else "note"
            message = f"this target is empty; {len(empty):,} of {counted(len(examples), 'example')} have no text"
            help = "unless the model is to say nothing here, fill it in"
            findings.add(severity, Code.MISSING_VALUE, message, examples.places[int(empty[0])], help)
        return super().encode(examples, state, findings)

    def joined(self, pieces: Sequence[Prediction], offsets: Sequence[float], n_best: int) -> Prediction:
        best: list[tuple[float, tuple[Prediction, ...]]] = [(0.0, ())]
        for piece in pieces:
            choices = [each for each in piece.alternatives if each.score is not None] or [piece]
            longer = [(total + (each.score or 0), (*parts, each)) for total, parts in best for each in choices]
            best = sorted(longer, key=lambda pair: -pair[0])[:n_best]
        return ranked([_concatenated(parts, offsets, total) for total, parts in best], n_best)

    def true_values(self, targets: Stored, state: WrittenState) -> list[Any]:
        return targets.text_list()

    def details(self, values: Sequence[Any], targets: Stored, state: WrittenState) -> Iterator[Detail]:
        pairs = zip(targets.text_list(), values, strict=True)
        return (Detail({"target": target, "prediction": value}) for target, value in pairs)

    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        [(commonest, count)], words = Counter(values).most_common(1), " ".join(values).split()
        if count >= _NEARLY_ALL * len(values) and sum(truth != commonest for truth in truths) >= FEWEST_TO_DIFFER:
            return f"nearly always {quoted(commonest) if commonest else 'empty'}"
        if 2 * sum(UNKNOWN in word for word in words) > len(words):
            return f"mostly `{UNKNOWN}`"
        return None

    def pictures(self, sample: Sample, state: WrittenState) -> Sequence[Picture]:
        return [differences(sample)]

    def lines(self, predictions: Iterable[tuple[str, Prediction]], form: LineForm) -> Iterator[str]:
        for _, prediction in predictions:
            yield from (each.value or "" for each in prediction.alternatives or [prediction] * form.n_best)


def score_in_any_case(values: Sequence[str], references: Sequence[str]) -> Metrics:
    """Return the WER regardless of case, but only where the case makes much of the difference."""
    if abs(_share_of_capitals(values) - _share_of_capitals(references)) < _OTHER_CASE:
        return {}
    exact = word_error_rate(values, references)
    folded = word_error_rate([text.casefold() for text in values], [text.casefold() for text in references])
    return {_IN_ANY_CASE: folded} if exact and folded is not None and exact - folded >= _NOTABLE_WER else {}


def in_style_of(values: Sequence[str], references: Sequence[str]) -> list[str]:
    """Return texts in the case of the `references`, and without punctuation if those have none."""
    sample, texts = " ".join(some := references[:: 1 + len(references) // _LINES_FOR_CASE]), list(values)
    if (said := " ".join(texts)).isupper() or said.islower():  # from a model that knows one case
        texts = list(
            map(str.capitalize if 2 * sum(each[:1].isupper() for each in some) > len(some) else str.lower, texts)
        )
    if not _PUNCTUATION.search(sample):
        texts = [" ".join(_PUNCTUATION.sub(" ", text).split()) for text in texts]
    return [text.lower() if sample.islower() else text.upper() if sample.isupper() else text for text in texts]


def _share_of_capitals(texts: Sequence[str]) -> float:
    sample = "".join(texts[:: 1 + len(texts) // _LINES_FOR_CASE])
    capitals = sum(map(str.isupper, sample))
    return capitals / max(capitals + sum(map(str.islower, sample)), 1)


def advice_on_case(metrics: Metrics) -> str | None:
    """Return what to do about poor `metrics`, if they come from references in another case."""
    if metrics.get(_IN_ANY_CASE) is None:
        return None
    return f"write the references in the case of the training text: in any case, the WER is {metrics[_IN_ANY_CASE]:.3g}"


def ranked(best_first: Sequence[Prediction], n_best: int) -> Prediction:
    """Return the first, with the others as its alternatives. Empty ones fill the list, so that all are as long."""
    filled = [*best_first, *[Prediction("")] * n_best][:n_best]
    return replace(filled[0], alternatives=filled) if n_best > 1 else filled[0]


def _concatenated(parts: Sequence[Prediction], offsets: Sequence[float], score: float) -> Prediction:
    words = [_shifted(word, offset) for part, offset in zip(parts, offsets, strict=True) for word in part.words]
    languages = Counter(part.language for part in parts if part.language)
    text = joined_sentences([part.value or "" for part in parts])
    return Prediction(text, score, words=words, language=max(languages, key=languages.__getitem__, default=None))


def _shifted(word: Word, offset: float) -> Word:
    return replace(word, start=round(word.start + offset, 3), end=round(word.end + offset, 3))
