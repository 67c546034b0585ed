"""`export` writes a model for another runtime."""

from pathlib import Path

from seqwright.commands import terminal
from seqwright.export import Format, Quantization, export_model
from seqwright.findings import Location
from seqwright.inference import Model
from seqwright.inference.reading import reporting
from seqwright.model.file import model_file


def export(model: Model, path: Path, to: Format, output: Path, quantization: Quantization) -> int:
    """Export `model`, which was loaded from `path`, and print where it went."""
    if output.resolve() == model_file(path).resolve():
        raise terminal.UsageError(f"`--output` would overwrite `{output}`, which this command reads")
    with reporting(Location.of(model_file(path))):
        export_model(model, to, output, quantization=quantization)
    terminal.print_lines([str(Location.of(output))])
    return 0
