"""Annotations are what the loss knows of a training example besides its target: its weight, and its word alignments.

They pass through the splitting beside the fields, and then ride along with the stored targets.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Array, Data, DataFile, Examples, Layout, Split, Stored
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.lines import Lines
from seqwright.data.lazy import Mapped
from seqwright.data.prepared_examples import ALIGNMENTS, WEIGHTS
from seqwright.data.settings import OpenPart, WeightColumn
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Findings, counted, quoted, refusal
from seqwright.model.architecture import Architecture
from seqwright.model.dataset import differ
from seqwright.tokenizers import TextField

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_HEAVIEST = 1e12  # far below what would overflow a sum in float32


def read(data: Data, parts: Sequence[OpenPart], targets: Examples[Any], findings: Findings) -> ReadFields:
    """Read the annotations that `data` names, each with one item for each of the `targets`."""
    found, sizes = {}, targets.places.corpus_sizes().tolist() if len(parts) > 1 else [len(targets)]
    for name, given in ((WEIGHTS, data.example_weights), (ALIGNMENTS, data.alignments)):
        if isinstance(given, WeightColumn):
            own = [_column(part, given.column, findings) for part in parts]
        elif given:
            own = [_lines(path, findings).without_blank_end(size) for path, size in zip(given, sizes, strict=True)]
        else:
            continue
        for examples, end, size in zip(own, np.cumsum(sizes), sizes, strict=True):
            differ(targets.take(np.arange(end - size, end)), examples, findings)
        found[name] = Examples.joined(own)
    findings.raise_fatal()
    return found


def _lines(path: Path, findings: Findings) -> Examples[str]:
    return DataFile(path, Layout(), ReadOptions(format=Lines.name)).texts(None, findings)


def _column(part: OpenPart, column: str, findings: Findings) -> Examples[Any]:
    tables = [file for file in part.values() if file.is_corpus or file.has_read_table]
    if not tables:
        message, help = "this names a column, but no input or output reads a table", "name a file of weights instead"
        raise refusal(Code.INVALID_VALUE, message, ("data", "example_weights"), help)
    file = next((each for each in tables if each.table.matches(column)), tables[0])
    file.require_columns({("data", "example_weights", "column"): column})
    rows = file.numbers([column], findings)
    file.groups.require_constant(file.table.column(column), findings)
    return replace(rows, items=Mapped(lambda own: own[0, 0], rows.items))


def encode(
    name: str, examples: Examples[Any], architecture: Architecture, train: Split, findings: Findings
) -> Iterator[Array]:
    """Yield the array that is stored for each of the `examples`, which are those of `train`."""
    return _weights(examples, findings) if name == WEIGHTS else _links(examples, architecture, train, findings)


def _weights(examples: Examples[Any], findings: Findings) -> Iterator[Array]:
    whole, total = examples.places.whole, 0.0
    for index, typed in enumerate(examples.items):
        try:
            weight = float(typed)
        except ValueError:
            weight = math.nan
        if not 0 <= weight <= _HEAVIEST:
            message, help = f"{quoted(str(typed))} is no weight", "write one number from 0 to 1e12, as in `0.5`"
            findings.add("error", Code.INVALID_VALUE, message, examples.places[index], help, cause=WEIGHTS)
        total += weight
        yield np.array([weight], np.float32)
    if total == 0:
        message = "every training example has the weight 0, so nothing would be learnt"
        findings.add("error", Code.INVALID_VALUE, message, whole, "raise some of them")


def _links(examples: Examples[str], architecture: Architecture, train: Split, findings: Findings) -> Iterator[Array]:
    name, input = next(iter(architecture.inputs.items()))
    start, end = input.marks() if isinstance(input, TextField) else (False, False)
    steps = np.maximum(architecture.shapes(name)[-1].lengths(train[name].lengths) - start - end, 0)
    for index, (line, *lengths) in enumerate(zip(examples.items, steps, train[OUTPUT].lengths, strict=True)):
        matches = {pair: _LINK.fullmatch(pair) for pair in line.split()}
        links = np.array([match.groups() for match in matches.values() if match], np.int32).reshape(-1, 2)
        if wrong := next((pair for pair, match in matches.items() if not match), None):
            message, help = f"{quoted(wrong)} is no link", "write two indices from 0, the source's first, as in `2-1`"
            findings.add("error", Code.MALFORMED_LINE, message, examples.places[index], help, cause=ALIGNMENTS)
        elif len(beyond := links[(links >= lengths).any(1)]):
            message = (
                f"the link `{beyond[0, 0]}-{beyond[0, 1]}` lies outside its example, "
                f"where `{name}` has {counted(int(lengths[0]), 'token')} and the target {lengths[1]:,}"
            )
            help = "align the texts as the model's tokenizers split them, and count from 0, the source's index first"
            findings.add("error", Code.LENGTH_MISMATCH, message, examples.places[index], help, cause=ALIGNMENTS)
        yield links + np.array([start, 0], np.int32)


def attached(stored: Mapping[str, Stored]) -> Split:
    """Return the split of these fields, with any annotations among them given to its targets."""
    annotations = {name: stored[name] for name in (WEIGHTS, ALIGNMENTS) if name in stored}
    fields = {name: each for name, each in stored.items() if name not in annotations}
    return Split(fields | {OUTPUT: replace(fields[OUTPUT], annotations=annotations)})
