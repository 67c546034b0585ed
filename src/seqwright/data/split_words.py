"""The name of a file or a folder often says which split it holds."""

import re
from collections.abc import Sequence

SPLIT_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation", "eval"},
    "test": {"test", "tst", "testing"},
}
_ANY = "|".join(sorted((word for own in SPLIT_WORDS.values() for word in own), key=len, reverse=True))
_COMPOUND = re.compile(rf"(data|news|x|y)?({_ANY})(data|set|list)?")  # but not `latest` or `interval`


def words_in(name: str) -> list[str]:
    """Return the runs of letters and of digits in a name, in lower case. `testset` and the like are two words."""
    runs = re.findall(r"[^\W\d_]+|\d+", name.casefold())
    parted = (found.groups() if (found := _COMPOUND.fullmatch(run)) else [run] for run in runs)
    return [word for words in parted for word in words if word]


def words_in_each(names: Sequence[str]) -> list[list[str]]:
    """Do as `words_in`, and also part the words that differ only by a split, as `sensortrain` and `sensortest` do."""
    words = list(map(words_in, names))
    runs = {run for own in words for run in own}
    parted: dict[str, Sequence[str]] = {}
    for found in filter(None, (re.fullmatch("(.*?)(training|train)(.*)", run) for run in runs)):
        before, word, after = found.groups()
        if others := [each for each in SPLIT_WORDS["dev"] | SPLIT_WORDS["test"] if before + each + after in runs]:
            parted |= {before + each + after: (before, each, after) for each in (word, *others)}
    return [[word for run in own for word in parted.get(run, [run]) if word] for own in words]


def split_of(words: Sequence[str]) -> str | None:
    """Return the split that the last telling one of these `words` stands for."""
    return next((split for word in reversed(words) for split, own in SPLIT_WORDS.items() if word in own), None)
