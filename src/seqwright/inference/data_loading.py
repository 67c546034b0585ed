"""This module opens what a caller gives a trained model, and points the findings on it at that data."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from seqwright.data import OUTPUT, DataFile, Examples, Split
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.in_memory import IN_MEMORY, PythonExamples, by_input
from seqwright.data.settings import OpenPart
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Finding, Findings, Location, RefusedError, codes_named, counted, log, refusal
from seqwright.inference.example_metadata import LabelledSplit, read_cells
from seqwright.inference.long_inputs import overlong_texts
from seqwright.model.data_profile import digest_of
from seqwright.model.dataset import DataFiles, divide, encode_fields, open_data, read_fields, with_history
from seqwright.model.forecast_timeline import without_seen_targets
from seqwright.model.length_checks import check_alignment, scorable
from seqwright.model.spec import ModelSpec
from seqwright.outputs.capabilities import TakesReferences


def open_sources(spec: ModelSpec, data: DataFiles, with_targets: bool, keep_going: bool) -> list[OpenPart]:
    """Open files, a data frame or a whole split of arrays."""
    fields = spec.architecture.fields if with_targets else spec.architecture.given_fields
    return open_data(data, fields, spec.data, _options(spec, keep_going))


def open_examples(spec: ModelSpec, examples: Sequence[Any], texts: Sequence[str] | None = None) -> list[OpenPart]:
    """Open examples from Python as if they were files, and with them the `texts` that are their targets."""
    inputs, parts = spec.architecture.inputs, list[OpenPart]()
    columns = {name: own.columns_read() if own.by_rows else () for name, own in spec.architecture.given_fields.items()}
    for run in by_input(examples, columns, spec.data.time_columns):
        formats = {
            name: inputs[name].from_python(given, spec.data) if inputs else PythonExamples(given)
            for name, given in run.items()
        }
        if texts is not None:
            first = next(iter(run.values()))
            formats[OUTPUT] = PythonExamples(replace(first, items=[texts[index] for index in first.places.lines]))
        options = {
            name: replace(_options(spec, keep_going=True), columns=spec.architecture.fields[name].columns_read())
            for name in formats
        }
        parts.append({name: DataFile(each, spec.data, options[name]) for name, each in formats.items()})
    return parts


def _options(spec: ModelSpec, keep_going: bool) -> ReadOptions:
    columns = [name for field in spec.architecture.fields.values() for name in field.columns_read()]
    options = ReadOptions(
        may_be_lines=not spec.profile.has_spaced_cells,
        model_columns=columns,
        frequency=spec.profile.frequency,
        keep_going=keep_going,
    )
    return spec.architecture.read_options(options)


def read_split(spec: ModelSpec, data: DataFiles = None, allow: Collection[str] = (), step: int | None = None) -> Split:
    """Read the examples in `data` with their targets, by default those of the config's test data.

    Windows are so many rows apart as `step` says.
    """
    return read_labelled(spec, data, allow, step).split


def read_labelled(
    spec: ModelSpec,
    data: DataFiles = None,
    allow: Collection[str] = (),
    step: int | None = None,
    columns: Sequence[str] = (),
    references: Sequence[DataFiles] = (),
) -> LabelledSplit:
    """Do as `read_split`, and read these `columns` and further `references` too."""
    architecture, settings = spec.architecture, spec.data
    is_part = data is None and settings.holds_test_part
    if data is None:
        data = spec.config["data"]["train" if is_part else "test"]
        if data is None or IN_MEMORY in str(data):
            reason = "has no `test`" if data is None else "had its data passed from Python"
            message = f"there is nothing to evaluate on: the config of this model {reason}"
            raise refusal(Code.MISSING_KEY, message, help="name the data after the model")
        if gone := spec.missing_data("train" if is_part else "test"):
            message = "this model's own test data is not here: the model or the data has moved"
            raise refusal(Code.MISSING_FILE, message, Location.of(gone), "name the data after the model")
    opened = open_sources(spec, data, with_targets=True, keep_going=False)
    with reporting(opened[0][OUTPUT].location, codes_named(allow)) as findings:
        fields = read_fields(architecture, opened, findings)
        cells = read_cells(spec, opened, columns, len(fields[OUTPUT]))
        if is_part:
            test = divide(architecture, settings, opened, {**fields, **cells}, Findings())["test"]
            fields, cells = {name: test[name] for name in fields}, {name: test[name] for name in cells}
        others = [_read_reference(spec, each, fields[OUTPUT], findings) for each in references]
        windows = architecture.windows(settings)
        if windows and windows.shortest and not is_part:
            fields = _after_training(spec, opened, fields, findings)
        split = encode_fields(architecture, spec.states, fields, findings)
        if is_part and spec.profile.test_digest not in (None, digest_of(split, architecture.given_fields)):
            message = (
                "this data has changed since training, so its last share may now hold examples that were trained on"
            )
            help = "restore it, or name the data to evaluate on after the model"
            raise refusal(Code.CHANGED_DATA, message, split.places.whole, help)
        for each in overlong_texts(spec, split).values():
            findings.add(each.severity, each.code, each.message, each.at, each.help, cause=each.code)
        for name, input in architecture.inputs.items():
            input.check_drift(split[name], spec.states[name], findings)
        rows = split[OUTPUT].lengths
        split = Split({**split.fields, OUTPUT: split[OUTPUT].with_references(others)})
        split = windows.cut(split, findings, step) if windows else split
        check_alignment(architecture, split, findings)
        split = scorable(architecture, split, findings)
    if not len(split):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", split.places.whole, "check its path")
    return LabelledSplit(split, rows[split[OUTPUT].sequences] - split[OUTPUT].offsets, cells)


def _read_reference(spec: ModelSpec, source: DataFiles, targets: Examples[Any], findings: Findings) -> Sequence[str]:
    """Read a further reference for each of the `targets`, as those were read."""
    output = spec.architecture.output
    if not isinstance(output, TakesReferences):
        message, help = f"a `{output.kind}` output is scored against one target", "name one file for `output`"
        raise refusal(Code.NOT_SUPPORTED, message, help=help)
    opened = open_data({OUTPUT: source}, {OUTPUT: output}, spec.data, _options(spec, keep_going=False))
    texts = Examples.joined([output.read(part[OUTPUT], findings) for part in opened]).without_blank_end(len(targets))
    if len(texts) != len(targets):
        message = f"this file has {counted(len(texts), 'reference')}, but `{targets.places.whole}` has {len(targets):,}"
        help = "give it a line for each example; an empty one stands for no further reference"
        raise refusal(Code.UNEQUAL_COUNTS, message, texts.places.whole, help)
    return list(texts.items)


def _after_training(spec: ModelSpec, opened: Sequence[OpenPart], fields: ReadFields, findings: Findings) -> ReadFields:
    """Tell a forecast's history from its targets: by the rows it has seen, or by its own files if these rows go on."""
    split = without_seen_targets(opened, fields, spec.profile.seen, own := Findings())
    if list(own):
        findings.extend(own)
        return split
    written = {name: spec.config["data"][name] for name in ("train", "dev") if name in spec.data.splits}
    if IN_MEMORY in str(written) or any(map(spec.missing_data, written)):
        if all(len(rows) <= spec.architecture.horizon for rows in fields[OUTPUT].items):
            message = "these rows are only a horizon, and the training data that is their history is not here"
            help = "give the history and these rows in one table: only the new ones are scored"
            raise refusal(Code.INPUT_TOO_SHORT, message, fields[OUTPUT].places.whole, help)
        return fields
    earlier = [open_sources(spec, each, with_targets=True, keep_going=False) for each in written.values()]
    with Findings().scope():  # they may have changed in any way since
        return with_history(spec.architecture, earlier, opened, fields, findings)
    return fields


@contextmanager
def reporting(data: Location, allow: Collection[Code] = ()) -> Iterator[Findings]:
    """Gather findings on `data`, and at the end raise the errors or log the rest."""
    findings = Findings(allow)
    with findings.scope():
        yield findings
    raise_or_log(on_data(findings, data))


def on_data(findings: Iterable[Finding], data: Location) -> list[Finding]:
    """Point findings on settings at `data`: there is no config, and the model is what it is."""
    located = []
    for finding in findings:
        # Text that the model hardly knows gives a poor result, but it is the user's to ask for.
        is_poor = finding.code == Code.UNKNOWN_TOKENS and finding.severity == "error"
        severity = "warning" if is_poor else finding.severity
        located.append(replace(finding, severity=severity, at=finding.at if finding.file else data))
    return list(dict.fromkeys(located))


def raise_or_log(findings: Collection[Finding]) -> None:
    if any(finding.severity == "error" for finding in findings):
        raise RefusedError(findings)
    log(findings)
