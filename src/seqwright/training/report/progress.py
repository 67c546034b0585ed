"""The log, drawn: scores against the baselines, the pace of learning, and each layer's health."""

from collections.abc import Iterator, Mapping

import numpy as np

from seqwright.training.metrics_log import History, Series
from seqwright.training.progress import number
from seqwright.training.report.charts import Trace, axes_for, chart, sparkline
from seqwright.training.report.facts import Numbers
from seqwright.training.report.markup import Markup, element, table

_PACE = {
    "learning_rate": "learning rate",
    "gradient_norm": "gradient norm",
    "examples_per_second": "examples per second",
}
_HEALTH = {"gradient_norm": "gradient norm", "update_ratio": "update / weight"}
_SCORED = {"train": "training", "dev": "dev", "mean": "mean of snapshots"}
_SPAN_DECADES = {"loss", "perplexity", "gradient_norm", "mse"}
_RIVAL_STYLES = 4  # in the style sheet


def score_charts(history: History, baselines: Mapping[str, Numbers]) -> Iterator[Markup]:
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
        levels = [
            Trace(f"baseline {name}: {number(score)}", f"level rival-{index % _RIVAL_STYLES}", ends, np.full(2, score))
            for index, (name, scores) in enumerate(baselines.items())
            if (score := scores.get(metric)) is not None
        ]
        yield chart(metric, "step", traces + levels, may_be_logarithmic=metric in _SPAN_DECADES)


def pace_charts(history: History) -> Iterator[Markup]:
    for name, title in _PACE.items():
        if series := history.series.get(("train", name)):
            yield chart(title, "step", [_trace("", "train", series)], may_be_logarithmic=name in _SPAN_DECADES)


def health_table(history: History) -> Iterator[Markup]:
    """A row for each layer, since dozens of lines in one chart cannot be told apart."""
    if not (layers := history.names("layers")):
        return
    columns, ranges = [], []
    for key, title in _HEALTH.items():
        traces = [_trace(f"{title} of {name}", "train", history.series["layers", name, key]) for name in layers]
        x, y = axes_for(traces, may_be_logarithmic=True)
        latest = (history.last("layers", name, key) for name in layers)
        columns.append([_cell(sparkline(trace, x, y), last) for trace, last in zip(traces, latest, strict=True)])
        if len(values := np.concatenate([each.y[each.known] for each in traces])):
            ranges.append(f"{title} from {values.min():.2g} to {values.max():.2g}{' (log scale)' * y.logarithmic}")
    yield table(["layer", *_HEALTH.values()], zip(layers, *columns, strict=True), style="health")
    note = f"Over the steps, with the latest value. The rows share their scales: {'; '.join(ranges)}."
    yield element("p", note, class_="note")


def _cell(drawing: Markup, last: float | None) -> Markup:
    return element("div", drawing, element("span", "undefined" if last is None else f"{last:.2g}"))


def _trace(name: str, style: str, series: Series, joined: bool = True) -> Trace:
    return Trace(name, style, np.array(series.steps), np.array(series.values), joined)
