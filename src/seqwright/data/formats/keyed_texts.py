"""This module reads a folder of recordings with a list of their texts, each line of which starts with a name."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from seqwright.data.audio import AUDIO_SUFFIX
from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import Corpus, Utterance
from seqwright.findings import Code, Findings, Location, listed, quoted

# LJSpeech has a text and then the same with its numbers in words, which is what is said.
_LINE = re.compile(r"(?P<name>[^|\t]+?)(?: *\|(?:[^|]*\|)?|:\s|\t| (?![^|\t]*[|\t]))(?P<text>[^|\t]*)")
_NAMED_FOR_TEXTS = re.compile("trans|text|prompt|sentence|metadata", re.IGNORECASE)
_SUFFIXES = ("", ".txt", ".csv", ".tsv", ".gz")
_MOST_LISTS, _SAMPLED_LINES = 200, 50


def _cells(line: str) -> tuple[str, str] | None:
    found = _LINE.fullmatch(line.replace("\xa0", " ").strip(" "))
    return (re.sub(f"{AUDIO_SUFFIX}$", "", found["name"]), found["text"]) if found else None


def _is_entry(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(("#", ";"))


class RecordingNames:
    """`RecordingNames` find a folder's recordings by their paths or the ends of those, without the suffix."""

    def __init__(self, folder: Content) -> None:
        self._folder = folder

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._folder.tree.recordings:
            found.setdefault(path.stem, []).append(path)
        return found

    def find(self, name: str, file: Path) -> list[Path]:
        """Return those that the list `file` may mean. A path from its own folder goes before any other."""
        name = name.replace("\\", "/").removeprefix("./")
        alike = self._by_stem.get(name.rpartition("/")[2], [])
        beside = [path for path in alike if path.with_suffix("") == file.parent / name]
        return beside or [path for path in alike if f"/{path.with_suffix('').as_posix()}".endswith(f"/{name}")]

    def start_lines_of(self, file: Path) -> bool:
        """Tell whether most lines of a file are such a name and a text, and not a speaker, a path or a number."""
        if not self._folder.tree.recordings or b"\0" in (content := Content(file, keep_going=True)).head:
            return False
        lines = list(filter(_is_entry, content.first_lines(_SAMPLED_LINES)))
        texts = [cells[1] for cells in map(_cells, lines) if cells and self.find(cells[0], file)]
        texts = [text for text in texts if not re.search(rf"{AUDIO_SUFFIX}\b", text)]  # as in a list of paths
        fewest_words = 1 if _NAMED_FOR_TEXTS.search(file.name) else 2
        worded = sum(len(re.findall(r"(?<!\S)\W*[^\W\d_]", text)) >= fewest_words for text in texts)
        return 2 * len(texts) > len(lines) and 4 * worded > len(texts)


def _lists(content: Content, names: RecordingNames) -> list[Path]:
    files = [path for path in content.tree.others if path.suffix.lower() in _SUFFIXES and path.is_file()]
    return list(filter(names.start_lines_of, files)) if len(files) <= _MOST_LISTS else []


class KeyedTexts(Corpus):
    """A space, a tab, a bar or a colon follows the name. A line that starts with `#` or `;` is a comment."""

    name = "keyed texts"
    description = "recordings with a list of their texts"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.wants_corpus and bool(_lists(content, RecordingNames(content)))

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        names, absent, known = RecordingNames(self.content), [], dict[Path, Utterance]()
        for file in _lists(self.content, names):
            for number, line in Content(file).lines():
                if not _is_entry(line):
                    continue
                if not (cells := _cells(line)):
                    help = "write the name of a recording, and then its text"
                    fault = Fault(Code.MALFORMED_LINE, "this line is not a name and a text", help)
                    yield Utterance(file, number, line.split()[0], fault=fault)
                elif not (found := names.find(cells[0], file)):
                    absent.append(cells[0])
                elif len(found) > 1:
                    message = f"{quoted(cells[0])} may be any of {listed(map(Location.of, found), 3)}"
                    help = "if they are copies, name only the folder of one kind; else list each by its path"
                    yield Utterance(file, number, cells[0], fault=Fault(Code.MISMATCHED_IDS, message, help))
                elif not (first := known.get(found[0])):
                    known[found[0]] = Utterance(file, number, cells[0], found[0], cells[1])
                    yield known[found[0]]
                elif first.text.split() != cells[1].split():  # a corpus may have a list for each speaker and one of all
                    message = f"{quoted(cells[0])} has another text at {Location.of(first.file, first.line)}"
                    fault = Fault(Code.MISMATCHED_IDS, message, "keep only the right one")
                    yield Utterance(file, number, cells[0], fault=fault)
        unlisted = [path.name for path in self.content.tree.recordings if path not in known]
        self.note_left_out(unlisted, "recording", "without a text", findings)
        self.note_left_out(absent, "text", "without a recording", findings)
