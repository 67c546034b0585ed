"""A search knows words from a lexicon and a language model, each read from a file or built from the training text."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from seqwright.data import Array, Stored
from seqwright.decoding import NgramModel, Spellings, estimate_ngrams, ngrams_from_arrays, read_ngrams
from seqwright.decoding.cpu_kernels.flat_arrays import ROOT
from seqwright.decoding.ngrams.loading import cached_model
from seqwright.findings import Code, Findings, Location, Severity, counted, listed, quoted, refusal
from seqwright.outputs.head import Tables
from seqwright.outputs.transcript.criteria import Labels
from seqwright.pretrained.hub import HUB_NAME
from seqwright.settings import Count, FilePath, Role, Settings, ShortForm, absolute_path, existing_file, invalid
from seqwright.tokenizers import Tokenizer
from seqwright.tokenizers.checks import commonest_of, sample_of
from seqwright.tokenizers.lexicon import WORD_MARKS, LexiconEntry, read_lexicon

LEXICON, LANGUAGE_MODEL = "lexicon", "language_model"  # the settings that tables come from
TRAIN = "train"  # in place of a path: built from the training transcripts
_ORDERS = {"word": 3, "token": 6}
_NOTABLE_SHARE, _WORRYING_SHARE = 0.05, 0.25  # of running words; each that a search cannot find is an error
_FEWEST_UNLISTED = 5
_SPACE = "|"  # a space's name in a model of tokens, as in wav2letter's
_MARKS = ("<s>", "</s>", "<unk>")
# Lexicons often hold rare words that their language model lacks. These shares mean that the two do not belong together.
_WORRYING_LACK = 0.5
_HOPELESS_LACK = 0.9


def _train_or_file(given: Any, info: ValidationInfo) -> str | Path:
    return TRAIN if given == TRAIN else existing_file(given, info)


LexiconSource = Annotated[Literal["train"] | Path, PlainValidator(_train_or_file, str), PlainSerializer(str)]


def _base_model_or_path(given: Any, info: ValidationInfo) -> str | Path:
    return str(given) if isinstance(given, str) and HUB_NAME.fullmatch(given) else absolute_path(given)


RescorerName = Annotated[str | Path, PlainValidator(_base_model_or_path, str), PlainSerializer(str)]


class LanguageModel(Settings):
    """This section names an n-gram model that guides the search."""

    default_role = Role.TABLE

    path: FilePath | None = None
    """An ARPA file of any order or a binary file of KenLM, also gzipped. Without one, a model is estimated from the
    training transcripts, by interpolated Kneser-Ney.
    """
    unit: Literal["word", "token"] = "word"
    """What it is a model of. Among tokens, a space is `|` and repeat labels are `<1>`, `<2>`, …"""
    order: Annotated[Count, Field(le=30)] | None = None
    """Of an estimated model. By default 3 for words, and 6 for tokens."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.order:
            raise invalid("a file has its own order", "remove `order`, or `path` to estimate a model", key=("order",))
        return self

    def completed(self) -> Self:
        return self if self.path else self.with_defaults(order=_ORDERS[self.unit])

    def load(self, vocabulary: Tokenizer, labels: Labels, train: Stored | None, findings: Findings) -> NgramModel:
        if self.path:
            return read_ngrams(self.path, findings)
        train, names = _required(train), class_names(vocabulary, labels)
        assert self.order
        if self.unit == "word":
            texts = train.text_list()
            content, sentences = json.dumps(texts).encode(), (text.split() for text in texts)
        else:
            content = json.dumps([names, train.lengths.tolist()]).encode() + train.rows().tobytes()
            sentences = ([names[label] for label in train[index]] for index in range(len(train)))
        key = [self.unit, self.order, hashlib.sha256(content).hexdigest()]
        return cached_model(key, partial(estimate_ngrams, sentences, self.order))


def _short_form(given: Any) -> Any:
    return {} if given == TRAIN else {"path": given} if isinstance(given, str | os.PathLike) else given


AnyLanguageModel = Annotated[LanguageModel, ShortForm(str, _short_form)]


def class_names(vocabulary: Tokenizer, labels: Labels) -> list[str]:
    """Return what a model of tokens calls each class but the blank."""
    repeats = [f"<{count + 1}>" for count in range(labels.repeats)]
    return [_SPACE if token == " " else token for token in vocabulary.tokens] + repeats


