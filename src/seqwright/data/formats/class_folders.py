"""This module reads recordings that are sorted into a folder for each class, as Speech Commands is."""

from collections.abc import Iterator
from pathlib import Path

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import Corpus, Utterance
from seqwright.files import on_disk
from seqwright.findings import Findings

# These files list the recordings of a split. The folder itself then stands for the others.
SPLIT_LISTS = {"dev": "validation_list.txt", "test": "testing_list.txt"}


class ClassFolders(Corpus):
    """The class is the outermost folder. One whose name starts with `_`, such as `_background_noise_`, is none."""

    name = "class folders"
    description = "recordings in a folder for each class"
    text_column = "label"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if content.path.name in SPLIT_LISTS.values():
            return options.reads_recordings is not False and "/" in content.first_text.partition("\n")[0].split(" ")[0]
        if not options.wants_corpus:
            return False
        # A trained model may be tested on a single class.
        classes = {_class_of(path, content.path) for path in content.tree.recordings} - {""}
        return len(classes) > (options.model_columns is None)

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        if not self.path.is_dir():
            for number, path in _listed(self.path):
                yield _utterance(path, self.path.parent)._replace(file=self.path, line=number)
            return
        lists = [path for name in SPLIT_LISTS.values() if (path := self.path / name).is_file()]
        held = {path for file in lists for _, path in _listed(file)}
        recordings = self.content.tree.recordings
        yield from (
            _utterance(path, self.path) for path in recordings if _class_of(path, self.path) and path not in held
        )
        outside = [path.relative_to(self.path) for path in recordings if not _class_of(path, self.path)]
        self.note_left_out(outside, "recording", "in no class's folder", findings)
        self.note_left_out(sorted(path.name for path in held), "recording", "listed for dev or test", findings)


def _listed(file: Path) -> Iterator[tuple[int, Path]]:
    lines = ((number, line.strip().lstrip("/\\")) for number, line in Content(file).lines())
    return ((number, on_disk(file.parent, line)) for number, line in lines if line)


def _class_of(path: Path, root: Path) -> str:
    first, *rest = path.relative_to(root).parts or [""]
    return first if rest and not first.startswith("_") else ""


def _utterance(path: Path, root: Path) -> Utterance:
    speaker, is_named, _ = path.stem.partition("_nohash_")  # as Speech Commands names a speaker's recordings
    name = path.relative_to(root).as_posix().removesuffix(path.suffix)
    return Utterance(path, 0, name, path, _class_of(path, root), speaker if is_named else "")
