"""These functions make the phrases that many messages share."""

import re
from collections.abc import Collection, Iterable
from datetime import timedelta

from rapidfuzz.distance import OSA


def quoted(value: object, width: int = 60) -> str:
    text = str(value)
    return f"`{text[:width]}…`" if len(text) > width else f"`{text}`"


def listed(names: Iterable[object], most: int = 20) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 0.995e9 else f"{size / 1e6:,.{0 if size >= 1e7 else 1}f} MB"


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a key for sorting that puts `2` before `10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))], name


def duration(seconds: float) -> str:
    """Write a span of time in seconds, as `H:MM:SS` or in days."""
    if (days := seconds / timedelta(days=1).total_seconds()) >= 2:
        return f"{days:,.0f} days"
    return f"{seconds:.0f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


def number(value: float | None) -> str:
    """Write a score or a loss with four significant digits."""
    return "undefined" if value is None else f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"


def nearest(name: str, known: Collection[str]) -> str | None:
    """Return the known name that `name` most likely misspells or shortens."""
    typed = name.casefold()
    best = min(known, key=lambda other: OSA.normalized_distance(typed, other.casefold()), default=None)
    if best is not None and OSA.normalized_distance(typed, best.casefold()) <= 0.4:
        return best
    related = (other for other in known if len(typed) >= 3 and len(other) >= 3 and (typed in other or other in typed))
    return next(related, None)


def certain_match(name: str, known: Collection[str]) -> str | None:
    """Return the only known name within one keystroke of `name`, which is sure enough for `--fix`."""
    close = [other for other in known if OSA.distance(name.casefold(), other.casefold()) <= 1]
    return close[0] if len(close) == 1 and _is_typo(name.casefold(), close[0].casefold()) else None


def _is_typo(typed: str, known: str) -> bool:
    """Tell a typo from another name one keystroke away: `lag2` from `lag1`, `mape` from `mae`."""
    if typed == known:
        return len(typed) > 3
    shorter = min(len(typed), len(known))
    same_numbers = re.findall(r"\d+", typed) == re.findall(r"\d+", known)
    return same_numbers and shorter > 3 and (typed[0] == known[0] or shorter > 5)


def suggestion(name: str, known: Collection[str], plural: str) -> str:
    """Return help for an unknown name: the nearest known one, or else all of them."""
    if near := nearest(name, known):
        return f"did you mean `{near}`?"
    return f"the {plural} are {listed(known)}" if known else f"there are no {plural}"
