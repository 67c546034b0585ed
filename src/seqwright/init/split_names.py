"""This module tells which of the user's paths are for training, dev and test, and which belong together."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from seqwright.data.audio import has_audio_suffix
from seqwright.data.content import is_visible
from seqwright.data.formats.folder import is_numbered, numbered_files
from seqwright.data.split_words import SPLIT_WORDS, split_of, words_in_each
from seqwright.findings import Code, Location, counted, listed, refusal
from seqwright.init.corpora import (
    is_about_data,
    is_corpus,
    is_sorted_by_class,
    listed_splits,
    manifests_among,
    without_doubles,
)

_DEEPEST_SPLITS = 3  # levels of folders, as in `download/corpus/en/train.tsv`
_MOST_SEARCHED = 20  # folders side by side; more are speakers or classes


def sort_into_splits(paths: Sequence[Path], dev: Sequence[Path], test: Sequence[Path]) -> dict[str, list[Path]]:
    """Sort the paths by their names, but for `dev` and `test`, which the user has said are so."""
    said = {name: _sources(given) for name, given in (("dev", dev), ("test", test)) if given}
    held_out = {path.resolve() for own in said.values() for path in own}
    found, splits = [path for path in _sources(paths) if path.resolve() not in held_out], dict[str, list[Path]]()
    if not found:
        help = "name the training data apart from `--dev` and `--test`"
        raise refusal(Code.NO_EXAMPLES, "nothing is left to train on", Location.of(paths[0]), help)
    for path, words in zip(found, own_words(found), strict=True):
        splits.setdefault(split_of(words) or "train", []).append(path)
    if splits.keys() == {"dev", "test"}:  # as when only the small parts of a corpus were downloaded
        splits["train"] = splits.pop("dev")
    if "train" not in splits:
        splits = {"train": found}
    splits = listed_splits(splits["train"]) | splits | said
    return {name: splits[name] for name in SPLIT_WORDS if name in splits}


def own_words(paths: Sequence[Path]) -> list[list[str]]:
    """Return the words in each path that not all the others have, as `en` in `corpus/train.en.gz`."""
    words = words_in_each(list(map(os.path.abspath, paths)))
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
    return without_doubles([source for path in paths for source in _within(path)])


def _within(path: Path) -> list[Path]:
    """Replace a folder by its splits, its manifest or its own folders, unless it is read as a whole."""
    if not is_numbered(path) or not path.is_dir():
        return [path]
    if splits := _splits_in(path, _DEEPEST_SPLITS):
        # Manifests list what lies in the folders that are named like them.
        return _sources(manifests_among(splits) or splits)
    entries = _entries(path)
    if len(manifests := manifests_among(entries)) == 1:
        return manifests
    if is_corpus(path):
        return [path]
    folders, count = [entry for entry in entries if entry.is_dir()], len(numbered_files(path))
    if folders and len(folders) >= count:
        return _sources(folders)
    kinds = {entry.suffix for entry in entries}
    return entries if entries and not folders and len(kinds) == len(entries) else [path]


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.glob("*") if is_visible(entry.name) and not is_about_data(entry))


def _without_strays(splits: Mapping[Path, str]) -> list[Path]:
    """Leave out a file such as `eval.log`, where its split also has one of the same kind as training's."""
    kinds = {suffix for path, split in splits.items() if split == "train" for suffix in path.suffixes}
    alike = {path for path in splits if not path.suffix or kinds.intersection(path.suffixes)}
    served = {splits[path] for path in alike if path.suffix}
    return [path for path, split in splits.items() if path in alike or split not in served]


def _splits_in(folder: Path, levels: int) -> list[Path]:
    """Find the files and folders that are named as splits, in a folder or a little below it."""
    entries = _entries(folder)
    recordings = {entry.stem for entry in entries if has_audio_suffix(entry.name)}
    named = zip(entries, words_in_each([each.name for each in entries]), strict=True)
    marked = {each: split for each, words in named if each.stem not in recordings and (split := split_of(words))}
    if "train" in marked.values():
        # These may be the examples `train_0.csv`, `train_1.csv`, ..., or the sound of a train among other classes.
        is_numbered_split = len(set(marked.values())) == 1 and all(map(str.isdigit, numbered_files(folder) or [""]))
        is_class = is_sorted_by_class(folder, [each for each in marked if each.is_dir()])
        return [] if is_numbered_split or is_class else _without_strays(marked)
    folders = [entry for entry in entries if entry.is_dir()]
    if set(marked) == set(folders) and set(marked.values()) == {"dev", "test"}:
        return folders
    if levels == 1 or len(folders) > _MOST_SEARCHED or len(entries) > 5 * _MOST_SEARCHED:
        return []
    found = {each.name: splits for each in folders if (splits := _splits_in(each, levels - 1))}
    return found.get("data") or [path for splits in found.values() for path in splits]