def _required(train: Stored | None) -> Stored:
    if train is None:
        help = "name a file, or set this in the config and run `seqwright train --resume`"
        raise refusal(Code.INVALID_VALUE, "a trained model no longer has its training transcripts", help=help)
    return train


@dataclass(frozen=True)
class WordList:
    """A `WordList` holds the words that a search may find, and the labels that spell them."""

    words: list[str]
    spellings: Spellings

    @classmethod
    def spell(cls, words: Mapping[str, Sequence[Sequence[str]]], vocabulary: Tokenizer, labels: Labels) -> Self:
        """Spell each word, in the ways that are listed for it if any. Words that cannot be spelled are left out."""
        ways = {word: own for word, listed in words.items() if (own := vocabulary.spellings(word, listed))}
        packed = [(index, labels.pack(way)) for index, own in enumerate(ways.values()) for way in own]
        spellings = Spellings(
            tokens=np.array([label for _, way in packed for label in way], np.int32),
            lengths=np.array([len(way) for _, way in packed], np.int32),
            words=np.array([index for index, _ in packed], np.int32),
        )
        return cls(list(ways), spellings)

    @classmethod
    def load(
        cls, source: str | Path, vocabulary: Tokenizer, labels: Labels, train: Stored | None, findings: Findings
    ) -> Self:
        if isinstance(source, str):
            words = Counter(word for text in _required(train).text_list() for word in text.split())
            return cls.spell({word: () for word, _ in words.most_common()}, vocabulary, labels)
        entries = read_lexicon(source, findings)
        spelled = cls.spell({word: entry.spellings for word, entry in entries.items()}, vocabulary, labels)
        spelled._report_unspelled(entries, source, findings)
        spelled._report_unused_spellings(entries, vocabulary, source, findings)
        return spelled

    def _report_unspelled(self, entries: Mapping[str, LexiconEntry], path: Path, findings: Findings) -> None:
        spelled = set(self.words)
        if lost := [word for word in entries if word not in spelled and word != "<unk>"]:
            message = (
                f"the model's tokens cannot spell {len(lost):,} of the {counted(len(entries), 'word')} here, "
                f"so the search never finds them: {listed(lost, 5)}"
            )
            at, help = Location.of(path, entries[lost[0]].line), "check that the lexicon fits the tokens, case included"
            if not spelled:
                raise refusal(Code.UNKNOWN_TOKENS, message, at, help)
            findings.add("warning" if len(lost) > len(spelled) / 10 else "note", Code.UNKNOWN_TOKENS, message, at, help)

    @staticmethod
    def _report_unused_spellings(
        entries: Mapping[str, LexiconEntry], vocabulary: Tokenizer, path: Path, findings: Findings
    ) -> None:
        """Note a spelling that goes unused, unless it is by letters and so says nothing new."""
        for word, entry in () if vocabulary.takes_spellings else entries.items():
            if any("".join(way).strip(WORD_MARKS) != word for way in entry.spellings):
                message = (
                    f"the tokenizer spells words its own way, so spellings such as that of {quoted(word)} are unused"
                )
                help = "to learn these spellings, set `tokenizer: lexicon`"
                findings.add("note", Code.NO_EFFECT, message, Location.of(path, entry.line), help)
                return

    def validate(self, labels: Labels) -> None:
        """Check a list that comes from a model file."""
        self.spellings.validate(labels.size, labels.blank)
        are_ids = all(each.dtype == np.int32 and each.ndim == 1 for each in vars(self.spellings).values())
        if not are_ids or self.spellings.words.max() >= len(self.words):
            raise ValueError("the spellings of its lexicon do not fit its words")

    def arrays(self) -> dict[str, Array]:
        names = np.frombuffer(bytearray("\n".join(self.words).encode()), np.uint8)
        return {"names": names, **vars(self.spellings)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        spellings = Spellings(arrays["tokens"], arrays["lengths"], arrays["words"])
        return cls(arrays["names"].tobytes().decode().split("\n"), spellings)


@dataclass(frozen=True)
class SearchTables:
    """`SearchTables` hold the lexicon and the language model of a search, and the classes that these refer to."""

    vocabulary: Tokenizer
    labels: Labels
    lexicon: WordList | None
    model: NgramModel | None
    unit: Literal["word", "token"]  # of the language model

    @classmethod
    def of(cls, vocabulary: Tokenizer, labels: Labels, tables: Tables, unit: Literal["word", "token"]) -> Self:
        """Open the arrays. A model of words needs a lexicon: by default the tokenizer's words, or else its own."""
        model = ngrams_from_arrays(tables[LANGUAGE_MODEL]) if LANGUAGE_MODEL in tables else None
        lexicon = WordList.from_arrays(tables[LEXICON]) if LEXICON in tables else None
        if lexicon is None and model is not None and unit == "word":
            words = vocabulary.listed_words() or [word for word in model.words if word.lower() not in _MARKS]
            cased = (next(filter(vocabulary.spellings, (word, word.lower(), word.upper())), word) for word in words)
            lexicon = WordList.spell(dict.fromkeys(cased, ()), vocabulary, labels)
        return cls(vocabulary, labels, lexicon, model, unit)

    def with_words(self, words: Iterable[str]) -> tuple[Self, Collection[str]]:
        """Return the tables with these `words` in any lexicon, and the words themselves as it has them."""
        if not (wanted := set(words)) or self.lexicon is None:
            return self, wanted
        known = self.lexicon
        more = WordList.spell(dict.fromkeys(sorted(wanted - set(known.words)), ()), self.vocabulary, self.labels)
        later = replace(more.spellings, words=more.spellings.words + len(known.words))
        arrays = map(np.concatenate, zip(vars(known.spellings).values(), vars(later).values(), strict=True))
        return replace(self, lexicon=WordList([*known.words, *more.words], Spellings(*arrays))), wanted

    def scored_names(self) -> list[str]:
        """Return the words, or the names of the classes, that the language model is asked about."""
        return self.lexicon.words if self.lexicon and self.unit == "word" else class_names(self.vocabulary, self.labels)

    def check_language_model(self, findings: Findings) -> None:
        """Check whether it knows what it is to score."""
        if self.model is None:
            return
        if not (names := self.scored_names()):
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
            severity: Severity = "error" if share > _HOPELESS_LACK else "warning" if share > _WORRYING_LACK else "note"
            findings.add(severity, Code.UNKNOWN_WORDS, message, help=help)


def model_ids(names: Iterable[str], model: NgramModel, favoured: Collection[str] = ()) -> Array:
    """Return the id that scores each name. Case counts only where it tells two of the model's words apart.

    A `favoured` word that the model lacks scores no worse than its rarest, as `<unk>` may be all but forbidden.
    """
    exact = {word: index for index, word in enumerate(model.words)}
    folded = {word.casefold(): index for word, index in reversed(exact.items())}
    stand_ins = dict.fromkeys(favoured, _unknown_or_rarest(model)) if favoured else {}
    ids = [exact.get(name, folded.get(name.casefold(), stand_ins.get(name, model.unknown))) for name in names]
    return np.array(ids, np.int32)


def _unknown_or_rarest(model: NgramModel) -> int:
    scores = model.look_up(ROOT, np.arange(len(model.words)))[0]
    words = (index for index, word in enumerate(model.words) if word.lower() not in _MARKS)
    return max(model.unknown, min(words, key=scores.__getitem__, default=model.unknown), key=scores.__getitem__)


def report_unlisted_words(targets: Stored, words: Collection[str], is_binding: bool, findings: Findings) -> None:
    """Report the targets' words that are not among `words`. With `is_binding`, a search can give no others."""
    assert targets.texts is not None
    counts = Counter(word for text in sample_of(targets.texts) for word in text.split())
    unlisted = Counter({word: count for word, count in counts.items() if word not in words})
    if (share := unlisted.total() / max(counts.total(), 1)) <= _NOTABLE_SHARE or unlisted.total() < _FEWEST_UNLISTED:
        return
    outcome = "the search can never find them" if is_binding else "they are spelled by their letters"
    message = (
        f"{unlisted.total():,} of {counts.total():,} words ({share:.0%}) in `{targets.places.whole}` are not in the "
        f"lexicon, so {outcome}; "
        f"most often {commonest_of(unlisted)}"
    )
    folded = {word.casefold() for word in words}
    differ_in_case = 2 * sum(count for word, count in unlisted.items() if word.casefold() in folded) > unlisted.total()
    help = "write the transcripts and the lexicon in the same case" if differ_in_case else "add them to the lexicon"
    severity: Severity = "warning" if is_binding and share > _WORRYING_SHARE else "note"
    findings.add(severity, Code.UNKNOWN_WORDS, message, help=help)
