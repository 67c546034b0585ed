"""This module names the kinds of file that we do not read, so that none is taken for a faulty table or recording."""

import re
from typing import NoReturn

from seqwright.data.content import Content
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.findings import Code, Findings, refusal

_UNPACK = "unpack it, and name the folder or the file inside"
_EXPORT = "export the data as CSV or Parquet"
_TEXT = "save its text as UTF-8, with one example on each line"
_OTHER = "name a file of texts, of numbers or of sound"
# The first bytes of each kind, what it is, and what to do. The first that matches counts.
_KINDS = (
    (rb"PK\x03\x04.*(word/|opendocument\.text)", "a word processor's document", _TEXT),
    (rb"PK\x03\x04.*(ppt/|opendocument\.presentation)", "a presentation", _TEXT),
    (rb"PK\x03\x04.*xl/workbook\.bin", "a binary Excel workbook", "save it as `.xlsx` or CSV"),
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch file", "save its arrays with `numpy.savez`"),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb".{257}ustar(\0|  \0)", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7-Zip or RAR archive", _UNPACK),
    (
        rb"BZh[1-9]1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
        "packed with bzip2, xz or zstd",
        "unpack it; only gzip is read as it is",
    ),
    (rb"\xd0\xcf\x11\xe0", "an Office file of the old kind, or one with a password", "save it as `.xlsx` or CSV"),
    (rb"%PDF-\d\.\d ?[\r\n]", "a PDF document", _TEXT),
    (rb"\{\\rtf1", "an RTF document", _TEXT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"\x89HDF|CDF[\1\2\5]", "an HDF5 or netCDF file", _EXPORT),
    (rb"ARROW1\0|\xff\xff\xff\xff..\0\0\x10\0\0\0", "an Arrow or Feather file", _EXPORT),
    (rb"\x80[\2-\5][\x95c}\]]", "a Python pickle, which is never opened, as it can run code", _EXPORT),
    (rb"RD[AX][23]\n|X\n\0\0\0[\2\3]", "an R data file", _EXPORT),
    (rb"<stata_dta>|\$FL[23]@|\0{12}\xc2\xea\x81\x60", "a Stata, SPSS or SAS file", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|....ftyp(heic|heix|mif1|avif)", "a picture", _OTHER),
    (rb"MThd\0", "a MIDI file", "list its notes in a table, or render it as a recording"),
    (rb"\S+ \0B[CFD]M", "a Kaldi archive of features", "name the data folder, with its `wav.scp`"),
    (
        rb"(\xef\xbb\xbf)?\s*(?i:<!doctype html|<html.*<(head|body))",
        "a web page",
        "if a download gave you this, download it again",
    ),
    (rb"(\xef\xbb\xbf)?\s*<\?xml\s+version", "XML, but neither TMX nor XLIFF", _EXPORT),
    (
        rb"version https://git-lfs",
        "a Git LFS pointer, and not the file that it stands for",
        "fetch the file, with `git lfs pull`",
    ),
    (
        rb"(\xef\xbb\xbf)?(WEBVTT\s|\s*1\s*\n\d\d:\d\d:\d\d,\d+ -->)",
        "a file of subtitles",
        "put it beside the recording of the same name, and name their folder",
    ),
)
_TEXTS = ("a web page", "XML, but neither TMX nor XLIFF", "a file of subtitles")  # `data.format` may overrule these


def _kind(content: Content) -> tuple[str, str] | None:
    head = content.head + "".join(content.zipped_names).encode()
    return next(((what, help) for magic, what, help in _KINDS if re.match(magic, head, re.DOTALL)), None)


class Unsupported(Format):
    """Whatever is asked of such a file refuses it."""

    name = "unsupported"
    description = "a file that cannot be read"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        kind = None if content.is_missing else _kind(content)
        return kind is not None and not (options.format and kind[0] in _TEXTS)

    def table(self, findings: Findings) -> NoReturn:
        what, help = _kind(self.content) or ("of an unknown kind", _OTHER)
        raise refusal(Code.NOT_SUPPORTED, f"this file is {what}", self.content.location, help)

    def texts(self, findings: Findings) -> NoReturn:
        self.table(findings)

    def recordings(self, findings: Findings) -> NoReturn:
        self.table(findings)

    def lacks_names(self, column: str) -> bool:
        self.table(Findings())
