"""Two versions of a config are compared key by key, and each change is told with its role."""

from collections.abc import Collection, Iterator
from typing import Any

from seqwright.findings import Key
from seqwright.settings.base import Choice, Settings
from seqwright.settings.roles import Role


def changed_keys(old: Any, new: Any, settings: Settings, written: Collection[Key] = ()) -> dict[Key, Role]:
    """Return the role of each key at which the dumps `old` and `new` differ. `new` was dumped from `settings`.

    A key that `old` lacks, as an earlier release wrote it, is no change while it has its default. A default of `None`
    may have been filled in since, so such a key counts only if it is among the keys that the user has `written`.
    """

    def compare(old: Any, new: Any, value: Any, key: Key, role: Role) -> Iterator[tuple[Key, Role]]:
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from compare(*pair, value[index] if isinstance(value, list) else None, (*key, index), role)
        elif isinstance(old, dict) and isinstance(new, dict):
            is_wrapped = isinstance(value, Choice) and list(new) == [value.kind]  # as a layer's keys, under its name
            for name in dict.fromkeys([*new, *old]):
                inner, inner_role = value.get(name) if isinstance(value, dict) else None, role
                if is_wrapped:
                    inner = value
                elif isinstance(value, Settings) and name in type(value).model_fields:
                    if name not in old and _has_default(value, name, (*key, name) in written):
                        continue
                    inner, inner_role = getattr(value, name), value.role_of(name)
                yield from compare(old.get(name), new.get(name), inner, (*key, name), inner_role)
        elif old != new:
            yield key, role

    return dict(compare(old, new, settings, (), Role.NETWORK))


def _has_default(settings: Settings, name: str, is_written: bool) -> bool:
    default = type(settings).model_fields[name].get_default(call_default_factory=True)
    return not is_written if default is None else bool(getattr(settings, name) == default)
