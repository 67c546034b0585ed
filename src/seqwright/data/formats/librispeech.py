"""This module reads LibriSpeech's tree, in which a `.trans.txt` file lists the recordings beside it."""

from collections.abc import Iterator

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.corpus import Corpus, Utterance
from seqwright.findings import Code, Findings, quoted

_SUFFIX = ".trans.txt"


class LibriSpeech(Corpus):
    """An id is `speaker-chapter-number`, and names a recording of any format."""

    name = "librispeech"
    description = "a LibriSpeech tree"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.wants_corpus and any(file.name.endswith(_SUFFIX) for file in content.tree.others)

    def utterances(self, findings: Findings) -> Iterator[Utterance]:
        tree = self.content.tree
        unlisted = {path.with_suffix(""): path for path in tree.recordings}
        for file in (each for each in tree.others if each.name.endswith(_SUFFIX)):
            for number, line in Content(file).lines():
                if not (words := line.split()):
                    continue
                recording, fault = unlisted.pop(file.parent / words[0], None), None
                if recording is None:
                    message = f"no recording beside this file is called {quoted(words[0])}, or it is listed twice"
                    fault = Fault(Code.MISSING_FILE, message, "copy the corpus again, or remove this line")
                speaker = words[0].partition("-")[0] if "-" in words[0] else ""
                yield Utterance(file, number, words[0], recording, " ".join(words[1:]), speaker, fault=fault)
        self.note_left_out([path.name for path in unlisted.values()], "recording", "without a transcript", findings)
