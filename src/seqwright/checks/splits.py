"""These checks compare the splits, to find examples that repeat training ones and data of another kind."""

import math
import os
from collections.abc import Hashable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqwright.checks.mismatched_pairs import check_pairing
from seqwright.checks.noisy_pairs import check_noise
from seqwright.checks.preprocessing import check_overlap, check_pretokenized
from seqwright.config import Config
from seqwright.data import OUTPUT, Array, Split, Stored
from seqwright.data.examples import Indices
from seqwright.data.field import DetectsDrift
from seqwright.data.lazy import evenly_spaced
from seqwright.data.split_words import split_of, words_in
from seqwright.findings import Code, Findings, Location, Severity, counted
from seqwright.model import States
from seqwright.settings import paths_in

_WORRYING_SHARE = 0.25  # a few short sentences or commands occur twice in any corpus
_SAMPLE = 200
_RUN = 12  # rows that must repeat one after another, in data that is cut into windows
_NUMBERS_PER_BLOCK = 2**20
_LENGTH_RATIO = 4
_FEWEST_LENGTHS = 10


def check_splits(config: Config, states: States, splits: Mapping[str, Split], findings: Findings) -> None:
    """Run the checks that take a pass over the data, on the splits as they are before any windows are cut."""
    swapped = check_pairing(config, splits, pairing := Findings())
    findings.extend(pairing)
    if all(each.severity == "note" for each in pairing):  # or else that is the cause of most faulty pairs
        check_noise(config, splits["train"], noise := Findings())
        findings.extend(each for each in noise if each.severity != "note" or not list(pairing))
    check_pretokenized(config, states, splits, findings)
    _report_mixed_splits(config, splits["train"], findings)
    train, windows = splits["train"], config.windows(config.data)
    for name, other in splits.items():
        if name == "train":
            continue
        repeats = Findings()
        if not windows or not windows.length:
            _report_repeated_examples(train, name, other, name in config.data.splits, repeats)
        elif name in config.data.splits:  # what we divide by time repeats no rows of its own sequence
            _report_repeated_rows(train, name, other, windows.lead, repeats)
        findings.extend(repeats)
        # A forecast's later splits hold the earlier rows as their history.
        if all(finding.severity == "note" for finding in repeats) and not other[OUTPUT].leads.any():
            check_overlap(config, train, name, other, findings)
        if name not in swapped:
            _report_unlike(config, states, train, name, other, findings)


def _report_mixed_splits(config: Config, train: Split, findings: Findings) -> None:
    """Refuse a training folder whose files are all named as splits, and not all as training data."""
    for folder in filter(Path.is_dir, paths_in(config.data.train)):
        start, firsts = f"{folder}{os.sep}", dict[str | None, str]()
        for file in (each for each in train[OUTPUT].places.files if each.startswith(start)):
            names = file.removeprefix(start).split(os.sep)  # noqa: PTH206 (there may be millions)
            firsts.setdefault(next(filter(None, (split_of(words_in(name)) for name in names)), None), file)
            if None in firsts:
                break
        if "train" in firsts and None not in firsts and (held := [name for name in ("test", "dev") if name in firsts]):
            message = f"this is named as {held[0]} data, but lies in the training folder `{Location.of(folder)}`"
            help = "name only the training files under `data.train`; `seqwright init` sorts them by their names"
            findings.add("error", Code.REPEATED_EXAMPLES, message, Location.of(firsts[held[0]]), help)


def _report_unlike(config: Config, states: States, train: Split, name: str, other: Split, findings: Findings) -> None:
    """Note the first field in which the split `other`, called `name`, differs widely from the training data."""
    for key, field in config.fields.items():
        difference = field.difference(train[key], other[key], states[key]) if isinstance(field, DetectsDrift) else None
        if not difference and not config.data.window:
            difference = _other_lengths(train[key], other[key], config.step_duration(key))
        if difference:
            message = f"the {name} data is unlike the training data: {difference}"
            help = "check that both were made in the same way: the same units, order of columns, language and source"
            findings.add("note", Code.UNLIKE_TRAINING, message, other[key].places.whole, help)
            return


def _other_lengths(train: Stored, other: Stored, unit: float) -> str | None:
    usual, own = (float(np.median(each.lengths)) for each in (train, other))
    if min(len(train), len(other)) < _FEWEST_LENGTHS or max(usual, own) <= _LENGTH_RATIO * max(min(usual, own), 1):
        return None
    return f"a typical example has a length of {own * unit:.4g} here, but {usual * unit:.4g} in training"


