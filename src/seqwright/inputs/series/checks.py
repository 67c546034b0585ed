"""This module finds columns that a network cannot use as they are, or that are unlike those of training."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from seqwright.data import Array, DataFile, Scaler, Stored
from seqwright.data.drift import other_levels, sample_of
from seqwright.data.faults import Faults
from seqwright.data.tables.numbers import is_numeric_column, missing
from seqwright.findings import Code, Finding, Findings, counted, listed, quoted

# First weights suit values of about 1. Log energies, of up to a few dozen, still train well.
_LARGEST, _SMALLEST = 100, 1e-3
_WIDEST_RATIO = 1e4
_LIKE_AN_ID = re.compile(r"(?:^|[\W_])(?i:id|ids|token|code|category|class|label)$|[a-z]I[dD]$")


def warn_of_unscaled(columns: Sequence[str], scaler: Scaler, findings: Findings) -> None:
    """Warn of numbers far from 1, for an input with `scaling: none`."""
    mean, deviation, low, high = np.array([scaler.mean, scaler.deviation, scaler.low, scaler.high])[:, : len(columns)]
    if not len(varying := np.flatnonzero(deviation)):
        return
    typical, peaks = np.hypot(mean, deviation), np.maximum(-low, high)
    largest, smallest = int(typical.argmax()), int(varying[peaks[varying].argmin()])

    def extent(index: int) -> str:
        return f"{quoted(columns[index])} runs from {low[index]:,.6g} to {high[index]:,.6g}"

    if too_large := int((typical > _LARGEST).sum()):
        fault = f"{extent(largest)}; {too_large:,} of {len(columns):,} columns are far above 1, which saturates layers"
    elif peaks.max() < _SMALLEST:
        fault = f"{extent(largest)}; every column is so far below 1 that it hardly moves the layers"
    elif typical[largest] > _WIDEST_RATIO * peaks[smallest]:
        fault = f"{extent(largest)}, and drowns the smallest: {extent(smallest)}"
    else:
        return
    help = "set `scaling: standard`: it is fitted on the training rows, and travels with the model"
    findings.add("warning", Code.UNSCALED_INPUT, f"nothing scales this input, but {fault}", ("scaling",), help)


def note_ids(columns: Sequence[str], scaler: Scaler, findings: Findings) -> None:
    for name, low, high in zip(columns, scaler.low, scaler.high, strict=False):
        if _LIKE_AN_ID.search(name) and low.is_integer() and high.is_integer() and high > low + 1:
            message = f"{quoted(name)} is read as a quantity, from {low:,.0f} to {high:,.0f}, but is named like an id"
            help = "if its numbers only name things, list it in `categorical`; if it names sequences, in `group_by`"
            findings.add("note", Code.INFERRED_SETTING, message, ("columns",), help, cause="ids")


def report_unknown_future(
    file: DataFile, known_ahead: Sequence[str], horizon: int, may_be_empty: bool, findings: Findings
) -> None:
    """Report the sequences to be forecast that do not give what is `known_ahead` for a whole `horizon`."""
    groups, help = file.groups, f"end each sequence with {counted(horizon, 'row')} that hold these, and no targets"
    future = np.zeros(len(groups), np.int64) if file.holds_vectors else file.future
    short = np.flatnonzero(future < horizon)

    def describe(occurrence: int) -> Finding:
        example = int(short[occurrence])
        message = (
            f"this sequence gives {listed(known_ahead)} for {future[example]:,} of the {horizon:,} rows to forecast"
        )
        return Finding("error", Code.MISSING_VALUE, message, groups.places[example], help)

    Faults((groups.places.name, "future"), short, describe).report(findings)
    if may_be_empty or file.holds_vectors:
        return
    needed = np.zeros(len(file.table), np.bool_)
    needed[groups.rows_at(((groups.ends - future)[future >= horizon, None] + np.arange(horizon)).ravel())] = True
    for column in map(file.table.column, known_ahead):
        empty = column.where(missing) if is_numeric_column(column.sample()) else column.is_empty()
        fault = "is known ahead, but has no value"
        groups.report_cells(empty & needed, column, Code.MISSING_VALUE, fault, "fill it in", findings)


_MOST_ROWS_COMPARED = 5000
_FEWEST_VALUES = 20  # of a column that could give a target away; a flag or a price list only explains it
_UNEXPLAINED = 1e-4  # of a target's variance: no more than rounding leaves


def warn_of_giveaways(
    columns: Sequence[str],
    known_ahead: Sequence[str],
    targets: Sequence[str],
    train: Stored,
    marks: Mapping[int, int],
    findings: Findings,
) -> None:
    """Warn of columns that are called known ahead, but add up to a target or are the greater part of one."""
    chosen = np.unique(np.random.default_rng(0).integers(len(train), size=_MOST_ROWS_COMPARED))
    rows = np.array([train[index][-1] for index in chosen if train.lengths[index]], np.float64, ndmin=2)
    rows = rows[~rows[:, list(marks.values())].any(1)]
    varied = [name for name in known_ahead if len(np.unique(rows[:, columns.index(name)])) > _FEWEST_VALUES]
    if len(rows) < 2 * _FEWEST_VALUES + 3 * len(varied) or not varied:
        return
    given = rows[:, list(map(columns.index, varied))]
    centred = (given - given.mean(0)) / given.std(0)
    for target in targets:
        if not (values := rows[:, columns.index(target)]).std():
            continue
        wanted = (values - values.mean()) / values.std()
        weights = np.linalg.lstsq(centred, wanted)[0]
        is_exact = np.square(wanted - centred @ weights).mean() < _UNEXPLAINED
        is_part = (given <= values[:, None]).all(0) & (given.min(0) >= 0) & (given.mean(0) > 0.7 * values.mean())
        is_part &= centred.T @ wanted / len(wanted) > 0.95
        if suspects := list(compress(varied, np.abs(weights) > 0.05 if is_exact else is_part)):
            relation = "can be computed from" if is_exact else "consists mostly of"
            message = f"the target {quoted(target)} {relation} {listed(suspects)}, which can hardly be known ahead"
            help = "move such columns to `columns`, where only their past is read; else the scores will flatter"
            at = ("known_ahead", list(known_ahead).index(suspects[0]))
            findings.add("warning", Code.FUTURE_LEAK, message, at, help)


_FEWEST_ROWS = 20
_HELP = "give the data in the units and the order of columns of training, and unscaled: the model scales it itself"


def report_drift(columns: Sequence[str], train: Scaler, examples: Stored, findings: Findings) -> None:
    """Note the most telling way in which the first channels, which `columns` names, are unlike training's."""
    if not columns:
        return
    first, count = 0, len(examples)
    if scaled := _scaled(columns, train, examples):
        message = f"this example looks already {scaled}"
    elif far := _far_outside(train, examples, len(columns)):
        (first, (column, value)), count = next(iter(far.items())), len(far)
        message = (
            f"{quoted(columns[column])} reaches {value:.6g} in this example, far outside the training data's "
            f"{train.low[column]:.6g} to {train.high[column]:.6g}"
        )
    elif difference := other_levels(columns, train, examples):
        message = f"this example is unlike the training data: {difference}"
    else:
        return
    findings.add("note", Code.UNLIKE_TRAINING, message, examples.places[first], _HELP, cause=_HELP, times=count)


