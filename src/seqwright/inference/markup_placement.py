"""The items that were taken out of a text go into its translation, where the decoder's attention says they belong.

A pair of tags goes around the words that translate what it enclosed, inside its parent and beside its siblings. So the
result is well nested, however poor the attention is.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from seqwright.data import Array
from seqwright.decoding.attention_alignment import attention_links
from seqwright.inference.markup_protection import CLOSING, Item, Marked, is_positional, partners
from seqwright.outputs.metrics.text import UNSPACED

_BELONGS = 0.6  # of the share of a span's best word, from which on another word is in it too
_WHOLLY = 1 - 1e-9  # the share of each word of a part that a pair of tags encloses whole
_ORDER_WEIGHT = 0.25  # for an item by itself: of having the same words on each side, against having the same neighbour
_NEIGHBOUR = 6  # characters beside an item


@dataclass(frozen=True)
class AlignedPart:
    """An `AlignedPart` is the answer to one sentence or other part of a plain text."""

    text: str
    token_ends: Array  # (tokens,), in characters of `text`
    source_ends: Array  # (steps + 1,): where in the whole plain text the part starts, and where each of its steps ends
    attention: Array  # (tokens, steps)


class _Links:
    """`_Links` say which share of each word of an answer translates the source up to some character."""

    def __init__(self, answer: str, parts: Sequence[AlignedPart]) -> None:
        self.words: list[tuple[int, int]] = []
        self._firsts, self._centres, self._sums, start = [0], list[Array](), list[Array](), 0
        for part in (each for each in parts if each.text):
            start, words = answer.index(part.text, start), np.array(list(_words(part.text)))
            self.words += map(tuple, (words + start).tolist())
            self._firsts.append(len(self.words))
            self._centres.append((part.source_ends[:-1] + part.source_ends[1:]) / 2)
            self._sums.append(np.pad(_weights(part, words).cumsum(1), ((0, 0), (1, 0))))
            start += len(part.text)
        self.is_mark = [answer[start:stop] in CLOSING for start, stop in self.words]
        self._starts = [centres[0] for centres in self._centres]

    def before(self, position: int, low: int, high: int) -> Array:
        """Return that share for the words from `low` to `high`."""
        shares, part = np.zeros(len(self.words)), int(np.searchsorted(self._starts, position)) - 1
        if part >= 0:
            first, last = self._firsts[part : part + 2]
            shares[:first] = 1
            shares[first:last] = self._sums[part][:, np.searchsorted(self._centres[part], position)]
        return shares[low:high]


def _words(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans that no item may cut: words, the marks around them, and each character of an unspaced script."""
    start = 0
    for is_space, run in groupby(text, str.isspace):
        chunk = "".join(run)
        inner = [index for index, each in enumerate(chunk) if unicodedata.category(each)[0] != "P"] or [0]
        cuts = {*range(inner[0] + 1), *range(inner[-1] + 1, len(chunk) + 1)}
        cuts.update(edge for match in UNSPACED.finditer(chunk) for edge in match.span())
        edges = [cut for cut in sorted(cuts) if cut in (0, len(chunk)) or unicodedata.category(chunk[cut])[0] != "M"]
        yield from ((start + left, start + right) for left, right in pairwise(edges) if not is_space)
        start += len(chunk)


def _weights(part: AlignedPart, words: Array) -> Array:
    """Return (words, steps), with rows that sum to 1."""
    starts = np.append(0, part.token_ends[:-1])
    overlaps = (starts < words[:, 1:]) & (part.token_ends > words[:, :1])
    weights = overlaps @ attention_links(part.attention) + 1e-9
    return np.asarray(weights / weights.sum(1, keepdims=True))


class _Scope(NamedTuple):
    """A `_Scope` is the whole text, or the inside of a pair of tags."""

    items: range
    source: tuple[int, int]  # characters of the plain text
    low: int  # the gap before its first word in the answer
    high: int


def put_back(marked: Marked, answer: str, parts: Sequence[AlignedPart]) -> str:
    """Return the `answer`, which is made of these `parts`, with the items of the `marked` text."""
    links, closing = _Links(answer, parts), partners(marked.items)
    placed: list[tuple[int, int]] = []  # a gap between words, and an item's index
    waiting: list[_Scope | tuple[int, int]] = [
        _Scope(range(len(marked.items)), (0, len(marked.plain)), 0, len(links.words))
    ]
    while waiting:
        if not isinstance(scope := waiting.pop(), _Scope):
            placed.append(scope)
            continue
        for low, high, index in reversed(_arranged(marked, closing, links, scope)):
            if (last := closing.get(index)) is not None:
                inside = marked.items[index].at, marked.items[last].at
                waiting += [(high, last), _Scope(range(index + 1, last), inside, low, high)]
            waiting.append((low, index))
    in_order = iter(filter(is_positional, marked.items))
    items = [
        replace(each, text=next(in_order).text) if is_positional(each) else each
        for each in (marked.items[index] for _, index in placed)
    ]
    return _written(answer, links.words, placed, items)


