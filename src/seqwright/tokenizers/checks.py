"""These checks say why a text and a vocabulary do not belong together, judged on a sample of the text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from seqwright.data.lazy import picked
from seqwright.findings import Location, RefusedError, quoted
from seqwright.tokenizers.base import SPACE_MARK, UNKNOWN, Tokenizer
from seqwright.tokenizers.fixed_vocabulary import SPECIALS, ListedSentencePiece, ListedTokenizer, ListedWords
from seqwright.tokenizers.sentencepiece import read_sentencepiece

# Some unknown words are normal in new text. These shares of unknown tokens are not.
WORRYING_SHARE = 0.1
HOPELESS_SHARE = 0.4
FEWEST_TO_JUDGE = 200  # tokens

_USUAL_SHARE = 0.02  # the most that a vocabulary of subwords leaves unknown in the text that it was made for
_SAMPLE_LINES = 10_000
_FEW_LINES = 300
_COMMONEST = 100  # tokens at the head of a vocabulary


@dataclass(frozen=True)
class _Marking:
    """A `_Marking` says how one kind of tokenizer shows where its pieces join."""

    mark: str
    name: str
    pattern: re.Pattern[str]  # in a text or a token
    remedy: str


_SENTENCEPIECE = _Marking(
    SPACE_MARK,
    "SentencePiece pieces",
    re.compile(rf"(?<!\S){SPACE_MARK}[^\W_]"),
    "name the model that made the vocabulary in `sentencepiece_model` (in an OpenNMT-tf config: as "
    "`source_tokenization` and `target_tokenization`), or split the files with it beforehand",
)
_MARKINGS = (
    _SENTENCEPIECE,
    _Marking(
        "￭",
        "pieces with joiners (`￭`)",
        re.compile("￭"),
        "give the options that made the vocabulary under `opennmt`, such as `joiner_annotate` and `bpe_model_path` (in "
        "an OpenNMT-tf config: as `source_tokenization` and `target_tokenization`), or split the files beforehand",
    ),
    _Marking(
        "@@",
        "BPE pieces (`@@`)",
        re.compile(r"[^\s@]@@(?!\S)"),
        "split the files beforehand, with the BPE codes that made the vocabulary",
    ),
)


@dataclass(frozen=True)
class Mismatch:
    """A `Mismatch` is what a finding says of a text and a vocabulary that do not belong together."""

    message: str
    help: str
    cure: Mapping[str, str | bool]  # a key of the tokenizer that is seen to remove it, if there is one
    is_swap: bool = False


def sample_of(texts: Sequence[str]) -> list[str]:
    """Return a random sample of the texts that are not empty. Even steps would not do, as corpora have periods."""
    if len(texts) > _SAMPLE_LINES:
        chosen = np.sort(np.random.default_rng(0).choice(len(texts), _SAMPLE_LINES, replace=False))
        texts = list(picked(texts, chosen))
    return list(filter(None, texts))


def commonest_of(unknown: Counter[str]) -> str:
    """List the commonest pieces. A single character comes with its code point, unless nothing else looks like it."""
    return ", ".join(
        quoted(piece) + (f" (U+{ord(piece):04X})" if len(piece) == 1 and not "!" <= piece <= "~" else "")
        for piece, _ in unknown.most_common(5)
    )


def help_by_case(vocabulary: Tokenizer, sample: Sequence[str]) -> str | None:
    """Return advice if the vocabulary would know most of what it lacks, were the text in another case."""
    few = sample[:: 1 + len(sample) // _FEW_LINES]
    own = Coverage(vocabulary, few).share
    for name, change in (("lower", str.lower), ("upper", str.upper)):
        if (share := Coverage(vocabulary, list(map(change, few))).share) < own / 2:
            return f"write the text in {name} case, which leaves {share:.1%} unknown; or match the tokens to its case"
    return None


class Coverage:
    """A `Coverage` says how much of a `sample` of text a vocabulary knows."""

    def __init__(self, vocabulary: Tokenizer, sample: Sequence[str]) -> None:
        counts = Counter(chain.from_iterable(map(vocabulary.pieces, sample)))
        self.total = counts.total()
        self.unknown = Counter({piece: counts[piece] for piece in counts if piece not in vocabulary.ids})
        self.share = self.unknown.total() / max(self.total, 1)  # of unknown tokens

    def __str__(self) -> str:
        return f"{self.share:.0%} of its tokens become `{UNKNOWN}`, most often {commonest_of(self.unknown)}"


def wrongly_split(
    vocabulary: Tokenizer, sample: Sequence[str], text: str, models: Iterable[Path] = ()
) -> Mismatch | None:
    """Say so if the `sample`, which messages call `text`, lacks the vocabulary's splitting or would get it twice."""
    for marking in _MARKINGS:
        marked = list(filter(marking.pattern.search, sample))
        if len(marked) > len(sample) / 3 and _splits_again(vocabulary, marking, marked[:_FEW_LINES]):
            message = f"{text} is already split into {marking.name}, but the tokenizer would split it again"
            help = "give the text as it was before splitting, or let the tokenizer split at spaces only"
            return Mismatch(message, help, {})
        if (
            isinstance(vocabulary, ListedTokenizer)
            and _gets_no(marking, vocabulary, sample)
            and _holds(vocabulary, marking)
        ):
            return _unsplit(vocabulary, marking, sample, text, models)
    if isinstance(vocabulary, ListedWords):
        return _not_in_characters(vocabulary, sample, text)
    return None


