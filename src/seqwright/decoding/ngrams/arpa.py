"""Parsing an ARPA file: any text, `\\data\\` with the counts, a section for each order, and `\\end\\`."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.decoding.kernels.layout import Array
from seqwright.decoding.ngrams.entries import Entries, EntryParser
from seqwright.decoding.ngrams.lines import Lines, read_lines
from seqwright.decoding.ngrams.model import END, START, UNKNOWN, NgramModel, find_mark, linked
from seqwright.decoding.prefix_tree import prefix_tree
from seqwright.findings import Code, Findings, Location, RefusedError, counted, quoted, refusal

_DATA, _END = "\\data\\", "\\end\\"
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.ASCII)
_MISSING_UNKNOWN = -100.0  # the log10 probability that KenLM gives
_HIGHEST_ORDER = 100
_MOST_NGRAMS = 2**31 - 2  # nodes are numbered in int32


def parse_arpa(path: Path, findings: Findings) -> NgramModel:
    """The model in the file. Warnings go to `findings`; errors are raised together."""
    reader = _Reader(path)
    reader.read()
    entries, orders = reader.take_entries()
    tree, nodes = prefix_tree(entries.words, orders.cumsum() - orders, orders, reader.order)
    kept = _without_repeats(entries, nodes, path, findings)
    probabilities, backoffs = np.full(len(tree), np.nan, np.float32), np.zeros(len(tree), np.float32)
    probabilities[0], probabilities[nodes[kept]] = 0, entries.probabilities[kept]
    backoffs[nodes[kept]] = entries.backoffs[kept]
    return NgramModel.from_tree(reader.words, tree, linked(tree, probabilities, backoffs))


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._errors = path, Findings()
        self._parser = EntryParser(path, self._errors)
        self._declared: list[tuple[int, int]] = []  # for each order, its count and the line that gives it
        self._parts: list[tuple[int, Entries]] = []  # each with its order
        self._found = 0  # lines in this section
        self.order = 0  # of this section; 0 among the counts
        self.words: list[str] = []

    def read(self) -> None:
        cut_at = None
        with self._errors.scope():
            cut_at = self._read_to_end()
        if cut_at:
            cut = self._fault(cut_at, f"the file ends here, before `{_END}`", "it was cut off; copy or build it again")
            # Whatever was wrong with the last line, the cut explains it.
            raise RefusedError([*(error for error in self._errors if error.line != cut_at), *cut.findings])
        self._errors.raise_errors()

    def take_entries(self) -> tuple[Entries, Array]:
        """All entries, and the order of each."""
        orders, parts = zip(*self._parts, strict=True)
        self._parts = []
        entries = Entries(*map(np.concatenate, zip(*parts, strict=True)))
        return entries, np.repeat(np.array(orders, np.int32), [len(part.lines) for part in parts])

    def _read_to_end(self) -> int | None:
        """Returns the last line, if the file stops short."""
        pieces = _pieces(self._path)
        last = next((lines for heading, lines in pieces if heading == _DATA), None)
        if last is None:
            raise self._fault(None, f"this is not an ARPA file: no line says `{_DATA}`", "give an ARPA n-gram model")
        for heading, last in pieces:
            if heading is None:
                self._read_body(last)
                continue
            self._turn_to(heading, int(last.numbers[0]))
            if heading == _END:
                deque(pieces, 0)  # read on, since gzip's checksum comes last
                return None
        return int(last.numbers[-1])

    def _read_body(self, lines: Lines) -> None:
        if self.order:
            self._found += len(lines)
            self._parts.append((self.order, self._parser.parse(lines, self.order)))
            return
        for text, line in zip(lines.texts, lines.numbers.tolist(), strict=True):
            order, match = len(self._declared) + 1, _COUNT.fullmatch(text.as_py())
            if not match or int(match[1]) != order:
                message = f"expected `ngram {order}=COUNT`, not {quoted(text)}"
                raise self._fault(line, message, "give the count of each order in turn, and then `\\1-grams:`")
            self._declared.append((int(match[2]), line))
            if sum(count for count, _ in self._declared) > _MOST_NGRAMS or order > _HIGHEST_ORDER:
                message = f"models of more than {_MOST_NGRAMS:,} n-grams or {_HIGHEST_ORDER} orders are not supported"
                raise refusal(Code.NOT_SUPPORTED, message, Location.of(self._path, line), "prune the model")

    def _turn_to(self, heading: str, line: int) -> None:
        """End the section, and begin the one that must come next."""
        if not self._declared:
            raise self._fault(line, f"no counts follow `{_DATA}`", "add a line `ngram N=COUNT` for each order")
        expected = _END if self.order == len(self._declared) else f"\\{self.order + 1}-grams:"
        if heading != expected:
            help = f"the counts announce {counted(len(self._declared), 'section')}, in order, and then `{_END}`"
            raise self._fault(line, f"expected `{expected}`, not {quoted(heading)}", help)
        if self.order:
            self._check_count()
        if self.order == 1:
            self._settle_words(line)
        if heading != _END:
            self.order, self._found = self.order + 1, 0

    def _check_count(self) -> None:
        count, line = self._declared[self.order - 1]
        if self._found != count:
            message = f"this announces {counted(count, f'{self.order}-gram')}, but the file has {self._found:,}"
            help = "if lines were added or removed on purpose, correct the count"
            self._errors.extend(self._fault(line, message, help).findings)
            self._parser.knows_all_words &= self.order > 1 or self._found > count

    def _settle_words(self, line: int) -> None:
        self.words = self._parser.vocabulary.to_pylist()
        for mark in (START, END):
            if self._parser.knows_all_words and find_mark(self.words, mark) is None:
                help = "build the model with the marks for a sentence's start and end"
                self._errors.extend(self._fault(line, f"the 1-grams end without `{mark}`", help).findings)
                self._parser.knows_all_words = False
        if find_mark(self.words, UNKNOWN) is None:
            added = Lines(pa.array([f"{_MISSING_UNKNOWN} {UNKNOWN}"], pa.large_string()), np.array([line]))
            self._parts.append((1, self._parser.parse(added, 1)))
            self.words.append(UNKNOWN)

    def _fault(self, line: int | None, message: str, help: str) -> RefusedError:
        return refusal(Code.MALFORMED_LINE, message, Location.of(self._path, line), help)


def _pieces(path: Path) -> Iterator[tuple[str | None, Lines]]:
    """Each heading with its line, and with `None` the runs of lines between them."""
    for lines in read_lines(path):
        start = 0
        for index in [*pc.indices_nonzero(pc.starts_with(lines.texts, "\\")).to_pylist(), len(lines)]:
            if start < index:
                yield None, lines[start:index]
            if index < len(lines):
                yield lines.texts[index].as_py(), lines[index : index + 1]
            start = index + 1


def _without_repeats(entries: Entries, nodes: Array, path: Path, findings: Findings) -> Array | slice:
    """The entries to keep. Repeats are no error, since words that differ in the file may be the same in NFC."""
    repeated = np.flatnonzero(np.bincount(nodes)[nodes] > 1)
    if not len(repeated):
        return slice(None)
    first, second = entries.lines[repeated[nodes[repeated] == nodes[repeated[0]]][:2]].tolist()
    ranked = repeated[np.argsort(-entries.probabilities[repeated], kind="stable")]
    dropped = np.delete(ranked, np.unique(nodes[ranked], return_index=True)[1])
    message = f"this n-gram repeats the one on line {first}, and only the likelier counts"
    at, help = Location.of(path, second), "list each n-gram once"
    findings.add("warning", Code.MALFORMED_LINE, message, at, help, cause=path, times=len(dropped))
    return np.delete(np.arange(len(nodes)), dropped)
