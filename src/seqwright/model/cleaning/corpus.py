"""This module judges whole corpora: a sample of each for `check` and `init`, or every pair for `data.clean`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from seqwright.data import Array
from seqwright.data.examples import Indices
from seqwright.data.lazy import picked
from seqwright.model.cleaning.judge import Judge, Pair

# What a message says of so many pairs, by the reason that `left_out.csv` gives.
REASONS = {
    "empty": "with an empty side",
    "markup": "with markup that the other side lacks",
    "garbled": "garbled",
    "copied": "copied and not translated",
    "looping": "with words that repeat in a loop",
    "wrong-language": "in another language",
    "cut-off": "cut off",
    "unrelated": "whose sides are unrelated",
    "repeated": "repeating an earlier pair",
}
_CODES = {"": 0} | {reason: code for code, reason in enumerate(REASONS, 1)}
_LEARNT_FROM, _SURVEYED, _AT_ONCE = 30_000, 4000, 5000  # pairs
_MANY, _FEWEST = 0.05, 5  # of the pairs, and in all


def reasons_of(
    sources: Sequence[str], targets: Sequence[str], sizes: Sequence[int], wanted: Collection[str] = tuple(REASONS)
) -> Array:
    """Return for each pair 0, or the number of its reason in `REASONS`, from 1. Corpora of these `sizes` are joined."""
    codes = np.zeros(len(sources), np.int8)
    for start, stop in pairwise(np.cumsum([0, *sizes]).tolist()):
        judge = Judge(_pairs(sources, targets, start + _drawn(stop - start, _LEARNT_FROM)), wanted)
        for first in range(start, stop, _AT_ONCE):
            chunk = np.arange(first, min(first + _AT_ONCE, stop))
            codes[chunk] = [_CODES[reason] for reason in judge.reasons(_pairs(sources, targets, chunk))]
    if "repeated" in wanted:
        codes[_repeats(sources, targets) & (codes == 0)] = _CODES["repeated"]
    return codes


@dataclass(frozen=True)
class Survey:
    """A `Survey` says how many pairs have each fault, and which is the first."""

    pairs: int
    counts: dict[str, int]  # by reason, the commonest first
    firsts: dict[str, int]
    is_exact: bool

    @property
    def faulty(self) -> int:
        """Count the faulty pairs, less the empty ones, which have findings of their own, and the repeats.

        Those are natural among short or generated sentences.
        """
        return sum(count for reason, count in self.counts.items() if reason not in ("empty", "repeated"))

    @property
    def has_many(self) -> bool:
        return self.faulty >= max(_MANY * self.pairs, _FEWEST)

    @classmethod
    def of(cls, codes: Array, indices: Indices, pairs: int) -> "Survey":
        """Sum up the `codes` of the pairs at `indices`, which stand for so many `pairs`."""
        names = ["", *REASONS]
        counts = Counter(codes[codes > 0].tolist()).most_common()
        firsts = {names[code]: int(indices[np.argmax(codes == code)]) for code, _ in counts}
        scaled = {names[code]: round(count * pairs / len(codes)) for code, count in counts}
        return cls(pairs, scaled, firsts, len(codes) == pairs)


def survey(sources: Sequence[str], targets: Sequence[str]) -> Survey:
    """Judge a sample of one corpus."""
    drawn = _drawn(len(sources), _SURVEYED)
    sample = _pairs(sources, targets, drawn)
    codes = np.array([_CODES[reason] for reason in Judge(sample, REASONS).reasons(sample)], np.int8)
    codes[_repeats(sources, targets)[drawn] & (codes == 0)] = _CODES["repeated"]
    return Survey.of(codes, drawn, len(sources))


def _drawn(count: int, most: int) -> Indices:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _pairs(sources: Sequence[str], targets: Sequence[str], indices: Indices) -> list[Pair]:
    return list(zip(picked(sources, indices), picked(targets, indices), strict=True))


def _repeats(sources: Sequence[str], targets: Sequence[str]) -> Array:
    """Mark the pairs that equal an earlier one."""
    texts = (f"{source}\0{target}".encode(errors="replace") for source, target in zip(sources, targets, strict=True))
    digests = np.fromiter((blake2b(text, digest_size=8).digest() for text in texts), "S8", len(sources))
    is_repeat = np.ones(len(sources), np.bool_)
    is_repeat[np.unique(digests, return_index=True)[1]] = False
    return is_repeat
