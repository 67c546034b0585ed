"""The findings of one pass over a file."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from seqwright.findings import Code, Edit, Finding, Location, Severity

# For a placeholder whose number is unknown. A file is read once with each, and what the two passes agree on holds for
# any number. Both have many divisors.
STAND_INS = 5040, 7920


class Faults:
    """Findings that share a code and a `cause` become one, which counts the places and mends them all."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[Location, Finding]] = {}
        self.errors = 0  # so far, repeated ones included

    def add(
        self,
        severity: Severity,
        code: Code,
        message: str,
        at: Location,
        help: str | None,
        *,
        fix: Edit | None = None,
        cause: Hashable = None,
    ) -> None:
        # A repeated block passes its lines several times, and each is reported once.
        places = self._groups.setdefault((code, cause or (at, message)), {})
        places.setdefault(at, Finding(severity, code, message, at, help, fix))
        self.errors += severity == "error"

    def __iter__(self) -> Iterator[Finding]:
        merged = (_merged(*places.values()) for places in self._groups.values())
        return iter(sorted(merged, key=lambda finding: finding.line or 0))


def agreed(first: Faults, second: Faults) -> list[Finding]:
    others = set(second)
    return [finding for finding in first if finding in others]


def _merged(first: Finding, *others: Finding) -> Finding:
    if not others:
        return first
    edits = tuple(other.fix for other in others if isinstance(other.fix, Edit))
    fix = replace(first.fix, also=edits) if isinstance(first.fix, Edit) else None
    return replace(first, message=f"{first.message} (and {len(others):,} more like it)", fix=fix)
