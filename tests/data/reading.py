"""These helpers open a file as a field would."""

from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from seqwright.data import DataFile, Layout
from seqwright.data.formats.base import ReadOptions
from seqwright.findings import Findings
from seqwright.init import Questions, draft_config


def opened(path, columns=(), layout=None, **options):
    return DataFile(path, Layout(**layout or {}), ReadOptions(columns, **options))


def drafted(*paths, **answers):
    """Return the config that `init` writes in a script, where each question gets its likely answer."""

    def likely(question):
        assert question.likely, question.text
        return question.likely

    return YAML(typ="safe").load(draft_config(list(map(Path, paths)), (), (), Questions(likely, **answers), Path.cwd()))


def matrix(file, columns, findings=None, keep_missing=False):
    """Return the numbers of all rows."""
    return np.concatenate(list(file.numbers(columns, findings or Findings(), keep_missing).items))


def stamps(file, ahead):
    """Return the times of the first sequence's rows, and of so many after them."""
    return file.times.typed(file.groups.span(0)), file.times.following(file.times.groups.span(0), ahead)
