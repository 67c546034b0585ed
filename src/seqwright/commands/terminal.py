"""The commands write to the user's terminal through this module, which imports nothing heavy."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from rich.console import Console
from rich.text import Text

from seqwright.findings import Code, Finding, codes_named, render


class UsageError(Exception):
    """The call itself is wrong."""


def codes(names: Sequence[str]) -> list[Code]:
    """Return the codes that `--allow` or `explain` names."""
    try:
        return codes_named(names)
    except ValueError as error:
        raise UsageError(str(error)) from None


def on_change(resume: bool, restart: bool) -> Literal["ask", "resume", "restart"]:
    """Return what `--resume` and `--restart` ask to be done with an earlier run."""
    if resume and restart:
        raise UsageError("pass `--resume` or `--restart`, not both")
    return "resume" if resume else "restart" if restart else "ask"


def console(*, stderr: bool) -> Console:
    """Return a console that never reads users' text as markup, and off a terminal folds no line."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(message: str | Text) -> None:
    """Print a message on standard error."""
    console(stderr=True).print(message, soft_wrap=True)


def show_findings(findings: Iterable[Finding]) -> None:
    """Print findings on standard error, and after any error the command that explains it."""
    errors = []
    for finding in findings:
        say(render(finding) + "\n")
        if finding.severity == "error":
            errors.append(finding.code)
    if errors:
        say(
            f"for more on {'this' if len(set(errors)) == 1 else 'the first'} error, run `seqwright explain {errors[0]}`"
        )


def print_lines(lines: Iterable[str]) -> None:
    """Print results on standard output, as they come."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, results are what we read back
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        finding = getattr(record, "finding", None)
        say(render(finding) if finding else record.getMessage())


@contextmanager
def showing_messages() -> Iterator[None]:
    """Show what the library logs."""
    logger, handler = logging.getLogger("seqwright"), _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
