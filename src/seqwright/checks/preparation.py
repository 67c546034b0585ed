"""The data stage: read, split, fit on the training data, and store. Each split is prepared once and cached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seqwright.cache import Manifest, cache_folder, cached
from seqwright.checks.splits import check_splits
from seqwright.config import Config
from seqwright.data import OUTPUT, Split, Stored
from seqwright.data.settings import OpenPart, open_files
from seqwright.data.splitting import ReadFields
from seqwright.files import free_disk
from seqwright.findings import Code, Finding, Findings, in_bytes, refusal
from seqwright.model import States
from seqwright.model.architecture import dump_states
from seqwright.model.dataset import divide, encode_fields, read_fields
from seqwright.settings import Role


@dataclass(frozen=True)
class Prepared:
    states: States
    splits: dict[str, Split]
    size: int  # bytes in the cache


@dataclass(frozen=True)
class _Entry:
    """An `_Entry` is what the cache holds of one split's files."""

    splits: Mapping[str, Split]  # the training files also give `dev`, if that is set aside from them
    states: Mapping[str, str]  # as JSON, by field
    findings: Sequence[Finding]
    files: Sequence[Path]
    size: int  # bytes on disk

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> "_Entry":
        splits = {
            split: Split({name: Stored.open(_stored_path(folder, split, index)) for index, name in enumerate(names)})
            for split, names in manifest.metadata.get("fields", {}).items()
        }
        size = sum(file.stat().st_size for file in folder.iterdir())
        return cls(splits, manifest.metadata.get("states", {}), manifest.findings, manifest.sources, size)


def _stored_path(folder: Path, split: str, field_index: int) -> Path:
    return folder / f"{split}-{field_index}"


def prepare(config: Config, train: Sequence[OpenPart], kept: States, findings: Findings) -> Prepared:
    """`kept` are the fitted states that come from another model."""
    keys: list[Any] = []
    entries: list[_Entry] = []
    with findings.scope():
        keys.append(_key(config, train, [config.data.dev is None, dump_states(kept)]))
        prepare_train = partial(_prepare_train, config, train, kept)
        entries.append(cached("data", keys[-1], prepare_train, _Entry.read, _opened_at(train)))
        findings.extend(entries[0].findings)
    states = config.parse_states(entries[0].states) if entries else None

    for name, paths in config.data.splits.items():
        if name == "train":
            continue
        files = open_files(paths, config.fields, config.data)
        with findings.scope():
            if states is None:
                _read(config, files, Findings())  # nothing is fitted, but its own faults belong in the same report
            else:
                keys.append(_key(config, files, [name, entries[0].states]))
                prepare_other = partial(_prepare_other, config, files, name, states)
                entries.append(cached("data", keys[-1], prepare_other, _Entry.read, _opened_at(files)))
                findings.extend(entries[-1].findings)
    findings.raise_fatal()
    assert states
    splits = {name: split for entry in entries for name, split in entry.splits.items()}
    if findings.ok:
        watched = [path for entry in entries for path in entry.files]
        compared = cached(
            "data", keys, lambda _: _compare(config, states, splits, watched), _Entry.read, _opened_at(train)
        )
        findings.extend(compared.findings)
    if windows := config.windows(config.data):
        for name, split in splits.items():
            splits[name] = windows.cut(split, findings, config.data.window_step if name == "train" else None, name)
            if not len(splits[name]):
                findings.raise_errors()
    return Prepared(states, splits, sum(entry.size for entry in entries))


def _key(config: Config, files: Sequence[OpenPart], role: Any) -> Any:
    fields = {
        name: [[part[name].identity for part in files], field.data_settings()] for name, field in config.fields.items()
    }
    return [fields, config.data.values_with({Role.DATA}), role]


def _prepare_train(config: Config, files: Sequence[OpenPart], kept: States, folder: Path) -> Manifest:
    findings = Findings()
    parts = divide(config, config.data, _with_room(config, _read(config, files, findings)))
    states = config.fit(parts["train"], kept, findings)
    splits = {
        name: encode_fields(config, states, fields, findings, partial(_stored_path, folder, name))
        for name, fields in parts.items()
    }
    fitted_from = [path for field in config.fields.values() for path in field.files_read()]
    metadata = {"fields": {name: list(split.fields) for name, split in splits.items()}, "states": dump_states(states)}
    return Manifest(_watched(files) + fitted_from, list(findings), metadata)


def _prepare_other(config: Config, files: Sequence[OpenPart], name: str, states: States, folder: Path) -> Manifest:
    findings = Findings()
    fields = _with_room(config, _read(config, files, findings))
    split = encode_fields(config, states, fields, findings, partial(_stored_path, folder, name))
    return Manifest(_watched(files), list(findings), {"fields": {name: list(split.fields)}})


def _read(config: Config, files: Sequence[OpenPart], findings: Findings) -> ReadFields:
    fields = read_fields(config, files, findings)
    if not len(fields[OUTPUT]):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", fields[OUTPUT].places.whole, "check its path")
    return fields


def _with_room(config: Config, fields: ReadFields) -> ReadFields:
    """Decoding may take hours, so a disk that is too small is refused first."""
    needed = sum(input.stored_bytes(fields[name]) for name, input in config.inputs.items())
    if needed > (free := free_disk(cache_folder())):
        message = f"prepared, this data takes about {in_bytes(needed)}, but the cache's disk has {in_bytes(free)} free"
        help = f"set SEQWRIGHT_CACHE to a folder on a larger disk, or free some space for `{cache_folder()}`"
        raise refusal(Code.OUT_OF_DISK, message, fields[OUTPUT].places.whole, help)
    return fields


def _compare(config: Config, states: States, splits: Mapping[str, Split], files: list[Path]) -> Manifest:
    """An entry of findings alone: they take a pass over the training data."""
    findings = Findings()
    check_splits(config, states, splits, findings)
    return Manifest(files, list(findings))


def _opened_at(files: Sequence[OpenPart]) -> int:
    """The shapes stage may have read the training files well before they are prepared."""
    return min(file.opened_at for part in files for file in part.values())


def _watched(files: Sequence[OpenPart]) -> list[Path]:
    return list(dict.fromkeys(path for part in files for file in part.values() for path in file.watched()))
