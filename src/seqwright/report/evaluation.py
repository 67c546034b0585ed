"""`evaluate --report` writes one page on a model's answers to some data, with the worst examples first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from seqwright.data import OUTPUT
from seqwright.data.examples import Indices
from seqwright.files import write_atomically
from seqwright.findings import counted, number
from seqwright.inference.evaluation import Evaluation, picture_examples, picture_split
from seqwright.inference.example_results import Results
from seqwright.model.network import Network
from seqwright.outputs import Metrics
from seqwright.outputs.capabilities import HasClasses, WritesText
from seqwright.outputs.example_metrics import Detail
from seqwright.outputs.plot_data import Curves, Picture, compared, first_of
from seqwright.report.page import curves_chart, render

_MOST_EXAMPLES, _MOST_PICTURED = 100, 6
_MOST_GROUPS, _MOST_STEPS, _MOST_COLUMNS = 200, 50, 24
_LONGEST_TEXT = 2000  # characters

Table = list[list[str]]  # a header, and then the rows


@dataclass(frozen=True)
class _Example:
    """An `_Example` is one entry in the list of the worst."""

    name: str
    score: str
    numbers: Mapping[str, str]
    texts: Mapping[str, str]
    spans: list[tuple[str, str]] | None  # of a written answer against its target
    steps: Table
    more_steps: str


def write_evaluation(
    path: Path, models: Sequence[Path], network: Network, results: Results, evaluation: Evaluation
) -> None:
    """Render the page of the `results` of one model or an ensemble. A page is passed on, so it holds no whole path."""
    order = results.worst_first()
    worst = order[:_MOST_EXAMPLES].tolist()
    details = dict(zip(sorted(worst), results.details(set(worst)), strict=True))
    groups = dict(evaluation.by)
    if len(evaluation.speakers) > 1 and evaluation.speakers not in groups.values():
        groups["speaker"] = evaluation.speakers
    for key, title in (("columns", "column or class"), ("steps", "rows ahead"), ("series", "series")):
        groups |= {title: own} if len(own := evaluation.metrics.get(key, {})) > 1 else {}
    confusions = evaluation.confusions
    listings = [[f"{words} ({count:,})" for words, count in own.items()] for own in confusions.values()]
    baselines = {f"baseline: {name}": own for name, own in evaluation.baselines.items()}
    pictures = _pictures(network, results, order)
    page = render(
        "evaluation.html",
        model=" + ".join(Path(*each.parts[each.is_absolute() :][-2:]).as_posix() for each in models),
        data=Path(results.data.split[OUTPUT].places.name).name,
        evaluation=evaluation,
        metric=results.metric,
        number=number,
        scores=_table(counted(evaluation.examples, "example"), {"model": evaluation.metrics, **baselines}),
        groups=[(_table(title, own), first_of(_MOST_GROUPS, len(own), "rows")) for title, own in groups.items()],
        confusions=[list(confusions), *map(list, zip_longest(*listings, fillvalue=""))] if any(listings) else [],
        pictures=[curves_chart(each) if isinstance(each, Curves) else each for each in pictures],
        examples=[_example(details[index], results.metric, results.by) for index in worst],
        more=first_of(len(worst), len(order), "examples"),
    )
    write_atomically(path, page)


def _table(title: str, rows: Mapping[str, Metrics]) -> Table:
    names = [name for name, own in next(iter(rows.values())).items() if not isinstance(own, dict) and name != "loss"]
    shown = list(rows.items())[:_MOST_GROUPS]
    return [[title, *names], *([row, *(_cell(scores.get(name)) for name in names)] for row, scores in shown)]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_TEXT] + " …" * (len(value) > _LONGEST_TEXT)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else number(value)


def _pictures(network: Network, results: Results, order: Indices) -> Sequence[Picture]:
    """Draw the worst series. A picture of many examples at once, such as a confusion matrix, is of random ones."""
    spec, split, output = results.spec, results.data.split, results.spec.architecture.output
    if isinstance(output, WritesText):
        return ()
    if output.purpose == "summary" or isinstance(output, HasClasses):
        return picture_split(network, spec, split)
    return picture_examples(network, spec, split, np.fromiter(_apart(results, order), np.int64))


def _apart(results: Results, order: Indices) -> Iterator[int]:
    """Yield the first few examples in `order` whose targets do not overlap."""
    targets = results.data.split[OUTPUT]
    sequences, offsets = targets.sequences[order], targets.offsets[order]
    is_left = np.ones(len(order), np.bool_)
    for _ in range(_MOST_PICTURED):
        if is_left[first := int(is_left.argmax())]:
            yield int(order[first])
            is_left &= (sequences != sequences[first]) | (np.abs(offsets - offsets[first]) >= targets.lengths.max())


def _example(detail: Detail, metric: str, by: Sequence[str]) -> _Example:
    cells = dict(detail.cells)
    name, score = cells.pop("id"), _cell(cells.pop(metric))
    spans = compared(cells.pop("target"), cells.pop("prediction")) if {"target", "prediction"} <= cells.keys() else None
    texts = {key: _cell(own) for key, own in cells.items() if isinstance(own, str) and key not in by}
    numbers = {key: _cell(own) for key, own in list(cells.items())[:_MOST_COLUMNS] if key not in texts}
    shown = [list(step.items())[:_MOST_COLUMNS] for step in detail.steps[:_MOST_STEPS]]
    steps = [[key for key, _ in shown[0]], *([_cell(own) for _, own in step] for step in shown)] if shown else []
    return _Example(name, score, numbers, texts, spans, steps, first_of(len(shown), len(detail.steps), "steps"))
