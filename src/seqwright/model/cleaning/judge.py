"""A `Judge` learns from a sample what a corpus's pairs are like, and says why one is not like them.

A rule applies only where the corpus as a whole follows it. So copies are no fault in the correction of grammar, nor
short targets in summaries, nor a second language where a tag asks for it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache
from statistics import correlation, fmean, median
from typing import Any

import numpy as np
from rapidfuzz.distance import Indel

from seqwright.data import Array
from seqwright.data.markup import MARKUP
from seqwright.model.cleaning.word_statistics import Vocabulary, WordOrder, WordTranslations, half_of, words_of

Pair = tuple[str, str]

_HEAD = 1000  # characters of a line that are looked at, where more would only take time
_FEWEST_PAIRS, _FEWEST_FOR_WORDS = 30, 1000
_TRIED = 1000  # pairs, on which it is tried whether a rule applies
_SAME, _SAME_LANGUAGE = 0.9, 0.65  # similarities of two texts
_RELATED = 0.4  # the correlation of the lengths' ranks
_FAR, _SUSPECT = 6, 2  # deviations of a ratio of lengths; the second counts if the last punctuation is missing too
_ENDS_SENTENCE = re.compile(r"[.!?…。！？।؟][\W_]{0,3}$")  # noqa: RUF001
_DAMAGED = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f\x80-\x9f]|[a-z]\?+[a-z]")
_LOOP = re.compile(r"(?<!\S)(\S+(?: \S+){0,7})(?: \1(?!\w)){2}")
_MOST_LOOPING = 0.3  # of the pairs; with more, that is how these texts are
_FEWEST_LETTERS, _FEWEST_WORDS = 15, 6
_ONE_LANGUAGE, _FAMILIAR, _MOST_FAMILIAR = 0.6, 0.7, 200_000
_LIKELIER = 30  # times, than the usual language
_NONSENSE = 0.25  # the share of common words, where most lines have far more
_NO_ORDER, _NO_MATCH = -4, -7  # nats of evidence, from models of an ample sample
_AMPLE = 30_000  # pairs
# A measure applies if all but so many of the sample are clearly good by it.
_MOST_FAULTY, _CLEARLY_GOOD = 0.4, (0.6, 0.6, 3, 3, 6)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


class _Language:
    """A `_Language` is that of one side, if it has one."""

    def __init__(self, texts: Sequence[str]) -> None:
        found = Counter(_identifier().classify(text[:_HEAD])[0] for text in texts[:: 1 + len(texts) // 200])
        [(commonest, count)] = found.most_common(1)
        self._usual, self._familiar = commonest if count >= _ONE_LANGUAGE * found.total() else None, set[str]()

    def differs(self, text: str) -> bool:
        words = text[:_HEAD].split()
        if not self._usual or sum(map(self._familiar.__contains__, words)) >= _FAMILIAR * len(words):
            return False  # which saves nine in ten calls of the identifier
        language, likelihood = _identifier().classify(text[:_HEAD])
        if language == self._usual:
            self._familiar.update(words if len(self._familiar) < _MOST_FAMILIAR else ())
            return False
        is_long = sum(map(str.isalpha, text)) >= _FEWEST_LETTERS
        return is_long and likelihood > _LIKELIER * dict(_identifier().rank(text[:_HEAD]))[self._usual]


def _similarity(pair: Pair) -> float:
    return Indel.normalized_similarity(pair[0][:_HEAD].casefold(), pair[1][:_HEAD].casefold())


def _tags(text: str) -> list[str]:
    found = MARKUP.finditer(text) if "<" in text or "&" in text else ()
    return sorted(match[0].split()[0] for match in found if match[0][0] in "<&")


def _plain(text: str) -> str:
    return MARKUP.sub("", text).strip() if re.search(r"[<{%@&]|://", text) else text


def _loops(text: str) -> bool:
    """Tell whether some words come three times in a row. Single letters and digits often do, where they are spelt."""
    return any(sum(map(str.isalpha, match[1])) > 2 for match in _LOOP.finditer(text[:_HEAD]))


def _is_damaged(text: str) -> bool:
    from ftfy.badness import is_bad

    return bool(_DAMAGED.search(text)) or (not text.isascii() and is_bad(text))


class Judge:
    """A `Judge` gives each pair the first reason to leave it out, or an empty text."""

    def __init__(self, sample: Sequence[Pair], wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._rules: dict[str, Callable[[str, str], bool]] = {}
        self._words: _WordJudge | None = None
        self._lengths: tuple[float, float, bool] | None = None
        sample = [pair for pair in sample if all(pair)]
        self._has_markup_alike = fmean([0, *(_tags(one) != _tags(other) for one, other in sample[:_TRIED])]) < 0.5
        sample = [pair for pair in ((_plain(one), _plain(other)) for one, other in sample) if all(pair)]
        tried = [pair for pair in sample[:: 1 + len(sample) // _TRIED] if _similarity(pair) < _SAME]
        self._rules["garbled"] = lambda source, target: _is_damaged(source) or _is_damaged(target)
        if len(tried) < _FEWEST_PAIRS:
            return
        if median(map(_similarity, tried)) < _SAME_LANGUAGE:
            self._rules["copied"] = lambda *pair: len(pair[0].split()) > 2 and _similarity(pair) >= _SAME
        if fmean(map(any, (map(_loops, pair) for pair in tried))) < _MOST_LOOPING:
            self._rules["looping"] = lambda source, target: _loops(source) != _loops(target)
        is_directed = fmean(source[0] in "<>_[" for source, _ in tried) > 0.5  # by a tag such as `>>de<<`
        if self._has_markup_alike and not is_directed:
            first, second = (_Language(side) for side in zip(*tried, strict=True))
            self._rules["wrong-language"] = lambda source, target: first.differs(source) or second.differs(target)
        self._fit_lengths(tried)
        if len(sample) >= _FEWEST_FOR_WORDS:
            self._words = _WordJudge(sample)

    def _fit_lengths(self, sample: Sequence[Pair]) -> None:
        lengths = np.array([list(map(len, pair)) for pair in sample], np.float64).T
        if not np.ptp(lengths, axis=1).all() or correlation(*lengths.argsort(1).argsort(1).tolist()) < _RELATED:
            return
        ratios = np.log(lengths[1] / lengths[0])
        centre = float(np.median(ratios))
        # As Gale and Church (1993) found, the ratio varies less the longer the texts are.
        spread = 1.4826 * float(np.median(np.abs(ratios - centre) * np.sqrt(lengths.max(0))))
        end_alike = fmean(
            bool(_ENDS_SENTENCE.search(one[-4:])) == bool(_ENDS_SENTENCE.search(other[-4:])) for one, other in sample
        )
        self._lengths = centre, max(spread, 0.5), end_alike > 0.7
        self._rules["cut-off"] = self._is_cut_off

    def _is_cut_off(self, source: str, target: str) -> bool:
        assert self._lengths
        centre, spread, end_alike = self._lengths
        excess = math.log(len(target) / len(source)) - centre
        deviations = abs(excess) * math.sqrt(min(max(len(source), len(target)), 300)) / spread
        short, long = (target, source) if excess < 0 else (source, target)
        lacks_end = end_alike and _ENDS_SENTENCE.search(long[-4:]) and not _ENDS_SENTENCE.search(short[-4:])
        return deviations > (_SUSPECT if lacks_end else _FAR)

    def reasons(self, pairs: Sequence[Pair]) -> list[str]:
        """Judge some pairs at once."""
        plain = [(_plain(source), _plain(target)) for source, target in pairs]
        found = list(map(self._reason, pairs, plain))
        left = [index for index, reason in enumerate(found) if not reason and all(plain[index])]
        if self._words and left:
            for index, reason in zip(left, self._words.reasons([plain[index] for index in left]), strict=True):
                found[index] = reason * (reason in self._wanted)
        return found

    def _reason(self, typed: Pair, plain: Pair) -> str:
        if not all(typed):
            return "empty" * ("empty" in self._wanted)
        has_markup = _tags(typed[0]) != _tags(typed[1]) or any(plain) != all(plain)
        if has_markup and self._has_markup_alike and "markup" in self._wanted:
            return "markup"
        reasons = (reason for reason, rule in self._rules.items() if reason in self._wanted and rule(*plain))
        return next(reasons, "") if all(plain) else ""


class _WordJudge:
    """A `_WordJudge` finds lines of nonsense or in no order, and pairs whose sides are unrelated."""

    def __init__(self, sample: Sequence[Pair]) -> None:
        words = [list(map(words_of, side)) for side in zip(*sample, strict=True)]
        self._vocabularies = first, second = list(map(Vocabulary, words))
        self._orders, self._translations = [], []
        for half in (0, 1):
            others = [index for index, (source, _) in enumerate(sample) if half_of(source) != half]
            sources = [first.ids(words[0][index]) for index in others] or [[0]]
            targets = [second.ids(words[1][index]) for index in others] or [[0]]
            self._orders.append((WordOrder(sources, first.size), WordOrder(targets, second.size)))
            self._translations.append(
                (WordTranslations(sources, targets, second.size), WordTranslations(targets, sources, first.size))
            )
        tried = sample[:: 1 + len(sample) // _TRIED]
        measures = self._measures(tried)
        # The less the models have learnt, the lower they score good pairs too, and the further a bad one must fall.
        scale = max(1, (_AMPLE / len(sample)) ** 0.3)
        limits = [_NONSENSE, _NONSENSE, _NO_ORDER * scale, _NO_ORDER * scale, _NO_MATCH * scale]
        most = np.nanquantile(np.c_[measures, np.zeros(len(limits))], _MOST_FAULTY, axis=1)
        self._limits = np.where(most > _CLEARLY_GOOD, limits, -np.inf)

    def _measures(self, pairs: Sequence[Pair]) -> Array:
        """Return (5, pairs): each side's share of common words, each side's evidence of order, and that of a match."""
        measures = np.full((5, len(pairs)), np.nan)
        for half, (orders, (forth, back)) in enumerate(zip(self._orders, self._translations, strict=True)):
            if not (own := [index for index, (source, _) in enumerate(pairs) if half_of(source) == half]):
                continue
            sides = [
                [vocabulary.ids(words_of(pairs[index][side])) for index in own]
                for side, vocabulary in enumerate(self._vocabularies)
            ]
            for side, lines in enumerate(sides):
                measures[side, own] = [fmean(map(bool, ids)) if len(ids) >= _FEWEST_WORDS else np.nan for ids in lines]
                measures[2 + side, own] = orders[side].evidence(lines)
            measures[4, own] = forth.evidence(*sides) + back.evidence(*sides[::-1])
        return measures

    def reasons(self, pairs: Sequence[Pair]) -> list[str]:
        are_low = self._measures(pairs) < self._limits[:, None]
        return ["garbled" if own[:4].any() else "unrelated" * bool(own[4]) for own in are_low.T]
