"""`evaluate` scores a model beside the trivial baselines."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from seqwright.commands import tables, terminal
from seqwright.commands.arguments import load_model, whole_examples
from seqwright.findings import Code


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
    return 0
