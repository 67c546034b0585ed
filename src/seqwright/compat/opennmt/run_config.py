"""This module reads all that a run is told, and merges it: the YAML files, the model and what `auto_config` adds."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Self

from seqwright.compat.opennmt import catalog
from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import LABELLERS, ClassCall
from seqwright.compat.opennmt.model_file import read_model
from seqwright.compat.opennmt.schema import (
    DATA_KEYS,
    INERT,
    MANAGED,
    MISSING,
    ONLY_IN_V1,
    RENAMED,
    SECTIONS,
    Options,
    known_keys,
)
from seqwright.files import LARGEST_SETTINGS, read_bytes
from seqwright.findings import (
    Code,
    Findings,
    Key,
    Location,
    RefusedError,
    certain_match,
    dotted,
    listed,
    nearest,
    quoted,
    refusal,
)
from seqwright.settings import read_yaml
from seqwright.settings.document import Origin
from seqwright.settings.types import FileText

DESCRIPTION = "model_description.py"
_V1_AUTO_CONFIG = {"params": {"length_penalty": 0.6}}
_PLACES = ("", "data", *SECTIONS)
_NATIVE = {"inputs", "output"}
_NOT_NATIVE = {"model_dir", "auto_config", "params", "eval", "infer", "score"}


@dataclass(frozen=True)
class Paths:
    """A `Paths` finds files as upstream does: under `--data_dir`, `model_dir` or the working directory."""

    model_dir: Path
    data_dir: Path | None
    must_exist: bool
    findings: Findings

    def find(self, given: Node) -> Path | None:
        name = _name(given)
        for folder in filter(None, (self.data_dir, self.model_dir, Path.cwd())):
            if os.path.exists(folder / name):  # noqa: PTH110 (never raises)
                return _absolute(folder / name)
        return _beside_config(given, self.findings)

    def file(self, given: Node) -> Node:
        """Return a node's file as an absolute path. One that is missing is reported."""
        path = self.find(given)
        if path is None:
            path = _absolute((self.data_dir or Path()) / _name(given))
            if self.must_exist:
                self._report_missing(given, path)
        elif path.is_dir():
            message = f"`{Location.of(path)}` is a folder, not a file"
            self.findings.add("error", Code.MISSING_FILE, message, given.at, "name a file inside it")
        return given.derive(str(path))

    def _report_missing(self, given: Node, path: Path) -> None:
        near = nearest(path.name, [neighbour.name for neighbour in path.parent.glob("*")])
        help = "correct the path; a relative one starts from the working directory, or from `--data_dir`"
        message = f"`{Location.of(path)}` does not exist"
        self.findings.add("error", Code.MISSING_FILE, message, given.at, f"did you mean `{near}`?" if near else help)


def _model_folder(given: Node, run_dir: Path | None, findings: Findings) -> Path:
    path = _absolute((run_dir or Path()) / _name(given))
    return path if run_dir or os.path.exists(path) else _beside_config(given, findings) or path  # noqa: PTH110


def _beside_config(given: Node, findings: Findings) -> Path | None:
    if not isinstance(given.value, FileText) or not os.path.exists(given.value.folder / given.value):  # noqa: PTH110
        return None
    message = f"{quoted(given.value)} is not in the working directory, so the one beside this file is used"
    help = "OpenNMT-tf itself would not look there"
    findings.add("note", Code.INFERRED_SETTING, message, given.at, help, cause="beside the config")
    return _absolute(given.value.folder / given.value)


def _name(given: Node) -> str:
    if isinstance(given.value, dict | list | bool | None) or not str(given.value) or "\0" in str(given.value):
        raise refusal(Code.INVALID_VALUE, f"expected a path, not {quoted(given.plain)}", given.at, "write one path")
    if "://" in str(given.value):
        raise refusal(Code.NOT_SUPPORTED, "remote files are not supported", given.at, "use a local path")
    return os.path.expanduser(str(given.value))  # noqa: PTH111 (never raises)


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


@dataclass(frozen=True)
class ConfigFlags:
    """A `ConfigFlags` holds the flags of a command line that bear on the settings."""

    files: Sequence[Path]
    model_type: str | None = None
    model_file: Path | None = None
    auto_config: bool = False
    model_dir: str | None = None
    run_dir: Path | None = None
    data_dir: Path | None = None
    seed: int | None = None
    devices: int = 1
    with_eval: bool | None = None  # unless a command says, whenever there are files to evaluate on
    is_v1: bool = False  # as the command shows; the files may show it too

    def description(self) -> bytes | None:
        """Return the choice of model as a model file, in the form that upstream keeps in `model_dir`."""
        if self.model_type:
            text = f'from opennmt import models\nmodel = lambda: models.get_model_from_catalog("{self.model_type}")\n'
            return text.encode()
        return read_bytes(self.model_file) if self.model_file else None


