"""The data stage: read, split, fit on the training data, and store. Each split is prepared once and cached."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT, Split
from seqwright.data.cache import Entry, cached, stored_path
from seqwright.data.settings import OpenPart, open_files
from seqwright.findings import Code, Findings, counted, refusal
from seqwright.model import States
from seqwright.model.architecture import dump_states
from seqwright.model.splits import ReadFields, encode_fields, read_fields

_MOST_SET_ASIDE = 5000  # examples; more would slow each evaluation, and tell little more


def prepare(
    config: Config, train: Sequence[OpenPart], kept: States, findings: Findings
) -> tuple[States, dict[str, Split]]:
    """The fitted states, those `kept` from another model among them, and the splits by name."""
    entries: list[Entry] = []
    set_aside = config.data.dev_share if config.data.dev is None else None
    with findings.scope():
        key = _key(config, train, [set_aside, dump_states(kept)])
        entries.append(cached(key, _opened_at(train), partial(_prepare_train, config, train, set_aside, kept)))
        findings.extend(entries[0].findings)
    states = config.parse_states(entries[0].states) if entries else None

    for name, paths in config.data.splits.items():
        if name == "train":
            continue
        files = open_files(paths, config.fields, config.data.group_by)
        with findings.scope():
            if states is None:
                _read(config, files, Findings())  # nothing is fitted, but its own faults belong in the same report
            else:
                key = _key(config, files, [name, entries[0].states])
                entries.append(cached(key, _opened_at(files), partial(_prepare_other, config, files, name, states)))
                findings.extend(entries[-1].findings)
    findings.raise_fatal()
    assert states
    return states, {name: split for entry in entries for name, split in entry.splits.items()}


def _key(config: Config, files: Sequence[OpenPart], role: Any) -> Any:
    fields = {
        name: [[str(part[name].path) for part in files], field.data_settings()] for name, field in config.fields.items()
    }
    return [fields, config.data.group_by, role]


def _prepare_train(
    config: Config, files: Sequence[OpenPart], set_aside: float | None, kept: States, folder: Path
) -> Entry:
    findings = Findings()
    parts = {"train": _read(config, files, findings)}
    if set_aside:
        parts = _set_aside(parts["train"], set_aside)
    states = config.fit(parts["train"], kept, findings)
    splits = {
        name: encode_fields(config, states, fields, findings, partial(stored_path, folder, name))
        for name, fields in parts.items()
    }
    fitted_from = [path for field in config.fields.values() for path in field.files_read()]
    return Entry(splits, dump_states(states), list(findings), _watched(files) + fitted_from)


def _prepare_other(config: Config, files: Sequence[OpenPart], name: str, states: States, folder: Path) -> Entry:
    findings = Findings()
    split = encode_fields(config, states, _read(config, files, findings), findings, partial(stored_path, folder, name))
    return Entry({name: split}, {}, list(findings), _watched(files))


def _read(config: Config, files: Sequence[OpenPart], findings: Findings) -> ReadFields:
    fields = read_fields(config, files, findings)
    if not len(fields[OUTPUT]):
        raise refusal(Code.NO_EXAMPLES, "this file holds no examples", fields[OUTPUT].places.whole, "check its path")
    return fields


def _set_aside(fields: ReadFields, share: float) -> dict[str, ReadFields]:
    """Whole examples, drawn with a seed of their own, so that runs with different seeds share one dev set."""
    count = len(fields[OUTPUT])
    if count < 2:
        message = f"{counted(count, 'example')} cannot be split into train and dev"
        help = "check that the file holds several examples and, in a table, that `group_by` tells them apart"
        raise refusal(Code.NO_EXAMPLES, message, fields[OUTPUT].places.whole, help)
    held = min(max(round(share * count), 1), count - 1, _MOST_SET_ASIDE)
    order = np.random.default_rng(0).permutation(count)
    parts = {"train": np.sort(order[held:]), "dev": np.sort(order[:held])}
    return {part: {name: field.take(indices) for name, field in fields.items()} for part, indices in parts.items()}


def _opened_at(files: Sequence[OpenPart]) -> int:
    """The shapes stage may have read the training files well before they are prepared."""
    return min(file.opened_at for part in files for file in part.values())


def _watched(files: Sequence[OpenPart]) -> list[Path]:
    return list(
        dict.fromkeys(path for part in files for file in part.values() for path in (file.path, *file.named_files))
    )
