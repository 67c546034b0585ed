"""This module builds a native config in which every key remembers the flag that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqwright.compat.help_wording import RewordedOrigin
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.gflags_parser import FlagValue, as_text
from seqwright.compat.wav2letter.paths import paths
from seqwright.findings import Code, Edit, Key, Location
from seqwright.settings import Document, Origins
from seqwright.settings.document import Origin

# The native help of these findings names keys that have other names here, or none.
_HELPS = {
    Code.OUT_OF_MEMORY: "{help}; here `--batchsize` sets the batch, and any other key goes in `--set=train.KEY=VALUE`",
    Code.DIVERGING: "{help}; here the rate is `--lr`",
}


@dataclass(frozen=True)
class _FlagOrigin(RewordedOrigin):
    """This is the origin of a key that has its flag's very value, so that a repair of one repairs the other."""

    flags: Flags
    name: str

    def assign(self, below: Key, value: str | float | bool) -> Edit | None:
        return None if below else self.flags.edit(self.name, as_text(value))


class ConfigBuilder:
    """A `ConfigBuilder` collects dotted keys, as `--set` takes them. A number appends to a list."""

    def __init__(self, flags: Flags, must_exist: bool) -> None:
        self.flags, self.must_exist = flags, must_exist
        self._values: dict[str, Any] = {}
        self._origins: dict[Key, Origin] = {}
        self._sources: dict[Key, FlagValue | None] = {}

    def put(self, dotted: str, value: Any, *names: str) -> None:
        """Set a key to a value that follows from the flags `names`."""
        key = _key(dotted)
        section: Any = self._values
        for part in key[:-1]:
            section = section[part] if isinstance(part, int) else section.setdefault(part, {})
        if isinstance(section, list):
            section.append(value)
        else:
            section[key[-1]] = value
        self._sources[key] = next((self.flags.given[name] for name in names if name in self.flags), None)

    def copy(self, section: str, **names: str) -> None:
        """Set each key in `section` to the value of the flag that it is paired with."""
        for name, flag in names.items():
            self.put(f"{section}.{name}", self.flags[flag], flag)
            self._origins[_key(f"{section}.{name}")] = _FlagOrigin(self.flags.at(flag), _HELPS, self.flags, flag)

    def reword(self, dotted: str, name: str, helps: Mapping[Code, str]) -> None:
        """Give the findings on a key, which follows from the flag `name`, help of their own."""
        self._origins[_key(dotted)] = RewordedOrigin(self.flags.at(name), helps)

    def place(self, dotted: str, at: Location) -> None:
        """Point the findings on a key at a line of another file than the flags'."""
        self._origins[_key(dotted)] = Origin(at)

    def put_paths(self, dotted: str, name: str) -> None:
        """Set a key to the file that a flag names, or to a list of several."""
        if files := [str(path) for path in paths(self.flags, name, self.must_exist)]:
            self.put(dotted, files if len(files) > 1 else files[0], name)

    def is_fresh(self, key: Key) -> bool:
        """Tell whether a flag of this very call sets `key`."""
        return self.flags.is_fresh(self._sources.get(key))

    def document(self) -> Document:
        """Return the config. A section points at the first flag that is given in it."""
        origins: dict[Key, Origin] = {
            key: RewordedOrigin(given.at if given else self.flags.source, _HELPS)
            for key, given in self._sources.items()
        }
        for key, given in sorted(self._sources.items(), key=lambda item: item[1] is None):
            for depth in range(1, len(key)):
                origins.setdefault(key[:depth], Origin(given.at if given else self.flags.source))
        return Document(self._values, Origins({(): Origin(self.flags.source)} | origins | self._origins))


def _key(dotted: str) -> Key:
    return tuple(int(part) if part.isdecimal() else part for part in dotted.split("."))
