"""This package leads from users' files to batches, by the reader, the store of prepared examples, and batching."""

from seqwright.data.examples import Examples, Places
from seqwright.data.field import OUTPUT, Field
from seqwright.data.padded_sequences import Sequences
from seqwright.data.prepared_examples import Array, Batch, Split, Stored
from seqwright.data.reader import DataFile, Layout
from seqwright.data.scaler import Scaler
from seqwright.data.settings import Data

__all__ = [
    "OUTPUT",
    "Array",
    "Batch",
    "Data",
    "DataFile",
    "Examples",
    "Field",
    "Layout",
    "Places",
    "Scaler",
    "Sequences",
    "Split",
    "Stored",
]
