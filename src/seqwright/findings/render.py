"""This module renders a finding as terminal text, and keeps users' text from steering the terminal."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.text import Text

from seqwright.findings.finding import Edit, Finding, Location, dotted

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_EXCERPT_WIDTH = 160
_UNFOLDED_WIDTH = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202d\u202e]")  # the last two turn a line around


def render(finding: Finding) -> Text:
    """Return a finding's headline, place, excerpt and help as styled text."""
    text = Text.assemble((f"{finding.severity}[{finding.code}]", _STYLES[finding.severity]), ": ")
    text.append(printable(finding.message), "bold")
    if isinstance(finding.at, Location):
        text.append(f"\n  --> {printable(str(finding.at))}", "blue")
        text.append(_excerpt(finding.at))
    elif finding.at:
        text.append(f"\n  --> {printable(dotted(finding.at))}", "blue")
    if finding.help:
        text.append("\nhelp", "bold green").append(f": {printable(finding.help)}")
        if isinstance(finding.fix, Edit):
            text.append(" (`seqwright check --fix` does it)")
    return text


def log(findings: Iterable[Finding]) -> None:
    """Tell the user of findings that did not stop the work. Each log record carries its `finding`."""
    for finding in findings:
        level = logging.INFO if finding.severity == "note" else logging.WARNING
        logging.getLogger("seqwright").log(level, "%s", render(finding).plain, extra={"finding": finding})


def _excerpt(at: Location) -> str:
    """Return the user's line, with the span underlined. Compressed and binary files have none to show."""
    if at.line is None or not Path(at.file).is_file():
        return ""
    with Path(at.file).open("rb") as file:
        if b"\0" in file.peek(1024)[:1024]:
            return ""
        line = next(islice(file, at.line - 1, None), b"").decode("utf-8-sig", "replace").rstrip()
    if not line:
        return ""
    shown = printable(line[:_EXCERPT_WIDTH]) + ("…" if len(line) > _EXCERPT_WIDTH else "")
    excerpt = f"\n{at.line} | {shown}"
    if at.span and at.span[0] < at.span[1] <= _EXCERPT_WIDTH:
        start, end = at.span
        indent = re.sub(r"[^\t]", " ", printable(line[:start]).ljust(start))
        excerpt += f"\n{' ' * len(str(at.line))} | {indent}{'^' * (end - start)}"
    return excerpt


def safe_console(*, stderr: bool) -> Console:
    """Return the console for all that people read: it spells out control characters, and reads nothing as markup.

    Off a terminal it folds no line.
    """
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.file.isatty():
        console.width = _UNFOLDED_WIDTH
    console.push_render_hook(_PrintableHook())
    return console


class _PrintableHook(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Printable(renderable) for renderable in renderables]


@dataclass(frozen=True)
class _Printable:
    renderable: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segment in console.render(self.renderable, options):
            text = "\n".join(map(printable, segment.text.split("\n")))
            yield segment if segment.control else segment._replace(text=text)


def printable(text: str) -> str:
    """Spell out control characters, as users' text must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)
