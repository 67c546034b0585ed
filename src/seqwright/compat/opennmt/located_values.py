"""A node is a value that remembers where it was written, through merges and into the native config.

So findings and their repairs reach the user's own files, in upstream's terms.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqwright.compat.help_wording import RewordedOrigin
from seqwright.findings import Code, Edit, Finding, Key, Location, SetKey
from seqwright.settings import Document, Origins, Settings, validate
from seqwright.settings.document import Origin

_REPLACED_WHOLE = ("optimizer_params", "decay_params")

_MODEL_KEY = "sentencepiece_model"


@dataclass(frozen=True)
class Node:
    """A `Node` is a value with its origin. The items of a dict or list in `value` are nodes too."""

    value: Any
    origin: Origin
    is_written: bool = True  # by the user; otherwise a default, or part of a preset

    @classmethod
    def of(cls, value: Any, origin: Origin, is_written: bool = False) -> "Node":
        """Wrap plain data that has one origin throughout. A node inside it keeps its own."""
        if isinstance(value, Node):
            return value
        if isinstance(value, dict):
            value = {name: cls.of(item, origin, is_written) for name, item in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.of(item, origin, is_written) for item in value]
        return cls(value, origin, is_written)

    @classmethod
    def from_document(cls, document: Document) -> "Node":
        def wrapped(value: Any, key: Key) -> "Node":
            if isinstance(value, dict):
                value = {name: wrapped(item, (*key, name)) for name, item in value.items()}
            elif isinstance(value, list):
                value = [wrapped(item, (*key, index)) for index, item in enumerate(value)]
            return cls(value, document.origins.written[key])

        return wrapped(document.values, ())

    @property
    def at(self) -> Location:
        return self.origin.location

    @property
    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {name: item.plain for name, item in self.value.items()}
        return [item.plain for item in self.value] if isinstance(self.value, list) else self.value

    @property
    def items(self) -> list["Node"]:
        """These are a list's items. A single value stands for a list of one, and none for an empty one."""
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    @property
    def leaves(self) -> list["Node"]:
        """These are the `items`, through lists in lists."""
        return [leaf for item in self.value for leaf in item.leaves] if isinstance(self.value, list) else self.items

    def __getitem__(self, dotted: str) -> "Node":
        """Look up a dotted key. One that is not there is `None`, located at its section."""
        name, _, rest = dotted.partition(".")
        found = self.value.get(name) if isinstance(self.value, dict) else None
        found = found or Node(None, self.origin, is_written=False)
        return found[rest] if rest else found

    def derive(self, value: Any) -> "Node":
        """Return a node for another value, which follows from this one."""
        return Node.of(value, self.origin, self.is_written)

    def caused_by(self, *others: "Node") -> "Node":
        """Unless the user has written this value, locate it at the first of the `others` that they have.

        A preset is sound by itself, so what is wrong with one of its values follows from a line of the user's.
        """
        cause = next((each for each in (self, *others) if each.is_written), self)
        return replace(self, origin=cause.origin)

    def merged(self, later: "Node") -> "Node":
        """Merge `later` on top, by upstream's rule: sections merge, and all else is replaced."""
        if not isinstance(self.value, dict) or not isinstance(later.value, dict):
            return later
        values = dict(self.value)
        for name, item in later.value.items():
            values[name] = values[name].merged(item) if name in values and name not in _REPLACED_WHOLE else item
        return replace(self if self.is_written else later, value=values)

    def checked(self, schema: type[Settings]) -> "Node":
        """Validate against `schema`, and fill in its defaults. A key that is null takes its default."""
        return self._filled(validate(schema, self._without_nulls().document(), check_paths=False))

    def document(self) -> Document:
        return Document(self.plain, Origins({key: given.origin for key, given in self.walk()}))

    def walk(self, key: Key = ()) -> Iterator[tuple[Key, "Node"]]:
        yield key, self
        if isinstance(self.value, dict | list):
            for part, item in self.value.items() if isinstance(self.value, dict) else enumerate(self.value):
                yield from item.walk((*key, part))

    def _without_nulls(self) -> "Node":
        if not isinstance(self.value, dict):
            return self
        kept = {name: item._without_nulls() for name, item in self.value.items() if item.value is not None}
        return replace(self, value=kept)

    def _filled(self, value: Any) -> "Node":
        if isinstance(value, Settings | dict):
            return replace(self, value={name: self[name]._filled(item) for name, item in dict(value).items()})
        if isinstance(value, list):
            own = self.items if len(self.items) == len(value) else [self] * len(value)
            return replace(self, value=[given._filled(item) for given, item in zip(own, value, strict=True)])
        return replace(self, value=value, is_written=self.is_written and self.value is not None)


@dataclass(frozen=True)
class UnsplitOrigin(Origin):
    """This is the origin of a tokenizer for which the user's files name a vocabulary and no tokenization."""

    vocabulary: Node  # as written; the new keys go before it
    found: Path
    keys: Sequence[str]  # one for each side that must be split alike
    is_v1: bool

    def assign(self, below: Key, value: str | float | bool) -> Edit | None:
        if below != (_MODEL_KEY,):
            return None
        # This form needs no package beyond OpenNMT-tf's own, unlike its `SentencePieceTokenizer`.
        options = {"mode": "none", "sp_model_path": self._as_written(value)}
        tokenization = options if self.is_v1 else {"type": "OpenNMTTokenizer", "params": options}
        return self.vocabulary.origin.precede(dict.fromkeys(self.keys, tokenization))

    def help(self, finding: Finding) -> str | None:
        keys = " and ".join(f"`{key}`" for key in self.keys)
        if isinstance(finding.fix, SetKey) and finding.fix.key[-1] == _MODEL_KEY:
            return f"add {keys} under `data`, with the SentencePiece model `{self._as_written(finding.fix.value)}`"
        if finding.code == Code.UNKNOWN_TOKENS:
            return f"split the text as it was split for the vocabulary, with {keys}; or build one from this text"
        return finding.help

    def _as_written(self, model: object) -> str:
        """Spell a model's path from the vocabulary's folder as written, so that the same rules find both."""
        from_vocabulary = os.path.relpath(str(model), self.found.parent)
        return os.path.normpath(Path(str(self.vocabulary.value)).parent / from_vocabulary)


def reworded(given: Node, helps: Mapping[Code, str]) -> Node:
    """Give a node help of its own, for the findings whose native help names keys that upstream lacks."""
    return replace(given, origin=RewordedOrigin(given.at, helps))


def native_document(tree: Node) -> Document:
    """Return a native config without repairs in place: a native value is seldom the one that was written."""
    origins = {
        key: given.origin if isinstance(given.origin, RewordedOrigin | UnsplitOrigin) else Origin(given.at)
        for key, given in tree.walk()
    }
    return Document(tree.plain, Origins(origins))
