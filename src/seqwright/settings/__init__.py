"""Settings are typed records that know their role, and where each of their values was written."""

from seqwright.settings.base import Choice, OneOf, Record, Settings, invalid, not_supported
from seqwright.settings.comparison import changed_keys
from seqwright.settings.document import Document, Origins
from seqwright.settings.roles import PREDICTION_ONLY, PREPARES_DATA, RESUMES_UNASKED, SHAPES_NETWORK, Role
from seqwright.settings.types import (
    AnyPath,
    Count,
    Depth,
    FilePath,
    Name,
    Names,
    NonNegative,
    Positive,
    Share,
    ShortForm,
    Whole,
    absolute_path,
    existing_file,
    paths_in,
)
from seqwright.settings.validation import validate
from seqwright.settings.yaml import read_assignment, read_yaml

__all__ = [
    "PREDICTION_ONLY",
    "PREPARES_DATA",
    "RESUMES_UNASKED",
    "SHAPES_NETWORK",
    "AnyPath",
    "Choice",
    "Count",
    "Depth",
    "Document",
    "FilePath",
    "Name",
    "Names",
    "NonNegative",
    "OneOf",
    "Origins",
    "Positive",
    "Record",
    "Role",
    "Settings",
    "Share",
    "ShortForm",
    "Whole",
    "absolute_path",
    "changed_keys",
    "existing_file",
    "invalid",
    "not_supported",
    "paths_in",
    "read_assignment",
    "read_yaml",
    "validate",
]