@dataclass(frozen=True)
class RunConfig:
    """A `RunConfig` holds a run's merged and checked options, by upstream's dotted keys, and its model."""

    flags: ConfigFlags
    options: Node  # checked, and with every default
    model: ClassCall | None
    paths: Paths
    is_v1: bool
    findings: Findings
    for_checkpoint: bool = False  # whether the network is for upstream's own weights, and so has its small constants

    @classmethod
    def read(cls, flags: ConfigFlags, sections: Collection[str], findings: Findings, must_exist: bool = True) -> Self:
        """Read and merge the files. Keys that are not honoured are named only in the `sections` in use."""
        tree, is_v1 = _read_files(flags.files, findings)
        model_dir, model = None, None
        with findings.scope():
            model_dir = _model_dir(flags, tree, findings)
        with findings.scope():
            model = _model(flags, model_dir)
        with findings.scope():
            options = _checked_options(tree)
        findings.raise_errors()
        assert model_dir
        is_v1 = is_v1 or flags.is_v1 or bool(model and catalog.is_v1(model))
        if flags.auto_config or options["auto_config"].value:
            tree = _auto_config(model, is_v1, findings).merged(tree)
            options = _checked_options(tree)
        _report_unhonoured(tree, sections, findings)
        return cls(flags, options, model, Paths(model_dir, flags.data_dir, must_exist, findings), is_v1, findings)

    def __getitem__(self, dotted: str) -> Node:
        return self.options[dotted]

    def named_model(self) -> ClassCall:
        """Return the model, for work that cannot do without it."""
        if self.model is None:
            message, at = "no model is named, and `model_dir` remembers none", Location.of(self.flags.files[0], 1)
            help = "pass `--model_type NAME`, such as `Transformer`, or `--model FILE.py`"
            raise refusal(Code.MISSING_KEY, message, at, help)
        return self.model

    @property
    def writes_text(self) -> bool:
        """Tell whether the model is one that searches for texts, as it is taken to be if none is named."""
        return not (self.model and self.model.name in LABELLERS)

    @property
    def is_language_model(self) -> bool:
        return bool(self.model and self.model.name == "LanguageModel")

    def dropout(self, own: Node) -> Node:
        """Return the rate of a dropout that the model sets to `own`."""
        return own if self["params.dropout"].value is None else self["params.dropout"]

    def no_effect(self, dotted: str, reason: str) -> None:
        """Note that a key has no effect, if the user has written it."""
        if self[dotted].is_written and self[dotted].value is not None:
            message = f"`{dotted.rpartition('.')[2]}` has no effect {reason}"
            self.findings.add("note", Code.NO_EFFECT, message, self[dotted].at)


def flag(name: str, value: object) -> Node:
    """Return a value that was given on the command line."""
    return Node(value, Origin(Location(f"--{name} {value}")))


def _model_dir(flags: ConfigFlags, tree: Node, findings: Findings) -> Path:
    given = flag("model_dir", flags.model_dir) if flags.model_dir else tree["model_dir"]
    if given.value is None:
        help = "add `model_dir: FOLDER`, or name the file that has it too"
        raise refusal(Code.MISSING_KEY, "`model_dir` is missing", given.at, help)
    return _model_folder(given, flags.run_dir, findings)


def _model(flags: ConfigFlags, model_dir: Path | None) -> ClassCall | None:
    if flags.model_type and flags.model_file:
        help = "pass a name from the catalog or a model file, not both"
        raise refusal(Code.INVALID_VALUE, "two models are named", Location.of(flags.model_file), help)
    if flags.model_type:
        return catalog.from_catalog(flags.model_type, flag("model_type", flags.model_type).origin)
    if flags.model_file:
        return read_model(flags.model_file)
    return read_model(model_dir / DESCRIPTION) if model_dir and os.path.isfile(model_dir / DESCRIPTION) else None  # noqa: PTH113


def _auto_config(model: ClassCall | None, is_v1: bool, findings: Findings) -> Node:
    """Return a model's own settings. With no model at hand, they suffice to search with a trained one."""
    origin = Origin(Location("--auto_config"))
    own = model.auto_config if model and model.auto_config else Node.of(catalog.SEQUENCE_TO_SEQUENCE, origin)
    merged = Node.of(_V1_AUTO_CONFIG if is_v1 else {}, origin).merged(_known_part(own, findings))
    return _named(replace(merged, is_written=False), ())


def _named(given: Node, key: Key) -> Node:
    """Locate by its key each value that no file holds."""
    if isinstance(given.value, dict):
        given = replace(given, value={name: _named(item, (*key, name)) for name, item in given.value.items()})
    elif isinstance(given.value, list):
        given = replace(given, value=[_named(item, key) for item in given.value])
    at = Location(f"--auto_config ({dotted(key)})" if key else "--auto_config")
    return given if given.is_written else replace(given, origin=Origin(at))


