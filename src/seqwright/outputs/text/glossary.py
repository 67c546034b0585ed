"""A glossary says how terms are to be translated. This module reads one, and finds its terms in texts."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from seqwright.data.column_matching import language_of
from seqwright.files import read_text
from seqwright.findings import Code, Location, counted, quoted, refusal
from seqwright.outputs.metrics.text import UNSPACED
from seqwright.settings import Name, Names, existing_file, invalid

ANY_ENDING = "*"

_LARGEST_FILE, _MOST_TERMS, _LONGEST_TERM = 2**24, 100_000, 200  # bytes, terms and characters
# What a header may call the two columns, besides their languages. Here `id` and `no` can only be languages too.
_HEADINGS = ({"source", "src", "term", "id", "no"}, {"target", "tgt", "translation", "id", "no"})
_ENTRIES = TypeAdapter(dict[Name, Names])

Entries = dict[str, list[str]]  # the translations of each term, any of which will do


def _read_glossary(given: Any, info: ValidationInfo) -> Entries:
    """A file is read at once, so that a model holds its terms. A model file, which has no context, names none."""
    if isinstance(given, str | Path) and info.context:
        return _read_file(existing_file(given, info))
    if not isinstance(given, dict):
        raise invalid(f"a glossary cannot be {quoted(given)}", "name a file, or write `{TERM: TRANSLATION, ...}`")
    entries = _ENTRIES.validate_python(given)
    for term, translations in entries.items():
        if fault := _fault(term, translations):
            raise invalid(fault, "correct it, or remove it", key=(term,))
    return entries


def _fault(term: str, translations: Sequence[str]) -> str | None:
    if not all(text.strip().removesuffix(ANY_ENDING) for text in (term, *translations)):
        return "a term and its translation must both have some text"
    if max(map(len, (term, *translations))) > _LONGEST_TERM:
        return f"a term may have up to {_LONGEST_TERM} characters"
    return None


def _is_header(cells: Sequence[str]) -> bool:
    """Tell the names of the two columns from a short first term, such as `AI` and `KI`."""
    names = [cell.removesuffix(" term") for cell in cells]
    return len(set(names)) == 2 and all(
        name in usual or language_of(name) for name, usual in zip(names, _HEADINGS, strict=True)
    )


def _read_file(path: Path) -> Entries:
    text = unicodedata.normalize("NFC", read_text(path, _LARGEST_FILE))
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's hint
    first = next((line for line in text.split("\n") if line.strip()), "")
    delimiter = next((each for each in "\t;" if each in first), ",")
    reader, entries = (
        csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True),
        defaultdict[str, list[str]](list),
    )
    help = "give each line a term and its translation, parted by a tab or a comma"
    try:
        rows = [(reader.line_num, [each.strip() for each in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise refusal(
            Code.MALFORMED_LINE, f"this line cannot be read: {error}", Location.of(path, reader.line_num), help
        ) from None
    header = [each.lower() for each in rows[0][1] if each][:2] if rows else []
    is_reversed = header == ["target", "source"]
    first_column = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    for line, row in rows[bool(is_reversed or _is_header(header)) :]:
        cells = [*row[first_column:], "", ""][:2][:: -1 if is_reversed else 1]
        fault = _fault(cells[0], cells[1:]) or ("\n" in "".join(cells[:2]) and "a quote is not closed on its line")
        if fault:
            raise refusal(Code.MALFORMED_LINE, fault, Location.of(path, line), help)
        term, translation = (" ".join(cell.split()) for cell in cells[:2])
        entries[term] += [translation] * (translation not in entries[term])
    if not 0 < len(entries) <= _MOST_TERMS:
        message = f"this glossary has {counted(len(entries), 'term')}, but needs from 1 to {_MOST_TERMS:,}"
        raise refusal(Code.INVALID_VALUE, message, Location.of(path), help)
    return dict(entries)


Glossary = Annotated[
    Entries, PlainValidator(_read_glossary, str | dict[str, str | list[str]]), PlainSerializer(lambda entries: entries)
]


class Occurrence(NamedTuple):
    """An `Occurrence` is a term at some characters of a source."""

    start: int
    stop: int
    translations: tuple[str, ...]


class TermFinder:
    """A `TermFinder` matches whole words, and the longest term first. A term in lower case matches in any case."""

    def __init__(self, entries: Mapping[str, Sequence[str]]) -> None:
        self._entries = {" ".join(term.split()): tuple(own) for term, own in entries.items()}
        self._lengths = sorted(set(map(len, self._entries)), reverse=True)

    def occurrences(self, source: str) -> list[Occurrence]:
        """Return the terms of a text whose words are parted by single spaces."""
        edges, found = {index for index in range(len(source) + 1) if is_word_edge(source, index)}, list[Occurrence]()
        for start in sorted(edges):
            stops = (start + length for length in self._lengths if start + length in edges)
            for stop in () if found and start < found[-1].stop else stops:
                if own := self._entries.get(source[start:stop]) or self._entries.get(source[start:stop].lower()):
                    found.append(Occurrence(start, stop, own))
                    break
        return found


def is_word_edge(text: str, index: int) -> bool:
    """Tell whether a word may begin or end before this character."""
    pair = text[max(index - 1, 0) : index + 1]
    return len(pair) < 2 or not all(map(is_letter, pair))


def is_letter(character: str) -> bool:
    """Tell whether a character goes on with a word in a script that has spaces."""
    return unicodedata.category(character)[0] in "LMN" and not UNSPACED.match(character)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def obeys(answer: str, occurrences: Sequence[Occurrence]) -> bool:
    """Tell whether an `answer` has a translation of each term, as often as the source has the term."""
    wanted = Counter(each.translations for each in occurrences)
    return all(len({at for each in own for at in _places(answer, each)}) >= count for own, count in wanted.items())


def _places(answer: str, translation: str) -> list[int]:
    stem = translation.removesuffix(ANY_ENDING)
    matches = re.finditer(f"{re.escape(stem)}|{re.escape(capitalized(stem))}", answer)
    return [
        each.start()
        for each in matches
        if is_word_edge(answer, each.start()) and (stem != translation or is_word_edge(answer, each.end()))
    ]
