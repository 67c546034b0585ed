"""For subtitles and XLIFF, `predict` writes the document itself, translated."""

from collections.abc import Sequence
from pathlib import Path

from seqwright.commands import terminal
from seqwright.files import require_writable, write_atomically
from seqwright.inference.documents import Document, translate_document
from seqwright.inference.predictor import Predictor


def write_document(predictor: Predictor, documents: Sequence[Document | None], output: Path | None) -> int:
    """Translate the one document among a command's inputs."""
    document, *others = documents
    if others or not document:
        raise terminal.UsageError("a translated document is a file of its own, so name one at a time")
    if output:
        require_writable(output)
        write_atomically(output, translate_document(predictor, document))
    else:
        terminal.print_lines([translate_document(predictor, document).decode().removesuffix("\n")])
    return 0
