"""This module tells a document from other data, and has a model translate it."""

from dataclasses import replace
from pathlib import Path

from seqwright.data import DataFile
from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.findings import Findings, log
from seqwright.inference.documents.base import Document
from seqwright.inference.documents.subtitles import Subtitles
from seqwright.inference.documents.xliff import XliffJob
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.model.dataset import DataFiles
from seqwright.model.spec import ModelSpec
from seqwright.outputs.capabilities import Autoregressive
from seqwright.tokenizers import TextField


def open_document(spec: ModelSpec, source: DataFiles) -> Document | None:
    """Return the document in a file, if it is one and this model turns one text into another."""
    input, *others = spec.architecture.inputs.values() or [None]
    if others or not isinstance(input, TextField) or not isinstance(spec.architecture.output, Autoregressive):
        return None
    path = Path(next(iter(source.values())) if isinstance(source, dict) else source).absolute()
    content, options = Content(path), ReadOptions()
    if content.is_missing or content.is_pipe or path.is_dir():  # a look at a pipe would use it up
        return None
    return next((kind(content, options) for kind in (Subtitles, XliffJob) if kind.recognizes(content, options)), None)


def translate_document(predictor: Predictor, document: Document) -> bytes:
    """Return the translated file. Its markup is carried over whatever the search says, or it would be broken."""
    if not document.segments(findings := Findings()):
        log(findings)
        return document.translated([])
    spec = predictor.spec.overridden(["output.search.keep_markup=true"], Findings())
    [name] = spec.architecture.inputs
    predictions = Predictions(replace(predictor, spec=spec), [{name: DataFile(document, spec.data)}], names_rows=False)
    translations = [each.value for each in predictions]
    predictions.conclude()
    return document.translated(translations)
