"""This module holds the questions on what the files cannot tell, and the flags that answer them in advance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

OutputType = Literal["values", "classes", "transcript", "text"]


@dataclass(frozen=True)
class Question:
    flag: str  # that answers it in advance
    text: str
    choices: Sequence[str] = ()  # without any, the answer is a whole number
    likely: str | None = None  # good enough if nobody is there to ask


@dataclass(frozen=True)
class Questions:
    """`Questions` hold the answers that were given in advance, and know how to get any other."""

    ask: Callable[[Question], str]
    target: Sequence[str] = ()  # columns, or one of the files
    type: OutputType | None = None
    group_by: str | None = None
    time: str | None = None
    horizon: int | None = None
    window: int | None = None
    known_ahead: Sequence[str] = ()
    absent: Literal["zero", "unknown"] | None = None
    base_model: str | None = None
    streaming: bool = False
