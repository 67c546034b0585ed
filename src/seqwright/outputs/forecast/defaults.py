"""A forecast's season, window and loss follow from its times and its training rows."""

from collections.abc import Sequence

import numpy as np

from seqwright.data import Array, DataFile
from seqwright.data.tables.calendar import seasons
from seqwright.data.windows import overlapping_runs
from seqwright.outputs.forecast.autoregression import Autoregression
from seqwright.outputs.forecast.blend import WindowLoss

LONGEST_HISTORY = 1024  # rows, unless more are asked for; the linear fits grow with their square

_SEASONS, _HORIZONS, _LONG_SEASONS = 8, 6, 4  # in a window
_SHORTEST_WINDOW, _PRETRAINED_WINDOW = 24, 512
_UNKNOWN_SEASON = 12  # rows that a window allows for, where no dates tell the season
_INTERMITTENT = 0.25  # of the rows are zero, or more
_SMALL_COUNT = 5


def seasons_of(file: DataFile) -> list[int]:
    """Return the seasons that the dates suggest and that a typical sequence goes through twice, the shortest first."""
    frequency = file.times and file.times.frequency()
    if not (file.times and frequency):
        return []
    found = seasons(file.times, frequency)
    return [rows for rows in found if 2 * rows <= min(np.median(file.groups.lengths), LONGEST_HISTORY)]


def season_of(sequences: Sequence[Array], history: int) -> int:
    """Return the lag at which the series repeat best, each on its own scale and without its trend; or 1."""
    scaled = []
    for rows in sequences:
        known = np.nan_to_num(rows - np.nan_to_num(rows).sum(0) / np.maximum((~np.isnan(rows)).sum(0), 1))
        if len(rows) > 2:
            times = np.linspace(-1, 1, len(rows))[:, None]
            level = known - times * (times * known).sum(0) / np.square(times).sum()
            scaled.append(level / np.where(level.std(0) > 0, level.std(0), 1))
    reach = max(1, min(history, int(np.median([len(rows) for rows in sequences])) // 2))
    return Autoregression.fit(overlapping_runs(scaled, reach), reach, 1).season or 1


def default_window(file: DataFile, horizon: int, season: int | None, history: int | None, is_pretrained: bool) -> int:
    """Return several seasons and horizons, but no more than most sequences can fill.

    A pretrained model has learnt from long histories, and forecasts far worse from part of a short one.
    """
    found = [season] if season else seasons_of(file) or [_UNKNOWN_SEASON]
    wanted = max(_SEASONS * found[0], _LONG_SEASONS * found[-1], _HORIZONS * horizon, _SHORTEST_WINDOW)
    lengths = file.groups.lengths - file.future
    # One short series must still give many more windows than a window has rows.
    rows = min(int(np.quantile(lengths, 0.9)) - horizon, max(int(lengths.sum()) // 4, 4 * found[0]))
    if is_pretrained:
        wanted, rows = max(wanted, _PRETRAINED_WINDOW), int(lengths.max())
    return max(min(wanted, LONGEST_HISTORY, rows), horizon, season or 1, history or 1)


def suited_loss(sequences: Sequence[Array]) -> WindowLoss:
    """Return `poisson` for small counts and intermittent demand, whose median is of no use; and else `mae`."""
    rows = np.concatenate([each[-LONGEST_HISTORY:] for each in sequences])
    values = rows[~np.isnan(rows)]
    if not len(values) or values.min() < 0:
        return "mae"
    are_small_counts = not (values % 1).any() and np.median(values) <= _SMALL_COUNT
    return "poisson" if are_small_counts or (values == 0).mean() >= _INTERMITTENT else "mae"
