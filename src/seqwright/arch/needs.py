"""What can be said of a file before the number of its features is known."""

from dataclasses import dataclass
from pathlib import Path

from seqwright.arch.faults import STAND_INS, Faults, agreed
from seqwright.arch.reader import Line, Reader, read_rows
from seqwright.findings import Finding, Location


@dataclass(frozen=True)
class Needs:
    features: Location | None  # the first line with `NFEAT`
    labels: Location | None  # the first line with `NLABEL`
    stated_features: int | None  # by the opening `V` of a file without `NFEAT`
    findings: list[Finding]  # within single lines; `compile_arch` finds these too


def needs_of(path: Path) -> Needs:
    rows, passes = read_rows(path), (Faults(), Faults())
    lines, _ = (list(map(Reader(n, n, faults).read, rows)) for n, faults in zip(STAND_INS, passes, strict=True))
    features, labels = (_first_with(name, lines) for name in ("NFEAT", "NLABEL"))
    return Needs(features, labels, None if features else _stated_features(lines), agreed(*passes))


def _first_with(placeholder: str, lines: list[Line]) -> Location | None:
    return next((line.at() for line in lines if line.row.mentions(placeholder)), None)


def _stated_features(lines: list[Line]) -> int | None:
    first = next((line for line in lines if line.token != "SAUG"), lines[0])
    if first.token == "V" and first.readable and min(first["size1"], first["size2"]) > 0:
        return first["size1"] * first["size2"]
    return None
