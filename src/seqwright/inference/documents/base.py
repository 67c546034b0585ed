"""A `Document` hands out its texts, and takes their translations back."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from seqwright.data.formats.base import TEXT, Format, Row, blocks_of
from seqwright.data.tables.table import Table
from seqwright.findings import Findings


class Segment(NamedTuple):
    """A `Segment` is a text that is translated as one example."""

    text: str
    line: int


class Document(Format):
    """To the reader, a `Document` is a file with a text for each of its segments."""

    @abstractmethod
    def segments(self, findings: Findings) -> Sequence[Segment]:
        """Return what is to be translated."""

    @abstractmethod
    def translated(self, translations: Sequence[str]) -> bytes:
        """Return the whole file, with one of the `translations` for each segment."""

    def table(self, findings: Findings) -> Table:
        return Table(
            blocks_of((Row({TEXT: text}, self.path, line) for text, line in self.segments(findings)), self.path)
        )

    def texts(self, findings: Findings) -> Table:
        return self.table(findings)

    def lacks_names(self, column: str) -> bool:
        return True
