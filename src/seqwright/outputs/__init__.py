"""Each output type has its settings, checks and head in one module or package, and its name in the list below."""

from typing import Annotated, Any

from seqwright.outputs.base import Metrics, Output, Source
from seqwright.outputs.classes import Classes
from seqwright.outputs.head import Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.prediction import Prediction, Word
from seqwright.outputs.text import Text
from seqwright.outputs.transcript import Transcript
from seqwright.outputs.values import Values
from seqwright.settings import OneOf

AnyOutput = Annotated[Output[Any, Any], OneOf("output type", [Values, Classes, Transcript, Text])]

__all__ = [
    "AnyOutput",
    "Encoded",
    "Head",
    "Metrics",
    "Output",
    "OutputDecoder",
    "Prediction",
    "Source",
    "Tables",
    "Word",
]
