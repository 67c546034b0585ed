"""This module makes the texts of one batch obey a glossary.

A term that the model can spell is searched for, so that the words around it agree with it. One that is foreign to the
model would derail it. So the model writes its own word, and the term then takes the place of that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from seqwright.data import Array
from seqwright.decoding import Hypothesis, SpecialIds, StepDecoder, TextSearch
from seqwright.decoding.attention_alignment import attention_links
from seqwright.decoding.constrained import Term, search_with_terms
from seqwright.decoding.teacher_forcing import Trace, trace_texts
from seqwright.outputs.head import Encoded
from seqwright.outputs.metrics.text import UNSPACED
from seqwright.outputs.text.glossary import ANY_ENDING, Occurrence, capitalized, obeys
from seqwright.tokenizers import Tokenizer

_FOREIGN = -6.0  # the log-probability of the rest of a term, once the model has read its first token
_SURE = 0.4  # the share of a word that must translate a term, for that to replace it
_LIKEWISE = 0.75  # of that share, from which on a neighbour translates the term too
_LONG_WORD = 5  # characters
_LONGER = 1.5  # times its free length, at which a text must end; a model that is led astray may never do so


@dataclass(frozen=True)
class _Wanted:
    """A `_Wanted` is one occurrence of a term, in tokens."""

    occurrence: Occurrence  # with its translations as the vocabulary spells them
    steps: slice
    spellings: list[tuple[int, ...]]
    words: int  # in the source; many for a script without spaces
    is_foreign: bool = False


@dataclass(frozen=True)
class TermSearch:
    """A `TermSearch` holds what the search for one batch is made with."""

    stepper: StepDecoder
    special: SpecialIds
    search: TextSearch
    encoded: Encoded
    vocabulary: Tokenizer
    continues_word: Array  # for each token
    n_best: int

    def obeying(
        self, found: Sequence[list[Hypothesis]], sources: Sequence[str], occurrences: Sequence[Sequence[Occurrence]]
    ) -> list[list[Hypothesis]]:
        """Return the hypotheses that were `found`, or others where those lack a term that occurs in their source."""
        spelled = [list(map(self._spelled, own)) for own in occurrences]
        rows = [row for row, own in enumerate(spelled) if own and not self._obey(found[row], own)]
        steps = self.encoded.sources[0].lengths.tolist()
        wanted = self._marking_foreign({row: self._wanted(sources[row], occurrences[row], steps[row]) for row in rows})
        known = {row: [each for each in own if not each.is_foreign] for row, own in wanted.items()}
        # The last search is for the foreign terms whose place was not clear.
        return self._searched(self._substituted(self._searched(found, known), wanted), wanted)

    def _spelled(self, occurrence: Occurrence) -> Occurrence:
        stems = [each.removesuffix(ANY_ENDING) for each in occurrence.translations]
        texts = zip(
            map(self.vocabulary.decode, self.vocabulary.encode(stems)), stems, occurrence.translations, strict=True
        )
        return occurrence._replace(translations=tuple(text + typed.removeprefix(stem) for text, stem, typed in texts))

    def _obey(self, hypotheses: Sequence[Hypothesis], occurrences: Sequence[Occurrence]) -> bool:
        return all(obeys(self.vocabulary.decode(each.tokens), occurrences) for each in hypotheses)

    def _trace(self, rows: Sequence[int], texts: Sequence[Sequence[int]]) -> list[Trace]:
        return trace_texts(self.stepper, self.special, self.encoded.sources, rows, list(map(list, texts)))

    def _wanted(self, source: str, occurrences: Sequence[Occurrence], steps: int) -> list[_Wanted]:
        assert self.encoded.token_ends
        ends, wanted = self.encoded.token_ends(source), []
        scale = steps / len(ends)  # layers may have changed the length
        for occurrence in occurrences:
            first, last = np.searchsorted(ends, [occurrence.start + 0.5, occurrence.stop - 0.5])
            stems = [each.removesuffix(ANY_ENDING) for each in occurrence.translations]
            written = stems + [capitalized(each) for each in stems if not occurrence.start]
            spellings = list(dict.fromkeys(filter(None, map(self._spelling, written))))
            words = len(source[occurrence.start : occurrence.stop].split()) + 10 * bool(UNSPACED.search(stems[0]))
            own = slice(int(first * scale), math.ceil((last + 1) * scale))
            wanted += [_Wanted(self._spelled(occurrence), own, spellings, words)] if spellings else []
        return wanted

    def _spelling(self, text: str) -> tuple[int, ...]:
        [ids] = self.vocabulary.encode([text])
        starts_with_space = len(ids) > 1 and self.vocabulary.surface(ids[0]).isspace()
        return tuple(ids[bool(starts_with_space and UNSPACED.match(text)) :])

    def _marking_foreign(self, wanted: dict[int, list[_Wanted]]) -> dict[int, list[_Wanted]]:
        tried = [(row, each.spellings[0]) for row, own in wanted.items() for each in own]
        traces = iter(self._trace([row for row, _ in tried], [ids for _, ids in tried]))

        def marked(each: _Wanted) -> _Wanted:
            is_unlikely = next(traces).scores[1:-1].sum() < _FOREIGN
            return replace(each, is_foreign=bool(is_unlikely or self.vocabulary.fallback_ids & {*each.spellings[0]}))

        return {row: list(map(marked, own)) for row, own in wanted.items()}

    def _own_words(self, ids: Sequence[int], links: Array, term: _Wanted) -> list[slice]:
        """Return the tokens of the neighbouring words with which the model has translated a term, if that is clear."""
        surfaces = list(map(self.vocabulary.surface, ids))
        starts = [
            at for at, token in enumerate(ids) if not at or not (self.continues_word[token] or surfaces[at] == "-")
        ]
        words = []
        for start, stop in pairwise([*starts, len(ids)]):
            # A mark or a space stays, unless it is only the start of this word.
            start += stop - start > 1 and (
                ids[start] == self.vocabulary.separator
                or not (surfaces[start][-1:].isalnum() or surfaces[start].isspace())
            )
            if start >= len(self.special.opening) and any(map(str.isalnum, "".join(surfaces[start:stop]))):
                words.append(slice(start, stop))
        shares = [float(links[own, term.steps].sum(1).mean()) for own in words]
        if max(shares, default=0) < _SURE:
            return []
        # An article that agrees with a noun is linked to it too, but is shorter.
        sizes = [min(len("".join(surfaces[own]).strip()), _LONG_WORD) for own in words]
        low = high = int(np.argmax(np.multiply(shares, sizes)))
        while high - low + 1 < term.words:
            sides = [at for at in (low - 1, high + 1) if 0 <= at < len(words) and shares[at] > _LIKEWISE * max(shares)]
            if not sides:
                break
            low, high = min(low, sides[0]), max(high, sides[0])
        return words[low : high + 1]

    def _searched(self, found: Sequence[list[Hypothesis]], wanted: dict[int, list[_Wanted]]) -> list[list[Hypothesis]]:
        """Search again for the rows that lack some of what is `wanted` of them."""
        rows = [row for row, own in wanted.items() if not self._obey(found[row], [each.occurrence for each in own])]
        texts, separator = [found[row][0].tokens for row in rows], self.vocabulary.separator
        terms, limits = [list[Term]() for _ in found], [0] * len(found)
        for row, ids, trace in zip(rows, texts, self._trace(rows, texts), strict=True):
            links = attention_links(trace.attention)
            for each in wanted[row]:
                spellings = [own if separator is None else (separator, *own) for own in each.spellings]
                displaced = {ids[word.start] for word in self._own_words(ids, links, each)}
                ends_word = not any(own.endswith(ANY_ENDING) for own in each.occurrence.translations)
                terms[row].append(
                    Term(spellings, each.steps, ends_word, sorted(displaced - {own[0] for own in spellings}))
                )
            limits[row] = int(_LONGER * len(ids)) + sum(len(each.spellings[0]) + 1 for each in terms[row])
        if not rows:
            return list(found)
        marks = torch.from_numpy(self.continues_word)
        again = search_with_terms(
            self.stepper, self.encoded.sources, self.special, self.search, terms, limits, marks, self.n_best
        )
        return [new[: self.n_best] or old for new, old in zip(again, found, strict=True)]

    def _substituted(
        self, found: Sequence[list[Hypothesis]], wanted: dict[int, list[_Wanted]]
    ) -> list[list[Hypothesis]]:
        """Put each foreign term in the place of the model's own word for it."""
        places = [
            (row, rank)
            for row, own in wanted.items()
            for rank, hypothesis in enumerate(found[row])
            if not self._obey([hypothesis], [each.occurrence for each in own])
        ]
        rows, texts = [row for row, _ in places], [list(found[row][rank].tokens) for row, rank in places]
        for row, ids, trace in zip(rows, texts, self._trace(rows, texts), strict=True):
            links, edits = attention_links(trace.attention), {}
            for each in (own for own in wanted[row] if own.is_foreign):
                if words := self._own_words(ids, links, each):
                    edits[words[0].start] = words[-1].stop, each.spellings[-1 if not words[0].start else 0]
            free = len(ids)
            for start, (stop, spelling) in sorted(edits.items(), reverse=True):
                if stop <= free:
                    ids[start:stop], free = spelling, start
        result = list(map(list, found))
        for (row, rank), ids, trace in zip(places, texts, self._trace(rows, texts), strict=True):
            result[row][rank] = replace(found[row][rank], tokens=ids, score=float(trace.scores.sum()))
        return result
