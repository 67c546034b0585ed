"""This module parses and writes dates. A form is a pattern for `strptime` without the time of day."""

import re
from collections.abc import Sequence
from datetime import datetime

ISO = "iso"
_QUARTER, _HALF, _WEEK = "quarter", "half", "week"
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
    *("", _QUARTER, _HALF, _WEEK, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d. %m. %Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d/%b/%Y", "%d%b%Y", "%a, %d %b %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%YM%m", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"),
    # These are how statistical offices, and R's packages for series, write months and days.
    *("%Y-M%m", "%Y M%m", "%YM%mD%d", "%Y %b", "%Y %B", "%Y-%b", "%Y年%m月", "%b %y", "%b. %Y", "%B-%y", "%d-%m-%y"),
)

# Each has a year, and the number of a period in it. A quarter is `K` in Scandinavia, and `T` in France and Spain.
_PERIODS = {
    _QUARTER: (
        r"(?P<year>\d{4})[ :/-]?(?:[QqKT]|Qtr ?|Quarter )(?P<number>[1-4])",
        r"(?:[QT]|Qtr ?|Quarter )(?P<number>[1-4])[ /-]?(?P<year>\d{4})",
        r"(?P<number>[1-4])Q ?(?P<year>\d{4})",
    ),
    _HALF: (r"(?P<year>\d{4})[ -]?[HS](?P<number>[12])", r"[HS](?P<number>[12])[ /-](?P<year>\d{4})"),
    _WEEK: (r"(?P<year>\d{4})[ -]?[WU](?P<number>\d\d?)",),
}
_MONTHS = {_QUARTER: 3, _HALF: 6}
_CLOCK = re.compile(r"(^|T|,? )\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?( UTC| GMT)?$")


def forms_in_digits(typed: Sequence[str]) -> list[str]:
    """Return the forms of dates without separators that most of the texts have."""
    fitting = {form: sum(bool(re.fullmatch(digits, text)) for text in typed) for form, digits in _IN_DIGITS.items()}
    return [form for form, count in fitting.items() if 2 * count > len(typed)]


def read_date(text: str, form: str) -> datetime:
    """Parse a date, or raise `ValueError` if it has another form."""
    if form == ISO and not _period(
        text, _WEEK
    ):  # a week has a form of its own, so that later ones are written as weeks
        return datetime.fromisoformat(text)
    if period := _period(text, form):
        year, number = int(period["year"]), int(period["number"])
        return (
            datetime.fromisocalendar(year, number, 1)
            if form == _WEEK
            else datetime(year, _MONTHS[form] * (number - 1) + 1, 1)
        )
    return datetime.strptime(text, form + _clock_form(text) or "%H:%M")


def _period(text: str, form: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, text) for pattern in _PERIODS.get(form, ()))), None)


def written(date: datetime, form: str, like: str) -> str:
    if period := _period(like, form):
        year, number = date.isocalendar()[:2] if form == _WEEK else (date.year, (date.month - 1) // _MONTHS[form] + 1)
        parts = {period.span("year"): str(year), period.span("number"): f"{number:0{len(period['number'])}}"}
        for (start, end), part in sorted(parts.items(), reverse=True):
            like = like[:start] + part + like[end:]
        return like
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
