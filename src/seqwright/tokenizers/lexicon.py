"""wav2letter's tokens and lexicon files."""

import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, quoted, refusal


@dataclass(frozen=True)
class Entry:
    line: int  # of its first spelling
    spellings: list[list[str]]  # none if the word stands alone on its line


def read_tokens(path: Path) -> list[list[str]]:
    """The names of each class: one line's entries."""
    findings, lines = Findings(), dict[str, int]()
    classes = []
    for line, names in _entries(path, "tokens", "list one token a line"):
        for name in names:
            if name in lines:
                message = f"the token {quoted(name)} already stands on line {lines[name]}"
                help = "list each token once, alone on its line; for a lexicon, use the key `lexicon`"
                findings.add("error", Code.MALFORMED_LINE, message, Location.of(path, line), help, cause=path)
            lines.setdefault(name, line)
        classes.append(names)
    findings.raise_errors()
    return classes


def read_lexicon(path: Path, findings: Findings, tokens: Collection[str] | None = None) -> dict[str, Entry]:
    """By word. Spellings with other pieces than `tokens` are reported, and left out."""
    lexicon: dict[str, Entry] = {}
    for line, (word, *spelling) in _entries(path, "words", "write `word token token ...` on each line"):
        if tokens is not None and (unknown := next((piece for piece in spelling if piece not in tokens), None)):
            message = f"the spelling of {quoted(word)} holds {quoted(unknown)}, which is no token"
            help = "check that the lexicon and the tokens belong together, case included"
            findings.add("error", Code.UNKNOWN_TOKENS, message, Location.of(path, line), help, cause=path)
            continue
        spellings = lexicon.setdefault(word, Entry(line, [])).spellings
        if spelling and spelling not in spellings:
            spellings.append(spelling)
    return lexicon


def _entries(path: Path, content: str, help: str) -> Iterator[tuple[int, list[str]]]:
    text = unicodedata.normalize("NFC", read_text(path))
    if not text.strip():
        raise refusal(Code.NO_EXAMPLES, f"this file lists no {content}", Location.of(path), help)
    return ((number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
