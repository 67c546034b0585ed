"""These functions lay out reports and evaluations for people to read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import starmap, zip_longest

from rich import box
from rich.table import Table
from rich.text import Text

from seqwright.checks import Report
from seqwright.findings import counted, duration, in_bytes, number, printable
from seqwright.inference import Comparison, Evaluation
from seqwright.model import LayerSummary
from seqwright.model.summary import LAYER_COLUMNS
from seqwright.outputs import Metrics

_COMMONEST_ERRORS = 10  # in place of a confusion matrix that fits no screen
_MOST_DETAIL_ROWS = 30


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # spelled out first, so that the columns line up
    return table


def layer_table(layers: Iterable[LayerSummary]) -> Table:
    return _table(LAYER_COLUMNS, (layer.cells() for layer in layers), left=2)


def conclusion(report: Report) -> str:
    """Return the last lines of a report: the verdict and the estimate of the run."""
    if not report.ok:
        return f"refused: {counted(sum(finding.severity == 'error' for finding in report.findings), 'error')}"
    if not report.plan or not report.forecast:
        return "ok" if report.parameters is None else f"ok: {report.parameters:,} parameters"
    plan, forecast = report.plan, report.forecast
    epochs = f"{number(round(forecast.epochs, 2))} epoch{'s' * (forecast.epochs != 1)}"
    return (
        f"ok: {report.parameters:,} parameters, {len(plan.train):,} training and {len(plan.dev):,} dev examples\n"
        f"forecast: {counted(forecast.steps, 'step')} at {forecast.steps_per_epoch:,} an epoch ({epochs}), "
        f"about {duration(forecast.seconds)} and {in_bytes(forecast.peak_memory)} of memory; "
        f"the cache takes {in_bytes(forecast.cache_size)}, with {in_bytes(forecast.free_disk)} free"
    )


def evaluation_tables(evaluation: Evaluation) -> list[Table]:
    """Return the model beside the baselines and, if they fit a screen, the details and the confusion matrix."""
    rivals = {"model": evaluation.metrics, **evaluation.baselines}
    tables = [metrics_table(counted(evaluation.examples, "example"), rivals)]
    if 1 < len(columns := evaluation.metrics.get("columns", {})) <= _MOST_DETAIL_ROWS:
        rows = {
            f"{column}: {rival}": scores["columns"][column] for column in columns for rival, scores in rivals.items()
        }
        tables.append(metrics_table("in detail", rows))
    for key, title in (("steps", "rows ahead"), ("series", "series")):
        if 1 < len(detail := evaluation.metrics.get(key, {})) <= _MOST_DETAIL_ROWS:
            tables.append(metrics_table(title, detail))
    if 1 < len(evaluation.speakers) <= _MOST_DETAIL_ROWS and evaluation.speakers not in evaluation.by.values():
        tables.append(metrics_table("speaker", evaluation.speakers))
    tables += starmap(metrics_table, evaluation.by.items())
    if any((confusions := evaluation.confusions).values()):
        listings = ([f"{count:,} {words}" for words, count in own.items()] for own in confusions.values())
        header = [f"commonest {kind}" for kind in confusions]
        tables.append(_table(header, zip_longest(*listings, fillvalue=""), left=len(header)))
    if 0 < len(confusion := evaluation.metrics.get("confusion", {})) <= _MOST_DETAIL_ROWS:
        counts = ([true, *(f"{guesses.get(name, 0):,}" for name in confusion)] for true, guesses in confusion.items())
        tables.append(_table(["true \\ predicted", *confusion], counts))
    elif errors := Counter({(a, b): n for a, guesses in confusion.items() for b, n in guesses.items() if a != b and n}):
        commonest = ([*pair, f"{count:,}"] for pair, count in errors.most_common(_COMMONEST_ERRORS))
        tables.append(_table(["commonest errors: true", "predicted", "count"], commonest, left=2))
    return tables


def evaluation_notes(evaluation: Evaluation) -> list[str]:
    """Return the lines that follow the first table: the interval, and the signatures."""
    lines = [f"{name}: {signature}" for name, signature in evaluation.signatures.items()]
    if interval := evaluation.interval:
        ends = f"{number(interval.low)} to {number(interval.high)}"
        score = number(evaluation.metrics[interval.metric])
        line = f"{interval.metric} {score}, with a 95% confidence interval of {ends}"
        lines.insert(0, line + ", which says little: all examples score alike" * (interval.low == interval.high))
    return lines


def comparison_table(comparison: Comparison) -> Table:
    """Lay out both models' scores, with the test of each difference."""
    rows = (
        [name, number(each.a), number(each.b), f"{each.b - each.a:+.4g}"]
        + ([f"{each.test.low:+.3g} to {each.test.high:+.3g}", f"{each.test.p_value:.3f}"] if each.test else ["-", "-"])
        for name, each in comparison.metrics.items()
    )
    return _table([counted(comparison.examples, "example"), "A", "B", "B - A", "95% interval", "p"], rows)


def metrics_table(title: str, rows: dict[str, Metrics]) -> Table:
    """Lay out the single numbers among the metrics of each row."""
    names = [
        name for name, value in next(iter(rows.values())).items() if not isinstance(value, dict) and name != "loss"
    ]
    cells = (
        [row, *("-" if scores.get(name) is None else number(scores[name]) for name in names)]
        for row, scores in rows.items()
    )
    return _table([title, *names], cells)
