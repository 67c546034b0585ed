"""This package holds the types of input. Each has its settings, checks and front end, and is listed below."""

from typing import Annotated, Any

from seqwright.inputs.audio import Audio
from seqwright.inputs.base import Input
from seqwright.inputs.series.input import Series
from seqwright.inputs.text import Text
from seqwright.settings import OneOf

AnyInput = Annotated[Input[Any, Any], OneOf("input type", [Audio, Text, Series])]

__all__ = ["AnyInput", "Input"]
