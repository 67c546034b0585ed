"""A back-off n-gram model lies in a few flat arrays, which can be used straight from a mapped file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from seqwright.cache import Manifest, cached
from seqwright.decoding.cpu_kernels.flat_arrays import ROOT, Array, Ngrams, frozen
from seqwright.decoding.prefix_tree import PrefixTree, levels
from seqwright.findings import Findings, Location

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
NEVER = -99.0  # how ARPA files write log10(0)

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


class NgramModel:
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

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = {name: frozen(arrays[name], dtype) for name, dtype in _DTYPES.items()}
        self.ngrams = Ngrams(*(self._arrays[name] for name in Ngrams._fields))
        self.counts: list[int] = self._arrays["counts"].tolist()
        self.order = len(self.counts)
        self.ceiling = float(self._arrays["ceiling"][0])
        self.start, self.end, self.unknown = map(int, self._arrays["marks"])
        self.first_context = 1 + self.start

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
        """Check whatever the kernels will follow, for arrays that we may not have made. They check no index."""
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
    def from_tree(cls, words: Sequence[str], tree: PrefixTree, ngrams: Ngrams) -> Self:
        """Return the model of what `linked` gave for `tree`. `words` must hold the three marks."""
        arrays = {
            "vocabulary": np.frombuffer("\0".join(words).encode(), np.uint8),
            "marks": np.array([find_mark(words, mark) for mark in (START, END, UNKNOWN)]),
            "counts": np.array(tree.sizes),
            "ceiling": np.array([_ceiling(tree, ngrams)]),
        }
        return cls(arrays | ngrams._asdict())

    def arrays(self) -> dict[str, Array]:
        """Return all of the model, read-only."""
        return dict(self._arrays)

    @cached_property
    def words(self) -> list[str]:
        """Return the words by id."""
        return self._arrays["vocabulary"].tobytes().decode().split("\0")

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
        """Return the log10 probability of each word id after each node, and the node that is the context after it."""
        return _look_up(self.ngrams, contexts, words)

    def write_arpa(self, path: Path) -> None:
        from seqwright.decoding.ngrams.arpa import write_arpa

        write_arpa(self.words, self.counts, self.ngrams, path)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}


def find_mark(words: Sequence[str], mark: str) -> int | None:
    """Return the index of `mark`, or else of the same in other case."""
    if mark in words:
        return words.index(mark)
    return next((index for index, word in enumerate(words) if word.lower() == mark), None)


def linked(tree: PrefixTree, probabilities: Array, backoffs: Array) -> Ngrams:
    """Return a tree whose first level holds every word, as n-grams: a view of the two arrays (nodes,), with suffixes
    found.

    A probability of NaN marks a prefix that was pruned away, and is replaced by what backing off gives.
    """
    contexts = len(tree) - tree.sizes[-1]
    suffixes = np.full(len(tree), ROOT, np.int32)
    arrays = Ngrams(tree.symbols, probabilities, suffixes, backoffs[:contexts], tree.children[: contexts + 1])
    ngrams = Ngrams(*(frozen(array, _DTYPES[name]) for name, array in arrays._asdict().items()))
    for level in levels(tree.sizes)[1:]:
        parents = tree.parents[level]
        scores, suffixes[level] = _look_up(ngrams, suffixes[parents], tree.symbols[level])
        pruned = np.isnan(probabilities[level])
        probabilities[level][pruned] = backoffs[parents[pruned]] + scores[pruned]
    return ngrams


def _look_up(ngrams: Ngrams, contexts: Array | int, words: Array | int) -> tuple[Array, Array]:
    from seqwright.decoding.cpu_kernels.ngrams import look_up_all

    queries = np.empty((2, np.broadcast(contexts, words).size), np.int32)
    queries[0], queries[1] = contexts, words
    scores, matches = np.empty(queries.shape[1]), np.empty(queries.shape[1], np.int32)
    look_up_all(ngrams, queries[0], queries[1], scores, matches)
    return scores, matches


def _ceiling(tree: PrefixTree, ngrams: Ngrams) -> float:
    """Return a bound on all scores. It is not simply 0, because back-off weights may be positive."""
    highest = np.full(len(ngrams.backoffs), -np.inf, np.float32)
    np.maximum.at(highest, tree.parents[1:], ngrams.probabilities[1:])
    for level in levels(tree.sizes)[:-1]:
        highest[level] = np.maximum(highest[level], ngrams.backoffs[level] + highest[ngrams.suffixes[level]])
    return float(highest.max())


_ARRAYS = "model.arrow"


def read_arpa(path: Path, findings: Findings) -> NgramModel:
    """Read an ARPA file of any order, plain or gzipped. Warnings go to `findings`, and errors are raised.

    A file is parsed once. Its arrays then lie in the cache as one Arrow file, which is mapped.
    """
    model, manifest = cached("ngrams", str(path.resolve()), partial(_write_entry, path), _read_entry)
    findings.extend(replace(finding, at=Location.of(path, finding.line)) for finding in manifest.findings)
    return model


def _write_entry(path: Path, folder: Path) -> Manifest:
    from seqwright.decoding.ngrams.arpa import parse_arpa  # Arrow's compute functions are slow to import

    findings = Findings()
    _store(parse_arpa(path, findings), folder)
    return Manifest([path.resolve()], list(findings))


def cached_model(key: object, make: Callable[[], NgramModel]) -> NgramModel:
    """Return the model that the cache has for `key`, a JSON value that decides it, or else `make` it and keep it."""

    def write(folder: Path) -> Manifest:
        _store(make(), folder)
        return Manifest([], [])

    return cached("ngrams", key, write, _read_entry)[0]


def _store(model: NgramModel, folder: Path) -> None:
    """Write one row with a list for each array."""
    arrays = model.arrays()
    row = pa.record_batch({name: pa.LargeListArray.from_arrays([0, len(each)], each) for name, each in arrays.items()})
    with (folder / _ARRAYS).open("wb") as file:
        with pa.ipc.new_file(file, row.schema) as writer:
            writer.write_batch(row)
        file.flush()
        os.fsync(file.fileno())


def _read_entry(folder: Path, manifest: Manifest) -> tuple[NgramModel, Manifest]:
    row = pa.ipc.open_file(pa.memory_map(str(folder / _ARRAYS))).get_batch(0)
    # Not `to_numpy`, which imports pandas if it is installed.
    return NgramModel.from_arrays({name: np.from_dlpack(row[name].values) for name in row.schema.names}), manifest
