"""These functions read the arguments MODEL and DATA of the commands that use a trained model."""

from collections.abc import Collection, Sequence
from pathlib import Path

from seqwright.commands import terminal
from seqwright.data import OUTPUT
from seqwright.data.content import STANDARD_INPUT
from seqwright.findings import listed, quoted
from seqwright.inference import Model
from seqwright.inference.model import Precision
from seqwright.model.dataset import DataFiles
from seqwright.model.spec import Override
from seqwright.ops.devices import DEVICE_NAMES, chosen_device, has_device, is_device_name


def load_model(
    path: Path,
    overrides: Sequence[Override] = (),
    trust_code: bool = False,
    ensemble: Sequence[Path] = (),
    device: str = "auto",
    precision: Precision = "float32",
) -> Model:
    """Open a model on a `device`, by default the one that training would choose, or the CPU for int8."""
    if not is_device_name(device):
        raise terminal.UsageError(f"`--device` is {DEVICE_NAMES}, and not {quoted(device)}")
    if precision == "int8" and device not in ("auto", "cpu"):
        raise terminal.UsageError("`--precision int8` is for the CPU; leave out that or `--device`")
    if not has_device(device):
        raise terminal.UsageError(f"torch finds no device {quoted(device)} here; leave out `--device`")
    model = Model.load(path, overrides, trust_code, ensemble=ensemble, precision=precision)
    return model.to(chosen_device("cpu" if precision == "int8" else device))


def require_other_output(output: Path | None, sources: Sequence[DataFiles]) -> None:
    """Refuse an output that is among the arguments, which is a wrong call. The writer guards all that they lead to."""
    read = [file for source in sources for file in (source.values() if isinstance(source, dict) else [source])]
    if output and output.resolve() in {Path(str(file)).resolve() for file in read}:
        raise terminal.UsageError(f"this would overwrite `{output}`, which the command reads")


def data_files(arguments: Sequence[str], fields: Collection[str]) -> list[DataFiles]:
    """Return plain paths as a source each, or `NAME=PATH` for every field as one source. `-` is standard input."""
    if sum(argument == "-" or argument.endswith("=-") for argument in arguments) > 1:
        raise terminal.UsageError("`-` stands for standard input, which can be read only once")
    pairs = [argument.partition("=")[::2] for argument in arguments if "=" in argument and not Path(argument).exists()]
    if not pairs:
        return list(map(_path, arguments))
    if sorted(name for name, _ in pairs) != sorted(fields) or len(pairs) != len(arguments):
        raise terminal.UsageError(f"give NAME=PATH once for each of {listed(fields)}")
    return [{name: _path(typed) for name, typed in pairs}]


def _path(typed: str) -> str:
    return str(STANDARD_INPUT) if typed == "-" else typed


def further_references(data: Sequence[str]) -> tuple[list[str], list[str]]:
    """Part the arguments from the paths of any `output=PATH` after the first."""
    further = [index for index, each in enumerate(data) if each.startswith(f"{OUTPUT}=")][1:]
    rest = [each for index, each in enumerate(data) if index not in further]
    return rest, [data[index].partition("=")[2] for index in further]


def whole_examples(data: Sequence[str], model: Model) -> DataFiles:
    """Return the source of examples with their targets, or None if none is named."""
    fields = model.spec.architecture.fields
    if len(sources := data_files(data, fields)) > 1:
        raise terminal.UsageError(f"name one file that holds every field, or NAME=PATH for each of {listed(fields)}")
    return next(iter(sources), None)
