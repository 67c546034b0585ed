"""Tags, placeholders, addresses and unseen characters are taken out of a text before the model reads it.

A model that never saw them would drop or garble them. `markup_placement` puts them into its answer.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from seqwright.data.markup import MARKUP
from seqwright.outputs.metrics.text import UNSPACED
from seqwright.tokenizers import Tokenizer

_TAG_NAME = re.compile(r"</?([\w:-]+)")
_BLOCKS = re.compile(r"p|div|li|[ou]l|d[dlt]|t[dhr]|table|h[1-6r]|title|blockquote|section|caption|option", re.I)
_BRACKETS = {"()", "[]", '""', "''", "“”", "„“", "«»"}
_MAY_BE_UNSEEN = re.compile(r"[^\x00-\x7f]|[$+<=>^`|~]")
_JOINERS = "\u200c\u200d\ufe0f"  # these and the combining marks belong to the character before them
CLOSING = ".,;:!?…)]"


@dataclass(frozen=True)
class Item:
    """An `Item` is one stretch of a text that is carried over as it is."""

    text: str
    kind: str
    at: int = 0  # in the plain text
    space_before: bool = False
    space_after: bool = False
    follows_item: bool = False  # whether no text stands between it and the one before

    @property
    def name(self) -> str:
        return match[1] if self.kind == "tags" and (match := _TAG_NAME.match(self.text)) else ""

    @property
    def role(self) -> Literal["opens", "closes", "alone"]:
        if not self.name or self.text.endswith("/>") or self.name.lower() in ("br", "img", "hr", "input", "wbr"):
            return "alone"
        return "closes" if self.text.startswith("</") else "opens"


@dataclass(frozen=True)
class Marked:
    """A `Marked` text is a plain one and the items that were taken out of it."""

    plain: str
    items: Sequence[Item]

    @property
    def blocks(self) -> list[int]:
        """Return where a paragraph, a cell or the like begins, as each is translated by itself."""
        return sorted({0, *(item.at for item in self.items if _BLOCKS.fullmatch(item.name))})

    def survives_in(self, answer: str) -> bool:
        """Tell whether a model that was given the items has carried them all over, and nested the tags as well."""
        found = [Item(match[0], str(match.lastgroup)) for match in MARKUP.finditer(answer)]
        return (
            Counter(item.text for item in found) == Counter(item.text for item in self.items)
            and len(partners(found)) == len(partners(self.items))
            and [item.text for item in found if is_positional(item)]
            == [item.text for item in self.items if is_positional(item)]
        )


def is_positional(item: Item) -> bool:
    """Tell whether a program fills this placeholder by its order, as it does `%s` and `{}`."""
    return item.kind == "placeholders" and bool(re.fullmatch(r"\W?(%[-+#.\d]*[a-zA-Z@]+|\{([:!].*)?\})\W*", item.text))


def partners(items: Sequence[Item]) -> dict[int, int]:
    """Return the index of the tag that closes each opening one, where the two are well nested."""
    found, stack, open_names = {}, list[int](), Counter[str]()
    for index, item in enumerate(items):
        name = item.name.lower()
        if item.role == "opens":
            stack.append(index)
            open_names[name] += 1
        while item.role == "closes" and open_names[name]:
            open_names[own := items[opening := stack.pop()].name.lower()] -= 1
            if own == name:
                found[opening] = index
                break
    return found


def take_out(text: str, vocabulary: Tokenizer, left_in: Collection[str] = ()) -> Marked | None:
    """Return a text without its items, if it has any. Those of the kinds that are `left_in` are the model's to read."""
    spans = list(_spans(text, vocabulary, left_in))
    if not spans:
        return None
    plain, items, run, position = "", list[Item](), list[Item](), 0
    for start, stop, kind in [*spans, (len(text), len(text), "")]:
        between, position = text[position:start], stop
        words = " ".join(html.unescape(between).split() if "&" in between and ";" in between else between.split())
        if words or not kind:
            plain += " " * _parts_words(plain, run, words)
            items += [replace(item, at=len(plain)) for item in run]
            plain, run = plain + words, []
        spaces = text[start - 1 : start].isspace(), text[stop : stop + 1].isspace()
        run.append(Item(text[start:stop], kind, 0, *spaces, follows_item=bool(run)))
    return Marked(plain, items)


def _parts_words(before: str, run: Sequence[Item], after: str) -> bool:
    """Tell whether a space takes the place of a `run` of items."""
    if not (before and after and run):
        return False
    if run[-1].space_after:
        return run[0].space_before or before[-1] not in "(["
    if after[0] in CLOSING:
        return False
    is_break = any(item.role == "alone" or _BLOCKS.fullmatch(item.name) for item in run)
    return any(item.space_before for item in run) or (is_break and not UNSPACED.search(before[-1] + after[0]))


def _spans(text: str, vocabulary: Tokenizer, left_in: Collection[str]) -> Iterator[tuple[int, int, str]]:
    position = 0
    for match in [*MARKUP.finditer(text), None]:
        start, stop = match.span() if match else (len(text), len(text))
        kind = str(match and match.lastgroup)
        # A tag that is one token tells the model something.
        if match and (kind in left_in or (kind == "tags" and match[0] in vocabulary.ids) or _is_spelling(match)):
            continue
        if kind != "tags" and start > position and text[start - 1 : start] + text[stop : stop + 1] in _BRACKETS:
            start, stop = start - 1, stop + 1
        if "characters" not in left_in and _MAY_BE_UNSEEN.search(text, position, start):
            yield from _unseen(text, position, start, vocabulary.lacks)
        if match:
            yield start, stop, kind
        position = stop


def _is_spelling(match: re.Match[str]) -> bool:
    """Tell whether this is an entity that belongs to a word, as a letter or an apostrophe does."""
    meant, text = html.unescape(match[0]), match.string
    is_inside = text[match.start() - 1 : match.start()].isalpha() and text[match.end() : match.end() + 1].isalpha()
    return len(meant) == 1 and (meant.isalpha() or (is_inside and meant in "'\u2019"))


def _unseen(text: str, start: int, stop: int, lacks: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Find the symbols that a vocabulary lacks, and the whole words with letters that it lacks in either case."""

    def is_unseen(character: str) -> bool:
        is_wanted = _MAY_BE_UNSEEN.match(character) and unicodedata.category(character)[0] in "LNS"
        return (
            bool(is_wanted) and lacks(character) and (not character.isalpha() or all(map(lacks, character.swapcase())))
        )

    unseen = set(filter(is_unseen, set(text[start:stop])))
    classes: list[str] = []
    for character in text[start:stop] if unseen else ():
        if classes and (character in _JOINERS or unicodedata.category(character)[0] == "M"):
            classes.append(classes[-1])
        elif character.isalnum() and not UNSPACED.match(character):
            classes.append("word")
        else:
            classes.append("unseen" if character in unseen else "other")
    for name, run in groupby(classes):
        stop = start + len(list(run))
        if name != "other" and not unseen.isdisjoint(text[start:stop]):
            yield start, stop, "characters"
        start = stop
