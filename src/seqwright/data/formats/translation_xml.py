"""This module reads translation memories (TMX) and translation jobs (XLIFF 1 and 2), with a column for each language.

The parser follows the encoding that a file declares. It loads no DTD and expands no entity.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import Format, ReadOptions, Row, blocks_of
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.table import Declared, Table
from seqwright.findings import Code, Findings, Location, RefusedError, counted, refusal

Element = Any  # of lxml

PARSER_OPTIONS = {"resolve_entities": False, "load_dtd": False, "no_network": True, "huge_tree": False}
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # these hold the markup of the original document, and none of its text
_HEAD = 2**14  # bytes, among which the root element starts
_MOST_LANGUAGES = 200
_ENTITY = Fault(Code.NOT_SUPPORTED, "this unit uses an entity, and those are never expanded", "write the text itself")


class _EntityError(Exception):
    """This is raised for a text that refers to an entity."""


def xml_refusal(error: Any, path: Path) -> RefusedError:
    """Return the error for a file that lxml could not parse."""
    at, help = Location.of(path, error.lineno or None), "export it again from the tool that wrote it"
    return refusal(Code.MALFORMED_LINE, f"this is not whole XML: {error.msg[:200]}", at, help)


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _text(element: Element | None) -> str:
    def parts(parent: Element) -> Iterator[str]:
        yield parent.text or ""
        for child in parent:
            if not isinstance(child.tag, str):
                raise _EntityError
            if local_name(child) not in _CODES:
                yield from parts(child)
            yield child.tail or ""

    return "" if element is None else " ".join("".join(parts(element)).split())


def _language(typed: str | None) -> str:
    return (typed or "").strip().lower().replace("_", "-")


class _TranslationXml(Format):
    """A unit that lacks its translation is left out, with a note, unless only the source is read."""

    root: ClassVar[str]
    units: ClassVar[tuple[str, ...]]  # the elements that are rows
    _source = ""  # the column of the language that was translated from, once it is known

    @abstractmethod
    def cells(self, element: Element) -> dict[str, str]:
        """Return the text of a unit in each of its languages."""

    def open(self, element: Element) -> None:
        """Take note of an element that has begun. Only its attributes are known."""

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if content.is_missing:
            return False
        with content.open() as file:
            head = file.read(_HEAD).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")  # UTF-16 too
        return head.startswith(b"<") and bool(re.search(rf"<(\w+:)?{cls.root}[\s>]".encode(), head))

    def table(self, findings: Findings) -> Table:
        wanted, lacking = set(map(column_key, self.options.columns)), []
        if wanted and self.options.reads_targets:
            wanted &= {column_key(name) for row in self._rows() for name in row.cells}

        def complete(rows: Iterator[Row]) -> Iterator[Row]:
            for row in rows:
                filled = {column_key(name) for name, text in row.cells.items() if text}
                if row.fault or not self.options.reads_targets or (len(filled) > 1 and wanted <= filled):
                    yield row
                else:
                    lacking.append(row.line)

        table = Table(blocks_of(complete(self._rows()), self.path))
        if not len(table):
            help = "name a file whose units have a source and a translation"
            raise refusal(Code.NO_EXAMPLES, "this file holds no translated unit", self.content.location, help)
        if lacking:
            message, at = f"leaving out {counted(len(lacking), 'unit')} without a translation", lacking[0]
            findings.add("note", Code.LEFT_OUT, message, Location.of(self.path, at), "nothing to do")
        source = self._source if self._source in table.names else next(iter(table.names), None)
        others = [name for name in table.names if name != source]
        table.declared = Declared(source=source, target=others[0] if len(others) == 1 else None, type="text")
        return table

    def _rows(self) -> Iterator[Row]:
        from lxml import etree

        languages = set[str]()
        with self.content.open() as file:
            events = etree.iterparse(file, ("start", "end"), remove_comments=True, remove_pis=True, **PARSER_OPTIONS)
            try:
                for event, element in events:
                    if event == "start":
                        self._refuse_entities(element)
                        self.open(element)
                    elif local_name(element) in self.units:
                        yield (row := self._row(element))
                        languages.update(row.cells)
                        if len(languages) > _MOST_LANGUAGES:
                            message, at = (
                                f"this file has over {_MOST_LANGUAGES} languages",
                                Location.of(self.path, row.line),
                            )
                            raise refusal(Code.NOT_SUPPORTED, message, at, "export only those that you need")
                        _forget(element)
            except etree.XMLSyntaxError as error:
                raise xml_refusal(error, self.path) from None

    def _row(self, element: Element) -> Row:
        try:
            cells = self.cells(element)
        except _EntityError:
            return Row({}, self.path, element.sourceline or 0, _ENTITY)
        in_order = sorted(cells.items(), key=lambda pair: pair[0] != self._source)
        return Row(dict(in_order), self.path, element.sourceline or 0)

    def _refuse_entities(self, element: Element) -> None:
        if element.getparent() is None and (dtd := element.getroottree().docinfo.internalDTD) and dtd.entities():
            message = "this file declares entities, and those are never expanded"
            raise refusal(Code.NOT_SUPPORTED, message, self.content.location, "export it again without them")


def _forget(unit: Element) -> None:
    """Free a unit that has been read, and all before it, so that a file of any size fits in memory."""
    unit.clear()
    for element in (unit, *unit.iterancestors()):
        while element.getprevious() is not None:
            del element.getparent()[0]


class Tmx(_TranslationXml):
    name = root = "tmx"
    description = "a translation memory in TMX"
    units = ("tu",)

    def open(self, element: Element) -> None:
        if local_name(element) == "header":
            self._source = _language(element.get("srclang"))

    def cells(self, element: Element) -> dict[str, str]:
        cells = dict[str, str]()
        for variant in element.iterfind("{*}tuv"):
            language = _language(variant.get("{http://www.w3.org/XML/1998/namespace}lang") or variant.get("lang"))
            cells.setdefault(language or f"c{len(cells)}", _text(variant.find("{*}seg")))
        return cells


class Xliff(_TranslationXml):
    """Where a file does not name two languages, the columns are `source` and `target`."""

    name = root = "xliff"
    description = "a translation job in XLIFF"
    units = ("trans-unit", "segment")
    _source, _target = "source", "target"

    def open(self, element: Element) -> None:
        source = _language(element.get("source-language") or element.get("srcLang"))
        if source and local_name(element) in ("file", "xliff"):
            target = _language(element.get("target-language") or element.get("trgLang"))
            is_asked_by_role = not {"source", "target"}.isdisjoint(self.options.columns)
            if source == target or is_asked_by_role:
                source = target = ""
            self._source, self._target = source or "source", target or "target"

    def cells(self, element: Element) -> dict[str, str]:
        target = element.find("{*}target")
        # Tools fill a target that is still to be translated with a copy of the source.
        is_pending = target is not None and target.get("state") in ("new", "needs-translation")
        return {self._source: _text(element.find("{*}source")), self._target: "" if is_pending else _text(target)}
