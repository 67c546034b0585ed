"""This module prepares the data for training: it reads, splits, fits and stores it once, and caches the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

from seqwright.cache import Manifest, cache_folder, cached
from seqwright.data import OUTPUT, Data, Examples, Split, Stored
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.csv import Csv
from seqwright.data.formats.lines import has_cells
from seqwright.data.markup import MarkupHabits
from seqwright.data.name_normalization import are_counted
from seqwright.data.sentences import TextLengths
from seqwright.data.settings import OpenPart, open_files
from seqwright.data.splitting import ReadFields
from seqwright.files import free_disk
from seqwright.findings import Code, Findings, in_bytes, refusal
from seqwright.model import annotations
from seqwright.model.architecture import Architecture, States, dump_states
from seqwright.model.cleaning import cleaned
from seqwright.model.data_profile import DataProfile, digest_of
from seqwright.model.dataset import divide, encode_fields, read_fields, with_history
from seqwright.model.forecast_timeline import seen_rows
from seqwright.outputs.capabilities import Autoregressive
from seqwright.settings import Role, paths_in

# It reports what the splits show side by side. That takes a pass over the training data, so its findings are cached.
CheckSplits = Callable[[States, Mapping[str, Split], Findings], None]

_LEFT_OUT = "left_out"  # is stored as a split is


@dataclass(frozen=True)
class PreparedData:
    states: States
    splits: dict[str, Split]
    profile: DataProfile
    size: int  # bytes in the cache
    latest: Split | None = None  # of a forecast, the training windows and those that reach into the dev data after them
    left_out: Split | None = None  # by `data.clean`


@dataclass(frozen=True)
class _Entry:
    """An `_Entry` is what the cache holds of one split's files."""

    splits: Mapping[str, Split]  # the training files also give `dev`, if that is set aside from them
    manifest: Manifest
    size: int  # bytes on disk

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> Self:
        splits = {
            split: annotations.attached(
                {name: Stored.open(_stored_path(folder, split, index)) for index, name in enumerate(names)}
            )
            for split, names in manifest.metadata.get("fields", {}).items()
        }
        return cls(splits, manifest, sum(file.stat().st_size for file in folder.iterdir()))


def _stored_path(folder: Path, split: str, field_index: int) -> Path:
    return folder / f"{split}-{field_index}"


def prepare(
    architecture: Architecture,
    data: Data,
    train: Sequence[OpenPart],
    kept: States,
    check_splits: CheckSplits,
    findings: Findings,
) -> PreparedData:
    """Prepare every split. `kept` are the fitted states that come from another model."""
    keys: list[Any] = []
    entries: list[_Entry] = []

    def add(files: Sequence[OpenPart], role: Any, write: Callable[[Path], Manifest]) -> None:
        keys.append(_key(architecture, data, files, role))
        entries.append(cached("data", keys[-1], write, _Entry.read, _opened_at(files)))
        findings.extend(entries[-1].manifest.findings)

    with findings.scope():
        add(train, dump_states(kept), partial(_prepare_train, architecture, data, train, kept))
    fitted = entries[0].manifest.metadata if entries else None
    states = fitted and architecture.parse_states(fitted["states"])
    profile = DataProfile.model_validate(fitted["profile"]) if fitted else DataProfile()

    earlier, windows = [train], architecture.windows(data)
    for name, paths in data.splits.items():
        if name == "train":
            continue
        options = architecture.read_options(ReadOptions(frequency=profile.frequency))
        files = open_files(paths, architecture.fields, data, options)
        with findings.scope():
            if states and windows and windows.shortest:
                role = [name, fitted, *keys]
                add(files, role, partial(_prepare_other, architecture, files, name, states, earlier=earlier))
                earlier = [*earlier, files]
            elif states:
                add(files, [name, fitted], partial(_prepare_other, architecture, files, name, states))
            else:
                _read(architecture, files, Findings())  # nothing is fitted, but its own faults belong in this report
    findings.raise_fatal()
    assert states
    splits = {name: split for entry in entries for name, split in entry.splits.items()}
    left_out = splits.pop(_LEFT_OUT, None)
    seen_in_dev = {key: tuple(own) for entry in entries for key, own in entry.manifest.metadata.get("seen", {}).items()}

    def compare(_: Path) -> Manifest:
        check_splits(states, splits, own := Findings())
        return Manifest([path for entry in entries for path in entry.manifest.sources], list(own))

    if findings.ok:
        findings.extend(cached("data", keys, compare, _Entry.read, _opened_at(train)).manifest.findings)
    latest = None
    if windows:
        dev = splits["dev"]
        if windows.shortest and len(dev) == len(splits["train"]) and dev[OUTPUT].leads.any():
            latest = windows.cut(dev, Findings(), data.window_step, "train")
        for name, split in splits.items():
            splits[name] = windows.cut(split, findings, data.window_step if name == "train" else None, name)
            if not len(splits[name]):
                findings.raise_errors()
    profile = profile.model_copy(update={"seen": profile.seen | seen_in_dev}) if seen_in_dev else profile
    return PreparedData(states, splits, profile, sum(entry.size for entry in entries), latest, left_out)


