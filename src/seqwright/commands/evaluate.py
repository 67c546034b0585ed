"""`evaluate` scores a model beside the trivial baselines."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from seqwright.commands import tables, terminal
from seqwright.commands.arguments import load_model, whole_examples
from seqwright.data import OUTPUT
from seqwright.findings import Code, Location, overruled


def evaluate(
    path: Path,
    data: Sequence[str] = (),
    overrides: Sequence[str] = (),
    allow: Collection[Code] = (),
    *,
    as_json: bool = False,
    trust_code: bool = False,
) -> int:
    """Print the metrics of the model at `path` on `data`, or else on its config's test data."""
    model = load_model(path, overrides, trust_code)
    evaluation = model.evaluate(whole_examples(data, model), allow=allow)
    if as_json:
        terminal.print_lines([json.dumps(evaluation.to_json())])
    else:
        for table in tables.evaluation_tables(evaluation):
            terminal.show(table, "")
    metric, sign = model.spec.architecture.output.headline(model.spec.states[OUTPUT])
    terminal.show_findings(
        overruled(each, allow) for each in evaluation.baseline_warnings(metric, sign, Location.of(path))
    )
    return 0
