"""Parsed models on local disk: one Arrow file for each ARPA file, mapped for as long as that stays the same."""

import hashlib
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqwright.data.cache import cache_folder
from seqwright.decoding.ngrams.model import NgramModel
from seqwright.files import writing
from seqwright.findings import Finding, Findings, Location
from seqwright.settings import Record

# Raise this when parsing gives another result.
_LAYOUT = 1


class _Manifest(Record):
    stamp: list[int]
    findings: list[Finding]


def read_arpa(path: Path, findings: Findings) -> NgramModel:
    """The model in an ARPA file of any order, plain or gzipped. Warnings go to `findings`, and errors are raised."""
    entry = cache_folder("ngrams") / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]}.arrow"
    stamp = _stamp(path)
    model, remarks = _open(entry, stamp) or _parse(path, entry, stamp)
    findings.extend(replace(remark, at=Location.of(path, remark.line)) for remark in remarks)
    return model


def _parse(path: Path, entry: Path, stamp: list[int]) -> tuple[NgramModel, list[Finding]]:
    from seqwright.decoding.ngrams.arpa import parse_arpa  # Arrow's compute functions are slow to import

    findings = Findings()
    model = parse_arpa(path, findings)
    if _stamp(path) == stamp:  # a file that changed while we read it is good for this run, but not to keep
        with writing(entry.parent, "free some disk space, or set SEQWRIGHT_CACHE to another folder"):
            _store(model, _Manifest(stamp=stamp, findings=list(findings)), entry)
    return _open(entry, stamp) or (model, list(findings))


def _store(model: NgramModel, manifest: _Manifest, entry: Path) -> None:
    """One row, with a list for each array. It appears whole or not at all, and maps of an older one stay valid."""
    columns = {name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in model.arrays().items()}
    row = pa.record_batch(columns, metadata={"manifest": manifest.model_dump_json()})
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as folder:
        partial = Path(folder, entry.name)
        with partial.open("wb") as file:
            with pa.ipc.new_file(file, row.schema) as writer:
                writer.write_batch(row)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(entry)


def _open(entry: Path, stamp: list[int]) -> tuple[NgramModel, list[Finding]] | None:
    try:
        row = pa.ipc.open_file(pa.memory_map(str(entry))).get_batch(0)
        manifest = _Manifest.model_validate_json((row.schema.metadata or {}).get(b"manifest", b""))
        if manifest.stamp != stamp:
            return None
        # Not `to_numpy`, which imports pandas if it is installed.
        model = NgramModel.from_arrays({name: np.from_dlpack(row[name].values) for name in row.schema.names})
    except (OSError, ValueError):
        return None  # absent or damaged; either way the file is parsed again
    return model, manifest.findings


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []  # reading the file will say why
    return [_LAYOUT, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
