"""A base model that forecasts has never seen a table, so the command line tells it what `init` finds in this one."""

import json
from collections.abc import Sequence
from pathlib import Path

from seqwright.commands import terminal
from seqwright.data import OUTPUT
from seqwright.findings import Findings
from seqwright.inference.zero_shot import forecasts
from seqwright.model.spec import Override
from seqwright.settings import read_assignment


def with_table_layout(path: Path, overrides: Sequence[Override], data: Sequence[str]) -> list[Override]:
    """Put the columns, the times and the season of the first table in `data` before the user's own `overrides`."""
    if not data or not forecasts(path):
        return list(overrides)
    pairs = (read_assignment(each, Findings()) if isinstance(each, str) else each for each in overrides)
    given = {key: value.values for key, value in pairs}
    if not isinstance(horizon := given.get((OUTPUT, "horizon")), int):
        raise terminal.UsageError("say how many rows to forecast, as in `--set output.horizon=12`")
    table = Path(data[0] if Path(data[0]).exists() else data[0].rpartition("=")[2])
    if data[0] == "-":  # it can be read only once
        return list(overrides)

    def names(*key: str) -> list[str]:
        value = given.get(key) or []
        return list(map(str, value if isinstance(value, list) else [value]))

    from seqwright.commands.init import ask  # only now, as no other model needs them
    from seqwright.init import Questions
    from seqwright.init.zero_shot_forecast import forecast_layout

    group_by, time = (",".join(names("data", key)) or None for key in ("group_by", "time"))
    known_ahead, target = (names("inputs", "history", key) for key in ("known_ahead", "columns"))
    found = forecast_layout(table, Questions(ask, target, "values", group_by, time, horizon, known_ahead=known_ahead))
    return [*(f"{key}={json.dumps(value)}" for key, value in found.items()), *overrides]
