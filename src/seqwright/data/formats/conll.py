"""This module reads CoNLL's columns: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import dropwhile, groupby

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions, Row, blocks_of
from seqwright.data.formats.lines import TextFormat
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.cast_to_text import joined_tokens
from seqwright.data.tables.numbers import is_numeric
from seqwright.data.tables.table import Declared, Table, counted_columns
from seqwright.findings import Code, Findings, counted, refusal

_UNIVERSAL = ("index", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")  # of CoNLL-U
_COMMENT = re.compile(r"#[^\t]*=[^\t]*|# new(doc|par)|-DOCSTART-(\s.*)?")  # a word may be `#` too
_NUMBER = re.compile(r"\d+([-.]\d+)?")  # of a word; CoNLL-U also has `1-2` and `1.1`
_SAMPLED_LINES = 2000
_LONGEST_MEAN = 100  # words in a sentence; rarer blank lines are mere gaps in a text

_Line = tuple[int, list[str]]  # its number and its cells


def _sentences(lines: Iterable[tuple[int, str]], has_tabs: bool) -> Iterator[list[_Line]]:
    for is_filled, run in groupby(lines, lambda pair: bool(pair[1].strip())):
        words = ((number, line.strip()) for number, line in run if is_filled and not _COMMENT.fullmatch(line.strip()))
        sentence = [(number, re.split(" *\t *" if has_tabs else " +", line)) for number, line in words]
        if sentence := list(dropwhile(partial(_is_comment, sentence), sentence)):
            yield sentence


def _is_comment(sentence: list[_Line], line: _Line) -> bool:
    """Tell a free comment above a sentence from a hashtag: it has a space in a cell, or the words have numbers."""
    first, last = line[1][0], sentence[-1][1]
    return first.startswith("# ") or (first.startswith("#") and len(last) > 2 and bool(_NUMBER.fullmatch(last[0])))


def _first_sentences(content: Content) -> list[list[_Line]]:
    lines = content.first_lines(_SAMPLED_LINES)
    return list(_sentences(enumerate(lines, 1), "\t" in content.first_text))


def _usual_rows(sentences: list[list[_Line]]) -> list[list[str]]:
    """Return the cells of the lines that have the usual number of them. A faulty line tells nothing of the columns."""
    rows = [cells for each in sentences for _, cells in each]
    width = max(widths := Counter(map(len, rows)), key=widths.__getitem__, default=0)
    return [cells for cells in rows if len(cells) == width]


def _are_numbered(rows: list[list[str]]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cells[0])) for cells in rows) > 0.9 * len(rows)


class Conll(TextFormat):
    """Each sentence is a row, and each of its cells holds the words or the tags of one column, parted by spaces."""

    name = "conll"
    description = "sentences in CoNLL's columns"
    is_always_table = True
    is_structured = True

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        sentences = _first_sentences(content)
        rows, lines = _usual_rows(sentences), sum(map(len, sentences))
        if not rows or not {*map(column_key, options.columns)}.isdisjoint(map(column_key, sentences[0][0][1])):
            return False  # it has a header
        width = len(rows[0])
        is_named_so = any(suffix.startswith((".conll", ".iob", ".bio")) for suffix in content.suffixes)
        if is_named_so or (width == len(_UNIVERSAL) and _are_numbered(rows) and "_" in rows[0]):
            return len(rows) > lines / 2 and (len(sentences) < lines or width > 1)
        is_parted = len(sentences) > 1 and 2 <= lines / len(sentences) <= _LONGEST_MEAN
        if width < 2 or not is_parted or len(rows) < 0.95 * lines:
            return False
        # The words are single ones and no numbers, and they have few tags.
        words = [cells[1 if width > 2 and cells[0].isdigit() else 0] for cells in rows]
        tags, distinct = {cells[-1] for cells in rows}, set(words)
        are_words = sum(not (is_numeric(word) or " " in word or word[0].isdigit()) for word in words) > 0.7 * len(rows)
        are_tags = len(tags) <= len(rows) / 2 and not any(" " in tag or re.search(r"\d[.,]\d", tag) for tag in tags)
        are_tags = are_tags and 2 * sum(cells[-1] in distinct for cells in rows) < len(rows)  # else they are words too
        return are_words and are_tags and len(distinct) > len(sentences) ** 0.5 and not _are_ids(sentences)

    def table(self, findings: Findings) -> Table:
        if not len(table := Table(blocks_of(self._rows(), self.path))):
            raise refusal(Code.NO_EXAMPLES, "this file holds no sentence", self.content.location, "check its path")
        table.declared = Declared(source=self._words, target=self._tags, type="classes")
        return table

    def texts(self, findings: Findings) -> Table:
        rows = (row._replace(cells={self.text_column: row.cells[self._words]}) for row in self._rows())
        return Table(blocks_of(rows, self.path))

    @cached_property
    def _first_rows(self) -> list[list[str]]:
        return _usual_rows(_first_sentences(self.content))

    @cached_property
    def _names(self) -> list[str]:
        width = max(map(len, self._first_rows), default=1)
        return (
            list(_UNIVERSAL) if width == len(_UNIVERSAL) and _are_numbered(self._first_rows) else counted_columns(width)
        )

    @cached_property
    def _words(self) -> str:
        """Return the column of the words: the first, unless that numbers them."""
        return self._names[len(self._names) > 1 and _are_numbered(self._first_rows)]

    @property
    def _tags(self) -> str | None:
        return "upos" if "upos" in self._names else None if self._names[-1] == self._words else self._names[-1]

    def _rows(self) -> Iterator[Row]:
        names, is_universal = self._names, "upos" in self._names
        for sentence in _sentences(self.content.lines(), "\t" in self.content.first_text):
            number, fault = sentence[0][0], None
            if ragged := next((line for line in sentence if len(line[1]) != len(names)), None):
                message = f"this line has {counted(len(ragged[1]), 'column')}, but most have {len(names)}"
                help = "give each word all its tags, and end each sentence with a blank line"
                number, fault = ragged[0], Fault(Code.MALFORMED_LINE, message, help)
            # CoNLL-U also has lines for contractions, as `1-2`, and for words that are not spoken, as `1.1`.
            words = [cells for _, cells in sentence if not fault and (cells[0].isdigit() or not is_universal)]
            cells = {name: joined_tokens(word[index] for word in words) for index, name in enumerate(names)}
            yield Row(cells, self.path, number, fault)


def _are_ids(sentences: list[list[_Line]]) -> bool:
    """Tell a table with a blank line after each series, whose first column stays the same within each."""
    return 2 * sum(len({cells[0] for _, cells in each}) == 1 for each in sentences) > len(sentences)
