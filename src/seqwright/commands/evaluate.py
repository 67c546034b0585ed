"""`evaluate` scores a model beside the trivial baselines, and `compare` beside another model."""

import json
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from seqwright.commands import tables, terminal
from seqwright.commands.model_and_data_arguments import (
    further_references,
    load_model,
    require_other_output,
    whole_examples,
)
from seqwright.commands.zero_shot_forecast import with_table_layout
from seqwright.files import require_writable, write_atomically
from seqwright.findings import Code, listed, number, printable
from seqwright.inference import Comparison
from seqwright.inference.data_loading import read_labelled
from seqwright.inference.example_results import Results, record_of
from seqwright.inference.model import Precision
from seqwright.model.file import model_file
from seqwright.outputs.example_metrics import Detail
from seqwright.outputs.prediction import csv_line
from seqwright.report.evaluation import write_evaluation

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": ""}
_MOST_PRINTED, _WIDEST = 5, 200  # examples, and the characters of each of their lines


def evaluate(
    path: Path,
    data: Sequence[str] = (),
    overrides: Sequence[str] = (),
    allow: Collection[Code] = (),
    *,
    as_json: bool = False,
    by: Sequence[str] = (),
    details: Path | None = None,
    report: Path | None = None,
    ensemble: Sequence[Path] = (),
    trust_code: bool = False,
    device: str = "auto",
    precision: Precision = "float32",
) -> int:
    """Print the metrics of the model at `path` on `data`, or else on its config's test data."""
    if details and details.suffix.lower() not in _DELIMITERS:
        raise terminal.UsageError(f"`--details` writes a file that ends in one of {listed(_DELIMITERS)}")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise terminal.UsageError("`--report` writes a file that ends in `.html`")
    model = load_model(path, with_table_layout(path, overrides, data), trust_code, ensemble, device, precision)
    data, references = further_references(data)
    source = whole_examples(data, model)
    labelled = read_labelled(model.spec, source, allow, columns=by, references=references)
    for output in filter(None, (details, report)):
        require_other_output(output, [source, *references, model_file(path)])
        require_writable(output)
    results = Results.of(model.network, model.spec, labelled, by, keep_values=bool(details or report))
    evaluation = results.evaluation(allow)
    if details:
        lines = _detail_lines(results.details(), _DELIMITERS[details.suffix.lower()])
        write_atomically(details, (f"{line}\n".encode() for line in lines))
    if report:
        write_evaluation(report, [path, *ensemble], model.network, results, evaluation)
    if as_json:
        terminal.print_lines([json.dumps(evaluation.to_json())])
        return 0
    first, *others = tables.evaluation_tables(evaluation)
    terminal.show(first, "", *(notes := tables.evaluation_notes(evaluation)), *[""] * bool(notes))
    for table in others:
        terminal.show(table, "")
    return 0


def _detail_lines(details: Iterable[Detail], delimiter: str) -> Iterator[str]:
    """Yield a line of JSON for each example; or, with a `delimiter`, a header and a row for each answer."""
    header: list[str] = []
    for detail in details:
        if not delimiter:
            yield json.dumps(record_of(detail), ensure_ascii=False)
            continue
        *cells, score = detail.cells.items()
        rows = [dict([*cells, *step.items(), score]) for step in detail.steps or [{}]]
        if not header:
            yield csv_line(header := list(rows[0]), delimiter)
        yield from (
            csv_line(["" if cell is None else cell for cell in map(row.get, header)], delimiter) for row in rows
        )


def compare(
    paths: tuple[Path, Path],
    data: Sequence[str],
    overrides: tuple[Sequence[str], Sequence[str]],
    allow: Collection[Code],
    *,
    as_json: bool,
    trust_code: bool,
) -> int:
    """Print the scores of two models on the same `data`, the verdict, and the examples on which they differ most."""
    a, b = (
        load_model(path, with_table_layout(path, own, data), trust_code)
        for path, own in zip(paths, overrides, strict=True)
    )
    data, references = further_references(data)
    comparison = a.compare(b, whole_examples(data, a), allow=allow, references=references)
    if as_json:
        terminal.print_lines([json.dumps(comparison.to_json())])
        return 0
    terminal.show(printable(f"A: {paths[0]}"), printable(f"B: {paths[1]}"), "", tables.comparison_table(comparison), "")
    terminal.show(_verdict(comparison))
    for index, pair in enumerate(comparison.largest_differences[:_MOST_PRINTED]):
        terminal.show(*["", "They differ most on:"] * (not index), "", *map(printable, _contrast(pair["a"], pair["b"])))
    return 0


def _verdict(comparison: Comparison) -> str:
    metric, own = comparison.metric, comparison.metrics[comparison.metric]
    if not own.better:
        return f"By {metric}, they are equally good."
    if not own.test:
        return f"By {metric}, {own.better.upper()} is ahead, but there are too few examples to test that."
    outcome = "is better" if own.significant else "is ahead, but that may be chance"
    return f"By {metric}, {own.better.upper()} {outcome} (p = {own.test.p_value:.3f})."


def _contrast(a: dict[str, Any], b: dict[str, Any]) -> Iterator[str]:
    """Yield what two models' details of one example share, and then where they differ."""

    def line(name: str, value: Any) -> str:
        return f"  {name}: {textwrap.shorten(number(value) if isinstance(value, float) else str(value), _WIDEST)}"

    yield a["id"]
    names = [name for name in a if name in b and name not in ("id", "steps")]
    yield from (line(name, a[name]) for name in names if a[name] == b[name] and isinstance(a[name], str | float))
    for name in (name for name in names if a[name] != b[name]):
        yield from (line(f"{name}, {model}", own[name]) for model, own in (("A", a), ("B", b)))
