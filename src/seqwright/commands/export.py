"""`export` writes a model for another runtime."""

from pathlib import Path

from seqwright.commands import terminal
from seqwright.commands.model_and_data_arguments import require_other_output
from seqwright.export import Format, Quantization, export_model
from seqwright.findings import Location
from seqwright.inference import Model
from seqwright.inference.data_loading import reporting
from seqwright.model.file import model_file


def export(
    model: Model, path: Path, to: Format, output: Path, quantization: Quantization, streaming: bool = False
) -> int:
    """Export `model`, which was loaded from `path`, and print where it went."""
    require_other_output(output, [model_file(path)])
    with reporting(Location.of(model_file(path))):
        export_model(model, to, output, quantization=quantization, streaming=streaming)
    terminal.print_lines([str(Location.of(output))])
    return 0
