"""This module opens what a caller gives a trained model, and points the findings on it at that data."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Array, DataFile, Split
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.python import IN_MEMORY, PythonExamples, by_input
from seqwright.data.settings import OpenPart
from seqwright.data.splitting import ReadFields
from seqwright.data.subjects import speakers_of
from seqwright.findings import Code, Finding, Findings, Location, RefusedError, codes_named, log, refusal
from seqwright.inference.long_inputs import overlong_texts
from seqwright.model.dataset import DataFiles, divide, encode_fields, open_data, read_fields, with_history
from seqwright.model.lengths import check_alignment, scorable
from seqwright.model.profile import digest_of
from seqwright.model.spec import ModelSpec
from seqwright.model.timeline import without_seen_targets


def open_sources(spec: ModelSpec, data: DataFiles, with_targets: bool, keep_going: bool) -> list[OpenPart]:
    """Open files, a data frame or a whole split of arrays."""
    fields = spec.architecture.fields if with_targets else spec.architecture.inputs
    return open_data(data, fields, spec.data, _options(spec, keep_going))


def open_examples(spec: ModelSpec, examples: Sequence[Any], texts: Sequence[str] | None = None) -> list[OpenPart]:
    """Open examples from Python as if they were files, and with them the `texts` that are their targets."""
    inputs, parts = spec.architecture.inputs, list[OpenPart]()
    columns = {name: input.columns_read() if input.by_rows else () for name, input in inputs.items()}
    for run in by_input(examples, columns, spec.data.time_columns):
        formats = {name: inputs[name].from_python(given, spec.data) for name, given in run.items()}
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
        fields = divide(architecture, settings, opened, fields, Findings())["test"] if is_part else fields
        windows = architecture.windows(settings)
        if windows and windows.shortest and not is_part:
            fields = _after_training(spec, opened, fields, findings)
        split = encode_fields(architecture, spec.states, fields, findings)
        if is_part and spec.profile.test_digest not in (None, digest_of(split, architecture.inputs)):
            message = (
                "this data has changed since training, so its last share may now hold examples that were trained on"
            )
            help = "restore it, or name the data to evaluate on after the model"
            raise refusal(Code.CHANGED_DATA, message, split.places.whole, help)
        for each in overlong_texts(spec, split).values():
            findings.add(each.severity, each.code, each.message, each.at, each.help, cause=each.code)
        if windows:
            split = windows.cut(split, findings, step)
        elif not is_part:
            split = replace(split, speakers=_speakers(spec, opened, len(split)))
        check_alignment(architecture, split, findings)
        split = scorable(architecture, split, findings)
    if not len(split):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", split.places.whole, "check its path")
    return split


def _speakers(spec: ModelSpec, opened: Sequence[OpenPart], count: int) -> Array | None:
    """Return who speaks in each of `count` recordings, if their corpus or their manifest says so."""
    name, input = next(iter(spec.architecture.inputs.items()))
    files = [part[name] for part in opened]
    if not input.reads_recordings or not all(file.is_corpus or file.has_read_table for file in files):
        return None
    speakers = [each for file in files for each in speakers_of(file) or ()]
    return np.array(speakers, object) if len(speakers) == count and any(speakers) else None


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
