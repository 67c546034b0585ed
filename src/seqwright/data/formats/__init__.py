"""This package holds one module for each file format, and the registry that picks among them."""

from pathlib import Path

from seqwright.data.content import Content
from seqwright.data.formats.arff import Arff
from seqwright.data.formats.audio import AudioFile
from seqwright.data.formats.audio_folder import AudioFolder
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.formats.class_folders import ClassFolders
from seqwright.data.formats.conll import Conll
from seqwright.data.formats.csv import Csv
from seqwright.data.formats.folder import Folder
from seqwright.data.formats.json_array import JsonArray
from seqwright.data.formats.jsonl import JsonLines
from seqwright.data.formats.kaldi import Kaldi
from seqwright.data.formats.keyed_texts import KeyedTexts
from seqwright.data.formats.lhotse import Lhotse
from seqwright.data.formats.librispeech import LibriSpeech
from seqwright.data.formats.lines import Lines
from seqwright.data.formats.numpy_arrays import NumpyArrays
from seqwright.data.formats.parquet import Parquet
from seqwright.data.formats.sidecars import Sidecars
from seqwright.data.formats.spaced import Spaced
from seqwright.data.formats.tfrecord import TfRecord
from seqwright.data.formats.translation_xml import Tmx, Xliff
from seqwright.data.formats.ts import Ts
from seqwright.data.formats.tsf import Tsf
from seqwright.data.formats.ucr import Ucr
from seqwright.data.formats.unsupported import Unsupported
from seqwright.data.formats.wav2letter_list import Wav2letterList
from seqwright.data.formats.workbook import Workbook

# The first that recognizes a file reads it. Any text passes for CSV, so a new format goes above that.
FORMATS: tuple[type[Format], ...] = (
    Kaldi,
    LibriSpeech,
    AudioFolder,
    Sidecars,
    KeyedTexts,
    ClassFolders,
    Parquet,
    Folder,
    TfRecord,
    NumpyArrays,
    Workbook,
    Tmx,
    Xliff,
    Unsupported,
    AudioFile,
    Lhotse,
    Wav2letterList,
    JsonArray,
    JsonLines,
    Ts,
    Tsf,
    Arff,
    Conll,
    Lines,
    Ucr,
    Spaced,
    Csv,
)


def find_format(content: Content, options: ReadOptions) -> Format:
    """Pick the format of a file. One that the config names counts unless the content proves another."""
    chosen = [each for each in FORMATS if each.name == options.format and each.is_guessed]
    candidates = [each for each in FORMATS if not (chosen and each.is_guessed)]
    found = next((each for each in candidates if each.recognizes(content, options)), None)
    return (found or chosen[0])(content, options)


def is_read_whole(folder: Path) -> bool:
    """Tell whether a folder is data although it does not hold an example in each of its own files."""
    content, options = Content(folder), ReadOptions()
    return bool(content.tree.recordings) or not isinstance(find_format(content, options), Folder)
