"""These functions check the arguments of a Python call. Such faults lie in no file, so they raise Python's errors."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

from seqwright.findings.codes import Code
from seqwright.findings.wording import nearest, quoted

Item = TypeVar("Item")


def as_list(items: Iterable[Item], wanted: str) -> list[Item]:
    """Return `items` as a list, and refuse a single item, which would iterate by its characters, keys or columns."""
    if isinstance(items, str | os.PathLike | Mapping) or hasattr(items, "columns"):
        raise TypeError(f"{wanted}: put a single one in brackets")
    return list(items)


def codes_named(names: Iterable[str]) -> list[Code]:
    """Return the codes for the names that a caller passes as `allow`."""
    names, known = as_list(names, "`allow` takes a list of codes"), [code.value for code in Code]
    for name in names:
        if name not in known:
            help = f"did you mean `{near}`?" if (near := nearest(name, known)) else "`seqwright explain` lists them"
            raise ValueError(f"no finding has the code {quoted(name)}; {help}")
    return [Code(name) for name in names]
