"""An embedding can start from word vectors in the text format of word2vec, GloVe and fastText."""

import io
import unicodedata
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from seqwright.files import line_blocks, reading
from seqwright.findings import Code, Findings, Location, SetKey, counted, quoted, refusal, under
from seqwright.settings import FilePath, Role, Settings, ShortForm
from seqwright.tokenizers.base import SPACE_MARK, UNKNOWN, Tokenizer
from seqwright.tokenizers.fixed_vocabulary import SPECIALS

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_BLOCK = 2**20  # bytes
_FEWEST_MATCHED = 0.05  # of the vocabulary
_FORMAT = "write a word and its numbers on each line, parted by spaces; save binary vectors as text first"


@dataclass(frozen=True)
class _Layout:
    width: int
    promised: int | None  # the number of vectors, if there is a header that gives it
    header_lines: int


class Pretrained(Settings):
    """This section names word vectors that were trained elsewhere. They set the embedding's width.

    Findings on its keys are relative to it.
    """

    path: Annotated[FilePath, Role.FILE]
    """A text file as word2vec, GloVe and fastText write it: a word and its numbers on each line."""
    header: Annotated[bool | None, Role.TRAINING] = None
    """Whether the first line is no vector. By default, if it is two whole numbers."""
    any_case: Annotated[bool, Role.TRAINING] = True
    """A token that has no vector as it is written takes that of its lower case."""

    def width(self) -> int:
        return self._layout().width

    def embedding(self, stated: int | None) -> int:
        """Return the width for the field that has these as `pretrained`, and may have `stated` an `embedding`."""
        with under("pretrained"):
            width = self.width()
        if stated not in (None, width):
            message = f"`embedding` is {stated}, but the vectors in `{Location.of(self.path)}` have {width} numbers"
            at = ("embedding",)
            raise refusal(Code.SIZE_MISMATCH, message, at, "remove it: the file sets the width", SetKey(at, width))
        return width

    def vectors(self, vocabulary: Tokenizer, findings: Findings) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the ids that have a vector, and those vectors (ids, width)."""
        names = [self._names(token) for token in vocabulary.tokens]
        layout = self._layout()
        found = self._read({name for each in names for name in each}, layout, findings)
        best = (next(filter(found.__contains__, each), None) for each in names)
        rows = {index: found[name] for index, name in enumerate(best) if name is not None}
        self._report(vocabulary, rows.keys(), findings)
        return np.array(list(rows), np.int64), np.array(list(rows.values()), np.float32).reshape(-1, layout.width)

    def _names(self, token: str) -> list[str]:
        """Return the names that the file may have for a token, the closest first."""
        names = [token, token.removeprefix(SPACE_MARK)]
        return [*names, *map(str.lower, names)] if self.any_case else names

    def _read(self, wanted: set[str], layout: _Layout, findings: Findings) -> dict[str, NDArray[np.float32]]:
        """Read the vectors of the `wanted` words. Only their lines are parsed: a file may have millions."""
        found: dict[str, NDArray[np.float32]] = {}
        count = 0
        for number, line in islice(self._lines(), layout.header_lines, None):
            count += 1
            # word2vec cuts long words off within a character; those match no token.
            word = unicodedata.normalize("NFC", line.split(maxsplit=1)[0].decode(errors="replace"))
            if word not in wanted or word in found:
                continue
            cells = line.split()[1:]
            if len(cells) > layout.width and _numbers(cells[:1]) is None:
                continue  # a phrase that starts with the word, of which GloVe's files have a few
            at = Location.of(self.path, number)
            if len(cells) != layout.width:
                message = f"{quoted(word)} has {counted(len(cells), 'number')}, but the first word has {layout.width}"
                findings.add("error", Code.MALFORMED_LINE, message, at, "correct or remove the line", cause=self.path)
            elif (row := _numbers(cells)) is None:
                message = f"the vector of {quoted(word)} holds something other than finite numbers"
                findings.add("error", Code.NOT_A_NUMBER, message, at, "correct or remove the line", cause=self.path)
            else:
                found[word] = row
        if layout.promised and count < layout.promised:
            message = f"the header promises {counted(layout.promised, 'vector')}, but the file has {count:,}"
            help = "unless it was shortened on purpose, copy it again"
            findings.add("note", Code.UNEQUAL_COUNTS, message, Location.of(self.path, 1), help)
        return found

    def _report(self, vocabulary: Tokenizer, ids: Collection[int], findings: Findings) -> None:
        # Files of any language have a vector for `</s>`.
        words = [index for index, token in enumerate(vocabulary.tokens) if token not in (*SPECIALS, UNKNOWN)]
        matched, total = sum(index in ids for index in words), max(len(words), 1)
        message = f"{matched:,} of {counted(total, 'token')} ({matched / total:.0%}) start from a pretrained vector"
        if matched < _FEWEST_MATCHED * total:
            help = "check that the vectors are of this language, and of text that was split and cased in the same way"
            findings.add("warning", Code.UNKNOWN_WORDS, f"only {message}", ("path",), help)
        else:
            findings.add("note", Code.UNKNOWN_WORDS, message, ("path",))

    def _layout(self) -> _Layout:
        with closing(self._lines()) as lines:
            head = [(number, line.split()) for number, line in islice(lines, 2)]
        first = head[0][1] if head else []
        sizes = list(map(int, first)) if len(first) == 2 and all(map(bytes.isdigit, first)) else None
        header = bool(sizes) if self.header is None else self.header
        if len(head) <= header:
            raise refusal(Code.NO_EXAMPLES, "this file holds no vectors", Location.of(self.path), _FORMAT)
        number, (_, *cells) = head[header]
        at = Location.of(self.path, number)
        if not cells or _numbers(cells) is None:
            raise refusal(Code.MALFORMED_LINE, "this line is not a word and its vector", at, _FORMAT)
        if sizes and not header and len(head[-1][1]) != 2:
            message, fix = f"`{at}` is a header, but `header` says that there is none", SetKey(("header",), True)
            raise refusal(Code.INVALID_VALUE, message, ("header",), "set it to `true`", fix)
        if sizes and header and sizes[1] != len(cells):
            message = f"this vector has {counted(len(cells), 'number')}, but the header says {sizes[1]:,}"
            raise refusal(Code.MALFORMED_LINE, message, at, _FORMAT)
        # A first line that is plainly a vector is kept, even if the settings expect a header.
        is_vector = not sizes and len(first) == 1 + len(cells) and _numbers(first[1:]) is not None
        return _Layout(len(cells), sizes[0] if sizes and header else None, int(header and not is_vector))

    def _lines(self) -> Generator[tuple[int, bytes], None, None]:
        """Yield the lines that are not blank, with their numbers."""
        with reading(self.path) as file:
            lines = (line for block in line_blocks(file, self.path, _BLOCK) for line in io.BytesIO(block))
            for number, line in enumerate(lines, 1):
                content = line.removeprefix(_BYTE_ORDER_MARK) if number == 1 else line
                if content and not content.isspace():
                    yield number, content


def _numbers(cells: list[bytes]) -> NDArray[np.float32] | None:
    try:
        numbers = np.array(list(map(float, cells)))
    except ValueError:
        return None
    return numbers.astype(np.float32) if (np.abs(numbers) <= np.finfo(np.float32).max).all() else None


def _path_alone(given: Any) -> Any:
    return {"path": given} if isinstance(given, str) else given


AnyPretrained = Annotated[Pretrained, ShortForm(str, _path_alone)]
