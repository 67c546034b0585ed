"""This module finds in a table what a base model that forecasts needs to know of it, as it has no config."""

from pathlib import Path
from typing import Any

from seqwright.data import OUTPUT, Data
from seqwright.data.formats.base import ReadOptions
from seqwright.data.settings import open_files
from seqwright.findings import Findings
from seqwright.init.config_drafting import draft_from_one
from seqwright.init.file_types import Source
from seqwright.init.questions import Questions
from seqwright.model import Architecture
from seqwright.outputs.capabilities import Forecasts
from seqwright.settings import Document, validate
from seqwright.settings.yaml import uncommented


def forecast_layout(path: Path, questions: Questions) -> dict[str, Any]:
    """Return, as for `--set`, what a base model that forecasts needs to know of the table at `path`."""
    source = Source(path, [])
    draft, found = draft_from_one(source, questions), dict[str, Any]()
    layout = {key: uncommented(own) for key, own in draft.layout.items()}
    found |= {f"data.{key}": own for key, own in layout.items() if key != "window"}
    output = validate(
        Architecture, Document.from_python({"inputs": {"x": "series"}, OUTPUT: {"type": "values", "horizon": 1}})
    ).output
    assert isinstance(output, Forecasts)
    data = validate(Data, Document.from_python({"train": path, **layout, "window": 1}))
    [files] = open_files(data.train, {OUTPUT: output}, data, ReadOptions(forecasts=True))
    others = list(questions.known_ahead)
    columns = draft.output.get("columns") or files[OUTPUT].settle_numeric_columns(None, others, Findings())
    return found | {"inputs.history.columns": columns, "output.season": next(iter(output.seasons_in(files[OUTPUT])), 1)}
