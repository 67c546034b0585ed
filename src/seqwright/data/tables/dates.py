"""This module parses and writes dates. A form is a pattern for `strptime` without the time of day."""

import re
from collections.abc import Sequence
from datetime import datetime

ISO = "iso"
_QUARTER = "quarter"
# These would pass for numbers.
_IN_DIGITS = {
    "%Y%m": r"(19|20)\d{4}",
    "%Y%m%d": r"(19|20)\d{6}",
    "%Y%m%d%H": r"(19|20)\d{8}",
    "%Y%m%d%H%M": r"(19|20)\d{10}",
    "%Y%m%d%H%M%S": r"(19|20)\d{12}",
    "%m.%Y": r"\d\d\.(19|20)\d\d",
}
FORMS = (
    *("", _QUARTER, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d. %m. %Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d/%b/%Y", "%d%b%Y", "%a, %d %b %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%YM%m", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"),
)

_QUARTERS = re.compile(r"\d{4}[ -]?Q[1-4]|Q[1-4][ /-]\d{4}")
_CLOCK = re.compile(r"(^|T|,? )\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?( UTC| GMT)?$")


def forms_in_digits(typed: Sequence[str]) -> list[str]:
    """Return the forms of dates without separators that most of the texts have."""
    fitting = {form: sum(bool(re.fullmatch(digits, text)) for text in typed) for form, digits in _IN_DIGITS.items()}
    return [form for form, count in fitting.items() if 2 * count > len(typed)]


def read_date(text: str, form: str) -> datetime:
    """Parse a date, or raise `ValueError` if it has another form."""
    if form == ISO:
        return datetime.fromisoformat(text)
    if form == _QUARTER and _QUARTERS.fullmatch(text):
        return datetime(int(re.findall(r"\d{4}", text)[0]), 3 * int(text[text.index("Q") + 1]) - 2, 1)
    return datetime.strptime(text, form + _clock_form(text) or "%H:%M")


def written(date: datetime, form: str, like: str) -> str:
    if form == _QUARTER:
        return re.sub(r"Q\d", f"Q{(date.month + 2) // 3}", re.sub(r"\d{4}", str(date.year), like))
    if form != ISO:
        return date.strftime(form + _clock_form(like))
    if len(like) <= len("2024-01-31"):
        return date.date().isoformat()
    precision = "auto" if like[16:17] == ":" else "minutes"
    return date.isoformat("T" if "T" in like else " ", precision).replace(
        "+00:00", "Z" if like.endswith("Z") else "+00:00"
    )


def _clock_form(text: str) -> str:
    if not (clock := _CLOCK.search(text)):
        return ""
    lead, seconds, fraction, half, offset, zone = clock.groups("")
    parts = [lead, "%I:%M" if half else "%H:%M", seconds and ":%S", fraction and f"{fraction[0]}%f"]
    parts += [" " * part.startswith(" ") + code for part, code in ((half, "%p"), (offset, "%z")) if part]
    return "".join([*parts, zone])
