"""This module opens the zip archives that workbooks and `.npz` files are, within limits."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from seqwright.data.content import Content
from seqwright.findings import Code, refusal

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError, UnicodeError)


@contextmanager
def unzipping(content: Content, most: int) -> Iterator[zipfile.ZipFile]:
    """Open an archive, unless it unpacks to over `most` bytes. No member gives more than the size that it states."""
    try:
        with zipfile.ZipFile(content.regular_file) as archive:
            members = archive.infolist()
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
                raise NotImplementedError("it is packed in an unusual way")
            if sum(each.file_size for each in members) > most:
                message = f"this file unpacks to over {most // 2**20:,} MiB, which is the most for one of its kind"
                raise refusal(Code.NOT_SUPPORTED, message, content.location, "save the data as CSV or Parquet")
            yield archive
    except _DAMAGE as error:
        message, help = f"this file cannot be unpacked: {str(error)[:200]}", "if it is cut off, copy or save it again"
        raise refusal(Code.UNREADABLE_FILE, message, content.location, help) from None
