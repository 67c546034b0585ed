"""A `ModelSpec` is all of a model but its weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from seqwright.data import OUTPUT, Data
from seqwright.data.content import Content
from seqwright.data.formats import find_format, is_read_whole
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.folder import is_numbered, numbered_files
from seqwright.findings import Code, Findings, Key, RefusedError, listed, refusal
from seqwright.model.architecture import Architecture, States
from seqwright.model.custom_modules import module_files
from seqwright.model.data_profile import DataProfile
from seqwright.model.run_file_names import LOG, REPORT, REPORT_FACTS
from seqwright.outputs import Output, OutputDecoder, Tables
from seqwright.outputs.capabilities import RESCORER, Autoregressive, Rescores, TextScorer, UsesTables
from seqwright.settings import (
    PREDICTION_ONLY,
    SHAPES_NETWORK,
    Document,
    Role,
    changed_keys,
    paths_in,
    read_assignment,
    validate,
)

# `KEY=VALUE` as for `--set`, or a key and a value that knows where it was written.
Override = str | tuple[Key, Document]


@dataclass(frozen=True)
class ModelSpec:
    """A `ModelSpec` holds a model's settings, what was fitted to its data, and the tables of its search."""

    architecture: Architecture  # complete
    states: States
    config: Mapping[str, Any]  # the whole config of its run, as JSON
    tables: Tables
    profile: DataProfile = field(default_factory=DataProfile)
    # The rescorer that was last opened, with its table. Specs that differ only in their search share it.
    _opened: list[tuple[object, TextScorer]] = field(default_factory=list, compare=False, repr=False)

    def has_tables(self, tables: Tables) -> bool:
        return self.tables.keys() == tables.keys() and all(
            np.array_equal(array, tables[key][name]) for key, own in self.tables.items() for name, array in own.items()
        )

    @cached_property
    def decoder(self) -> OutputDecoder[Any]:
        """Build, once, what turns the head's scores into predictions."""
        output, state = self.architecture.output, self.states[OUTPUT]
        if isinstance(output, Rescores) and RESCORER in self.tables:
            from seqwright.model.tables import open_rescorer  # which may be a whole model, with a spec of its own

            table = self.tables[RESCORER]
            scorer = next((own for its, own in self._opened if its is table), None) or open_rescorer(table)
            self._opened[:] = [(table, scorer)]
            return output.rescoring_decoder(state, self.tables, scorer)
        return output.build_decoder(state, self.tables)

    def without_tables(self) -> Self:
        """Return the spec for evaluations during training, which do without a lexicon and a language model."""
        return replace(self, tables={})

    def with_output(self, output: Output[Any, Any]) -> Self:
        architecture = self.architecture.model_copy(update={"output": output})
        written = architecture.model_dump(mode="json", include={OUTPUT})
        return replace(self, architecture=architecture, config={**self.config, **written})

    def overridden(self, overrides: Sequence[Override], findings: Findings) -> Self:
        """Return the spec with settings changed as by `--set`, which reaches only those of use in prediction."""
        adjustable = self.architecture.output.keys_with(PREDICTION_ONLY)
        document = Document.from_python({name: self.config[name] for name in Architecture.model_fields})
        changes = [read_assignment(each, findings) if isinstance(each, str) else each for each in overrides]
        for key, value in changes:
            if len(key) < 2 or key[0] != OUTPUT or key[1] not in adjustable:
                help = "set it in the config, and train anew"
                help += f"; only {listed(f'output.{name}' for name in adjustable)} can" * bool(adjustable)
                at = value.origins.written[()].location
                raise refusal(Code.INVALID_VALUE, "this setting cannot change in a trained model", at, help)
            document = document.overridden(key, value)
        output = validate(Architecture, document, check_paths=False).output
        if isinstance(output, Autoregressive):
            with (own := Findings()).scope(OUTPUT):
                output.require_search_fits(self.architecture.sources())
            findings.extend(map(document.origins.locate, own))
        if not isinstance(output, UsesTables):
            return self.with_output(output)
        # Another tool's flags set every key of the search, whether the user has written it or not.
        for given, (key, value) in zip(overrides, changes, strict=True):
            if isinstance(given, str) and (reason := output.why_idle(key[1:])):
                at, help = value.origins.written[()].location, "also set `output.lexicon` or `output.language_model`"
                help = f"also set `output.{RESCORER}`" if RESCORER in reason else help
                findings.add("warning", Code.NO_EFFECT, f"`{key[-1]}` has no effect: {reason}", at, help)
        with (own := Findings()).scope(OUTPUT):
            output.check_search(self.states[OUTPUT], own)
        findings.extend(map(document.origins.locate, own))
        if all(key[1] not in output.keys_with({Role.TABLE}) for key, _ in changes):
            return self.with_output(output)
        from seqwright.model.tables import build_tables

        kept = {name: table for name, table in self.tables.items() if all(key[1] != name for key, _ in changes)}
        own, tables = Findings(), self.tables
        with own.scope(OUTPUT):
            tables = build_tables(output, self.states[OUTPUT], None, kept, own)
        findings.extend(map(document.origins.locate, own))
        return replace(self.with_output(output), tables=tables)

    def network_changes(self, architecture: Architecture) -> list[Key]:
        """Return the keys by which `architecture` gives this model's weights another meaning."""
        sections = set(Architecture.model_fields)
        old, new = (each.model_dump(mode="json", include=sections) for each in (self.architecture, architecture))
        return [key for key, role in changed_keys(old, new, architecture).items() if role in SHAPES_NETWORK]

    def paths(self) -> set[Path]:
        """Return every path in the config."""
        others = (self.config["run_dir"], (self.config.get("train") or {}).get("start_from"))
        return {*paths_in([self.architecture, self.data]), *map(Path, filter(None, others))}

    def missing_data(self, split: str) -> Path | None:
        """Return a source of that split which is no longer where the config says, if there is one."""
        paths = paths_in(self.data.splits[split])
        gone = (path for path in paths if not (numbered_files(path) if is_numbered(path) else path.exists()))
        return next((path for path in gone if not (path.is_dir() and is_read_whole(path))), None)

    def named_files(self) -> Iterator[Path]:
        """Yield the files that the config names: the data, those of the tokenizers and modules, and the run's log."""
        reads_recordings = any(each.reads_recordings for each in self.architecture.inputs.values())
        options = ReadOptions(holds_several_fields=True, reads_recordings=reads_recordings)
        for path in paths_in(self.data):
            yield from numbered_files(path).values() if is_numbered(path) else [path]
            with suppress(RefusedError, OSError):  # it may have changed in any way
                if path.is_dir() or path.is_file():  # a pipe is not to be read
                    yield from find_format(Content(path), options).watched()  # such as the transcripts of a corpus
        yield from paths_in(self.architecture)
        yield from module_files(self.architecture)
        yield from (Path(self.config["run_dir"], name) for name in (LOG, REPORT, REPORT_FACTS))

    @cached_property
    def data(self) -> Data:
        return validate(Data, Document.from_python(self.config["data"]), check_paths=False)