def _report_repeated_examples(train: Split, name: str, other: Split, is_given: bool, findings: Findings) -> None:
    """Report the examples that equal a training one in every field. Unless `other` is given, we have set it aside."""
    train_lengths, own_lengths = _all_lengths(train), _all_lengths(other)
    if not len(own := np.flatnonzero(np.isin(own_lengths, train_lengths))):
        return
    # Where few different examples are possible, training ones repeat each other just as often, and nothing has leaked.
    sample = evenly_spaced(len(train), _SAMPLE)
    contents, sampled = list(_contents(other, own)), list(_contents(train, sample))
    suspects = np.flatnonzero(np.isin(train_lengths, np.r_[own_lengths, train_lengths[sample]]))
    places: dict[Hashable, list[int]] = {content: [] for content in (*contents, *sampled)}  # the first two in training
    for index, content in zip(suspects, _contents(train, suspects), strict=True):
        if content in places and len(places[content]) < 2:
            places[content].append(int(index))
    if repeats := [(int(index), places[each][0]) for index, each in zip(own, contents, strict=True) if places[each]]:
        (first, twin), share = repeats[0], len(repeats) / len(other)
        usual = float(np.mean([len(places[each]) > 1 for each in sampled]))
        message = (
            f"this example also stands at {train.places[twin]}; {len(repeats):,} of "
            f"{counted(len(other), f'{name} example')} ({share:.1%}) repeat training ones"
            + f", as {usual:.0%} of those do among themselves"
            * (usual >= 0.01)
        )
        remedy = "remove them from one of the two" if is_given else "keep each example only once in the data"
        help = f"{remedy}: they make the {name} scores look better than they are"
        severity = _severity(share - usual - math.sqrt(usual * (1 - usual) / len(other)))
        findings.add(severity, Code.REPEATED_EXAMPLES, message, other.places[first], help)


def _all_lengths(split: Split) -> Indices:
    """Return one number for the lengths of all fields of each example."""
    combined = np.zeros(len(split), np.int64)
    for field in split.fields.values():
        combined = combined * 1_000_003 + field.lengths
    return combined


def _contents(split: Split, indices: Indices) -> Iterator[Hashable]:
    """Hash each example. Texts count as typed, since different unknown words have the same id."""
    fields = (
        map(hash, map(np.ndarray.tobytes, field.pick(indices)))
        if field.texts is None
        else field.take(indices).texts or ()
        for field in split.fields.values()
    )
    return map(hash, zip(*fields, strict=True))


def _report_repeated_rows(train: Split, name: str, other: Split, lead: int, findings: Findings) -> None:
    """Report targets that repeat training rows. A sequence's first `lead` rows are only inputs, and may."""
    targets = other[OUTPUT]
    own = _runs(targets)
    repeated = np.flatnonzero(np.isin(own, _runs(train[OUTPUT])) & (own != 0))
    sequences = np.searchsorted(targets.starts, repeated, side="right") - 1
    are_targets = repeated - targets.starts[sequences] >= np.maximum(lead, targets.leads[sequences])
    if not are_targets.any():
        return
    repeated, sequence = repeated[are_targets], int(sequences[are_targets][0])
    first, rows = int(repeated[0]), int(np.minimum(np.diff(repeated), _RUN).sum()) + _RUN
    message = (
        f"from row {first - int(targets.starts[sequence]) + 1:,} of this sequence on, the targets repeat a stretch of "
        f"the training data; {rows:,} of {counted(len(targets.values), f'{name} row')} do"
    )
    help = f"end the training data where the {name} data begins, or give one file and a `split`"
    findings.add(_severity(rows / len(targets.values)), Code.REPEATED_EXAMPLES, message, targets.places[sequence], help)


def _runs(field: Stored) -> Array:
    """Return a fingerprint of the run that starts at each row: 0 if it changes too seldom to be told from chance."""
    total, width = len(field.values), int(np.prod(field.values.shape[1:]))
    factors = np.random.default_rng(0).integers(2**62, size=max(width, _RUN), dtype=np.uint64) * 2 + 1
    bounds = [*range(0, total, max(1, _NUMBERS_PER_BLOCK // width)), total]
    blocks = (field.values.read(start, stop).astype(np.float32).view(np.uint32) for start, stop in pairwise(bounds))
    rows = np.concatenate([np.zeros(0, np.uint64), *(each.reshape(-1, width) @ factors[:width] for each in blocks)])
    if total < _RUN:
        return np.zeros(0, np.uint64)
    runs = sliding_window_view(rows, _RUN)
    kinds = (np.diff(np.sort(runs), axis=1) != 0).sum(1) + 1
    return np.asarray((runs @ factors[:_RUN]) * (kinds > _RUN * 3 // 4))


def _severity(share: float) -> Severity:
    return "warning" if share >= _WORRYING_SHARE else "note"
