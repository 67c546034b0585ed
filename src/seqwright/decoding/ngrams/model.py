"""A back-off n-gram model lies in a few flat arrays, which can be used straight from a mapped file."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import ROOT, Array, Kenlm, Ngrams, frozen

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
HUGE = 1e30  # a bound on the size of scores, so that sums stay finite in float32
MOST_NGRAMS = 2**31 - 2  # nodes are numbered in int32

_DTYPES: dict[str, type[np.generic]] = {
    "vocabulary": np.uint8,
    "marks": np.int32,
    "counts": np.int64,
    "ceiling": np.float32,
    "last_words": np.int32,
    "probabilities": np.float32,
    "suffixes": np.int32,
    "backoffs": np.float32,
    "children": np.int32,
}
NO_NGRAMS = Ngrams(*(frozen(np.empty(0), _DTYPES[name]) for name in Ngrams._fields))


class NgramModel(ABC):
    """An `NgramModel` scores a word after a context, which is a node: 0 for no words, and 1 + w for the word w."""

    ngrams: Ngrams | Kenlm  # what the kernels take
    counts: list[int]  # of each order
    ceiling: float  # no word scores higher, in any context
    start: int  # the ids of the start of a sentence, its end, and the unknown word
    end: int
    unknown: int

    @cached_property
    @abstractmethod
    def words(self) -> list[str]:
        """Return the words by id."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Return all of the model, read-only."""

    @abstractmethod
    def validate(self) -> None:
        """Check whatever the kernels will follow, for arrays that we may not have made. They check no index."""

    @property
    def order(self) -> int:
        return len(self.counts)

    @property
    def first_context(self) -> int:
        return 1 + self.start

    def ids(self, words: Sequence[str]) -> Array:
        """Return the id of each word, or `unknown`."""
        return np.array([self._ids.get(word, self.unknown) for word in words], np.int32)

    def scores(self, words: Sequence[str]) -> list[float]:
        """Return the log10 probability of each word of a sentence, and then of its end."""
        result, context = [], np.array([self.first_context])
        for word in [*self.ids(words), self.end]:
            score, context = self.look_up(context, word)
            result.append(float(score[0]))
        return result

    def look_up(self, contexts: Array | int, words: Array | int) -> tuple[Array, Array]:
        """Return the log10 probability of each word id after each context, and the context after it."""
        from seqwright.decoding.cpu_kernels.ngrams import follow_all

        queries = np.empty((2, np.broadcast(contexts, words).size), np.int32)
        queries[0], queries[1] = contexts, words
        scores, following = np.empty(queries.shape[1]), np.empty(queries.shape[1], np.int32)
        follow_all(self.ngrams, queries[0], queries[1], scores, following)
        return scores, following

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}


