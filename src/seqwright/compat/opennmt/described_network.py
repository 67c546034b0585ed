"""This module builds the network for a checkpoint of upstream's from its files alone, as the data may be long gone."""

from typing import Annotated, Any, Self

import numpy as np

from seqwright.compat.opennmt.data import setting
from seqwright.compat.opennmt.inputters import Inputters
from seqwright.compat.opennmt.located_values import native_document
from seqwright.compat.opennmt.network import convert_inputs
from seqwright.compat.opennmt.output import convert_output
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.data import OUTPUT, Data, DataFile, Examples, Scaler
from seqwright.data.formats.in_memory import IN_MEMORY, Given, PythonData, PythonExamples
from seqwright.findings import Code, Findings, Location, RefusedError, refusal
from seqwright.model import Architecture, States
from seqwright.model.architecture import Expanded
from seqwright.settings import Role, validate
from seqwright.tokenizers import TextField, TextState


class Described(Architecture):
    """This is the network that upstream's files describe, with no data to go by."""

    data: Annotated[Data, Role.DATA]

    @classmethod
    def of(cls, config: RunConfig, inputters: Inputters) -> tuple[Self, States]:
        model, findings = config.named_model(), config.findings
        inputs, output = convert_inputs(config, model, inputters), convert_output(config, model, inputters)
        findings.raise_errors()
        sections = {
            "data": {"train": IN_MEMORY},
            "inputs": inputs,
            OUTPUT: inputters.target.call.arguments.derive(output),
        }
        document = native_document(model.arguments.derive(sections))
        written, own = validate(cls, document, check_paths=False), Findings()
        with own.scope():
            described = written.complete(written._stand_ins(), lambda _, layers, __: Expanded(list(layers), False), own)
            states = {name: described._state(name) for name in described.fields}
        findings.extend(document.origins.locate(each) for each in own if each.severity == "error")
        findings.raise_errors()
        return described, states

    def _stand_ins(self) -> dict[str, DataFile]:
        """Return a file for each field, with one made-up example."""
        files = {name: DataFile(PythonExamples(Examples.from_python(["a"])), self.data) for name in self.fields}
        if not isinstance(self.output, TextField):
            files[OUTPUT] = DataFile(PythonData(Given(["a"], OUTPUT), is_windowed=False, one_row_each=False), self.data)
        for name, input in self.inputs.items():
            if input.by_rows:
                rows = Examples.from_python([np.zeros((1, getattr(input, "width", None) or 1), np.float32)])
                files[name] = DataFile(input.from_python(rows, self.data), self.data)
        return files

    def _state(self, name: str) -> Any:
        """Return what a field would have fitted: what its settings list, and no statistic."""
        field: Any = self.fields[name]
        if isinstance(field, TextField):
            texts = Examples.from_python(["a"])
            state = field.fit(texts, dict.fromkeys(self.fields, (field, texts)), Findings())
            state = state.model_copy(update={"vocabulary": state.vocabulary.model_copy(update={"misfits": False})})
            return field.state_type.model_validate(state.without_bookkeeping())
        if name == OUTPUT:
            return field.state_type(classes=field.classes, counts=[0] * len(field.classes), labelled=0)
        return Scaler.fit([], field.width)


def require_same_results(config: RunConfig, inputters: Inputters, architecture: Architecture, states: States) -> None:
    """Refuse the few models whose weights would give other results here than upstream."""

    def refuse(fault: str, at: Location) -> RefusedError:
        help = "train this model here, where that is no fault: `train --restart`"
        return refusal(Code.NOT_SUPPORTED, f"OpenNMT-tf's weights cannot be used: {fault}", at, help)

    model, decoder = config.named_model(), architecture.decoder_blocks
    sizes = [(getattr(architecture.output, "embedding", None), decoder.size)] if decoder else []
    for name in architecture.encoded:
        own = architecture.joined_shape(name).width
        sizes += [
            (own, getattr(layer, "size", own)) for layer in architecture.layers(name) if layer.kind == "transformer"
        ]
    if unequal := next((pair for pair in sizes if pair[0] != pair[1]), None):
        fault = f"{unequal[0]} channels enter a Transformer of {unequal[1]}, where it drops a residual and we project"
        raise refuse(fault, model.arguments.at)
    if config.is_language_model and not setting(config, inputters.target, "sequence_controls")["start"].value:
        raise refuse("they were trained without `sequence_controls: {start: true}`", config["data"].at)
    encoder = model["encoder"].value
    if model.name == "SequenceClassifier" and encoder["residual_connections"].value:
        raise refuse("its classifier reads a state that lacks the residual", encoder["residual_connections"].at)
    for inputter in inputters.texts:
        state, field = states[inputter.name], architecture.fields[inputter.name]
        assert isinstance(state, TextState) and isinstance(field, TextField)
        if field.needs_boundaries() and (state.vocabulary.start_id, state.vocabulary.end_id) != (1, 2):
            fault = "it takes lines 2 and 3 of this vocabulary for `<s>` and `</s>`, which they are not"
            raise refuse(fault, setting(config, inputter, "vocabulary").at)
