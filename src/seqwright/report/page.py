"""The report's page is one file that needs no network and no script. It is made from a run's folder alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from seqwright.files import write_atomically
from seqwright.findings import Code, Finding, Location, RefusedError, duration, log, number, refusal
from seqwright.model.run_file_names import LOG, REPORT, REPORT_FACTS
from seqwright.model.summary import LAYER_COLUMNS
from seqwright.outputs.plot_data import Curves, Differences, Matrix
from seqwright.report.charts import Chart, Sparkline, Trace, axes_for
from seqwright.report.run_facts import Facts, Numbers, Remark
from seqwright.training.metrics_log import History, Series
from seqwright.training.run_folder import is_foreign

# Control characters, and the halves of characters that undecodable file names hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SHADES, _BASELINE_STYLES = 9, 4  # in the style sheet
_PACE = {
    "learning_rate": "learning rate",
    "gradient_norm": "gradient norm",
    "examples_per_second": "examples per second",
}
_LAYER_STATISTICS = {"gradient_norm": "gradient norm", "update_ratio": "update / weight"}
_SCORED = {"train": "training", "dev": "dev", "mean": "mean of snapshots"}
_SPAN_DECADES = {"loss", "perplexity", "gradient_norm", "mse"}
_STATES = {
    "unfinished": "Not finished: this run is going on, or was killed.",
    "finished": "Finished.",
    "interrupted": "Interrupted. The same command resumes it.",
    "failed": "Stopped by an error.",
}


def write_report(run_dir: Path) -> Path:
    """Write the page of the run in `run_dir` from its log and its facts, and return its path."""
    if not any((run_dir / name).is_file() for name in (LOG, REPORT_FACTS)):
        message = f"this is not the folder of a run: there is no `{LOG}` in it"
        raise refusal(Code.MISSING_FILE, message, Location.of(run_dir), "name the `run_dir` of a training")
    if is_foreign(run_dir / REPORT):
        message = "seqwright did not write this file, and the report would replace it"
        raise refusal(Code.UNWRITABLE_PATH, message, Location.of(run_dir / REPORT), "move it away")
    history = History.read(run_dir / LOG)
    facts: Facts | None = None
    faults: list[Finding] = list(history.faults)
    try:
        facts = Facts.read(run_dir / REPORT_FACTS)
    except RefusedError as refused:
        help = "the report shows the log alone; `seqwright train` on this run writes the file anew"
        faults += [replace(each, severity="warning", help=help) for each in refused.findings]
    log(faults)
    return write_page(run_dir, facts, history, faults)


def write_page(run_dir: Path, facts: Facts | None, history: History, faults: Sequence[Finding]) -> Path:
    """Render the page into `run_dir`. The `faults` are those met in reading the run's files."""
    state = _STATES[facts.state] if facts else ""
    facts = facts or Facts()
    gradient_rows, gradient_ranges = _gradient_table(history)
    page = render(
        "page.html",
        name=run_dir.resolve().name,
        state=state,
        facts=facts,
        summary=_summary(facts, history),
        score_rows=_score_table(facts),
        score_charts=list(_score_charts(history, facts.baselines)),
        pictures=[curves_chart(each) if isinstance(each, Curves) else each for each in facts.pictures],
        findings=[*facts.remarks, *map(Remark.of, faults)],
        pace_charts=list(_pace_charts(history)),
        gradient_header=["layer", *_LAYER_STATISTICS.values()],
        gradient_rows=gradient_rows,
        gradient_ranges=gradient_ranges,
        layer_header=LAYER_COLUMNS,
        layer_rows=[layer.cells() for layer in facts.layers],
    )
    write_atomically(run_dir / REPORT, page, is_own=True, durable=False)
    return run_dir / REPORT


def render(template: str, /, **values: Any) -> bytes:
    """Fill a template in, with any control characters spelt out."""
    page = _environment().get_template(template).render(**values)
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], page).encode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seqwright.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["zip"] = zip
    environment.filters["thousands"] = "{:,}".format
    environment.filters["shade"] = lambda share: round(min(max(share or 0, 0), 1) * _SHADES)
    environment.tests["matrix"] = lambda picture: isinstance(picture, Matrix)
    environment.tests["differences"] = lambda picture: isinstance(picture, Differences)
    return environment


