"""Writing a model as an ARPA file."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.decoding.kernels.layout import Ngrams
from seqwright.decoding.prefix_tree import levels
from seqwright.files import write_atomically
from seqwright.findings import Code, Location, refusal

_FIELD = re.compile(r"\S+", re.ASCII)


def write_arpa(words: list[str], counts: list[int], ngrams: Ngrams, path: Path) -> None:
    for word in words:
        if not _FIELD.fullmatch(word):
            message = f"an ARPA file cannot hold the word {word!r}, because white space parts its words"
            raise refusal(Code.INVALID_VALUE, message, Location.of(path), "use a visible token, such as `|`")
    header = "".join(f"ngram {order}={count}\n" for order, count in enumerate(counts, 1))
    sections = _sections(_texts(words), counts, ngrams)
    write_atomically(path, b"".join([f"\\data\\\n{header}".encode(), *sections, b"\n\\end\\\n"]))


def _sections(words: pa.Array, counts: list[int], ngrams: Ngrams) -> Iterator[bytes]:
    phrases, below = words, slice(0, 0)
    for order, level in enumerate(levels(counts), 1):
        if order > 1:
            prefixes = np.repeat(np.arange(len(phrases)), np.diff(ngrams.children[below.start : below.stop + 1]))
            phrases = _joined(" ", phrases.take(prefixes), words.take(ngrams.last_words[level]))
        backoffs = [_texts(ngrams.backoffs[level])] if order < len(counts) else []
        lines = _joined("\t", _texts(ngrams.probabilities[level]), phrases, *backoffs)
        yield "\n".join([f"\n\\{order}-grams:", *lines.to_pylist(), ""]).encode()
        below = level


def _texts(values: object) -> pa.Array:
    """Numbers get the fewest digits that read back exactly."""
    return pa.array(values).cast(pa.large_string())


def _joined(separator: str, *columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
