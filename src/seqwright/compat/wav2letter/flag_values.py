"""This module holds the flags of one call."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from seqwright.compat.wav2letter.flag_table import FLAGS, SEQ2SEQ, Generation, Support
from seqwright.compat.wav2letter.gflags_parser import FlagValue, format_line
from seqwright.findings import Code, Edit, Findings, Location, Severity, listed

# Upstream writes "no limit" as a huge number, and so do its users.
_NO_LIMIT = 2**31 - 1


class Flags:
    """A `Flags` gives each flag's value, and notes which are read, so that every other one can be reported."""

    def __init__(self, given: Sequence[FlagValue], source: Location, findings: Findings) -> None:
        """Take the later of two settings of a flag. Findings on flags that are not given point at `source`."""
        self.source, self.findings = source, findings
        self.assignments = [each for each in given if each.name == "set"]
        self.given = {each.name: each for each in given if each.name != "set"}
        self._fresh = set(given)
        self._read: set[str] = set()

    def inherit(self, saved: Sequence[FlagValue]) -> None:
        """Put the flags that were saved with a run under these."""
        earlier = Flags(saved, self.source, self.findings)
        self.assignments, self.given = earlier.assignments + self.assignments, earlier.given | self.given

    def __getitem__(self, name: str) -> Any:
        """Return the value of a flag, or else upstream's default. To read a flag is to honour it."""
        self._read.add(name)
        return self.peek(name)

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def peek(self, name: str) -> Any:
        """Return the value of a flag that may yet turn out to have no effect."""
        return self.given[name].value if name in self.given else FLAGS[name].default

    def is_limited(self, name: str) -> bool:
        return bool(self.peek(name) < _NO_LIMIT)

    def is_fresh(self, given: FlagValue | None) -> bool:
        """Tell whether a flag was given in this call, and not saved by an earlier one."""
        return given in self._fresh

    def at(self, *names: str) -> Location:
        """Return the place of the first of `names` that is given."""
        return next((self.given[name].at for name in names if name in self), self.source)

    def edit(self, name: str, text: str) -> Edit | None:
        """Return the edit that sets a flag: in its own line, or else in a new one above the file's last flag."""
        if name in self:
            return self.given[name].written.assigned(text)
        lines = [given.at.line for given in self.given.values() if given.at.file == self.source.file and given.at.line]
        return Edit(Location(self.source.file, max(lines), (0, 0)), f"{format_line(name, text)}\n") if lines else None

    def report(self, severity: Severity, code: Code, message: str, names: Sequence[str], help: str | None) -> None:
        self.findings.add(severity, code, message, self.at(*names), help)

    def require(self, name: str, what: str) -> bool:
        """Tell whether a flag has a value, and report it if not."""
        if not self[name]:
            self.report("error", Code.MISSING_KEY, f"`{name}` is missing", [name], f"add `--{name}=` with {what}")
        return bool(self[name])

    @property
    def generation(self) -> tuple[Generation, str | None]:
        """This is the generation that the flags are written for, and the flag that shows it."""
        signs = {FLAGS[name].only_in: name for name in reversed(self.given)}
        if criterion_of := SEQ2SEQ.get(self.peek("criterion")):
            signs.setdefault(criterion_of, "criterion")
        # A file that moves on to the new generation often keeps flags of the old, which are then skipped in silence.
        generation: Generation = "old" if "old" in signs and "new" not in signs else "new"
        return generation, signs.get(generation)

    def report_unread(self) -> None:
        """Report the flags that change nothing in one note, and each way in which we differ in another."""
        groups: defaultdict[tuple[Support, str], list[str]] = defaultdict(list)
        for name, given in self.given.items():
            flag = FLAGS[name]
            if name not in self._read and self.is_fresh(given):
                is_harmless = flag.support in (Support.HONOURED, Support.IDLE) or given.value == flag.default
                remark = (
                    flag.remark
                    if flag.support in (Support.HONOURED, Support.IDLE) or not is_harmless
                    else "at its default"
                )
                groups[Support.IDLE if is_harmless else flag.support, remark].append(name)

        idle = {remark: names for (support, remark), names in groups.items() if support is Support.IDLE}
        for (support, remark), names in groups.items():
            if support is Support.REFUSED:
                self.report("error", Code.NOT_SUPPORTED, f"{listed(names)} {_be(names)} not supported", names, remark)
            elif support is Support.DROPPED:
                self.report(
                    "note", Code.DIFFERENT_BEHAVIOUR, f"{listed(names)} {_be(names)} ignored: {remark}", names, None
                )
        if idle:
            parts = "; ".join(f"{listed(names, len(names))} ({remark})" for remark, names in idle.items())
            self.report("note", Code.NO_EFFECT, f"no effect here: {parts}", next(iter(idle.values())), None)


def _be(names: Sequence[str]) -> str:
    return "is" if len(names) == 1 else "are"
