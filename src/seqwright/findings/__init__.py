"""A finding tells a user of a fault in their files. This package holds its record, its rendering and its fixes."""

from seqwright.findings.api_argument_checks import as_list, codes_named
from seqwright.findings.codes import Code
from seqwright.findings.collector import Findings, RefusedError, overruled, refusal, under
from seqwright.findings.extras import broken_install, require_extra
from seqwright.findings.finding import Edit, Finding, Key, Location, SetKey, Severity, dotted
from seqwright.findings.render import log, printable, render, safe_console
from seqwright.findings.wording import (
    certain_match,
    counted,
    duration,
    in_bytes,
    listed,
    natural_order,
    nearest,
    number,
    quoted,
    suggestion,
)

__all__ = [
    "Code",
    "Edit",
    "Finding",
    "Findings",
    "Key",
    "Location",
    "RefusedError",
    "SetKey",
    "Severity",
    "as_list",
    "broken_install",
    "certain_match",
    "codes_named",
    "counted",
    "dotted",
    "duration",
    "in_bytes",
    "listed",
    "log",
    "natural_order",
    "nearest",
    "number",
    "overruled",
    "printable",
    "quoted",
    "refusal",
    "render",
    "require_extra",
    "safe_console",
    "suggestion",
    "under",
]
