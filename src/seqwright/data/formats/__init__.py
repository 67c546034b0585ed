"""This package holds one module for each file format, and the registry that picks among them."""

from seqwright.data.content import Content
from seqwright.data.formats.audio import AudioFile
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.formats.csv import Csv
from seqwright.data.formats.folder import Folder
from seqwright.data.formats.jsonl import JsonLines
from seqwright.data.formats.lines import Lines
from seqwright.data.formats.parquet import Parquet
from seqwright.data.formats.tfrecord import TfRecord
from seqwright.data.formats.wav2letter_list import Wav2letterList

# The first that recognizes a file reads it. Any text passes for CSV, so a new format goes above that.
FORMATS: tuple[type[Format], ...] = (
    Folder,
    TfRecord,
    Parquet,
    AudioFile,
    Wav2letterList,
    JsonLines,
    Lines,
    Csv,
)


def find_format(content: Content, options: ReadOptions) -> Format:
    """Pick the format of a file. One that the config names counts unless the content proves another."""
    chosen = [each for each in FORMATS if each.name == options.format and each.is_guessed]
    candidates = [each for each in FORMATS if not (chosen and each.is_guessed)]
    found = next((each for each in candidates if each.recognizes(content, options)), None)
    return (found or chosen[0])(content, options)
