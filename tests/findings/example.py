"""An example is a mistake that a user makes, what they are told, and how they mend it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass

from tests.findings.actions import check


@dataclass(frozen=True)
class Example:
    """It is mended by `repair` and `then`; or else by `--fix`, if its findings carry edits; or else by undoing it."""

    set_up: Callable
    fault: Callable
    expected: list[str]  # each finding, as `severity code place`
    call: Callable = check
    _: KW_ONLY
    about: str | None = None  # the code that it is an example of, if that is not the last
    during: Callable = nullcontext  # gives the context of the failing call: what is wrong with the machine
    repair: Callable | None = None  # an edit after the fault
    then: Callable | None = None  # the call after the repair, if it is another
    varying: str | None = None  # a pattern for what differs between machines, which the snapshot masks
    needs: str | None = None  # an optional package

    @property
    def code(self):
        return self.about or self.expected[-1].split()[1]
