"""Every export takes the same way: refuse early, write aside, verify, and put in place."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from seqwright.export import ctranslate2, onnx, transformers
from seqwright.export.ctranslate2 import Quantization
from seqwright.export.destination import Destination
from seqwright.findings import Code, Finding, Location, listed, log
from seqwright.inference import Model
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.ops.torch_state import forked_random_state, standard_torch_state
from seqwright.settings import Document, Role, Settings, invalid, validate

Format = Literal["onnx", "ctranslate2", "transformers"]

_WRITERS: dict[Format, Any] = {"onnx": onnx, "ctranslate2": ctranslate2, "transformers": transformers}


class Export(Settings):
    """The run also exports its model: to `RUN_DIR/export.onnx`, or the folder `RUN_DIR/export` for a `text`
    output. `check` tries it first on the untrained model.
    """

    default_role = Role.BOOKKEEPING

    to: Format = "onnx"
    """The format. `ctranslate2` takes only a Transformer from one `text` input to `text`, or a base model with its
    decoder; `transformers` takes a base model with no `layers` after it. The first two need the extra of their name.
    """
    when: Literal["end", "best"] = "end"
    """At the `end` of the run, or for each new `best` model."""
    quantization: Quantization = "float32"
    """The type in which the weights are stored."""
    streaming: bool = False
    """An ONNX graph takes a piece at a time, and takes and returns its state."""

    @model_validator(mode="after")
    def _format_can_follow(self) -> Self:
        if self.streaming and self.to != "onnx":
            raise invalid("only an ONNX export can stream", "leave it out, or export to `onnx`", key=("streaming",))
        if self.to == "transformers" and self.quantization != "float32":
            raise invalid("an export to transformers is always `float32`", "leave it out", key=("quantization",))
        return self

    @property
    def packages(self) -> tuple[str, ...]:
        """Return the packages that write and run this format."""
        return tuple(_WRITERS[self.to].PACKAGES)

    def require_possible(self, architecture: Architecture) -> None:
        """Refuse what the settings alone rule out."""
        _WRITERS[self.to].require_possible(architecture)

    def destination(self, model: Model, run_dir: Path) -> Destination:
        is_folder = self._is_folder(model)
        return Destination(run_dir / ("export" if is_folder else "export.onnx"), is_folder)

    def write(self, model: Model, run_dir: Path) -> Path:
        """Export into the folder of a run, and say where."""
        path = self.destination(model, run_dir).path
        self.write_to(model, path)
        return path

    @standard_torch_state()
    @forked_random_state()
    def write_to(self, model: Model, path: Path) -> None:
        """Export to `path`."""
        self.require_possible(model.spec.architecture)
        with Destination(path, self._is_folder(model)).staged() as aside:
            network = _copy(model.spec, model.network)
            if self.to == "onnx":
                onnx.write(model.spec, network, aside, self.quantization == "int8", self.streaming)
            elif self.to == "transformers":
                transformers.write(model.spec, network, aside)
            else:
                ctranslate2.write(model.spec, network, aside, self.quantization)

    def _is_folder(self, model: Model) -> bool:
        return self.to == "transformers" or model.network.head.stepper() is not None


def export_model(
    model: Model,
    to: Format,
    path: str | os.PathLike[str],
    *,
    quantization: Quantization = "float32",
    streaming: bool = False,
) -> None:
    """Write `model` at `path` for another runtime, which is first shown to agree with it. Else raise `RefusedError`."""
    settings = {"to": to, "quantization": quantization, "streaming": streaming}
    validate(Export, Document.from_python(settings)).write_to(model, Path(path))
    log(left_out_of_export(model.spec.architecture, Path(path)))


def left_out_of_export(architecture: Architecture, path: Path) -> list[Finding]:
    """Say which of a model's settings the export at `path` goes without, if any."""
    if not (keys := architecture.output.outside_network(architecture.inputs)):
        return []
    message = f"an export holds only the network, so it answers without the output's {listed(keys)}"
    help = "for the same answers as `predict` gives, use the model file itself, as with `seqwright serve`"
    return [Finding("note", Code.NO_EFFECT, message, Location.of(path), help)]


def _copy(spec: ModelSpec, network: Network) -> Network:
    """Copy `network` to the CPU and for evaluation, as it may be in the middle of its training."""
    copy = Network(spec.architecture, spec.states)
    copy.load_weights(network.weights())
    return copy.eval()
