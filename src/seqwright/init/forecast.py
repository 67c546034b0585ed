"""This module drafts a forecast: which columns are forecast, known ahead or static, and what an absent row means."""

from collections.abc import Sequence

import numpy as np

from seqwright.data import Array
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.times import Times
from seqwright.init.columns import Column, Roles
from seqwright.init.field_settings import Section, inputs_of
from seqwright.init.questions import Question
from seqwright.settings.yaml import Commented

_QUANTILES = [0.1, 0.5, 0.9]
_MOST_CATEGORIES = 100
_LIKE_A_COUNT = 3  # the smallest value of a column whose zeros were left out, at most


def draft_forecast(
    roles: Roles, targets: Sequence[Column], horizon: int
) -> tuple[Section, dict[str, Section], Section]:
    """Return what a forecast adds to the `data` section, its inputs, and its output."""
    times, questions = _times(roles), roles.questions
    known, static = list(map(roles.named, questions.known_ahead)), []
    others = [each for each in roles.free if all(each.name != own.name for own in (*targets, *known))]
    others = [each for each in others if each.is_numeric or each.distinct <= _MOST_CATEGORIES]
    if roles.group:
        static = [each for each in others if roles.describes_sequences(each) and not each.is_named_as_group]
    changing = [each for each in others if not each.is_constant_in(roles.sequences)]
    # Last rows that leave some columns empty are the future: those are to be forecast, and the others known ahead.
    lasts = _last_rows(roles, times)
    empty = [each for each in (*targets, *changing) if each.is_numeric and np.isnan(each.numbers[lasts]).all()]
    if empty and all(each in empty for each in targets):
        filled = (each for each in changing if each not in empty and not each.cells.is_empty()[lasts].any())
        known += [each for each in filled if not each.counts_rows_in(roles.sequences) and not questions.known_ahead]
        targets = targets or empty

    inputs = inputs_of(roles.source, roles, [*known, *static])
    series = inputs["series"]
    series.pop("missing", None)
    if "columns" in series:
        series["columns"] = Commented(series["columns"].value, "the forecast reads the past of these")
    if known:
        series["known_ahead"] = Commented(
            [each.name for each in known], "to predict, add rows with these and no targets"
        )
    if static:
        series["static"] = Commented([each.name for each in static], "one value for a whole sequence")
    output: Section = {"type": "values", "horizon": Commented(horizon, "rows to forecast")}
    if targets:
        output["columns"] = [column.name for column in targets]
    output["quantiles"] = Commented(_QUANTILES, "the median, and an 80% interval")
    if any(each.has_gaps for each in roles.free if each.is_numeric or each in (*known, *static) or each.has_few_values):
        series["missing"] = Commented("mask", "empty cells count as unknown, and in no loss and no score")

    layout: Section = {"window": questions.window} if questions.window else {}
    if absent := questions.absent or _ask_about_absent_rows(roles, times, targets or changing):
        layout["absent"] = Commented(absent, "the targets at a time that has no row: `zero` or `unknown`")
    return layout, inputs, output


def _times(roles: Roles) -> Times | None:
    table = roles.source.file.table
    if not roles.time or not roles.time.holds_times:
        return None
    groups = Groups.by_column(table, roles.group.cells) if roles.group else roles.source.file.groups
    return Times.read(Groups.all_rows(table) if roles.is_one_series else groups, roles.time.cells, sort=True)


def _last_rows(roles: Roles, times: Times | None) -> Array:
    if times:
        return times.groups.rows_at(times.groups.ends.astype(np.int64) - 1)
    return np.asarray(len(roles.sequences) - 1 - np.unique(roles.sequences[::-1], return_index=True)[1])


def _ask_about_absent_rows(roles: Roles, times: Times | None, targets: Sequence[Column]) -> str | None:
    if not times or (absent := times.with_absent_rows(None).groups.absent) is None:
        return None
    values = [each.numbers[np.isfinite(each.numbers)] for each in targets if each.is_numeric]
    lack_zeros = all(len(own) and not (own % 1).any() and 0 < own.min() <= _LIKE_A_COUNT for own in values)
    text = f"{absent.sum():,} times have no row. Are the targets there zero, or unknown?"
    return roles.questions.ask(Question("--absent", text, ["zero", "unknown"], "zero" if lack_zeros else "unknown"))
