"""An ARPA file is parsed once. Its arrays then lie in the cache as one Arrow file, which is mapped."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqwright.cache import Manifest, cached
from seqwright.decoding.ngrams.model import NgramModel
from seqwright.findings import Findings, Location

_ARRAYS = "model.arrow"


def read_arpa(path: Path, findings: Findings) -> NgramModel:
    """Read an ARPA file of any order, plain or gzipped. Warnings go to `findings`, and errors are raised."""
    model, manifest = cached("ngrams", str(path.resolve()), partial(_write_entry, path), _read_entry)
    findings.extend(replace(finding, at=Location.of(path, finding.line)) for finding in manifest.findings)
    return model


def _write_entry(path: Path, folder: Path) -> Manifest:
    """Parse the file, and store one row with a list for each array."""
    from seqwright.decoding.ngrams.arpa import parse_arpa  # Arrow's compute functions are slow to import

    findings = Findings()
    arrays = parse_arpa(path, findings).arrays()
    row = pa.record_batch({name: pa.LargeListArray.from_arrays([0, len(each)], each) for name, each in arrays.items()})
    with (folder / _ARRAYS).open("wb") as file:
        with pa.ipc.new_file(file, row.schema) as writer:
            writer.write_batch(row)
        file.flush()
        os.fsync(file.fileno())
    return Manifest([path.resolve()], list(findings))


def _read_entry(folder: Path, manifest: Manifest) -> tuple[NgramModel, Manifest]:
    row = pa.ipc.open_file(pa.memory_map(str(folder / _ARRAYS))).get_batch(0)
    # Not `to_numpy`, which imports pandas if it is installed.
    return NgramModel.from_arrays({name: np.from_dlpack(row[name].values) for name in row.schema.names}), manifest