def _summary(facts: Facts, history: History) -> dict[str, str]:
    summary = {
        "steps": f"{history.last('step') or 0:,.0f}",
        "epochs": f"{history.last('epoch') or 0:,.1f}",
        "time": duration(max(history.last("seconds") or 0, 0)),
    }
    if facts.layers:
        summary["parameters"] = f"{sum(each.parameters for each in facts.layers):,}"
    return summary | {f"{split} examples": f"{count:,}" for split, count in facts.examples.items()}


def _score_table(facts: Facts) -> list[list[str]]:
    """Return a header and then a row for the model and for each baseline, or nothing before the run's end."""
    if not (metrics := [name for name in facts.final_scores if name != "loss"]):
        return []
    data = f"{facts.sample_size:,} dev examples" if facts.sample_size else "dev data"
    baselines = facts.sample_baselines if facts.sample_size else facts.baselines
    scored = {"model": facts.final_scores} | {f"baseline: {name}": own for name, own in baselines.items()}
    rows = ([name, *(number(own[each]) if each in own else "-" for each in metrics)] for name, own in scored.items())
    return [[data, *metrics], *rows]


def _score_charts(history: History, baselines: Mapping[str, Numbers]) -> Iterator[Chart]:
    for metric in dict.fromkeys(["loss", *history.names("dev")]):
        traces = [
            _trace(name, section, history.series[section, metric], joined=section != "mean")
            for section, name in _SCORED.items()
            if (section, metric) in history.series
        ]
        if not traces:
            continue
        steps = np.concatenate([each.x for each in traces])
        ends = np.array([steps.min(), steps.max()]) if np.ptp(steps) else steps[0] + np.array([-1, 1])
        for index, (name, scores) in enumerate(baselines.items()):
            if (score := scores.get(metric)) is not None:
                style = f"level rival-{index % _BASELINE_STYLES}"
                traces.append(Trace(f"baseline {name}: {number(score)}", style, ends, np.full(2, score)))
        yield Chart.of(metric, "step", traces, may_be_logarithmic=metric in _SPAN_DECADES)


def _pace_charts(history: History) -> Iterator[Chart]:
    for name, title in _PACE.items():
        if series := history.series.get(("train", name)):
            yield Chart.of(title, "step", [_trace("", "train", series)], may_be_logarithmic=name in _SPAN_DECADES)


def curves_chart(curves: Curves) -> Chart:
    """Lay out a picture's lines and bands."""
    traces = [
        Trace(
            line.name,
            line.role,
            np.array(line.x, float),
            np.array(line.y, float),
            line.joined,
            np.array(line.low, float),
        )
        for line in curves.lines
    ]
    return Chart.of(curves.title, curves.x_name, traces, curves.note)


def _gradient_table(history: History) -> tuple[list[list[Any]], list[str]]:
    """Return a row of sparklines for each layer, and each column's range. In one chart they could not be told apart."""
    layers = history.names("layers")
    rows: list[list[Any]] = [[name] for name in layers]
    ranges = []
    for key, title in _LAYER_STATISTICS.items() if layers else ():
        traces = [_trace(f"{title} of {name}", "train", history.series["layers", name, key]) for name in layers]
        x, y = axes_for(traces, may_be_logarithmic=True)
        for row, name, trace in zip(rows, layers, traces, strict=True):
            row.append(Sparkline(trace, x, y, history.last("layers", name, key)))
        if len(values := np.concatenate([each.y[each.known] for each in traces])):
            ranges.append(f"{title} from {values.min():.2g} to {values.max():.2g}{' (log scale)' * y.logarithmic}")
    return rows, ranges


def _trace(name: str, style: str, series: Series, joined: bool = True) -> Trace:
    return Trace(name, style, np.array(series.steps), np.array(series.values), joined)
