"""`backtest` trains a forecast without the last rows of its data, and scores it from several origins among those."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqwright.checks import train_checked
from seqwright.commands import tables, terminal
from seqwright.commands.check import check_first
from seqwright.config import Config, read_document
from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, RefusedError, refusal
from seqwright.inference.data_loading import read_split
from seqwright.inference.evaluation import evaluate_split, score_split
from seqwright.outputs.capabilities import Forecasts
from seqwright.settings import validate
from seqwright.training import OnChange


def backtest(
    config: Path, origins: int, overrides: Sequence[str], allow: Collection[Code], on_change: OnChange, *, as_json: bool
) -> int:
    """Print the scores over all `origins` beside the baselines, and those from each."""
    written = _forecast_config(config, overrides)
    horizon, run_dir = written.horizon, f"{written.run_dir}-backtest-{origins}"
    own = [f"data.{key}=null" for key in ("split", "dev", "test")]
    own += [f"data.test_rows={origins * horizon}", f"run_dir={json.dumps(run_dir, ensure_ascii=False)}"]
    report = check_first(config, [*overrides, *own], allow, restart=on_change == "restart")
    if not report.ok:
        return 1
    model = train_checked(report, on_change)
    split = read_split(model.spec, allow=allow, step=horizon)
    evaluation, each = evaluate_split(model.network, model.spec, split), list[dict[str, Any]]()
    numbers = (split[OUTPUT].offsets - split[OUTPUT].leads) // horizon
    for number in np.unique(numbers).tolist():
        part = split.where(numbers == number)
        metrics = {
            name: own for name, own in score_split(model.network, model.spec, part).items() if not isinstance(own, dict)
        }
        each.append({"rows_before_end": (origins - number) * horizon, "examples": len(part), "metrics": metrics})
    if as_json:
        terminal.print_lines([json.dumps(evaluation.to_json() | {"origins": each})])
        return 0
    rows = {f"{origin['rows_before_end']:,}": origin["metrics"] for origin in each}
    for table in (tables.metrics_table("rows before the end", rows), *tables.evaluation_tables(evaluation)):
        terminal.show(table, "")
    return 0


def _forecast_config(path: Path, overrides: Sequence[str]) -> Config:
    document = read_document(path, overrides, Findings())
    try:
        config = validate(Config, document)
        if not config.horizon:
            message, help = "only a forecast can be backtested", "give a `values` output a `horizon`, or use `evaluate`"
            raise refusal(Code.INVALID_VALUE, message, (OUTPUT,), help)
        if isinstance(config.output, Forecasts) and not config.output.with_scaling().scales_windows():
            message = "a forecast with `scaling: global` or `loss: distance` cannot be backtested"
            help = "remove that setting; or give the last rows to the test data by `data.split`, and use `evaluate`"
            raise refusal(Code.INVALID_VALUE, message, (OUTPUT,), help)
    except RefusedError as refused:
        raise RefusedError(map(document.origins.locate, refused.findings)) from None
    return config