def _far_outside(train: Scaler, examples: Stored, width: int) -> dict[int, tuple[int, float]]:
    """Find, by example, a column and a value farther outside the training range than that range is wide."""
    low, high = np.array([train.low[:width], train.high[:width]])
    margin = np.where(high > low, high - low, np.inf)
    found = {}
    for index in range(len(examples)):
        rows = examples[index][:, :width]
        if (is_far := (rows < low - margin) | (rows > high + margin)).any():
            step, column = np.argwhere(is_far)[0].tolist()
            found[index] = column, float(rows[step, column])
    return found


def _scaled(columns: Sequence[str], train: Scaler, examples: Stored) -> str | None:
    """Say how and by what sign, if all columns look as a scaler leaves them, and most did not in training."""
    varying = np.flatnonzero(train.deviation[: len(columns)])
    if sum(map(len, sample := sample_of(examples))) < _FEWEST_ROWS or not len(varying):
        return None
    own = Scaler.fit(sample, len(train.mean))
    (mean, deviation, _, _), (own_mean, own_deviation, low, high) = (_moments(each, varying) for each in (train, own))
    if (np.abs(own_mean) < 0.3).all() and (np.abs(own_deviation - 1) < 0.3).all():
        was_not, form = (np.abs(mean) > 2) | (deviation > 4) | (deviation < 1 / 4), "standardised"
    elif (low > -0.1).all() and (high < 1.1).all() and (own_deviation > 0.05).all():
        was_not, form = np.abs(mean - 0.5) > 2, "scaled to the range from 0 to 1"
    else:
        return None
    if 2 * was_not.sum() <= len(varying):
        return None
    first = int(was_not.argmax())
    return (
        f"{form}: {quoted(columns[varying[first]])} is {own_mean[first]:.3g} ± "
        f"{own_deviation[first]:.3g} here, but {mean[first]:.4g} ± {deviation[first]:.3g} in training"
    )


def _moments(scaler: Scaler, columns: Array) -> Array:
    return np.array([scaler.mean, scaler.deviation, scaler.low, scaler.high])[:, columns]
