"""This module finds what a translation must carry over as it is: tags, placeholders, addresses and numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Literal, Self

from seqwright.settings import Record

Kind = Literal["tags", "placeholders", "addresses", "numbers", "characters"]

_ATTRIBUTE = r"""\s+[^\s<>="']+(?:\s*=\s*(?:"[^"]{0,4000}"|'[^']{0,4000}'|[^\s"'<>]+))?+"""
_TAGS = rf"</?(?:[^\W\d][\w:.-]*|\d[\d:.]*)(?:{_ATTRIBUTE})*+\s*/?>|<!--[^<>]*-->|\{{\\[^{{}}]*\}}"
_PLACEHOLDERS = (
    r"\{\{[^{}]*\}\}|[$%#]?\{ ?[^{}\s]* ?\}|%[A-Z_]{2,}%|\$[A-Z][A-Z_]+\b|\\[nt]|&(?:[a-zA-Z]{2,8}|#x?[0-9a-fA-F]+);"
    r"|(?<!\d)%(?:\d+\$|\(\w+\))?[-+#]?\d*+(?:\.\d+)?(?:ll?|h|z)?[sdifuxXeEgGc@](?![a-z])(?:%%)?|(?<![\w%])%\d\b"
)
_PATH = r"""(?:[^\s<>"()\u2018-\u201f«»\u3000-\u9fff\uff00-\uffef]|\([^\s<>()]*\))*(?<![.,;:!?'\]])"""
_ADDRESSES = (
    rf"(?<![A-Za-z0-9])(?:(?:https?|s?ftp|file)://|mailto:|www\.(?=\w)){_PATH}"
    r"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
    rf"|(?<![\w.-])(?:[a-z0-9-]++\.)+(?:com|org|net|edu|gov|io)\b(?:/{_PATH})?"
)
MARKUP = re.compile(f"(?P<tags>{_TAGS})|(?P<addresses>{_ADDRESSES})|(?P<placeholders>{_PLACEHOLDERS})")

_NUMBER = re.compile(r"(?<![A-Za-z\d])(\d+(?:[.,'\u2019\s]\d{3}(?!\d))*)(?:[.,](\d+))?")

_SAMPLE = 5000  # pairs
_FEWEST_LEARNT = 20  # pairs that carry a kind over, before a model may be able to
_USUAL = 0.2  # of the sources. What is rarer, and missing in its targets, is noise and not the task
_SHORTENED = 0.25  # of the sources' bytes. No language is that much briefer than another


def lost_numbers(source: str, translation: str) -> list[str]:
    """Return the numbers of a `source` that its `translation` lacks, however each parts thousands and decimals."""
    if not _NUMBER.search(source):
        return []
    source, translation = MARKUP.sub(" ", source), MARKUP.sub(" ", translation)
    left, groups = Counter(map(_value, _NUMBER.finditer(translation))), Counter(_groups(translation))
    lost = []
    for number in _NUMBER.finditer(source):
        own = Counter(_groups(number[0]))
        if left[_value(number)] > 0:
            left[_value(number)] -= 1
        elif not own <= groups:  # as they are in a date or a time that is punctuated otherwise
            lost.append(number[0])
        groups -= own
    return lost


def _digits(text: str) -> str:
    return "".join(str(int(each)) for each in text if each.isdecimal())


def _value(number: re.Match[str]) -> tuple[str, str]:
    return _digits(number[1]).lstrip("0"), _digits(number[2] or "").rstrip("0")


def _groups(text: str) -> list[str]:
    return [_digits(each).lstrip("0") for each in re.findall(r"\d+", text)]


class MarkupHabits(Record):
    """`MarkupHabits` say what the training targets do with the markup of their sources."""

    learnt: list[Kind] = []  # noqa: RUF012 (pydantic copies defaults); they carry it over, so the model may too
    dropped: list[Kind] = []  # noqa: RUF012 (likewise); they do without it, as summaries do

    @classmethod
    def measure(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        step = 1 + len(sources) // _SAMPLE
        pairs = [pair for pair in zip(sources[::step], targets[::step], strict=True) if all(pair)]
        if pairs and median(len(target.encode()) / len(source.encode()) for source, target in pairs) < _SHORTENED:
            return cls(dropped=["tags", "placeholders", "addresses", "numbers", "characters"])
        seen, carried = Counter[str](), Counter[str]()
        for source, target in pairs:
            kept = {str(each.lastgroup): each[0] in target for each in MARKUP.finditer(source)}
            kept |= {"numbers": not lost_numbers(source, target)} if _NUMBER.search(source) else {}
            seen.update(kept.keys())
            carried.update(kind for kind in kept if kept[kind])
        learnt = [kind for kind in sorted(seen) if carried[kind] >= max(_FEWEST_LEARNT, seen[kind] / 2)]
        dropped = [
            kind for kind in sorted(seen) if seen[kind] >= _USUAL * len(pairs) and carried[kind] < seen[kind] / 2
        ]
        return cls.model_validate({"learnt": learnt, "dropped": dropped})
