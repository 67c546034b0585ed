"""The bytes and the text of a data file, as often as they are asked for, even if it is a pipe."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from seqwright.data.formats.tfrecord import starts_with_record
from seqwright.data.lines import text_blocks
from seqwright.data.mending import Block, mended_blocks
from seqwright.files import reading, writing
from seqwright.findings import Code, Location, RefusedError, refusal


class Content:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def head(self) -> bytes:
        with self._opened() as file:
            return file.read(1024)

    @cached_property
    def whole(self) -> bytes:
        with self._opened() as file:
            return file.read()

    @cached_property
    def first_text(self) -> str:
        """The first lines that are not all blank. They tell the format, even if some cannot be decoded."""
        return next((block.text for block in self.mended_blocks() if block.text.strip()), "")

    @cached_property
    def text(self) -> str:
        return "".join(self.blocks())

    def blocks(self) -> Iterator[str]:
        """Refuses the first line that cannot be decoded."""
        try:
            with self._opened() as file:
                yield from text_blocks(file, self.path)
        except RefusedError:
            self._refuse_other_format()
            raise

    def mended_blocks(self) -> Iterator[Block]:
        try:
            with self._opened() as file:
                for block in mended_blocks(file, self.path):
                    if block.faults and block.first == 1:
                        self._refuse_other_format()
                    yield block
        except RefusedError:
            self._refuse_other_format()
            raise

    def _opened(self) -> AbstractContextManager[io.BufferedIOBase]:
        return reading(self.path if os.path.isfile(self.path) else self._copy)  # noqa: PTH113 (never raises)

    @cached_property
    def _copy(self) -> Path:
        """A pipe can be read only once."""
        with reading(self.path) as pipe, writing(Path(tempfile.gettempdir())):
            descriptor, name = tempfile.mkstemp(prefix="seqwright-")
            weakref.finalize(self, os.unlink, name)
            with os.fdopen(descriptor, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        return Path(name)

    def _refuse_other_format(self) -> None:
        at = Location.of(self.path)
        if self.head.startswith(b"PAR1"):
            message = "this Parquet file is cut off, or is being read as lines of text"
            raise refusal(
                Code.UNREADABLE_FILE, message, at, "copy it again; for texts or labels, name their `column`"
            ) from None
        if self.head.startswith(b"PK\3\4"):
            message = "spreadsheet and zip files are not supported yet"
            raise refusal(Code.NOT_SUPPORTED, message, at, "save the data as CSV") from None
        if starts_with_record(self.head):
            message = "TFRecords cannot be read from a pipe"
            raise refusal(Code.NOT_SUPPORTED, message, at, "name the file itself") from None
