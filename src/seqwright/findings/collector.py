"""This module gathers findings, so that one pass reports every independent fault.

A component that can go on after a fault adds it to `Findings`. One that cannot raises `refusal(...)`, and the nearest
`Findings.scope` takes it in.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from seqwright.findings.codes import OVERRULABLE_ERRORS, Code
from seqwright.findings.finding import Edit, Finding, Key, Location, SetKey, Severity
from seqwright.findings.render import render


class RefusedError(Exception):
    """The user's files or settings have faults, which `findings` lists."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n\n".join(render(finding).plain for finding in self.findings)


def refusal(
    code: Code, message: str, at: Location | Key = (), help: str | None = None, fix: Edit | SetKey | None = None
) -> RefusedError:
    """Return the exception for one error after which a component cannot go on."""
    return RefusedError([Finding("error", code, message, at, help, fix)])


@contextmanager
def under(*prefix: str | int) -> Iterator[None]:
    """Pass a refusal on, with `prefix` before the keys that it points at."""
    try:
        yield
    except RefusedError as refused:
        raise RefusedError(finding.under(prefix) for finding in refused.findings) from None


class Findings:
    """A `Findings` collects them in the order of discovery. Those with a code in `allow` are lowered to notes."""

    def __init__(self, allow: Collection[Code] = ()) -> None:
        self._allow = allow
        self._first: dict[Hashable, Finding] = {}
        self._repeats: Counter[Hashable] = Counter()
        self._prefix: Key = ()

    def add(
        self,
        severity: Severity,
        code: Code,
        message: str,
        at: Location | Key = (),
        help: str | None = None,
        *,
        fix: Edit | SetKey | None = None,
        cause: Hashable = None,
        times: int = 1,
    ) -> None:
        """Report a finding. Those that share a code and a `cause` become the first of them, with a count."""
        finding = Finding(severity, code, message, at, help, fix).under(self._prefix)
        identity = finding if cause is None else (code, cause, self._prefix)
        self._first.setdefault(identity, finding)
        self._repeats[identity] += 0 if cause is None else times

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            placed = finding.under(self._prefix)
            self._first.setdefault(placed, placed)

    @contextmanager
    def scope(self, *prefix: str | int) -> Iterator[None]:
        """Run the component whose settings lie at `prefix`, and go on even if it refuses."""
        outer = self._prefix
        self._prefix += prefix
        try:
            yield
        except RefusedError as refused:
            self.extend(refused.findings)
        finally:
            self._prefix = outer

    def __iter__(self) -> Iterator[Finding]:
        # Two fields that read one column meet the same fault; the user hears of it once.
        return iter(dict.fromkeys(overruled(self._counted(identity), self._allow) for identity in self._first))

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self)

    def raise_errors(self) -> None:
        """Stop if there is any error."""
        if not self.ok:
            raise RefusedError(self)

    def forget_errors(self) -> None:
        """Drop the errors, once they have been reported in another way."""
        for identity, finding in list(self._first.items()):
            if overruled(finding, self._allow).severity == "error":
                del self._first[identity], self._repeats[identity]

    def raise_fatal(self) -> None:
        """Stop only at errors that no `allow` could overrule."""
        if any(finding.severity == "error" and finding.code not in OVERRULABLE_ERRORS for finding in self):
            raise RefusedError(self)

    def _counted(self, identity: Hashable) -> Finding:
        finding, more = self._first[identity], self._repeats[identity] - 1
        return replace(finding, message=f"{finding.message} (and {more:,} more like it)") if more > 0 else finding


def overruled(finding: Finding, allow: Collection[Code]) -> Finding:
    """Return a finding lowered to a note, if its code is allowed and it can be."""
    if finding.code not in allow or (finding.severity == "error" and finding.code not in OVERRULABLE_ERRORS):
        return finding
    return replace(finding, severity="note", fix=None)  # the user wants it as it is
