"""Findings on data that is given to a trained model. There is no config to point at, and the model is what it is."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from seqwright.findings import Code, Finding, Findings, Location, RefusedError, log


@contextmanager
def reporting(data: Location, allow: Collection[Code] = ()) -> Iterator[Findings]:
    """Raise errors and log the rest."""
    findings = Findings(allow)
    with findings.scope():
        yield findings
    raise_or_log(on_data(findings, data))


def on_data(findings: Iterable[Finding], data: Location) -> list[Finding]:
    """Those on settings point at `data`."""
    located = []
    for finding in findings:
        # Text that the model hardly knows gives a poor result, but it is the user's to ask for.
        is_poor = finding.code == Code.UNKNOWN_TOKENS and finding.severity == "error"
        located.append(
            replace(
                finding, severity="warning" if is_poor else finding.severity, at=finding.at if finding.file else data
            )
        )
    return list(dict.fromkeys(located))


def raise_or_log(findings: Collection[Finding]) -> None:
    if any(finding.severity == "error" for finding in findings):
        raise RefusedError(findings)
    log(findings)