def gather_categories(
    architecture: Architecture, data: Data, train: Sequence[OpenPart], columns: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, list[str]]] | None:
    """Return the labels that the training examples, and no others, have in these `columns` of each input.

    If the data has faults, there are none: `prepare` reports those.
    """

    def gather(_: Path) -> Manifest:
        fields = dict(_read(architecture, train, findings := Findings()))
        found: dict[str, dict[str, list[str]]] = {}
        keys = {(name, column): f"{name}\0{column}" for name, own in columns.items() for column in own}
        for (name, column), key in keys.items():
            fields[key] = Examples.joined([part[name].labels(column, findings, may_be_empty=True) for part in train])
        training = divide(architecture, data, train, fields, findings)["train"]
        for (name, column), key in keys.items():
            found.setdefault(name, {})[column] = sorted(set(chain.from_iterable(training[key].items)))
        return Manifest(_watched(train), [], {"labels": found})

    with Findings().scope():
        key = _key(architecture, data, train, ["categories", columns])
        return dict(cached("data", key, gather, _Entry.read, _opened_at(train)).manifest.metadata["labels"])
    return None


def _key(architecture: Architecture, data: Data, files: Sequence[OpenPart], role: Any) -> Any:
    fields = {
        name: [[part[name].identity for part in files], field.data_settings()]
        for name, field in architecture.fields.items()
    }
    annotated = data.model_dump(mode="json", include={"example_weights", "alignments"})
    return [fields, data.values_with({Role.DATA}), annotated, data.dev is None, role]


