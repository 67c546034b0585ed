"""This module knows the layouts in which whole corpora are published, and what `init` need not ask of each format."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from seqwright.data.audio import AUDIO_SUFFIX, has_audio_suffix
from seqwright.data.content import Content, is_visible
from seqwright.data.formats import find_format
from seqwright.data.formats.audio_folder import AudioFolder
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.class_folders import SPLIT_LISTS, ClassFolders
from seqwright.data.formats.corpus import Corpus
from seqwright.data.formats.kaldi import kaldi_folder
from seqwright.data.formats.keyed_texts import RecordingNames
from seqwright.data.formats.lhotse import manifest_kind
from seqwright.data.formats.parquet import Parquet
from seqwright.findings import Code, Location, listed, printable, quoted, refusal
from seqwright.init.file_types import Source

# The same data often comes in several formats side by side, as in the archives of series. The first of these counts.
_ALTERNATIVES = (".ts", ".tsv", ".arff", ".txt")
_MANIFEST_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".lst"}
_MOST_MANIFESTS = 50  # more are examples
_MOST_NAMED = 8  # sources of a split
_ABOUT_DATA = {"readme", "license", "licence", "copying", "citation", "changelog"}


def is_corpus(folder: Path) -> bool:
    """Tell whether one format reads this folder as a whole, with its inputs and its targets."""
    return isinstance(find_format(Content(folder), ReadOptions()), Corpus | AudioFolder | Parquet)


def is_sorted_by_class(folder: Path, marked: Sequence[Path]) -> bool:
    """Tell whether the `marked` folders, which are named like a split, hold recordings as their neighbours do."""
    if not marked:
        return False
    holders = {path.parent for path in Content(folder).tree.recordings}
    return holders > set(marked) and isinstance(find_format(Content(folder), ReadOptions()), ClassFolders)


def manifests_among(paths: Sequence[Path]) -> list[Path]:
    """Return the tables and lists that name recordings. Of Common Voice's, those that were not validated are none."""
    if any(map(kaldi_folder, paths)):
        return list(dict.fromkeys(filter(None, map(kaldi_folder, paths))))
    files = [path for path in paths if not _MANIFEST_SUFFIXES.isdisjoint(path.suffixes) and path.is_file()]
    if len(files) > _MOST_MANIFESTS:
        return []
    listing = [
        path
        for path in files
        if re.search(rf"{AUDIO_SUFFIX}\b".encode(), Content(path).head) or manifest_kind(Content(path))
    ]
    return [path for path in listing if path.name == "validated.tsv"] or without_doubles(listing)


def is_about_data(path: Path) -> bool:
    return (path.stem.casefold() in _ABOUT_DATA or path.suffix.casefold() in (".md", ".yaml")) and path.is_file()


def without_doubles(paths: Sequence[Path]) -> list[Path]:
    """Keep one path for each piece of data, where several files are parts or other forms of the same."""
    paths = list(dict.fromkeys(kaldi_folder(path) or path for path in paths))
    manifests = {path: manifest_kind(Content(path)) for path in paths if ".jsonl" in path.suffixes and path.is_file()}
    # lhotse's supervisions find their recordings, and its cuts hold both.
    best = next((kind for kind in ("cuts", "supervisions") if kind in manifests.values()), None)
    paths = [path for path in paths if best is None or manifests.get(path) in (None, best)]

    def has_better(path: Path) -> bool:
        better = _ALTERNATIVES[: _ALTERNATIVES.index(path.suffix)] if path.suffix in _ALTERNATIVES else ()
        return path.stem.endswith(("_TRAIN", "_TEST")) and any(path.with_suffix(each) in paths for each in better)

    paths = [path for path in paths if not has_better(path)]
    # A multivariate archive has each dimension once more, in a file of its own.
    return [path for path in paths if "Dimension" not in path.stem or path.suffix != ".arff"] or paths


def listed_splits(train: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the dev and test data of a folder of classes that lists them."""
    if len(train) != 1 or not train[0].is_dir() or not ClassFolders.recognizes(Content(train[0]), ReadOptions()):
        return {}
    return {split: [path] for split, name in SPLIT_LISTS.items() if (path := train[0] / name).is_file()}


def require_texts_within(paths: Sequence[Path]) -> None:
    """Refuse a list that names the recordings of a folder beside it, as the two would be paired line by line."""
    for folder, file in product(filter(Path.is_dir, paths), filter(Path.is_file, paths)):
        if RecordingNames(Content(folder)).start_lines_of(file):
            message = f"these lines start with the names of recordings in `{Location.of(folder)}`"
            help = "move this file into that folder, and give `init` the folder alone"
            raise refusal(Code.MISMATCHED_IDS, message, Location.of(file), help)


def account_of(given: Sequence[Path], splits: Mapping[str, Sequence[Path]]) -> str:
    """Say in comments what was found in the `given` folders, what it was taken for, and what lies unused beside it."""
    taken = [path for own in splits.values() for path in own]
    if not any(path.is_dir() for path in given):
        return ""
    lines = []
    for split, own in splits.items():
        for path in own[:_MOST_NAMED]:
            lines.append(f"{quoted(str(Location.of(path)), 200)} is taken for {split} data: {_description(path)}.")
        if len(own) > _MOST_NAMED:
            lines.append(f"So are {len(own) - _MOST_NAMED:,} more.")
    # Folders beside a manifest are likely to hold its recordings.
    parents = dict.fromkeys(path.parent for path in taken if path not in given and path.parent not in taken)
    has_files = {parent: any(path.parent == parent and path.is_file() for path in taken) for parent in parents}
    beside = (
        each for parent in parents for each in sorted(parent.glob("*")) if each.is_file() or not has_files[parent]
    )
    if unused := [
        each.name for each in beside if each not in taken and is_visible(each.name) and not has_audio_suffix(each.name)
    ]:
        lines.append(f"Not named here: {listed(unused, 8)}.")
    return "".join(f"# {printable(line)}\n" for line in lines)


def _description(path: Path) -> str:
    source = Source(path)
    return "lines of text" if source.form == "lines" else source.file.format.description
