"""A trained model, as users hold it."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch

from seqwright.data import OUTPUT, Data, Examples, Field, Split
from seqwright.data.settings import open_files
from seqwright.files import writing
from seqwright.findings import Code, Findings, Location, listed, log, refusal
from seqwright.model.blueprint import Blueprint, Override
from seqwright.model.file import Contents, damaged, model_file, read_file, write_file
from seqwright.model.inference import Evaluation, evaluate_split, predict_split
from seqwright.model.lengths import check_alignment, report_short, scorable
from seqwright.model.network import Network
from seqwright.model.splits import ReadFields, encode_fields, read_fields
from seqwright.outputs import Prediction
from seqwright.settings import Document, validate

PathLike = str | os.PathLike[str]
# One file that holds every field, or a file for each field by name. A list of files stands for their examples in turn.
Paths = PathLike | Sequence[PathLike]
DataFiles = Paths | Mapping[str, Paths]


class Model:
    """Takes data as users have it, and answers in its units. Faulty data raises `RefusedError`."""

    def __init__(self, blueprint: Blueprint, network: Network) -> None:
        self.blueprint = blueprint
        self.network = network
        network.head.use_tables(blueprint.tables)

    @classmethod
    def load(cls, path: PathLike, overrides: Sequence[Override] = ()) -> Self:
        """From a model file, or from the folder of a run. `overrides` are `KEY=VALUE`, as for `--set`."""
        file = model_file(path)
        contents = read_file(file)
        blueprint = contents.blueprint
        if overrides:
            with _reporting(Location.of(file)) as findings:
                blueprint = blueprint.overridden(overrides, findings)
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
            network = Network(blueprint.architecture, blueprint.states)
        if not network.accepts(contents.weights):
            raise damaged(file, "the weights in this file do not fit its settings")
        network.load_weights(contents.weights)
        return cls(blueprint, network.eval())

    def save(self, path: PathLike) -> None:
        write_file(Path(path), Contents(self.blueprint, self.network.weights(), {}))

    def to(self, device: str | torch.device) -> Self:
        self.network.to(device)
        return self

    def predict(self, examples: Iterable[Any], *, n_best: int = 1) -> list[Prediction]:
        """One prediction for each example, in order.

        An example is a (steps, channels) array, a data frame, a string or an audio path; with several inputs, a dict
        of those by input name.
        """
        if isinstance(examples, str | os.PathLike | Mapping) or hasattr(examples, "columns"):
            raise TypeError("`predict` takes a list of examples: put a single one in brackets")
        inputs, given = self.blueprint.architecture.inputs, Examples.from_python(list(examples))
        with _reporting(given.places.whole) as findings:
            named = [self._by_name(example, given.places[index]) for index, example in enumerate(given.items)]
            fields = {
                name: input.from_python(replace(given, items=[example[name] for example in named]), findings)
                for name, input in inputs.items()
            }
            findings.raise_fatal()
            split = self._prepare(fields, findings)
        return self.predict_split(split, n_best=n_best)

    def predict_file(self, data: DataFiles, *, n_best: int = 1) -> tuple[list[Prediction], list[str] | None]:
        """The predictions for the examples in `data`, which needs no targets, and their ids if it names them."""
        split = self._read(data, self.blueprint.architecture.inputs)
        return self.predict_split(split, n_best=n_best), split.ids

    def evaluate(self, data: DataFiles | None = None) -> Evaluation:
        """Score `data`, by default the config's `test`, beside the trivial baselines."""
        data = data or self.blueprint.config["data"]["test"]
        if not data:
            message = "there is nothing to evaluate on: the config of this model has no `test`"
            raise refusal(Code.MISSING_KEY, message, help="name the data after the model")
        return evaluate_split(self.network, self.blueprint, self.read(data))

    def read(self, data: DataFiles) -> Split:
        """The examples in `data`, with their targets."""
        split = self._read(data, self.blueprint.architecture.fields)
        if not len(split):
            raise refusal(Code.NO_EXAMPLES, "this file holds no examples", split.places.whole, "check its path")
        return split

    def predict_split(self, split: Split, *, n_best: int = 1) -> list[Prediction]:
        output = self.blueprint.architecture.output
        if n_best < 1 or (n_best > 1 and not output.has_alternatives):
            raise ValueError(f"a `{output.kind}` output cannot give the {n_best} best")
        return predict_split(self.network, self.blueprint, split, n_best)

    def _by_name(self, example: Any, at: Location) -> Mapping[str, Any]:
        names = self.blueprint.architecture.inputs.keys()
        if isinstance(example, Mapping) and example.keys() >= names:
            return example
        if len(names) == 1:
            return dict.fromkeys(names, example)
        help = f"pass a dict with the keys {listed(names)}"
        raise refusal(Code.INVALID_EXAMPLE, "this example does not name every input", at, help)

    def _read(self, data: DataFiles, names: Mapping[str, Field[Any, Any]]) -> Split:
        if isinstance(data, Mapping) and data.keys() != set(names):
            help = f"name one file for each of {listed(names)}"
            raise refusal(Code.MISSING_KEY, f"files were given for {listed(data)}", help=help)
        files = validate(Data, Document.from_python({"train": _plain(data)}), check_paths=False).train
        opened = open_files(files, names, self.blueprint.group_by)
        with _reporting(Location.of(next(iter(opened[0].values())).path)) as findings:
            return self._prepare(read_fields(self.blueprint.architecture, opened, findings), findings)

    def _prepare(self, fields: ReadFields, findings: Findings) -> Split:
        architecture = self.blueprint.architecture
        with writing(Path(tempfile.gettempdir())):
            split = encode_fields(architecture, self.blueprint.states, fields, findings)
        check_alignment(architecture, split, findings)
        if OUTPUT in fields or architecture.output.for_empty_input():
            return scorable(architecture, split, findings)
        report_short(architecture, split, "error", "", findings)  # a prediction left out would shift the others
        return split


def _plain(data: DataFiles) -> Any:
    if isinstance(data, Mapping):
        return {name: _plain(paths) for name, paths in data.items()}
    return data if isinstance(data, str | os.PathLike) else list(data)


@contextmanager
def _reporting(data: Location) -> Iterator[Findings]:
    """Raise errors and log the rest. There is no config to point at here, so findings on settings point at `data`."""
    findings = Findings()
    with findings.scope():
        yield findings
    located = Findings()
    for finding in findings:
        # Text that the model hardly knows gives a poor result, but it is the user's to ask for.
        severity = (
            "warning" if finding.code == Code.UNKNOWN_TOKENS and finding.severity == "error" else finding.severity
        )
        located.extend([replace(finding, severity=severity, at=finding.at if finding.file else data)])
    located.raise_errors()
    log(located)
