r"""This module parses and writes ARPA files: any text, `\data\` with the counts, a section for each order, and `\end\`.

A file is read a block at a time and as columns, so that neither its whole text nor a loop over its lines is needed.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.decoding.cpu_kernels.flat_arrays import NEVER, Array, Ngrams
from seqwright.decoding.ngrams.builder import Entries, TreeBuilder
from seqwright.decoding.ngrams.model import END, HUGE, MOST_NGRAMS, START, UNKNOWN, NgramTree, find_mark
from seqwright.decoding.prefix_tree import levels
from seqwright.files import decode, line_blocks, reading, write_atomically
from seqwright.findings import Code, Findings, Location, RefusedError, counted, quoted, refusal

BLOCK_BYTES = 1 << 21

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_OTHER_COMPRESSIONS = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class Lines:
    """`Lines` are those of a block that are not blank: in NFC, and without white space at their ends."""

    texts: pa.Array
    numbers: Array  # from 1

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, texts=self.texts[part], numbers=self.numbers[part])


def read_lines(path: Path) -> Iterator[Lines]:
    before = 0
    for block in _blocks(path):
        if not before:
            _refuse_binary(block, path)
        text = unicodedata.normalize("NFC", _decoded(block, path, before)).removesuffix("\n")
        texts = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
        filled = pc.binary_length(texts).to_numpy() > 0
        yield Lines(texts if filled.all() else texts.filter(filled), before + 1 + np.flatnonzero(filled))
        before += len(texts)


def _blocks(path: Path) -> Iterator[bytes]:
    """Yield the content, decompressed if it is gzip, in blocks of whole lines."""
    with reading(path) as file:
        yield from line_blocks(file, path, BLOCK_BYTES)


def _decoded(block: bytes, path: Path, lines_before: int) -> str:
    try:
        return decode(block, path)
    except RefusedError as refused:
        [finding] = refused.findings
        raise RefusedError([replace(finding, at=Location.of(path, lines_before + (finding.line or 1)))]) from None


def _refuse_binary(start: bytes, path: Path) -> None:
    compression = next((name for magic, name in _OTHER_COMPRESSIONS.items() if start.startswith(magic)), None)
    if compression:
        message, help = f"{compression} compression is not supported", "unpack the file; it may be plain or gzipped"
    elif b"\0" in start[:1024] and not start.startswith(_UTF16_MARKS) and b"\\data\\" not in start:
        message = "this file is binary, and not KenLM's; a ConvLM or another tool's binary model is not read"
        help = "give an n-gram model as an ARPA file or a binary of KenLM; a neural model goes in `output.rescorer`"
    else:
        return
    raise refusal(Code.NOT_SUPPORTED, message, Location.of(path), help)


_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


class EntryParser:
    """An `EntryParser` numbers words as the unigrams name them.

    A line is a log10 probability, n words, and perhaps a back-off weight. It reports the first fault of each kind,
    with a count.
    """

    def __init__(self, path: Path, findings: Findings) -> None:
        self._path, self._findings = path, findings
        self.vocabulary = pa.array([], pa.large_string())
        self.knows_all_words = True  # not once a unigram was unreadable: its word would be missed everywhere

    def add_words(self, words: pa.Array) -> None:
        self.vocabulary = pa.concat_arrays([self.vocabulary, words]).unique()

    def parse(self, lines: Lines, order: int) -> Entries:
        split = pc.ascii_split_whitespace(lines.texts)
        fields, offsets = split.values, split.offsets.to_numpy()
        widths = np.diff(offsets)
        whole = (widths == order + 1) | (widths == order + 2)
        self._report(
            ("fields", order),
            ~whole,
            lines.numbers,
            lambda index: f"this line has {counted(widths[index], 'field')}, but is among the {order}-grams",
            f"write a log10 probability, {counted(order, 'word')} and, if there is one, a back-off weight",
        )
        starts, numbers, weighted = offsets[:-1][whole], lines.numbers[whole], widths[whole] == order + 2

        probabilities = self._numbers(fields.take(starts), numbers)
        self._report(
            "probability",
            probabilities > 0,
            numbers,
            lambda index: f"the log10 probability {probabilities[index]:g} is above 0",
            "write log10 probabilities, which are 0 or negative",
        )
        backoffs = np.zeros(len(starts), np.float32)
        backoffs[weighted] = self._numbers(fields.take(starts[weighted] + order + 1), numbers[weighted])
        words = fields.take((starts[:, None] + np.arange(1, order + 1)).ravel())
        if order == 1:
            self.add_words(words)
            self.knows_all_words &= bool(whole.all())
        return Entries(self._ids(words, numbers, order).reshape(-1, order), probabilities, backoffs, numbers)

    def _numbers(self, texts: pa.Array, lines: Array) -> Array:
        try:
            values = texts.cast(pa.float32())
        except pa.ArrowInvalid:  # it does not say where
            values = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan").cast(pa.float32())
        numbers: Array = values.to_numpy()
        self._report(
            "number",
            ~(numbers < np.inf),
            lines,
            lambda index: f"expected a number, not {quoted(texts[index])}",
            "a line is a log10 probability, the words and, if there is one, a back-off weight",
        )
        return np.nan_to_num(numbers, neginf=NEVER, posinf=0).clip(-HUGE, HUGE)

    def _ids(self, words: pa.Array, lines: Array, order: int) -> Array:
        ids: Array = pc.index_in(words, self.vocabulary).fill_null(-1).to_numpy()
        if self.knows_all_words and (ids < 0).any():
            self._report(
                "word",
                ids < 0,
                lines.repeat(order),
                lambda index: f"the word {quoted(words[index])} is not among the 1-grams",
                "list every word of the model as a 1-gram",
            )
        return ids

    def _report(self, cause: Hashable, faulty: Array, lines: Array, message: Callable[[int], str], help: str) -> None:
        if faulty.any():
            first = int(faulty.argmax())
            at = Location.of(self._path, int(lines[first]))
            self._findings.add(
                "error", Code.MALFORMED_LINE, message(first), at, help, cause=cause, times=int(faulty.sum())
            )


_DATA, _END = "\\data\\", "\\end\\"
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.ASCII)
_MISSING_UNKNOWN = -100.0  # the log10 probability that KenLM gives
_HIGHEST_ORDER = 100


def parse_arpa(path: Path, findings: Findings) -> NgramTree:
    """Return the model in the file. Warnings go to `findings`; errors are raised together."""
    return _Reader(path, findings).read()


class _Reader:
    _builder: TreeBuilder  # once the counts are known

    def __init__(self, path: Path, warnings: Findings) -> None:
        self._path, self._warnings, self._errors = path, warnings, Findings()
        self._parser = EntryParser(path, self._errors)
        self._declared: list[tuple[int, int]] = []  # for each order, its count and the line that gives it
        self._found = 0  # lines in this section
        self.order = 0  # of this section; 0 among the counts
        self.words: list[str] = []

    def read(self) -> NgramTree:
        cut_at = None
        with self._errors.scope():
            cut_at = self._read_to_end()
        if cut_at:
            cut = self._fault(cut_at, f"the file ends here, before `{_END}`", "it was cut off; copy or build it again")
            # Whatever was wrong with the last line, the cut explains it.
            raise RefusedError([*(error for error in self._errors if error.line != cut_at), *cut.findings])
        self._errors.raise_errors()
        return self._builder.model(self.words)

    def _read_to_end(self) -> int | None:
        """Read all sections. Return the last line's number, if the file stops short."""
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
            self._add(lines)
            return
        for text, line in zip(lines.texts, lines.numbers.tolist(), strict=True):
            order, match = len(self._declared) + 1, _COUNT.fullmatch(text.as_py())
            if not match or int(match[1]) != order:
                message = f"expected `ngram {order}=COUNT`, not {quoted(text)}"
                raise self._fault(line, message, "give the count of each order in turn, and then `\\1-grams:`")
            self._declared.append((int(match[2]), line))
            if sum(count for count, _ in self._declared) > MOST_NGRAMS or order > _HIGHEST_ORDER:
                message = f"models of more than {MOST_NGRAMS:,} n-grams or {_HIGHEST_ORDER} orders are not supported"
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
        if not self.order:
            self._builder = TreeBuilder(len(self._declared))
        elif self._errors.ok:
            self._end_order()
        if heading != _END:
            self.order, self._found = self.order + 1, 0

    def _add(self, lines: Lines) -> None:
        entries = self._parser.parse(lines, self.order)
        if self._errors.ok:
            self._builder.add(entries)

    def _end_order(self) -> None:
        """Repeats are no error, since words that differ in the file may be the same in NFC."""
        pa.default_memory_pool().release_unused()
        if repeats := self._builder.end_order():
            message = f"this n-gram repeats the one on line {repeats.first}, and only the likelier counts"
            at, help = Location.of(self._path, repeats.second), "list each n-gram once"
            self._warnings.add("warning", Code.MALFORMED_LINE, message, at, help, cause=at.file, times=repeats.dropped)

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
            self._add(Lines(pa.array([f"{_MISSING_UNKNOWN} {UNKNOWN}"], pa.large_string()), np.array([line])))
            self.words.append(UNKNOWN)

    def _fault(self, line: int | None, message: str, help: str) -> RefusedError:
        return refusal(Code.MALFORMED_LINE, message, Location.of(self._path, line), help)