class NgramTree(NgramModel):
    """The n-grams form a prefix tree, and are numbered as its nodes.

    Node 0 is the empty n-gram, and node 1 + w is the word w. The others follow by order, then by the node of all their
    words but the last, then by that word. Every prefix of an n-gram is a node. Nodes below the highest order are
    contexts. These arrays are part of the model file's format, so their meaning never changes:

    - `vocabulary`: the words in UTF-8, by id, with a NUL between each and the next
    - `marks` (3,): the ids of the start of a sentence, its end, and the unknown word
    - `counts` (order,): the number of nodes of each order
    - `ceiling` (1,): no word scores higher, in any context
    - `last_words`, `probabilities` (nodes,): each n-gram's last word, and its log10 probability after the others
    - `suffixes` (nodes,): the longest shorter n-gram that ends each one
    - `backoffs` (contexts,): log10 weights
    - `children` (contexts + 1,): the n-grams that extend a context by a word run from its entry to the next
    """

    ngrams: Ngrams

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = {name: frozen(arrays[name], dtype) for name, dtype in _DTYPES.items()}
        self.ngrams = Ngrams(*(self._arrays[name] for name in Ngrams._fields))
        self.counts = self._arrays["counts"].tolist()
        self.ceiling = float(self._arrays["ceiling"][0])
        self.start, self.end, self.unknown = map(int, self._arrays["marks"])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Return the model that `arrays()` gave. Nothing is copied, and only sizes are checked."""
        if faulty := [name for name, dtype in _DTYPES.items() if name not in arrays or arrays[name].dtype != dtype]:
            raise ValueError(f"the n-gram model's arrays {faulty} are missing or of another type")
        nodes, contexts = 1 + arrays["counts"].sum(), 1 + arrays["counts"][:-1].sum()
        sizes = dict.fromkeys(["last_words", "probabilities", "suffixes"], nodes)
        sizes |= {"backoffs": contexts, "children": contexts + 1, "marks": 3, "ceiling": 1}
        if faulty := [name for name, size in sizes.items() if arrays[name].shape != (size,)]:
            raise ValueError(f"the n-gram model's arrays {faulty} do not fit its counts")
        return cls(arrays)

    def validate(self) -> None:
        ngrams, nodes, marks = self.ngrams, len(self.ngrams.suffixes), self._arrays["marks"]
        words, children = len(self.words), ngrams.children
        is_tree = (
            min(self.counts) >= 0
            and self.counts[0] == words
            and 0 <= marks.min() <= marks.max() < words
            and 1 <= children[0] <= children[-1] <= nodes
            and (children[:-1] <= children[1:]).all()
            # Backing off ends, as each suffix comes before its n-gram.
            and ngrams.suffixes.min() >= ROOT
            and (ngrams.suffixes[1:] < np.arange(1, nodes, dtype=np.int32)).all()
        )
        if not is_tree or not all(np.isfinite(each).all() for each in (ngrams.probabilities, ngrams.backoffs)):
            raise ValueError("the n-gram model's arrays do not form a tree with finite scores")

    @classmethod
    def from_ngrams(cls, words: Sequence[str], counts: Sequence[int], ngrams: Ngrams) -> Self:
        """Return the model of what `linked` gave. `words` must hold the three marks."""
        from seqwright.decoding.cpu_kernels.ngrams import bound_scores

        highest = np.empty(len(ngrams.backoffs), np.float32)
        bound_scores(ngrams, highest)
        arrays = {
            "vocabulary": np.frombuffer("\0".join(words).encode(), np.uint8),
            "marks": np.array([find_mark(words, mark) for mark in (START, END, UNKNOWN)]),
            "counts": np.array(counts),
            "ceiling": highest.max(keepdims=True),  # not simply 0, because back-off weights may be positive
        }
        return cls(arrays | ngrams._asdict())

    def arrays(self) -> dict[str, Array]:
        return dict(self._arrays)

    @cached_property
    def words(self) -> list[str]:
        return self._arrays["vocabulary"].tobytes().decode().split("\0")

    def write_arpa(self, path: Path) -> None:
        from seqwright.decoding.ngrams.arpa import write_arpa

        write_arpa(self.words, self.counts, self.ngrams, path)


def find_mark(words: Sequence[str], mark: str) -> int | None:
    """Return the index of `mark`, or else of the same in other case."""
    if mark in words:
        return words.index(mark)
    return next((index for index, word in enumerate(words) if word.lower() == mark), None)


def linked(last_words: Array, children: Array, probabilities: Array, backoffs: Array) -> Ngrams:
    """Return a view of the arrays of a tree whose first level holds every word, with the suffixes found.

    A probability of NaN marks a prefix that was pruned away, and is replaced by what backing off gives.
    """
    from seqwright.decoding.cpu_kernels.ngrams import link

    suffixes = np.full(len(last_words), ROOT, np.int32)
    arrays = Ngrams(last_words, probabilities, suffixes, backoffs, children)
    ngrams = Ngrams(*(frozen(array, _DTYPES[name]) for name, array in arrays._asdict().items()))
    link(ngrams, suffixes, probabilities)
    return ngrams
