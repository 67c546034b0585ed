"""This module fills in the targets of an XLIFF 1 or 2 file. A translation that is there already stays."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.translation_xml import PARSER_OPTIONS, Element, Xliff, local_name, xml_refusal
from seqwright.files import read_bytes
from seqwright.findings import Code, Findings, Location, counted, refusal
from seqwright.inference.documents.base import Document, Segment

_LARGEST = 2**27  # bytes
_STAND_IN = re.compile(r"<(/?)xliff:(\d+)/?>")  # for an inline element, as a tag that no text has


def _has_text(element: Element) -> bool:
    """Tell whether an inline element holds words to translate, and not a code or a protected term."""
    is_protected = element.get("mtype") == "protected" or element.get("translate") == "no"
    return local_name(element) in ("g", "pc", "mrk") and not is_protected and bool(len(element) or element.text)


def _flattened(source: Element) -> tuple[str, list[Element]]:
    """Return the text of a `source`, in which a numbered tag stands for each of the elements that come with it."""
    elements: list[Element] = []

    def parts(parent: Element) -> Iterator[str]:
        yield parent.text or ""
        for child in parent:
            elements.append(child)
            name = f"xliff:{len(elements) - 1}"
            yield from [f"<{name}>", *parts(child), f"</{name}>"] if _has_text(child) else [f"<{name}/>"]
            yield child.tail or ""

    return "".join(parts(source)), elements


def _fill(target: Element, text: str, elements: Sequence[Element]) -> None:
    """Write a `text` into an empty `target`, with a copy of one of the `elements` for each tag that stands for it."""
    stack, position = [target], 0
    for match in [*_STAND_IN.finditer(text), None]:
        parent, words = stack[-1], text[position : match.start() if match else None]
        if len(parent):
            parent[-1].tail = words
        else:
            parent.text = words
        if not match:
            break
        position = match.end()
        if match[1]:
            stack.pop()
        elif _has_text(element := elements[int(match[2])]):
            parent.append(inner := parent.makeelement(element.tag, element.attrib))
            stack.append(inner)
        else:
            parent.append(copy.deepcopy(element))


class XliffJob(Document):
    name = "xliff job"
    description = Xliff.description

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return Xliff.recognizes(content, options)

    @cached_property
    def _root(self) -> Element:
        from lxml import etree

        try:
            parser = etree.XMLParser(strip_cdata=False, **PARSER_OPTIONS)
            root = etree.fromstring(read_bytes(self.content.regular_file, _LARGEST), parser)
        except etree.XMLSyntaxError as error:
            raise xml_refusal(error, self.path) from None
        uses_entities = next(root.iter(etree.Entity), None) is not None
        if uses_entities or ((dtd := root.getroottree().docinfo.internalDTD) and dtd.entities()):
            message = "this file has entities of its own, and those are never expanded"
            raise refusal(Code.NOT_SUPPORTED, message, self.content.location, "export it again without them")
        return root

    @cached_property
    def _units(self) -> tuple[list[Element], list[Element]]:
        """Return the units that are to be translated, and those that have been."""
        pending, done = list[Element](), list[Element]()
        for unit in self._root.iter("{*}trans-unit", "{*}segment"):
            flag = next(filter(None, (each.get("translate") for each in (unit, *unit.iterancestors()))), "yes")
            source, target = unit.find("{*}source"), unit.find("{*}target")
            if flag == "no" or source is None or not (len(source) or (source.text or "").strip()):
                continue
            is_empty = target is None or not "".join(target.itertext()).strip()
            is_copy = (
                unit.get("state") == "initial" and not is_empty and list(target.itertext()) == list(source.itertext())
            )
            is_pending = is_empty or is_copy or target.get("state") in ("new", "needs-translation")
            (pending if is_pending else done).append(unit)
        return pending, done

    @cached_property
    def _sources(self) -> list[tuple[Element, str, list[Element]]]:
        """Return what each target is to be made from, as `_flattened` gives it."""
        found = (unit.find("{*}seg-source") for unit in self._units[0])
        sources = (
            unit.find("{*}source") if own is None else own for unit, own in zip(self._units[0], found, strict=True)
        )
        return [(source, *_flattened(source)) for source in sources]

    def segments(self, findings: Findings) -> list[Segment]:
        if done := self._units[1]:
            message, at = (
                f"keeping the translation of {counted(len(done), 'unit')}",
                Location.of(self.path, done[0].sourceline),
            )
            findings.add("note", Code.LEFT_OUT, message, at, "to have a unit translated anew, empty its target")
        return [Segment(" ".join(text.split()), source.sourceline or 0) for source, text, _ in self._sources]

    def translated(self, translations: Sequence[str]) -> bytes:
        from lxml import etree

        for (source, text, elements), translation in zip(self._sources, translations, strict=True):
            unit = source.getparent()
            if (target := unit.find("{*}target")) is None:
                target = unit.makeelement(source.tag.rpartition("}")[0] + "}" * ("}" in source.tag) + "target")
                source.addnext(target)
                indent = unit.text if (unit.text or "").isspace() else None
                source.tail, target.tail = indent, source.tail or target.tail
            target[:] = []
            # A program may join this text to another, by the spaces around it.
            spaces = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
            _fill(target, re.sub("[\x00-\x08\x0b-\x1f\ufffe\uffff]", "", translation).join(spaces), elements)
            if local_name(unit) == "segment":
                unit.set("state", "translated")
            else:
                target.set("state", "needs-review-translation")
        tree = self._root.getroottree()
        declares = b"<?xml" in self.content.head[:20].replace(b"\0", b"")
        return bytes(etree.tostring(tree, encoding="UTF-8", xml_declaration=declares)) + b"\n"
