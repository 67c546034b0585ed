"""`TextField` is the data side of every input and output that is text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, repeat
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np

from seqwright.data import OUTPUT, Array, DataFile, Examples, Stored
from seqwright.data.drift import other_frequencies
from seqwright.data.field import Augments, ColumnField, DetectsDrift, Field, Peer
from seqwright.data.lazy import Chained
from seqwright.data.markup import MARKUP
from seqwright.findings import Code, Findings, RefusedError, SetKey, Severity, listed, refusal, under
from seqwright.settings import Record, Role
from seqwright.tokenizers.base import END, NO_TOKEN, START, Tokenizer
from seqwright.tokenizers.checks import (
    FEWEST_TO_JUDGE,
    HOPELESS_SHARE,
    WORRYING_SHARE,
    commonest_of,
    foreign,
    help_by_case,
    sample_of,
    wrongly_split,
)
from seqwright.tokenizers.fixed_vocabulary import ListedTokenizer
from seqwright.tokenizers.settings import (
    AnyTokenizer,
    AnyTokenizerSettings,
    SentencePiece,
    Space,
    TokenizerSettings,
    VocabularyFile,
)
from seqwright.tokenizers.word_vectors import Pretrained

_CHUNK = 10_000  # lines tokenized at a time
_MOST_NAMED = 50_000


class TextState(Record):
    """A `TextState` is what a field of text has fitted."""

    vocabulary: AnyTokenizer  # the fitted tokenizer, under the name that model files give it


State = TypeVar("State", bound=TextState)


class TextField(ColumnField[str, State], Augments, DetectsDrift):
    """A `TextField` reads texts, fits a tokenizer to them, and stores their ids."""

    unit = "tokens"

    tokenizer: Annotated[AnyTokenizerSettings | None, Role.DATA] = None
    """How text is split into tokens; a path stands for a SentencePiece model `file`. By default `sentencepiece`, but
    `space` for an input with `pretrained` vectors or under a target per step, and for a transcript `characters`, or
    `lexicon` under ASG.
    """

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        field = self.with_defaults(scale_embedding=False) if stored.get("scale_embedding") is False else self
        earlier, own = stored.get("tokenizer"), self.tokenizer or SentencePiece()
        if not isinstance(own, SentencePiece) or not isinstance(earlier, dict):
            return field
        former = {"normalize": True, "byte_fallback": False}  # the defaults of earlier releases
        kept = {key: was for key, was in former.items() if earlier.get(key) is was and key not in own.model_fields_set}
        return field.model_copy(update={"tokenizer": own.model_copy(update=kept)}) if kept else field

    def with_tokenizer(self, default: TokenizerSettings, file: DataFile) -> Self:
        """Return these settings with a tokenizer, once it is certain that `file` has their column."""
        self.require_column(file)
        return self.with_defaults(tokenizer=default)

    def read(self, file: DataFile, findings: Findings) -> Examples[str]:
        return file.texts(self.column, findings)

    def files_read(self) -> Sequence[Path]:
        return self.tokenizer.files_read() if self.tokenizer else ()

    def data_settings(self) -> dict[str, Any]:
        return super().data_settings() | {"tokenizer": self.tokenizer and self.tokenizer.data_settings()}

    def symbols(self, state: State) -> Sequence[str]:
        return state.vocabulary.tokens

    def agrees_with(self, state: State, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        vocabulary = state.vocabulary
        has_boundaries = not self.needs_boundaries() or vocabulary.with_boundaries().size == vocabulary.size
        return self.tokenizer is not None and vocabulary.is_whole() and has_boundaries

    def encode(self, examples: Examples[str], state: State, findings: Findings) -> Iterator[Array]:
        encoded = _encode_texts(examples, state.vocabulary, self.could_use_subwords(), findings)
        if any(self.marks()):
            encoded = (self._marked(ids, state.vocabulary) for ids in encoded)
        return map(np.array, encoded, repeat(np.int32))

    def difference(self, train: Stored, other: Stored, state: State) -> str | None:
        return other_frequencies(state.vocabulary.tokens, "token", train, other)

    def varies(self) -> bool:
        return bool(self.tokenizer and self.tokenizer.samples)

    def vary(self, examples: Stored, state: State, random: np.random.Generator) -> list[Array]:
        assert self.tokenizer
        sampled = state.vocabulary.sample(examples.text_list(), self.tokenizer.variation, random)
        return [np.array(self._marked(ids, state.vocabulary), np.int32) for ids in sampled]

    def pieces(self, examples: Stored, state: State) -> list[list[str]]:
        """Return one piece for each stored id. Unknown ones stand as they were typed."""
        start, end = self.marks()
        split = map(state.vocabulary.pieces, examples.text_list())
        return [[START] * start + pieces + [END] * end if pieces else [] for pieces in split]

    def token_ends(self, text: str, state: State) -> Array:
        """Return the character of `text` at which each of its stored ids ends."""
        (start, end), vocabulary = self.marks(), state.vocabulary
        return np.array([*[0] * start, *vocabulary.token_ends(vocabulary.pieces(text), text), *[len(text)] * end])

    def marks(self) -> tuple[bool, bool]:
        """Return whether a stored text has a start token, and an end token."""
        return False, False

    def export_metadata(self, state: State) -> dict[str, Any]:
        tokenizer = state.vocabulary.model_dump(exclude={"misfits"})
        splitter: dict[str, Any] = tokenizer.pop("splitter", {})
        return tokenizer | {"split": splitter.pop("by", tokenizer["split"])} | splitter

    def vector_file(self) -> Pretrained | None:
        """Return what its embedding starts from."""
        return None

    def could_use_subwords(self) -> bool:
        """Return whether subwords could take the place of the whole words that it splits text into."""
        return isinstance(self.tokenizer, Space) and not self.vector_file()

    def needs_boundaries(self) -> bool:
        return any(self.marks())

    def _marked(self, ids: list[int], vocabulary: Tokenizer) -> list[int]:
        start, end = self.marks()
        ids = [vocabulary.start_id, *ids] if start and ids else ids
        return [*ids, vocabulary.end_id] if end and ids else ids

    def require_text(self, train: Examples[str]) -> None:
        if not any(train.items):
            help = "check that this is the right file, and that it holds the text"
            raise refusal(Code.NO_EXAMPLES, "every text in this file is empty", train.places.whole, help)

    def fit_vocabulary(
        self, train: Examples[str], shared: Sequence[Examples[str]], peers: Mapping[str, Peer], findings: Findings
    ) -> Tokenizer:
        """Fit the tokenizer. `shared` is the text of the fields that will use it too."""
        assert self.tokenizer
        self.require_text(train)
        with under("tokenizer"):
            vocabulary = self.tokenizer.fit(Chained([each.items for each in (train, *shared)]), findings)
        if self.needs_boundaries() and (bounded := vocabulary.with_boundaries()).size > vocabulary.size:
            added = listed(name for name in (START, END) if name not in vocabulary.ids)
            message = f"this vocabulary lacks {added}, so the model adds what it needs to start and end a text"
            findings.add("note", Code.INFERRED_SETTING, message, ("tokenizer", "path"))
            vocabulary = bounded
        misfits = [self._report_misfit(vocabulary, examples, peers, findings) for examples in (train, *shared)]
        return vocabulary.model_copy(update={"misfits": any(misfits)})

    def _report_misfit(
        self, vocabulary: Tokenizer, train: Examples[str], peers: Mapping[str, Peer], findings: Findings
    ) -> bool:
        own = self.tokenizer if isinstance(self.tokenizer, VocabularyFile) else None
        sample, text = sample_of(train.items), f"the text of `{Path(train.places.name).name}`"
        misfit = wrongly_split(vocabulary, sample, text, own.models_beside() if own else ())
        if not misfit and isinstance(vocabulary, ListedTokenizer):
            misfit = foreign(vocabulary, sample, text, self._rivals(peers))
        if misfit and self._output_reports_swap(vocabulary, peers):
            return True
        if misfit:
            at = ("tokenizer", "path") if own else ("tokenizer",)
            fix = next((SetKey(("tokenizer", key), value) for key, value in misfit.cure.items()), None)
            findings.add("error", Code.UNKNOWN_TOKENS, misfit.message, at, misfit.help, fix=fix)
        return bool(misfit)

    def _rivals(self, peers: Mapping[str, Peer]) -> Iterator[tuple[str, ListedTokenizer]]:
        """Return the vocabulary files of the other fields."""
        for name, (peer, _) in peers.items():
            if peer is not self and isinstance(peer, TextField) and isinstance(peer.tokenizer, VocabularyFile):
                with suppress(RefusedError):  # its own field reports that
                    yield name, peer.tokenizer.fit([], Findings())

    def _output_reports_swap(self, vocabulary: Tokenizer, peers: Mapping[str, Peer]) -> bool:
        """Return whether the output reports this vocabulary as swapped with its own, which is one fault."""
        for _, its_own in self._rivals({name: peer for name, peer in peers.items() if name == OUTPUT}):
            misfit = foreign(its_own, sample_of(peers[OUTPUT][1].items), "", [("", vocabulary)])
            return bool(misfit and misfit.is_swap)
        return False


def _encode_texts(
    examples: Examples[str], vocabulary: Tokenizer, advise_subwords: bool, findings: Findings
) -> Iterator[list[int]]:
    """Yield each text's ids, and report it if too many are unknown."""
    unknown, fallback = _Unknown(), vocabulary.fallback_ids
    for start in range(0, len(examples), _CHUNK):
        texts = examples.items[start : start + _CHUNK]
        encoded = vocabulary.encode(texts)
        unknown.total += sum(map(len, encoded))
        for index in [index for index, ids in enumerate(encoded) if not fallback.isdisjoint(ids)]:
            plain, marked = MARKUP.subn(" ", texts[index])  # which says nothing of the language or the case
            unknown.add(start + index, plain, vocabulary.encode([plain])[0] if marked else encoded[index], vocabulary)
            if vocabulary.unknown == NO_TOKEN:
                encoded[index] = [token for token in encoded[index] if token != NO_TOKEN]
        yield from encoded
    if not vocabulary.misfits and len(examples):
        _report_unknown(examples, vocabulary, unknown, advise_subwords, findings)