def _prepare_train(
    architecture: Architecture, data: Data, files: Sequence[OpenPart], kept: States, folder: Path
) -> Manifest:
    findings = Findings()
    fields = _with_room(architecture, _read(architecture, files, findings))
    fields = {**fields, **annotations.read(data, files, fields[OUTPUT], findings)}
    split_up = partial(divide, architecture, data, files, findings=findings)
    if data.clean:
        parts, left_out = cleaned(architecture, data, fields, split_up, partial(_stored_path, folder, _LEFT_OUT))
    else:
        parts, left_out = split_up(fields), None
    annotated = {name: own for name, own in parts["train"].items() if name not in architecture.fields}
    parts = {split: {name: own[name] for name in architecture.fields} for split, own in parts.items()}
    profile = _profile_of_files(architecture, files)
    states = architecture.fit(parts["train"], kept, findings)
    splits = {
        name: encode_fields(architecture, states, own, findings, partial(_stored_path, folder, name))
        for name, own in parts.items()
    }
    for index, (name, own) in enumerate(annotated.items(), len(architecture.fields)):
        arrays = annotations.encode(name, own, architecture, splits["train"], findings)
        stored = Stored.pack(arrays, own, None, _stored_path(folder, "train", index))
        splits["train"] = Split({**splits["train"].fields, name: stored})
    source = splits["train"][next(iter(architecture.given_fields))]
    if architecture.inputs and isinstance(architecture.output, Autoregressive) and source.texts:
        lengths = TextLengths.measure(source.texts, source.lengths)
        markup = MarkupHabits.measure(source.texts, splits["train"][OUTPUT].texts or ())
        profile = profile.model_copy(update={"sources": lengths, "markup": markup})
    if architecture.window_forecast and data.window:
        in_time = "dev" in parts and parts["dev"][OUTPUT].leads is not None
        seen = parts["dev"][OUTPUT] if in_time else fields[OUTPUT]
        profile = profile.model_copy(
            update={"seen": seen_rows(files, seen, not (in_time and (data.split or data.test_rows)))}
        )
    if "test" in splits:
        profile = profile.model_copy(update={"test_digest": digest_of(splits["test"], architecture.given_fields)})
    splits |= {_LEFT_OUT: left_out} if left_out else {}
    metadata = {
        "fields": {name: list(split.fields) for name, split in splits.items()},
        "states": dump_states(states),
        "profile": profile.model_dump(mode="json"),
    }
    fitted_from = [path for field in architecture.fields.values() for path in field.files_read()]
    fitted_from += paths_in([data.example_weights, data.alignments])
    return Manifest(_watched(files) + fitted_from, list(findings), metadata)


def _profile_of_files(architecture: Architecture, files: Sequence[OpenPart]) -> DataProfile:
    name, input = next(iter(architecture.given_fields.items()))
    frequencies = [part[name].frequency for part in files]
    first = files[0][name].format
    return DataProfile(
        frequency=frequencies[0] if all(each == frequencies[0] for each in frequencies) else None,
        has_spaced_cells=are_counted(input.columns_read())
        and isinstance(first, Csv)
        and not has_cells(first.content.first_text),
    )


def _prepare_other(
    architecture: Architecture,
    files: Sequence[OpenPart],
    name: str,
    states: States,
    folder: Path,
    earlier: Sequence[Sequence[OpenPart]] = (),
) -> Manifest:
    """Prepare a split that has files of its own. A forecast's may go on from those of `earlier` splits."""
    findings = Findings()
    fields = _with_room(architecture, _read(architecture, files, findings))
    seen = seen_rows(files, fields[OUTPUT], True) if earlier and name == "dev" and files[0][OUTPUT].layout.time else {}
    fields = with_history(architecture, earlier, files, fields, findings)
    split = encode_fields(architecture, states, fields, findings, partial(_stored_path, folder, name))
    watched = _watched([part for own in (*earlier, files) for part in own])
    return Manifest(watched, list(findings), {"fields": {name: list(split.fields)}, "seen": seen})


def _read(architecture: Architecture, files: Sequence[OpenPart], findings: Findings) -> ReadFields:
    fields = read_fields(architecture, files, findings)
    if not len(fields[OUTPUT]):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", fields[OUTPUT].places.whole, "check its path")
    return fields


def _with_room(architecture: Architecture, fields: ReadFields) -> ReadFields:
    """Refuse a disk that is too small before decoding, which may take hours."""
    needed = sum(input.stored_bytes(fields[name]) for name, input in architecture.inputs.items())
    if needed > (free := free_disk(cache_folder())):
        message = f"prepared, this data takes about {in_bytes(needed)}, but the cache's disk has {in_bytes(free)} free"
        help = f"set SEQWRIGHT_CACHE to a folder on a larger disk, or free some space for `{cache_folder()}`"
        raise refusal(Code.OUT_OF_DISK, message, fields[OUTPUT].places.whole, help)
    return fields


def _opened_at(files: Sequence[OpenPart]) -> int:
    """Return when the first file was opened, which may be well before the data is prepared."""
    return min(file.opened_at for part in files for file in part.values())


def _watched(files: Sequence[OpenPart]) -> list[Path]:
    return list(dict.fromkeys(path for part in files for file in part.values() for path in file.watched()))