def _pieces(path: Path) -> Iterator[tuple[str | None, Lines]]:
    """Yield each heading with its line, and with `None` the runs of lines between them."""
    for lines in read_lines(path):
        start = 0
        for index in [*pc.indices_nonzero(pc.starts_with(lines.texts, "\\")).to_pylist(), len(lines)]:
            if start < index:
                yield None, lines[start:index]
            if index < len(lines):
                yield lines.texts[index].as_py(), lines[index : index + 1]
            start = index + 1


_FIELD = re.compile(r"\S+", re.ASCII)


def write_arpa(words: list[str], counts: list[int], ngrams: Ngrams, path: Path) -> None:
    """Write a model as an ARPA file."""
    for word in words:
        if not _FIELD.fullmatch(word):
            message = f"an ARPA file cannot hold the word {word!r}, because white space parts its words"
            raise refusal(Code.INVALID_VALUE, message, Location.of(path), "use a visible token, such as `|`")
    header = "".join(f"ngram {order}={count}\n" for order, count in enumerate(counts, 1))
    sections = _sections(_texts(words), counts, ngrams)
    write_atomically(path, b"".join([f"\\data\\\n{header}".encode(), *sections, b"\n\\end\\\n"]))


def _sections(words: pa.Array, counts: list[int], ngrams: Ngrams) -> Iterator[bytes]:
    phrases, below = words, slice(0, 0)
    for order, level in enumerate(levels(counts), 1):
        if order > 1:
            prefixes = np.repeat(np.arange(len(phrases)), np.diff(ngrams.children[below.start : below.stop + 1]))
            phrases = _joined(" ", phrases.take(prefixes), words.take(ngrams.last_words[level]))
        backoffs = [_texts(ngrams.backoffs[level])] if order < len(counts) else []
        lines = _joined("\t", _texts(ngrams.probabilities[level]), phrases, *backoffs)
        yield "\n".join([f"\n\\{order}-grams:", *lines.to_pylist(), ""]).encode()
        below = level


def _texts(values: object) -> pa.Array:
    """Return `values` as strings. Numbers get the fewest digits that read back exactly."""
    return pa.array(values).cast(pa.large_string())


def _joined(separator: str, *columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
