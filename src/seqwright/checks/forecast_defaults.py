"""A forecast has defaults that decide how its data is read, so they are settled before all others."""

from dataclasses import replace

from seqwright.config import Config
from seqwright.data import OUTPUT
from seqwright.data.formats.base import ReadOptions
from seqwright.data.settings import OpenPart, open_files
from seqwright.findings import Code, Findings
from seqwright.outputs.capabilities import Forecasts


def open_training_files(config: Config, findings: Findings) -> tuple[Config, list[OpenPart]]:
    """Open the training data. For a forecast, fill in the scaling, the window and what becomes of absent rows."""
    data, output = config.data, config.output
    if not isinstance(output, Forecasts):
        return config, open_files(data.train, config.fields, data)
    is_open = "window" not in data.model_fields_set
    output = output.with_scaling()
    data = data.model_copy(update={"window": 1}) if is_open else data  # any window makes a plain table one series
    files = open_files(data.train, config.fields, data, ReadOptions(forecasts=True))
    first = files[0][OUTPUT]
    with Findings().scope():  # the next stage reports each fault at its setting
        if output.scales_windows():
            targets = output.targets_in(first, config.inputs)
            for file in {file for part in files for file in part.values()}:
                file.options = replace(file.options, targets=targets)
            times = None if data.absent else first.times
            rows = len(times.with_absent_rows(None).values) if times and times.frequency() else 0
            if times and len(times.values) < rows <= 2 * len(times.values):  # more is likely a mistyped date
                data = data.model_copy(update={"absent": "unknown"})
                message = f"some times have no row in `{first.location}`, so the targets there count as unknown"
                findings.add("note", Code.TIME_GAP, message, ("data", "time"), "if they are zero, set `absent: zero`")
        first.change_layout(data)
        if is_open:
            data = data.model_copy(update={"window": output.default_window(first, bool(config.bases))})
    for file in {file for part in files for file in part.values()}:
        file.change_layout(data)
    return config.model_copy(update={"data": data, "output": output}), files
