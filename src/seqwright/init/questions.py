"""What the files cannot tell, and the flags that say it instead."""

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
    """The answers that were given in advance, and how to get any other."""

    ask: Callable[[Question], str]
    target: Sequence[str] = ()  # columns, or one of the files
    type: OutputType | None = None
    group_by: str | None = None
    time: str | None = None
    horizon: int | None = None
    window: int | None = None
