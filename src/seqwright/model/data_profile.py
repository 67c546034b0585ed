"""This module holds what a model remembers of its training data as a whole, so that it can tell other data from it."""

import hashlib
from collections.abc import Iterable

from seqwright.data import Split
from seqwright.data.markup import MarkupHabits
from seqwright.data.sentences import TextLengths
from seqwright.data.tables.times import Frequency
from seqwright.settings import Record


class DataProfile(Record):
    """A `DataProfile` changes no weight. A model without one, or without a part of it, skips what that part is for."""

    frequency: Frequency | None = None
    """This is the step between the rows of a series, if they have times and are evenly spaced."""
    sources: TextLengths | None = None
    """These tell a paragraph from the texts that a text-to-text model has learnt from."""
    markup: MarkupHabits = MarkupHabits()
    """These tell whether such a model carries tags and numbers over by itself, or is meant to drop them."""
    has_spaced_cells: bool = False
    """This is true if the training table could pass for prose, as a space follows each of its delimiters."""
    test_digest: str | None = None
    """This identifies the inputs that `data.split` kept for the test."""
    seen: dict[str, tuple[float, int]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """This holds, by a hash of its id, the time and a checksum of the last row that a forecast saw of each series."""


def digest_of(split: Split, inputs: Iterable[str]) -> str:
    return hashlib.sha256("".join(split[name].digest for name in inputs).encode()).hexdigest()[:32]
