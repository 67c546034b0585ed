"""The commands write to the user's terminal through this module, which imports nothing heavy."""

import errno
import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Literal, TextIO, cast

from rich.console import RenderableType
from rich.text import Text

from seqwright.findings import Code, Finding, Location, codes_named, printable, refusal, render, safe_console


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


def say(*paragraphs: RenderableType) -> None:
    """Print a message on standard error."""
    _print(paragraphs, stderr=True)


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


def show(*paragraphs: RenderableType) -> None:
    """Print a result that is meant for people, such as a table, on standard output."""
    _print(paragraphs, stderr=False)


def _print(paragraphs: Iterable[RenderableType], stderr: bool) -> None:
    console = safe_console(stderr=stderr)
    for paragraph in paragraphs:
        console.print(paragraph, soft_wrap=isinstance(paragraph, str | Text))


def print_lines(lines: Iterable[str]) -> None:
    """Print results that a program may read, as they come. A file or a pipe gets them unchanged."""
    is_terminal = sys.stdout.isatty()
    for line in lines:
        sys.stdout.write("\n".join(map(printable, line.split("\n"))) + "\n" if is_terminal else f"{line}\n")
    sys.stdout.flush()


class _GuardedStream:
    """A `_GuardedStream` stands in for a standard stream that may be closed, full or in an encoding of few letters."""

    def __init__(self, stream: TextIO | None, is_for_results: bool) -> None:
        self._stream, self._is_for_results = stream, is_for_results
        if isinstance(stream, io.TextIOWrapper):
            # Whatever the locale, a file of results is what we read back. A terminal shows the letters that it has.
            is_file = is_for_results and not stream.isatty()
            stream.reconfigure(encoding="utf-8" if is_file else stream.encoding, errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, text: str) -> int:
        try:
            if self._stream is None:
                raise OSError(errno.EBADF, "it is closed")
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            if self._stream is not None:
                self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        """Refuse to lose results. Messages are dropped instead, as no run should end for want of a place for them."""
        if self._stream is not None:  # Python would try the rest of its buffer again as it exits
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        if not self._is_for_results:
            return
        if isinstance(error, BrokenPipeError):
            raise error
        message, help = f"cannot write here: {error.strerror or error}", "send it elsewhere, or free some disk space"
        raise refusal(Code.UNWRITABLE_PATH, message, Location("standard output"), help) from None


@contextmanager
def guarding_streams() -> Iterator[None]:
    """Turn a failure to write results into a finding, and never fail on a letter that the encoding lacks."""
    results, messages = _GuardedStream(sys.stdout, True), _GuardedStream(sys.stderr, False)
    with redirect_stdout(cast(TextIO, results)), redirect_stderr(cast(TextIO, messages)):
        yield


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
