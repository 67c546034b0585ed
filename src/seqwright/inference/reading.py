"""Reading what a caller gives a trained model: files, or examples from Python."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from seqwright.data import OUTPUT, Examples, Split
from seqwright.data.given import IN_MEMORY
from seqwright.data.splitting import PARTS, ReadFields
from seqwright.findings import Code, Findings, Location, codes_named, listed, refusal
from seqwright.inference.reporting import reporting
from seqwright.model.architecture import Architecture
from seqwright.model.dataset import DataFiles, divide, encode_fields, open_data, read_fields
from seqwright.model.lengths import check_alignment, scorable
from seqwright.model.spec import ModelSpec


def read_split(spec: ModelSpec, data: DataFiles = None, allow: Collection[str] = ()) -> Split:
    """The examples in `data`, by default the config's test data, with their targets."""
    architecture, settings = spec.architecture, spec.data
    is_part = data is None and len(settings.split or ()) == len(PARTS)
    if data is None:
        data = spec.config["data"]["train" if is_part else "test"]
        if data is None or IN_MEMORY in str(data):
            reason = "has no `test`" if data is None else "had its data passed from Python"
            message = f"there is nothing to evaluate on: the config of this model {reason}"
            raise refusal(Code.MISSING_KEY, message, help="name the data after the model")
        if gone := spec.missing_data("train" if is_part else "test"):
            message = "this model's own test data is not here: the model or the data has moved"
            raise refusal(Code.MISSING_FILE, message, Location.of(gone), "name the data after the model")
    opened = open_data(data, architecture.fields, settings)
    with reporting(opened[0][OUTPUT].location, codes_named(allow)) as findings:
        fields = read_fields(architecture, opened, findings)
        fields = divide(architecture, settings, fields)["test"] if is_part else fields
        split = encode_fields(architecture, spec.states, fields, findings)
        if windows := architecture.windows(settings):
            split = windows.cut(split, findings)
        check_alignment(architecture, split, findings)
        split = scorable(architecture, split, findings)
    if not len(split):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", split.places.whole, "check its path")
    return split


def inputs_from_python(architecture: Architecture, given: Examples[Any], findings: Findings) -> ReadFields:
    names = architecture.inputs.keys()
    named = [_by_name(example, names, given.places[index]) for index, example in enumerate(given.items)]
    fields = {
        name: input.from_python(replace(given, items=[example[name] for example in named]), findings)
        for name, input in architecture.inputs.items()
    }
    findings.raise_fatal()
    return fields


def _by_name(example: Any, names: Collection[str], at: Location) -> Mapping[str, Any]:
    if isinstance(example, Mapping) and all(name in example for name in names):
        return example
    if len(names) == 1:
        return dict.fromkeys(names, example)
    help = f"pass a dict with the keys {listed(names)}"
    raise refusal(Code.INVALID_EXAMPLE, "this example does not name every input", at, help)
