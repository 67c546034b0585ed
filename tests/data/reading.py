"""These helpers open a file as a field would."""

import numpy as np

from seqwright.data import DataFile, Layout
from seqwright.data.formats.base import ReadOptions
from seqwright.findings import Findings


def opened(path, columns=(), layout=None, **options):
    return DataFile(path, Layout(**layout or {}), ReadOptions(columns, **options))


def matrix(file, columns, findings=None, keep_missing=False):
    """Return the numbers of all rows."""
    return np.concatenate(list(file.numbers(columns, findings or Findings(), keep_missing).items))


def stamps(file, ahead):
    """Return the times of the first sequence's rows, and of so many after them."""
    return file.times.typed(file.groups.span(0)), file.times.following(file.times.groups.span(0), ahead)