def foreign(
    vocabulary: ListedTokenizer, sample: Sequence[str], text: str, others: Iterable[tuple[str, Tokenizer]]
) -> Mismatch | None:
    """Say so if the vocabulary was made for other text. That of one of the `others`, which are fields, may be right."""
    own = Coverage(vocabulary, sample)
    if own.total < FEWEST_TO_JUDGE or own.share <= WORRYING_SHARE:
        return None
    for name, other in others:
        share = Coverage(other, sample).share
        if share < min(own.share / 5, WORRYING_SHARE):
            message = f"the vocabularies seem to be swapped: in {text}, {own}, but {share:.0%} with that of `{name}`"
            return Mismatch(message, "exchange the two vocabularies, or the data files", {}, is_swap=True)
    if own.share <= HOPELESS_SHARE:
        return None
    help = "check that it is not the other side's, and that language, case and splitting are those it was built with"
    return Mismatch(f"this vocabulary does not fit {text}: {own}", help_by_case(vocabulary, sample) or help, {})


def _splits_again(vocabulary: Tokenizer, marking: _Marking, marked: Sequence[str]) -> bool:
    """Return whether the tokenizer would destroy the marks of these texts.

    Marks that pass through a second tokenizer, and come back from it, are merely more characters.
    """
    if isinstance(vocabulary, ListedTokenizer) and vocabulary.reads_joiners:
        return False
    again = [pieces for text in marked if (pieces := vocabulary.pieces(text)) != text.split()]
    kept = (vocabulary.joined([piece for piece in pieces if piece in vocabulary.ids]) for pieces in again)
    return sum(marking.mark not in text for text in kept) > len(marked) / 2


def _gets_no(marking: _Marking, vocabulary: Tokenizer, sample: Sequence[str]) -> bool:
    """Return whether these marks are neither in the text nor added by the tokenizer."""
    few = sample[:: 1 + len(sample) // _FEW_LINES]
    return sum(marking.mark in "".join(vocabulary.pieces(text)) for text in few) <= len(few) / 100


def _holds(vocabulary: Tokenizer, marking: _Marking) -> bool:
    """Return whether the vocabulary is one of pieces with this marking.

    A vocabulary of words may well have a few such marks, but not many, and not in its commonest tokens.
    """
    commonest, spread = vocabulary.tokens[:_COMMONEST], vocabulary.tokens[:: 1 + len(vocabulary.tokens) // _COMMONEST]
    marked = marking.pattern.search
    return len(list(filter(marked, commonest))) > 1 or len(list(filter(marked, spread))) > len(spread) / 20


def _unsplit(
    vocabulary: ListedTokenizer, marking: _Marking, sample: Sequence[str], text: str, models: Iterable[Path]
) -> Mismatch | None:
    own = Coverage(vocabulary, sample)
    if own.share <= _USUAL_SHARE:
        return None
    letters = set("".join(vocabulary.tokens))
    if sum(count for word, count in own.unknown.items() if letters.issuperset(word)) < own.unknown.total() / 2:
        return None  # in another script, which no splitting would cure
    message = f"this vocabulary holds {marking.name}, but {text} is not split into pieces, so {own}"
    for path in models if marking is _SENTENCEPIECE else ():
        if (share := _share_after(vocabulary, path, sample)) <= min(_USUAL_SHARE * 2.5, own.share / 4):
            help = f"split the text with `{Location.of(path)}`, which leaves {share:.1%} unknown: {marking.remedy}"
            return Mismatch(message, help, {"sentencepiece_model": str(path)})
    return Mismatch(message, marking.remedy, {})


def _share_after(vocabulary: ListedTokenizer, model: Path, sample: Sequence[str]) -> float:
    """Return the share of unknown tokens after splitting with `model`; 1 unless the vocabulary comes from it."""
    try:
        splitter = ListedSentencePiece(sentencepiece_model=read_sentencepiece(model))
    except RefusedError:
        return 1  # the user did not name this file
    # Another language's model covers the text too, letter by letter.
    own = vocabulary.ids.keys() - {*SPECIALS, UNKNOWN}
    if len(own.intersection(splitter.model_pieces())) < 0.9 * len(own):
        return 1
    return Coverage(splitter.with_tokens(vocabulary.tokens), sample).share


def _not_in_characters(vocabulary: ListedTokenizer, sample: Sequence[str], text: str) -> Mismatch | None:
    longer = any(len(token) > 1 for token in vocabulary.tokens[:_COMMONEST] if not token.startswith("<"))
    if longer or SPACE_MARK not in vocabulary.ids or (own := Coverage(vocabulary, sample)).share <= HOPELESS_SHARE:
        return None
    help = "set `characters: true` (in an OpenNMT-tf config: a tokenization of `type: CharacterTokenizer`)"
    message = f"this vocabulary holds single characters, but {text} is split at spaces, so {own}"
    return Mismatch(message, help, {"characters": True})
