"""The lines of a language model's file, a block at a time, so that neither the text nor a loop over lines is needed."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.decoding.kernels.layout import Array
from seqwright.files import decode, line_blocks, reading
from seqwright.findings import Code, Location, RefusedError, refusal

BLOCK_BYTES = 1 << 24

_KENLM_MAGIC = b"mmap lm "
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_OTHER_COMPRESSIONS = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class Lines:
    """Lines that are not blank: in NFC, and without white space at their ends."""

    texts: pa.Array
    numbers: Array  # from 1

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, texts=self.texts[part], numbers=self.numbers[part])


def read_lines(path: Path) -> Iterator[Lines]:
    before = 0
    for block in _blocks(path):
        if not before:
            _refuse_binary(block, path)
        text = unicodedata.normalize("NFC", _decoded(block, path, before)).removesuffix("\n")
        texts = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
        filled = pc.binary_length(texts).to_numpy() > 0
        yield Lines(texts if filled.all() else texts.filter(filled), before + 1 + np.flatnonzero(filled))
        before += len(texts)


def _blocks(path: Path) -> Iterator[bytes]:
    """The content, decompressed if it is gzip, in blocks of whole lines."""
    with reading(path) as file:
        yield from line_blocks(file, path, BLOCK_BYTES)


def _decoded(block: bytes, path: Path, lines_before: int) -> str:
    try:
        return decode(block, path)
    except RefusedError as refused:
        [finding] = refused.findings
        raise RefusedError([replace(finding, at=Location.of(path, lines_before + (finding.line or 1)))]) from None


def _refuse_binary(start: bytes, path: Path) -> None:
    compression = next((name for magic, name in _OTHER_COMPRESSIONS.items() if start.startswith(magic)), None)
    if start.startswith(_KENLM_MAGIC):
        message, help = "KenLM's binary format is not supported yet", "give the ARPA file that it was built from"
    elif compression:
        message, help = f"{compression} compression is not supported", "unpack the file; it may be plain or gzipped"
    elif b"\0" in start[:1024] and not start.startswith(_UTF16_MARKS) and b"\\data\\" not in start:
        message = "this file is binary, and binary language models, such as ConvLM, are not supported yet"
        help = "give an n-gram model as an ARPA file, plain or gzipped"
    else:
        return
    raise refusal(Code.NOT_SUPPORTED, message, Location.of(path), help)
