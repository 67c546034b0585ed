"""A loader returns settings as a `Document`: plain values, and where each came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from seqwright.findings import Code, Edit, Finding, Key, Location, SetKey, dotted, refusal


@dataclass(frozen=True)
class Origin:
    """An `Origin` is where a setting was written. A format that can be edited overrides the methods that give edits."""

    location: Location

    def rename(self, name: str) -> Edit | None:
        """Return the edit that gives this key another name."""
        return None

    def assign(self, below: Key, value: str | float | bool) -> Edit | None:
        """Return the edit that sets this setting or, if `below` is not empty, adds that key under it."""
        return None

    def precede(self, settings: Mapping[str, Any]) -> Edit | None:
        """Return the edit that adds `settings` before this one, in its section."""
        return None

    def help(self, finding: Finding) -> str | None:
        """Return the help of a finding on this setting, in the terms of the file that it came from."""
        return finding.help


@dataclass(frozen=True)
class Origins:
    """`Origins` holds the origin of every key that was written, the root `()` included."""

    written: Mapping[Key, Origin]

    def find(self, key: Key) -> tuple[Origin, Key]:
        """Return the origin of the innermost written setting on the way to `key`, and the rest of the way."""
        found: Key = ()
        for depth, part in enumerate(key):
            if (*found, part) in self.written:
                found += (part,)
            elif isinstance(part, int) or (*found, 0) not in self.written:  # else a list written without its key
                return self.written[found], key[depth:]
        return self.written[found], ()

    def spliced(self, key: Key, index: int, items: Sequence[Origin]) -> Self:
        """Return the origins after the item at `index` of the list at `key` has been replaced by `items`."""
        written = {(*key, index + offset): origin for offset, origin in enumerate(items)}
        for other, origin in self.written.items():
            position = other[len(key)] if other[:-1][: len(key)] == key else None
            if not isinstance(position, int) or position < index:
                written[other] = origin
            elif position > index:
                written[(*key, position + len(items) - 1, *other[len(key) + 1 :])] = origin
        return type(self)(written)

    def locate(self, finding: Finding) -> Finding:
        """Turn the keys of a finding into a location and an edit."""
        at, help, fix = finding.at, finding.help, finding.fix
        if not isinstance(at, Location):
            origin = self.find(at)[0]
            at, help = origin.location, origin.help(finding)
        if isinstance(fix, SetKey):
            origin, below = self.find(fix.key)
            fix = origin.assign(below, fix.value)
        return replace(finding, at=at, help=help, fix=fix)


@dataclass(frozen=True)
class Document:
    """A `Document` holds settings as plain values, before validation, with their origins."""

    values: Any
    origins: Origins

    @classmethod
    def from_python(cls, values: Any) -> Self:
        return cls(values, Origins(_python_origins(values, ())))

    def overridden(self, key: Key, value: "Document") -> Self:
        """Return a copy with `value` at `key`, as `--set` asks. Missing sections on the way are created."""
        origin = value.origins.written[()]
        written = {other: kept for other, kept in self.origins.written.items() if other[: len(key)] != key}
        written = {key[:depth]: origin for depth in range(len(key))} | written
        written |= {key + below: new for below, new in value.origins.written.items()}
        return type(self)(_replaced(self.values, key, 0, value), Origins(written))


def _python_origins(values: Any, key: Key) -> dict[Key, Origin]:
    origins = {key: Origin(Location("config" + "".join(f"[{part!r}]" for part in key)))}
    children = values.items() if isinstance(values, dict) else enumerate(values) if isinstance(values, list) else ()
    for part, child in children:
        origins |= _python_origins(child, (*key, part))
    return origins


def _replaced(section: Any, key: Key, depth: int, value: Document) -> Any:
    if depth == len(key):
        return value.values
    part = key[depth]
    if isinstance(section, str) and key[depth - 1] == "base_model":  # as `init` writes it
        section = {"name": section}
    if isinstance(section, list) and isinstance(part, int) and part < len(section):
        return [*section[:part], _replaced(section[part], key, depth + 1, value), *section[part + 1 :]]
    if isinstance(part, str) and (section is None or isinstance(section, dict)):
        return {**(section or {}), part: _replaced((section or {}).get(part), key, depth + 1, value)}
    parent = dotted(key[:depth])
    at = value.origins.written[()].location
    help = f"set `{parent}` as a whole"
    if isinstance(section, str) and isinstance(part, str):
        help += f", such as `{{type: {section}, {part}: …}}`"
    raise refusal(Code.UNKNOWN_KEY, f"`{parent}` has no `{part}` to set", at, help)
