"""Input types. Each has its settings, its checks and its front end in one module, and its name in the list below."""

from typing import Annotated, Any

from seqwright.inputs.audio import Audio
from seqwright.inputs.base import Input
from seqwright.inputs.series.input import Series
from seqwright.inputs.text import Text
from seqwright.settings import OneOf

AnyInput = Annotated[Input[Any, Any], OneOf("input type", [Audio, Text, Series])]

__all__ = ["AnyInput", "Input"]
