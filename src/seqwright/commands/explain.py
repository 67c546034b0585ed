"""`explain` prints the catalog of findings."""

import posixpath
import re
import shutil
import textwrap
from collections.abc import Iterator

from seqwright.findings import Code, catalog

_WIDEST = 100  # columns; longer lines are hard to read
_LINK = re.compile(r"\[([^]]+)\]\(([\w./-]+\.md)[^)]*\)")


def overview() -> Iterator[str]:
    """Yield a line for each code, by section."""
    column = max(map(len, Code)) + 2
    for title, entries in catalog.sections().items():
        yield title
        for entry in entries:
            yield _folded(f"  {entry.code:<{column}}{entry.meaning}", indent=2 + column)
        yield ""
    yield "For more on one of them, run `seqwright explain CODE`."


def explanation(code: Code) -> Iterator[str]:
    """Yield the lines of one code's entry."""
    entry = catalog.entry(code)
    yield f"{code} ({', '.join(entry.severities)})"
    for paragraph in (f"{entry.meaning}.", *entry.paragraphs):
        yield ""
        if paragraph.startswith("```"):
            yield from (f"    {line}" for line in paragraph.splitlines()[1:-1])
        else:
            yield _folded(_LINK.sub(_page_in_brackets, paragraph))


def _page_in_brackets(link: re.Match[str]) -> str:
    """Spell a link out for a terminal. The catalog's links start from the folder of its own page."""
    return f"{link[1]} ({posixpath.normpath(f'docs/reference/{link[2]}')})"


def _folded(text: str, indent: int = 0) -> str:
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 2 * indent)
    return textwrap.fill(text, width, subsequent_indent=" " * indent, break_on_hyphens=False, break_long_words=False)
