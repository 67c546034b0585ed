"""wav2letter's flags, of both generations, as native settings."""

from pathlib import Path

from seqwright.compat.wav2letter.flags import Flags
from seqwright.compat.wav2letter.reading import read_file
from seqwright.compat.wav2letter.syntax import is_flags_file
from seqwright.compat.wav2letter.training import convert_training, is_for_decoding
from seqwright.findings import Findings, Location

__all__ = ["Flags", "convert_training", "flags_of_file", "is_flags_file", "is_for_decoding"]


def flags_of_file(path: Path, findings: Findings) -> Flags:
    return Flags(read_file(path, findings), Location.of(path), findings)
