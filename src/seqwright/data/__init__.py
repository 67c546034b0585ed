"""From users' files to batches: readers, the store of prepared examples, and batching."""

from seqwright.data.examples import Examples, Places
from seqwright.data.field import OUTPUT, Field
from seqwright.data.layout import Layout
from seqwright.data.reader import DataFile
from seqwright.data.scaler import Scaler
from seqwright.data.sequences import Sequences
from seqwright.data.settings import Data
from seqwright.data.storage import Array, Batch, Split, Stored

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