def _arranged(marked: Marked, closing: dict[int, int], links: _Links, scope: _Scope) -> list[tuple[int, int, int]]:
    """Return the first and the last gap of each item that stands directly in a `scope`, with its index, in order."""
    spans, index = {}, scope.items.start
    while index < scope.items.stop:
        spans[index] = marked.items[index].at, marked.items[closing.get(index, index)].at
        index = closing.get(index, index) + 1
    size, found = scope.high - scope.low, {}
    is_taken, is_enclosed = np.zeros(size, np.bool_), np.zeros(size + 1, np.bool_)  # words, and the gaps between them

    def shares(start: int, stop: int) -> Array:
        return np.asarray(links.before(stop, scope.low, scope.high) - links.before(start, scope.low, scope.high))

    pairs = [index for index, (start, stop) in spans.items() if start < stop]
    for index in sorted(pairs, key=lambda index: -shares(*spans[index]).max(initial=0)):  # the surest first
        if not is_taken.all():
            own = shares(*spans[index])
            low, high = (0, size) if spans[index] == scope.source else _best_run(own, is_taken)
            ends_in_word = spans[index] != scope.source and marked.plain[: spans[index][1]][-2:].rstrip()[-1:].isalnum()
            while ends_in_word and high - low > 1 and links.is_mark[scope.low + high - 1] and own[high - 1] < _WHOLLY:
                high -= 1  # a full stop stays outside, as it was
            is_taken[low:high], is_enclosed[low + 1 : high], found[index] = True, True, (low, high)
    earliest = 0  # tags that have no partner keep their order
    for index, (at, _) in spans.items():
        if index in found:
            continue
        item = marked.items[index]
        if at in scope.source:
            gap = 0 if at == scope.source[0] else size
        else:
            left = links.before(at, scope.low, scope.high)
            merits = _ORDER_WEIGHT * np.append(0, np.cumsum(2 * left - 1))
            merits += np.append(0, shares(at - _NEIGHBOUR, at)) + np.append(shares(at, at + _NEIGHBOUR), 0)
            merits[is_enclosed] = -np.inf
            gap = int(merits.argmax())
        if item.kind == "tags":
            gap = earliest = max(gap, earliest)
        found[index] = gap, gap
    return sorted((scope.low + low, scope.low + high, index) for index, (low, high) in found.items())


def _best_run(shares: Array, is_taken: Array) -> tuple[int, int]:
    """Return the gaps around the free words whose shares are highest together."""
    best = max(float(shares[~is_taken].max()), 1e-9)
    sums = np.append(0, np.cumsum(np.where(is_taken, -len(shares), np.maximum(shares, 1e-9) - _BELONGS * best)))
    high = int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax()) + 1
    return int(sums[:high].argmin()), high


def _written(
    answer: str, words: Sequence[tuple[int, int]], placed: Sequence[tuple[int, int]], items: Sequence[Item]
) -> str:
    text, position = [], 0
    for gap, run in groupby(zip(placed, items, strict=True), lambda pair: pair[0][0]):
        start, stop = words[gap - 1][1] if gap else 0, words[gap][0] if gap < len(words) else len(answer)
        own = [(index, item) for (_, index), item in run]
        text += [
            answer[position:start],
            _spaced(own, answer[start - 1 : start], answer[start:stop], answer[stop : stop + 1]),
        ]
        position = stop
    return "".join(text) + answer[position:]


def _spaced(run: Sequence[tuple[int, Item]], before: str, space: str, after: str) -> str:
    """Write the items of one gap, which has the character `before` it, its own `space`, and the character `after`."""
    items = [item for _, item in run]
    has_word = any(item.kind != "tags" for item in items)

    def outer(neighbour: str, had_space: bool, clings: bool) -> bool:
        if not neighbour or (clings and not space):
            return False
        return had_space if UNSPACED.match(neighbour) else bool(space) or has_word

    def joint(first: Item | None, second: Item | None, had_space: bool, otherwise: bool) -> bool:
        """The inside of a tag, and both sides of one that stands alone, are as they were."""
        if (first and first.role == "opens") or (second and second.role == "closes"):
            return had_space
        is_tag = any(each and each.kind == "tags" and each.role == "alone" for each in (first, second))
        return otherwise and (had_space or not is_tag)

    first, last = items[0], items[-1]
    joints = [
        bool(before) and joint(None, first, first.space_before, outer(before, first.space_before, before in "([„“«"))
    ]
    for (earlier, one), (later, other) in pairwise(run):
        were_neighbours = later == earlier + 1 and other.follows_item
        had_space = one.space_after if one.role == "opens" else other.space_before
        joints.append(other.space_before if were_neighbours else joint(one, other, had_space, bool(space) or has_word))
    joints.append(bool(after) and joint(last, None, last.space_after, outer(after, last.space_after, after in CLOSING)))
    if space and not any(joints) and any(item.space_before or item.space_after for item in items):
        joints[sum(item.role == "closes" for item in items)] = True
    return "".join(
        (space or " ") * own + text for own, text in zip(joints, [*(item.text for item in items), ""], strict=True)
    )
