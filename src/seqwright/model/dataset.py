"""This module leads from files to splits: it reads the fields, divides the examples and encodes them.

Training, evaluation and prediction all come this way. `preparation` adds fitting and the cache, for training.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Data, DataFile, Examples, Field, Split, Stored
from seqwright.data.column_matching import matched_field
from seqwright.data.examples import Indices, ending_together
from seqwright.data.formats.base import PATH, ReadOptions
from seqwright.data.formats.in_memory import Given
from seqwright.data.lazy import Mapped
from seqwright.data.name_normalization import resaved
from seqwright.data.overlap import find_overlaps
from seqwright.data.settings import OpenPart, open_files
from seqwright.data.splitting import ReadFields, set_aside_windows
from seqwright.data.subject_groups import Subjects, find_subjects, read_subjects
from seqwright.findings import Code, Findings, Location, counted, listed, quoted, refusal
from seqwright.model.architecture import Architecture, States, key_of
from seqwright.model.forecast_timeline import after_history
from seqwright.outputs.capabilities import HasClasses, LabelsRows
from seqwright.settings import Document, validate
from seqwright.tokenizers import TextField

# As a split in a config: one source that holds every field, or a dict of one for each. A source is a file, a folder, a
# pattern, a list of those, a data frame, or examples as arrays.
DataFiles = Any

_INDEX = ""  # the name of a field that numbers the examples; no input can have it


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
            fields[name] = matched_field(name, architecture.fields, files, findings).read(file, findings)
    findings.extend(remark for file in files.values() for remark in file.remarks)
    if any(not (architecture.fields[name].by_rows and architecture.fields[name].reads_table()) for name in fields):
        fields = ending_together(fields, answers_each_line)
    if _report_unmatched(fields, findings):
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


def with_history(
    architecture: Architecture,
    earlier: Sequence[Sequence[OpenPart]],
    parts: Sequence[OpenPart],
    fields: ReadFields,
    findings: Findings,
) -> ReadFields:
    """Return the `fields` of a forecast after the sequences of `earlier` splits that they go on from."""
    if not earlier:
        return fields
    *first, last = earlier
    history = with_history(architecture, first, last, read_fields(architecture, last, Findings()), Findings())
    joined = after_history(architecture.fields, (last, history), (parts, fields), architecture.horizon, findings)
    return with_history(architecture, first, parts, fields, findings) if joined is fields else joined


def divide(
    architecture: Architecture, data: Data, parts: Sequence[OpenPart], fields: ReadFields, findings: Findings
) -> dict[str, ReadFields]:
    """Return the splits that the examples of `data.train` give, which were read from these `parts`."""
    strata = architecture.output.strata(fields[OUTPUT]) if isinstance(architecture.output, HasClasses) else None
    subjects = None if data.dev or data.divides_by_time() else _subjects(architecture, data, parts, len(fields[OUTPUT]))
    if subjects is None:
        is_settled = data.dev or data.split or data.keep_apart is False
        windows = None if is_settled else _divide_windows(architecture, data, fields, strata, findings)
        return windows or data.divide(fields, architecture.windows(data), strata, None)
    numbered = {**fields, _INDEX: replace(fields[OUTPUT], items=range(len(subjects.codes)))}
    splits = {name: dict(split) for name, split in data.divide(numbered, None, strata, subjects.codes).items()}
    train, *others = (np.fromiter(split.pop(_INDEX).items, np.int64) for split in splits.values())
    _report_subjects(subjects, train, np.concatenate(others), bool(data.split), fields[OUTPUT].places.whole, findings)
    return dict(splits)


def _divide_windows(
    architecture: Architecture, data: Data, fields: ReadFields, strata: Sequence[Hashable] | None, findings: Findings
) -> dict[str, ReadFields] | None:
    """Set dev data aside from examples that another tool has cut from longer series. Return None for any others."""
    series = (fields[name].items for name, input in architecture.inputs.items() if input.by_rows)
    overlaps = next(filter(None, map(find_overlaps, series)), None)
    if not overlaps or not (splits := set_aside_windows(fields, data.dev_share, strata, overlaps)):
        return None
    train, dev = (len(splits[name][OUTPUT]) for name in ("train", "dev"))
    message = (
        f"these examples are overlapping windows of {overlaps.series.max() + 1:,} longer series, so the {dev:,} that "
        "are set aside as dev data are chosen to share no row with the others"
    )
    if between := len(fields[OUTPUT]) - train - dev:
        message += f"; {between:,} that reach into both parts are left out"
    help = "to learn from every row, give each series whole and let `window` cut it"
    findings.add("note", Code.INFERRED_SETTING, message, fields[OUTPUT].places.whole, help)
    return splits


def _subjects(architecture: Architecture, data: Data, parts: Sequence[OpenPart], count: int) -> Subjects | None:
    """Find the speakers or the like in the first table that names any."""
    tables = [
        [part[name] for part in parts]
        for name, field in architecture.fields.items()
        if all(_has_table(field, part[name]) for part in parts)
    ]
    tables = [files for files in tables if sum(len(file.groups) for file in files) == count]
    if data.keep_apart:
        files = next((own for own in tables if own[0].table.matches(data.keep_apart)), tables[0] if tables else None)
        if files is None:
            message = "`keep_apart` names a column, but no input or output reads a table"
            raise refusal(Code.INVALID_VALUE, message, ("data", "keep_apart"), "remove it")
        files[0].require_columns({("data", "keep_apart"): data.keep_apart})
        return read_subjects(files, data.keep_apart)
    recordings = [
        name for each in architecture.inputs.values() if each.reads_recordings for name in each.columns_read()
    ]
    for files in {id(files[0]): files for files in tables if data.keep_apart is None}.values():
        targets = architecture.output.columns_read()
        if files[0].is_corpus:
            targets, recordings = [*targets, files[0].format.text_column], [PATH]
        if subjects := find_subjects(files, targets, recordings):
            return subjects
    return None


def _has_table(field: Field[Any, Any], file: DataFile) -> bool:
    return file.is_corpus or (field.reads_table() and not file.holds_vectors and not file.is_listing)


def _report_subjects(
    subjects: Subjects, train: Indices, held: Indices, is_in_order: bool, at: Location, findings: Findings
) -> None:
    own, column = np.unique(subjects.codes[held]), quoted(subjects.column)
    shared = np.isin(subjects.codes[held], subjects.codes[train])
    if not shared.any() and not is_in_order:
        message = (
            f"the dev data is all of {len(own):,} of the {subjects.count:,} values of {column}, which training lacks"
        )
        help = "set `data.keep_apart` to another column, or to `false` to draw single examples"
        findings.add("note", Code.INFERRED_SETTING, message, at, help)
    elif shared.mean() > 0.5:
        message = f"training shares values of {column} with the dev data, whose score will flatter a model for new ones"
        help = f"sort the rows by {column}, or remove `split`" if is_in_order else "add examples with other values"
        findings.add("note", Code.REPEATED_EXAMPLES, message, at, help)


def _report_unmatched(fields: ReadFields, findings: Findings) -> bool:
    """Report two fields that differ in their number of examples or in their ids, and tell whether there are any."""
    return any(differ(first, second, findings) for first, second in combinations(fields.values(), 2))


def differ(first: Examples[Any], second: Examples[Any], findings: Findings) -> bool:
    """Report it if these two do not describe the same examples, and tell whether they do not."""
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