def is_config(path: Path) -> bool:
    """Tell upstream's files from ours: they bear no mark, but have keys that ours lack, and no `inputs`."""
    with suppress(RefusedError, OSError):
        is_small = path.is_file() and path.stat().st_size < LARGEST_SETTINGS
        values = read_yaml(path, Findings()).values if is_small else None
        if isinstance(values, dict) and not values.keys() & _NATIVE:
            data = values["data"] if isinstance(values.get("data"), dict) else {}
            return bool(values.keys() & _NOT_NATIVE or data.keys() & set(DATA_KEYS))
    return False


def _read_files(paths: Sequence[Path], findings: Findings) -> tuple[Node, bool]:
    """Merge files from left to right, and tell whether they are written for v1."""
    files = [_read_file(path, findings) for path in paths]
    is_v1 = any(len(key) == 2 and key[1] in ONLY_IN_V1 for file in files for key, _ in file.walk())
    tree = reduce(Node.merged, (_known_part(file, findings) for file in files))
    return tree, is_v1


def _read_file(path: Path, findings: Findings) -> Node:
    tree = Node.from_document(read_yaml(path, findings, as_pyyaml=True))
    if tree.value is None:
        return tree.derive({})
    if not isinstance(tree.value, dict):
        help = "name a YAML file with sections such as `data`, `params` and `train`"
        raise refusal(Code.INVALID_YAML, "this file holds no `key: value` settings", Location.of(path, 1), help)
    if tree.value.keys() >= _NATIVE:
        message, help = "this is a native config, not OpenNMT-tf's", "name it alone, and change it with `--set`"
        raise refusal(Code.INVALID_VALUE, message, tree["inputs"].at, help)
    return tree


def _known_part(tree: Node, findings: Findings) -> Node:
    """Return a tree with v2's names, and without the keys that upstream would not read."""
    sections = {name: given for name, given in _known(tree, "", findings).items() if given.value is not None}
    for name, section in sections.items():
        if name in SECTIONS and isinstance(section.value, dict):
            keys = {RENAMED[name].get(key, key): given for key, given in _known(section, name, findings).items()}
            if "exporters" in keys and keys["exporters"].value is None:  # unlike other nulls, not the default
                keys["exporters"] = keys["exporters"].derive([])
            sections[name] = replace(section, value=keys)
    return replace(tree, value=sections)


def _known(section: Node, name: str, findings: Findings) -> dict[str, Node]:
    known = known_keys(name)
    for key in section.value:
        if key not in known:
            report_unknown(key, section, name, known, findings)
    return {key: given for key, given in section.value.items() if key in known}


def report_unknown(key: str, section: Node, name: str, known: Collection[str], findings: Findings) -> None:
    """Warn of a key that upstream ignores, and say where it belongs or what it misspells."""
    given, match, fix = section.value[key], certain_match(key, known), None
    places = [f"under `{place}`" if place else "at the top level" for place in _PLACES if key in known_keys(place)]
    if places:
        message = f"{quoted(key)} is ignored {f'under `{name}`' if name else 'at the top level'}, as in OpenNMT-tf"
        help = f"move it {' or '.join(places).replace('at the', 'to the')}"
    else:
        message, near = f"unknown key {quoted(key)} is ignored, as in OpenNMT-tf", nearest(key, known)
        help = f"did you mean `{near}`?" if near else "remove it"
        fix = given.origin.rename(match) if match and match not in section.value else None
    findings.add("warning", Code.UNKNOWN_KEY, message, given.at, help, fix=fix)


def _checked_options(tree: Node) -> Node:
    """Return only the keys that are honoured, each with its type or its default."""
    sections = dict(tree.value)
    for name, schema in SECTIONS.items():
        if isinstance(tree[name].value, dict):
            honoured = {key: given for key, given in tree[name].value.items() if key in schema.model_fields}
            sections[name] = replace(tree[name], value=honoured)
    return replace(tree, value=sections).checked(Options)


def _report_unhonoured(tree: Node, sections: Collection[str], findings: Findings) -> None:
    """Name the keys that `checked_options` leaves out, in the `sections` that this command reads."""
    managed = {f"{name}.{key}": tree[name][key] for name in sections for key in MANAGED[name]}
    if written := {key: given for key, given in managed.items() if given.is_written and given.value is not None}:
        verb = "has" if len(written) == 1 else "have"
        message = f"{listed(written)} {verb} no effect here, where speed, memory and logging need no setting"
        findings.add("note", Code.NO_EFFECT, message, next(iter(written.values())).at)
    for key, reason in INERT.items():
        section, _, name = key.partition(".")
        if section in sections and tree[key].value:
            findings.add("note", Code.NO_EFFECT, f"`{name}` has no effect here: {reason}", tree[key].at)
    for key, (tuning, help) in MISSING.items():
        if not (given := tree["params"][key]).value:
            for name in (name for name in tuning if tree["params"][name].value is not None):
                findings.add("note", Code.NO_EFFECT, f"`{name}` has no effect without `{key}`", tree["params"][name].at)
        elif "train" in sections:
            findings.add("error", Code.NOT_SUPPORTED, f"`{key}` is not supported", given.at, help)