@dataclass
class _Unknown:
    total: int = 0  # tokens, known or not
    count: int = 0
    first: int = 0  # example
    named: Counter[str] = field(default_factory=Counter)  # only the first ones: that splits their texts once more

    def add(self, index: int, text: str, ids: list[int], vocabulary: Tokenizer) -> None:
        self.first = self.first if self.count else index
        is_unknown = vocabulary.fallback_ids.__contains__
        if self.count < _MOST_NAMED:
            pieces = zip(vocabulary.pieces(text), ids, strict=True)
            self.named.update(piece for piece, token in pieces if token == vocabulary.unknown)
        self.count += ids.count(vocabulary.unknown)
        for run in (list(run) for are_bytes, run in groupby(ids, is_unknown) if are_bytes):
            if vocabulary.unknown not in run:  # these bytes count as the one token that they would otherwise be
                self.count, self.total = self.count + 1, self.total + 1 - len(run)
                self.named.update([vocabulary.decode(run)] * (self.count < _MOST_NAMED))


def _report_unknown(
    examples: Examples[str], vocabulary: Tokenizer, unknown: _Unknown, advise_subwords: bool, findings: Findings
) -> None:
    count, total, at = unknown.count, unknown.total, examples.places[unknown.first]
    share, commonest = count / max(total, 1), commonest_of(unknown.named)
    severity: Severity = "error" if share > HOPELESS_SHARE and total >= FEWEST_TO_JUDGE else "warning"
    if misfit := wrongly_split(vocabulary, sample := sample_of(examples.items), "this text"):
        severity = "error" if total >= FEWEST_TO_JUDGE else "warning"
        findings.add(severity, Code.UNKNOWN_TOKENS, misfit.message, at, "split it as the training text is split")
    elif count and vocabulary.unknown == NO_TOKEN:
        message = (
            f"this text holds characters that are no tokens; {count:,} of the file's {total:,} "
            f"({share:.0%}) are left out of its targets, most often {commonest}"
        )
        help = (
            "check that the case of the text matches the tokens; add its words to the lexicon, or these to the tokens"
        )
        findings.add(severity, Code.UNKNOWN_TOKENS, message, at, help_by_case(vocabulary, sample) or help)
    elif share > WORRYING_SHARE:
        message = f"{share:.0%} of the tokens in this file are not in the vocabulary, most often {commonest}"
        remedy = "use subwords: `tokenizer: sentencepiece`" if advise_subwords else "train on text that has them"
        help = f"check that its language and case match the training text, or {remedy}"
        findings.add(severity, Code.UNKNOWN_TOKENS, message, at, help_by_case(vocabulary, sample) or help)
