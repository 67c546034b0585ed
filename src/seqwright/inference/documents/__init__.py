"""A document is a file whose texts are translated in place, while all else in it stays: subtitles, or XLIFF."""

from seqwright.inference.documents.base import Document
from seqwright.inference.documents.translating import open_document, translate_document

__all__ = ["Document", "open_document", "translate_document"]
