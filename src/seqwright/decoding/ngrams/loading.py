"""A model is loaded from a user's file, which is told by its content, or from the arrays in a model file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqwright.cache import Manifest, cached
from seqwright.decoding.cpu_kernels.flat_arrays import Array
from seqwright.decoding.ngrams.kenlm import CONTENT, MAGIC, KenlmModel, read_kenlm
from seqwright.decoding.ngrams.model import NgramModel, NgramTree
from seqwright.files import reading
from seqwright.findings import Findings, Location

_ARRAYS = "model.arrow"


def ngrams_from_arrays(arrays: Mapping[str, Array]) -> NgramModel:
    """Return the model whose `arrays()` these are. Nothing is copied, and only sizes are checked."""
    return KenlmModel.from_arrays(arrays) if CONTENT in arrays else NgramTree.from_arrays(arrays)


def read_ngrams(path: Path, findings: Findings) -> NgramModel:
    """Read an ARPA file or one of KenLM's binaries, plain or gzipped. Warnings go to `findings`; errors are raised."""
    if not path.is_fifo():  # which could not be read again
        with reading(path) as file:
            if file.read(len(MAGIC)) == MAGIC:
                return read_kenlm(path)
    return _read_arpa(path, findings)


def _read_arpa(path: Path, findings: Findings) -> NgramTree:
    """Parse the file once. Its arrays then lie in the cache as one Arrow file, which is mapped."""
    model, manifest = cached("ngrams", str(path.resolve()), partial(_write_entry, path), _read_entry)
    findings.extend(replace(finding, at=Location.of(path, finding.line)) for finding in manifest.findings)
    return model


def _write_entry(path: Path, folder: Path) -> Manifest:
    from seqwright.decoding.ngrams.arpa import parse_arpa  # Arrow's compute functions are slow to import

    findings = Findings()
    _store(parse_arpa(path, findings), folder)
    return Manifest([path.resolve()], list(findings))


def cached_model(key: object, make: Callable[[], NgramTree]) -> NgramTree:
    """Return the model that the cache has for `key`, a JSON value that decides it, or else `make` it and keep it."""

    def write(folder: Path) -> Manifest:
        _store(make(), folder)
        return Manifest([], [])

    return cached("ngrams", key, write, _read_entry)[0]


def _store(model: NgramTree, folder: Path) -> None:
    """Write one row with a list for each array."""
    arrays = model.arrays()
    row = pa.record_batch({name: pa.LargeListArray.from_arrays([0, len(each)], each) for name, each in arrays.items()})
    with (folder / _ARRAYS).open("wb") as file:
        with pa.ipc.new_file(file, row.schema) as writer:
            writer.write_batch(row)
        file.flush()
        os.fsync(file.fileno())


def _read_entry(folder: Path, manifest: Manifest) -> tuple[NgramTree, Manifest]:
    row = pa.ipc.open_file(pa.memory_map(str(folder / _ARRAYS))).get_batch(0)
    # Not `to_numpy`, which imports pandas if it is installed.
    return NgramTree.from_arrays({name: np.from_dlpack(row[name].values) for name in row.schema.names}), manifest
