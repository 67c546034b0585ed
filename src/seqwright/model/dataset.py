"""From files to a split. Training, evaluation and prediction all come this way."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import Any

from seqwright.data import OUTPUT, Data, Examples, Field, Split, Stored
from seqwright.data.examples import ending_together
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.python import Given
from seqwright.data.labels import resaved
from seqwright.data.lazy import Mapped
from seqwright.data.settings import OpenPart, open_files
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Findings, counted, listed, quoted, refusal
from seqwright.model.architecture import Architecture, States, key_of
from seqwright.outputs.capabilities import HasClasses, LabelsRows
from seqwright.settings import Document, validate
from seqwright.tokenizers import TextField

# As a split in a config: one source that holds every field, or a dict of one for each. A source is a file, a folder, a
# pattern, a list of those, a data frame, or examples as arrays.
DataFiles = Any


def open_data(
    data: DataFiles, fields: Mapping[str, Field[Any, Any]], settings: Data, options: ReadOptions
) -> list[OpenPart]:
    """Open what a caller names for these `fields` of a trained model."""
    if isinstance(data, Mapping) and data.keys() != set(fields):
        help = f"name one file for each of {listed(fields)}"
        raise refusal(Code.MISSING_KEY, f"files were given for {listed(data)}", help=help)
    given = Given.wrapping(dict(data) if isinstance(data, Mapping) else data, "data")
    parts = validate(Data, Document.from_python({"train": given}), check_paths=False).train
    return open_files(parts, fields, settings, options)


def read_fields(
    architecture: Architecture, parts: Sequence[OpenPart], findings: Findings, answers_each_line: bool = False
) -> ReadFields:
    """Read the fields that `parts` name, and check that they describe the same examples."""
    read = [_read_part(architecture, files, findings, answers_each_line) for files in parts]
    findings.raise_fatal()
    return {name: Examples.joined([fields[name] for fields in read]) for name in read[0]}


def _read_part(architecture: Architecture, files: OpenPart, findings: Findings, answers_each_line: bool) -> ReadFields:
    fields = {}
    for name, file in files.items():
        with findings.scope(*key_of(name)):
            fields[name] = architecture.fields[name].read(file, findings)
    findings.extend(remark for file in files.values() for remark in file.remarks)
    fields = ending_together(fields, answers_each_line)
    if report_unmatched(fields, findings):
        return fields
    rows = {name: fields[name] for name in fields if architecture.fields[name].by_rows}
    if OUTPUT in rows and len(rows) > 1 and isinstance(architecture.output, LabelsRows):
        rows[OUTPUT] = architecture.output.aligned(rows[OUTPUT], Mapped(len, next(iter(rows.values())).items))
    if architecture.windows(next(iter(files.values())).layout) and len({id(files[name]) for name in rows}) > 1:
        _require_same_rows(rows, findings)
    return fields | rows


def _require_same_rows(fields: ReadFields, findings: Findings) -> None:
    for (first, own), (second, other) in pairwise(fields.items()):
        for index, (wanted, rows) in enumerate(zip(map(len, own.items), map(len, other.items), strict=True)):
            if rows != wanted:
                message = f"`{second}` has {counted(rows, 'row')} here, but `{first}` has {wanted:,}"
                help = "to be cut into windows, all files need the same rows"
                findings.add("error", Code.LENGTH_MISMATCH, message, other.places[index], help, cause=second)


def divide(architecture: Architecture, data: Data, fields: ReadFields) -> dict[str, ReadFields]:
    """The splits that the examples of `data.train` give."""
    strata = architecture.output.strata(fields[OUTPUT]) if isinstance(architecture.output, HasClasses) else None
    return data.divide(fields, architecture.windows(data), strata)


def report_unmatched(fields: ReadFields, findings: Findings) -> bool:
    """Whether some two differ in their number of examples, or in their ids."""
    return any(_differ(first, second, findings) for first, second in combinations(fields.values(), 2))


def _differ(first: Examples[Any], second: Examples[Any], findings: Findings) -> bool:
    if len(first) != len(second):
        short, long = sorted((first, second), key=len)
        message = (
            f"`{long.places.whole}` has {counted(len(long), 'example')}, but `{short.places.whole}` has {len(short):,}"
        )
        help = "the files must match example for example: look for a lost, split or extra line, such as a header"
        if all(isinstance(item, str) and not item for item in islice(long.items, len(short), None)):
            help = "remove the blank lines at the end of this file"
        index, named = len(short), set(short.ids or ())
        if named and long.ids:
            index = next((index for index, name in enumerate(long.ids) if name not in named), index)
            help = f"add {quoted(long.ids[index])} to `{short.places.whole}`, or remove it here"
        findings.add("error", Code.UNEQUAL_COUNTS, message, long.places[index], help)
        return True
    for index, (one, other) in enumerate(
        () if first.ids is second.ids else zip(first.ids or (), second.ids or (), strict=False)
    ):
        if one != other and resaved(one) != resaved(other):
            message = f"this example is {quoted(other)}, but its partner at {first.places[index]} is {quoted(one)}"
            help = "list the same examples in the same order in both files"
            findings.add("error", Code.MISMATCHED_IDS, message, second.places[index], help)
            return True
    return False


def encode_fields(
    architecture: Architecture,
    states: States,
    fields: ReadFields,
    findings: Findings,
    path_of: Callable[[int], Path | None] = lambda index: None,
) -> Split:
    """Encode each field into a temporary file, or the one at the `path_of` its index."""
    stored = {}
    for index, (name, examples) in enumerate(fields.items()):
        field = architecture.fields[name]
        with findings.scope(*key_of(name)):
            arrays = field.encode(examples, states[name], findings)
            stored[name] = Stored.pack(arrays, examples, typed_texts(field, examples), path_of(index))
    findings.raise_fatal()
    return Split(stored)


def typed_texts(field: Field[Any, Any], examples: Examples[Any]) -> Sequence[str] | None:
    """Return the examples of a field that counts tokens as they were typed, which metrics and searches need."""
    return examples.items if isinstance(field, TextField) else None
