"""What the two outputs that write text have in common."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rapidfuzz.distance import Levenshtein

from seqwright.data import Array, Examples
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, Severity, counted
from seqwright.outputs.base import Output, Prediction
from seqwright.settings import Record
from seqwright.tokens import TextField, Vocabulary
from seqwright.tokens.field import encode_texts

_MOST_EMPTY = 0.25


class WrittenState(Record):
    vocabulary: Vocabulary
    commonest: str


class Written(TextField[WrittenState], Output[str, WrittenState]):
    state_type = WrittenState

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> WrittenState:
        vocabulary = self.fit_vocabulary(train, *(peers[name][1] for name in self.tied_inputs()))
        return WrittenState(vocabulary=vocabulary, commonest=Counter(filter(None, train.items)).most_common(1)[0][0])

    def encode(self, examples: Examples[str], state: WrittenState, findings: Findings) -> Iterator[Array]:
        if empty := [index for index, text in enumerate(examples.items) if not text]:
            # A few may well stand for silence.
            share = len(empty) / len(examples)
            severity: Severity = "error" if share == 1 else "warning" if share > _MOST_EMPTY else "note"
            message = f"this target is empty; {len(empty):,} of {counted(len(examples), 'example')} have no text"
            help = "unless the model is to say nothing here, fill it in"
            findings.add(severity, Code.MISSING_VALUE, message, examples.places[empty[0]], help)
        return encode_texts(examples, state.vocabulary, findings)

    def for_empty_input(self) -> Prediction:
        return Prediction("")

    def lines(self, predictions: Sequence[Prediction], ids: Sequence[str], id_name: str) -> Iterator[str]:
        return (each.value for prediction in predictions for each in prediction.alternatives or [prediction])


def word_error_rate(hypotheses: Sequence[str], references: Sequence[str]) -> float | None:
    return _error_rate([text.split() for text in hypotheses], [text.split() for text in references])


def character_error_rate(hypotheses: Sequence[str], references: Sequence[str]) -> float | None:
    """The spaces between words count as characters."""
    return _error_rate([" ".join(text.split()) for text in hypotheses], [" ".join(text.split()) for text in references])


def _error_rate(hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> float | None:
    """Edits per 100 units of all the references."""
    edits = sum(Levenshtein.distance(*pair) for pair in zip(hypotheses, references, strict=True))
    units = sum(map(len, references))
    return 100 * edits / units if units else None
