"""The name of a file or a folder often says which split it holds."""

import re
from collections.abc import Sequence

SPLIT_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation", "eval"},
    "test": {"test", "tst", "testing"},
}


def words_in(name: str) -> list[str]:
    """Return the runs of letters and of digits in a name, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def split_of(words: Sequence[str]) -> str | None:
    """Return the split that the last telling one of these `words` stands for."""
    return next((split for word in reversed(words) for split, own in SPLIT_WORDS.items() if word in own), None)
