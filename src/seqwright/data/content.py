"""This module gives a data file's bytes, and its text in blocks of lines, as often as they are asked for."""

import io
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from seqwright.data.audio import has_audio_suffix
from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.files import decode, line_blocks, reading, writing
from seqwright.findings import Location, RefusedError, natural_order

STANDARD_INPUT = Path(os.path.abspath("/dev/stdin"))  # noqa: PTH100 (its name on every system, never opened)
BLOCK_BYTES = 2**22
_FIRST_BYTES = 2**18  # enough to tell the format
_SAMPLED_CHARACTERS, _FEWEST_SAMPLED = 2**15, 8  # the latter are lines


@dataclass(frozen=True)
class TextBlock:
    """A `TextBlock` is a run of whole lines, each of which knows its file and its number."""

    text: str  # every line ends in "\n"
    places: Places  # of the lines
    faults: Mapping[int, Fault] = field(default_factory=dict)  # by the line's index in this block

    def __len__(self) -> int:
        return len(self.places.lines)

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def split(self, position: int) -> tuple[Self, Self]:
        """Cut the block in two at a `position` in its text, where a line starts."""
        count = self.text.count("\n", 0, position)
        earlier = {index: fault for index, fault in self.faults.items() if index < count}
        later = {index - count: fault for index, fault in self.faults.items() if index >= count}
        return (
            type(self)(self.text[:position], self.places.take(slice(count)), earlier),
            type(self)(self.text[position:], self.places.take(slice(count, None)), later),
        )

    def __add__(self, other: Self) -> Self:
        later = {index + len(self): fault for index, fault in other.faults.items()}
        places = Places.concatenated([self.places, other.places])
        return type(self)(self.text + other.text, places, {**self.faults, **later})


class Tree(NamedTuple):
    """A `Tree` lists all that lies in a folder, at any depth and in natural order, but for what is hidden."""

    folders: list[Path]
    recordings: list[Path]  # the files that are named as such
    others: list[Path]

    @classmethod
    def of(cls, root: Path) -> Self:
        tree, seen = cls([], [], []), set()
        for folder, folders, files in os.walk(root, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:  # a link has led back
                folders.clear()
                continue
            seen.add(real)
            tree.folders.append(Path(folder))
            folders[:] = sorted(filter(is_visible, folders), key=natural_order)
            for name in sorted(filter(is_visible, files), key=natural_order):
                (tree.recordings if has_audio_suffix(name) else tree.others).append(tree.folders[-1] / name)
        return tree


def is_visible(name: str) -> bool:
    """Tell a user's own file from what systems and office programs leave beside it."""
    return not name.startswith((".", "~$", "__MACOSX"))


class Content:
    """`Content` opens a file, which may be gzipped or a pipe; or it lists a folder.

    A line that is no UTF-8 refuses the file. With `keep_going`, it stays in its block with a fault instead.
    """

    def __init__(self, path: Path, keep_going: bool = False) -> None:
        self.path, self.location = path, Location.of(path)
        self._keep_going = keep_going

    def open(self) -> AbstractContextManager[io.BufferedIOBase]:
        return reading(self.regular_file)

    @property
    def is_missing(self) -> bool:
        return self.path != STANDARD_INPUT and not os.path.lexists(self.path)

    @property
    def suffixes(self) -> list[str]:
        """Return those of the name in lower case, as Windows may write them in any."""
        return [suffix.lower() for suffix in self.path.suffixes]

    @property
    def is_pipe(self) -> bool:
        if self.path == STANDARD_INPUT:
            return True
        return os.path.exists(self.path) and not (self.path.is_file() or self.path.is_dir())  # noqa: PTH110 (never raises)

    @property
    def regular_file(self) -> Path:
        """Return a path at which the content can be read again and again."""
        return self._copy if self.is_pipe else self.path

    @property
    def folder(self) -> Path:
        """Return where the relative paths in this file start."""
        return Path.cwd() if self.path == STANDARD_INPUT else self.path.parent

    @cached_property
    def tree(self) -> Tree:
        """Return what lies in this folder; nothing if it is a file."""
        return Tree.of(self.path)

    @cached_property
    def zipped_names(self) -> list[str]:
        """Return the names in this zip archive, as workbooks are; none if it is no such archive."""
        if self.head.startswith(b"PK\3\4"):
            with (
                suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError),
                zipfile.ZipFile(self.regular_file) as archive,
            ):
                return archive.namelist()
        return []

    @cached_property
    def head(self) -> bytes:
        """Return the first bytes, which tell binary formats apart."""
        with self.open() as file:
            return file.read(1024)

    @cached_property
    def first_text(self) -> str:
        """Return the first lines that are not all blank. They tell the format, even if some cannot be decoded."""
        with closing(self._blocks(_FIRST_BYTES, keep_going=True)) as blocks:
            return next((block.text for block in blocks if block.text.strip()), "")

    def first_lines(self, most: int) -> list[str]:
        """Return a sample of the `first_text`, with fewer lines if they are long."""
        end = self.first_text.find("\n", _SAMPLED_CHARACTERS)
        lines = self.first_text[: end if end > 0 else None].split("\n", most)[:most]
        return (
            lines if len(lines) >= _FEWEST_SAMPLED else self.first_text.split("\n", _FEWEST_SAMPLED)[:_FEWEST_SAMPLED]
        )

    def text_blocks(self) -> Iterator[TextBlock]:
        return self._blocks(BLOCK_BYTES, self._keep_going)

    def lines(self, is_comment: Callable[[str], bool] | None = None) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, but for comments. Any other that is no UTF-8 refuses the file."""
        for block in self._blocks(BLOCK_BYTES, keep_going=True):
            for index, (number, line) in enumerate(zip(block.places.lines.tolist(), block.lines, strict=True)):
                if is_comment is None or not is_comment(line):
                    if index in block.faults:
                        raise RefusedError([block.faults[index].at(block.places[index])])
                    yield number, line

    def _blocks(self, size: int, keep_going: bool) -> Generator[TextBlock, None, None]:
        before = 0  # lines
        with self.open() as file:
            for content in line_blocks(file, self.path, size):
                try:
                    text, faults = decode(content, self.path, before), {}
                except RefusedError:
                    lines = content.split(b"\n" if before or b"\n" in content else b"\r")
                    is_no_text = not before and 2 * sum(b"\0" in line for line in lines) > len(lines)
                    if is_no_text or not keep_going:
                        raise
                    faults = dict(_undecodable(lines, self.path))
                    text = decode(content.decode(errors="replace").replace("\0", "\ufffd").encode(), self.path, before)
                if text:
                    text = text if text.endswith("\n") else text + "\n"
                    count = text.count("\n")
                    yield TextBlock(text, Places.within(self.path, np.arange(before, before + count) + 1), faults)
                    before += count

    @cached_property
    def _copy(self) -> Path:
        """Copy a pipe to a temporary file, as it can be read only once."""
        source = nullcontext(sys.stdin.buffer) if self.path == STANDARD_INPUT else reading(self.path)
        with source as pipe, writing(Path(tempfile.gettempdir())):
            descriptor, name = tempfile.mkstemp(prefix="seqwright-")
            weakref.finalize(self, os.unlink, name)
            with os.fdopen(descriptor, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        return Path(name)


def _undecodable(lines: list[bytes], path: Path) -> Iterator[tuple[int, Fault]]:
    for index, line in enumerate(lines):
        try:
            decode(b"\n" + line, path)
        except RefusedError as refused:
            finding = refused.findings[0]
            yield index, Fault(finding.code, finding.message, finding.help)
