"""This module tells which of the user's paths are for training, dev and test, and which belong together."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from seqwright.data.formats.folder import is_numbered, numbered_files
from seqwright.findings import Code, Location, counted, listed, refusal

_SPLIT_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation", "eval"},
    "test": {"test", "tst"},
}


def sort_into_splits(paths: Sequence[Path], dev: Sequence[Path], test: Sequence[Path]) -> dict[str, list[Path]]:
    """Sort the paths by their names, but for `dev` and `test`, which the user has said are so."""
    said = {name: _sources(given) for name, given in (("dev", dev), ("test", test)) if given}
    held_out = {path.resolve() for own in said.values() for path in own}
    found, splits = [path for path in _sources(paths) if path.resolve() not in held_out], dict[str, list[Path]]()
    if not found:
        help = "name the training data apart from `--dev` and `--test`"
        raise refusal(Code.NO_EXAMPLES, "nothing is left to train on", Location.of(paths[0]), help)
    for path, words in zip(found, own_words(found), strict=True):
        splits.setdefault(_split_of(words) or "train", []).append(path)
    if "train" not in splits:
        splits = {"train": found}
    splits |= said
    return {name: splits[name] for name in _SPLIT_WORDS if name in splits}


def own_words(paths: Sequence[Path]) -> list[list[str]]:
    """Return the words in each path that not all the others have, as `en` in `corpus/train.en.gz`."""
    words = list(map(_words, map(os.path.abspath, paths)))
    return [
        [word for word in dict.fromkeys(own) if any(other.count(word) < own.count(word) for other in words)]
        for own in words
    ]


def in_order_of(train: Sequence[Path], others: Sequence[Path]) -> list[Path]:
    """Put each of `others` in the place of the training file that is named like it, or else as they came."""
    if len(others) != len(train):
        message = f"training has {counted(len(train), 'file')}, but this split has {len(others)}"
        help = f"name a partner for each of {listed(map(Location.of, train))}"
        raise refusal(Code.UNEQUAL_COUNTS, message, Location.of(others[0]), help)
    named = dict(zip(others, map(set, own_words(others)), strict=True))
    partners = [[path for path in others if named[path] & set(words)] for words in own_words(train)]
    ordered = [found[0] for found in partners if len(found) == 1]
    return ordered if sorted(ordered) == sorted(others) else list(others)


def _sources(paths: Sequence[Path]) -> list[Path]:
    return list(dict.fromkeys(source for path in paths for source in _within(path)))


def _within(path: Path) -> list[Path]:
    """Replace a folder by its splits or by its own folders, unless it holds an example a file."""
    if not is_numbered(path) or not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.glob("*") if not entry.name.startswith("."))
    marked = {entry: split for entry in entries if (split := _split_of(_words(entry.name)))}
    folders = [entry for entry in entries if entry.is_dir()]
    is_numbered_split = len(set(marked.values())) == 1 and all(map(str.isdigit, numbered_files(path) or [""]))
    if "train" in marked.values() and not is_numbered_split:  # as with `train_0.csv`, `train_1.csv`, ...
        return _sources(list(marked))
    return _sources(folders) if folders and len(folders) >= len(numbered_files(path)) else [path]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def _split_of(words: Sequence[str]) -> str | None:
    return next((split for word in reversed(words) for split, own in _SPLIT_WORDS.items() if word in own), None)
