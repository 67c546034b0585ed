"""This module holds the settings of a whole model, and alone resolves which inputs share, join or tie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from seqwright.data import OUTPUT, DataFile, Examples, Field, Layout, Stored
from seqwright.data.examples import Indices
from seqwright.data.formats.base import ReadOptions
from seqwright.data.windows import Windows
from seqwright.findings import Code, Findings, Key, RefusedError, counted, listed, quoted, refusal, suggestion, under
from seqwright.inputs import AnyInput, Input
from seqwright.inputs.base import InputContext
from seqwright.layers import Layer, Shape, all_layers, chain_shapes, complete_chain
from seqwright.layers.transformer import Blocks
from seqwright.layers.user_module import Module
from seqwright.outputs import AnyOutput, Output, Source
from seqwright.outputs.capabilities import (
    AlignsToFrames,
    Autoregressive,
    Forecasts,
    HasClasses,
    NeedsNoInput,
    OptionalProjection,
    SharesEmbedding,
)
from seqwright.pretrained import BaseModelSettings
from seqwright.settings import Record, Role, Settings, invalid

# What each field fitted on the training data, by name.
States = Mapping[str, Record]


@dataclass(frozen=True)
class Expanded:
    """These are layers, with those that files hold in place of the files."""

    layers: list[Layer]
    ends_in_scores: bool  # so that the output needs no projection


# From the key of an input's layers, those layers and the shape that enters them.
Expand = Callable[[Key, Sequence[Layer], Shape], Expanded]


def key_of(field: str) -> Key:
    return (OUTPUT,) if field == OUTPUT else ("inputs", field)


class Architecture(Settings):
    inputs: Annotated[dict[str, AnyInput], Role.NETWORK] = {}  # noqa: RUF012 (pydantic copies defaults)
    """What the model reads. Each input has a name of your choice, but not `output`, and a `type`. Only a language model
    has none.
    """
    output: Annotated[AnyOutput, Role.NETWORK]
    """What the model predicts. With several inputs, a `text` decoder attends to each in turn. The other outputs join
    them step by step, which needs equal lengths, or after pooling.
    """

    @pydantic.field_validator("inputs")
    @classmethod
    def _references_lead_somewhere(cls, inputs: dict[str, Input[Any, Any]]) -> dict[str, Input[Any, Any]]:
        if OUTPUT in inputs:
            raise invalid("no input may be named `output`", "choose another name", key=(OUTPUT,))
        for name, input in inputs.items():
            if input.join and input.share_layers_with:
                help = "keep one of `join` and `share_layers_with`"
                raise invalid(f"`{name}` joins another input, so it has no layers to share", help, key=(name, "join"))
            for key, other in (("join", input.join), ("share_layers_with", input.share_layers_with)):
                if other is None:
                    continue
                if other not in (others := inputs.keys() - {name}):
                    help = suggestion(other, sorted(others), "other inputs")
                    raise invalid(f"{quoted(other)} is no other input", help, key=(name, key))
                # A joined input may end up in shared layers, but no longer chain is followed.
                if last := inputs[other].join or (key != "join" and inputs[other].share_layers_with):
                    raise invalid(f"`{other}` itself relies on `{last}`", f"name `{last}` here", key=(name, key))
        return inputs

    @pydantic.model_validator(mode="after")
    def _reads_something(self) -> Self:
        if self.inputs:
            return self
        if not isinstance(self.output, NeedsNoInput):
            message = f"a `{self.output.kind}` output needs `inputs`; only a `text` output, a language model, has none"
            raise invalid(
                message, "add one, as in `inputs: {NAME: {type: ...}}`", code=Code.MISSING_KEY, key=("inputs",)
            )
        return self.model_copy(update={OUTPUT: self.output.without_inputs()})

    @property
    def given_fields(self) -> Mapping[str, Field[Any, Any]]:
        """Return what an example to predict for consists of: the inputs, or else the start of a target."""
        return self.inputs or {OUTPUT: self.output}

    @property
    def fields(self) -> dict[str, Field[Any, Any]]:
        return {**self.inputs, OUTPUT: self.output}

    @property
    def encoded(self) -> list[str]:
        """Return the inputs that pass through an encoder; the others join one of these first."""
        return [name for name, input in self.inputs.items() if not input.join]

    @property
    def reads_one_recording(self) -> bool:
        """Return whether an example is a recording, and nothing else."""
        return [input.reads_recordings for input in self.inputs.values()] == [True]

    @property
    def takes_streams(self) -> bool:
        """Return whether an example can come in pieces: samples of one recording, or rows."""
        return self.reads_one_recording or {input.by_rows for input in self.inputs.values()} == {True}

    @property
    def bases(self) -> dict[str, BaseModelSettings]:
        """Return the base model of each input that has one."""
        return {name: input.base_model for name, input in self.inputs.items() if input.base_model}

    @property
    def starts_fitted(self) -> bool:
        """Return whether the network is a model worth keeping before its first step."""
        return self.output.starts_fitted or any(base.keeps_head for base in self.bases.values())

    @property
    def horizon(self) -> int:
        """Return the rows after the input that make up a target, or 0 if the output does not forecast."""
        return self.output.forecast_rows() if isinstance(self.output, Forecasts) else 0

    @property
    def window_forecast(self) -> Forecasts | None:
        """Return the output, if it is a forecast that scales each window."""
        return self.output if isinstance(self.output, Forecasts) and self.output.scales_windows() else None

    @property
    def tied_inputs(self) -> Sequence[str]:
        """Return the inputs that share the output's vocabulary and embedding."""
        return self.output.tied_inputs() if isinstance(self.output, SharesEmbedding) else ()

    @property
    def projects(self) -> bool:
        """Return false if the layers themselves must end with the output's width."""
        return not isinstance(self.output, OptionalProjection) or self.output.projects()

    @property
    def reads_each_step(self) -> bool:
        """Return whether the output sets its sources side by side in time, so that they need the same steps."""
        return self.output.purpose in ("steps", "alignment")

    @property
    def decoder_blocks(self) -> Blocks | None:
        """Return the settings of the output's Transformer decoder, if it has one."""
        decoder = self.output.decoder_settings() if isinstance(self.output, Autoregressive) else None
        return decoder if isinstance(decoder, Blocks) else None

    def step_duration(self, field: str) -> float:
        """Return one stored step of a field in the unit that users count in."""
        return 1 if field == OUTPUT else self.inputs[field].step_duration()

    def steps_needed(self, targets: Stored) -> Indices:
        """Return the fewest encoded steps from which each target can be learnt."""
        if isinstance(self.output, AlignsToFrames):
            return self.output.steps_needed(targets)
        return np.ones(len(targets), np.int64)

    def parts(self, name: str) -> list[str]:
        """Return the input `name`, and those that join it."""
        return [name, *(other for other, input in self.inputs.items() if input.join == name)]

    def owner(self, name: str) -> str:
        """Return the input whose layers encode `name`."""
        host = self.inputs[name].join or name
        return self.inputs[host].share_layers_with or host

    def layers(self, name: str) -> Sequence[Layer]:
        return self.inputs[self.owner(name)].layers or ()

    def layer_key(self, name: str, index: int) -> Key:
        """Return where the config has this one of the `layers` of `name`."""
        return "inputs", self.owner(name), "layers", index, self.layers(name)[index].kind

    def windows(self, layout: Layout) -> Windows | None:
        if not (layout.window or self.horizon):
            return None
        if not (layout.window and self.window_forecast):
            return Windows(layout.window, self.horizon, self.output.purpose == "steps")
        needed = max(self.shapes(name)[-1].shortest() for name in self.encoded)
        if any(isinstance(layer, Module) for name in self.encoded for _, layer in all_layers(self.layers(name))):
            needed = layout.window  # it may take no other length
        shortest = self.window_forecast.shortest_history()
        return Windows(layout.window, self.horizon, False, shortest, min(needed, layout.window))

    def read_options(self, options: ReadOptions) -> ReadOptions:
        """Add to `options` how a forecast wants its tables read."""
        targets = self.output.columns_read() if self.window_forecast else ()
        return replace(options, forecasts=bool(self.horizon), targets=targets)

    def joined_shape(self, name: str) -> Shape:
        """Return the shape of the front ends of `name` and its parts, side by side or summed."""
        shapes = [self._front_shape(part) for part in self.parts(name)]
        left, right = max(shape.left for shape in shapes), max(shape.right for shape in shapes)
        width = 0
        for part, shape in zip(self.parts(name), shapes, strict=True):
            if not self.is_summed(part):
                width += shape.width
            elif shape.width != shapes[0].width:
                message = (
                    f"`{part}` has {counted(shape.width, 'channel')} to add to the {shapes[0].width:,} of `{name}`"
                )
                help = "make them equally wide, or set `join_by: concat`"
                raise refusal(Code.SIZE_MISMATCH, message, ("inputs", part, "join_by"), help)
        return replace(shapes[0].with_width(width), left=left, right=right)

    def is_summed(self, name: str) -> bool:
        return bool(self.inputs[name].join) and self.inputs[name].join_by == "sum"

    def shapes(self, name: str) -> list[Shape]:
        """Return what enters the encoder of `name`, projected to its owner's width, and what each layer gives."""
        entering = self.joined_shape(name).with_width(self.joined_shape(self.owner(name)).width)
        with under("inputs", self.owner(name), "layers"):
            return chain_shapes(self.layers(name), entering)

    def _front_shape(self, name: str) -> Shape:
        with under("inputs", name):
            return self.inputs[name].shape()

    def sources(self) -> dict[str, Source]:
        return {name: self._source(name) for name in self.inputs}

    def _source(self, name: str) -> Source:
        input, layers = self.inputs[name], self.layers(name)
        state_widths: tuple[int, ...] = ()
        for layer in layers:
            state_widths = layer.state_widths(state_widths)
        encoded = None if input.join else self.shapes(name)[-1]
        return Source(input, input.shape(), encoded, state_widths, bool(layers), input.step_duration())

    def complete(self, files: Mapping[str, DataFile], expand: Expand, findings: Findings) -> Self:
        """Fill in every default that the training `files` decide, and follow the shapes into the output."""
        output: Output[Any, Any] | None = None
        with findings.scope(OUTPUT):
            output = self.output.complete(files[OUTPUT], self.inputs, findings)
        # If the output has failed, its settings as written still let the inputs show their own faults.
        completed = self.model_copy(update={"output": output or self.output})
        inputs = {}
        for name in self.inputs:
            with findings.scope("inputs", name):
                inputs[name] = completed._complete_input(name, files, findings)
        completed = completed.model_copy(update={"inputs": inputs})
        if len(inputs) == len(self.inputs):
            completed = completed._expanded(expand, findings)
        findings.raise_fatal()
        with findings.scope(OUTPUT):
            return completed.model_copy(update={"output": completed.output.attach(completed.sources(), findings)})
        raise RefusedError(findings)

    def _expanded(self, expand: Expand, findings: Findings) -> Self:
        """Return these settings with layers that have been followed to their end."""
        result, ends_in_scores = self, False
        for owner in dict.fromkeys(map(self.owner, self.encoded)):
            with findings.scope():
                expanded = expand(("inputs", owner, "layers"), self.layers(owner), self.joined_shape(owner))
                with under("inputs", owner, "layers"):
                    layers = complete_chain(expanded.layers, self.joined_shape(owner))
                input = self.inputs[owner].model_copy(update={"layers": layers})
                result = result.model_copy(update={"inputs": {**result.inputs, owner: input}})
                ends_in_scores = expanded.ends_in_scores and len(self.encoded) == 1
                for name in (name for name in self.encoded if self.owner(name) == owner):
                    result._require_steps(name)
        return result.model_copy(update={"output": self.output.with_defaults(projection=not ends_in_scores)})

    def _require_steps(self, name: str) -> None:
        """Follow the shapes of `name`, and refuse the layer that pools them if the output reads step by step."""
        has_time = [shape.has_time for shape in self.shapes(name)[1:]]
        if self.reads_each_step and not all(has_time):
            message = f"this layer leaves one vector a sequence, but {self.output.reader} needs one for each step"
            other_way = "; or for one answer a sequence, set `per: sequence`" if self.output.purpose == "steps" else ""
            at = self.layer_key(name, has_time.index(False))
            raise refusal(Code.NO_TIME_AXIS, message, at, f"remove it{other_way}")

    def output_width(self, states: States) -> int:
        return self.output.shape(self.sources(), states[OUTPUT]).width

    def check_last_width(self, states: States) -> None:
        width, wanted = sum(self.shapes(name)[-1].width for name in self.encoded), self.output_width(states)
        if not self.projects and width != wanted:
            owner = self.owner(self.encoded[-1])
            message = f"the network ends with {counted(width, 'channel')}, but {self.output.reader} reads {wanted:,}"
            help = "in an `.arch` file, write `NLABEL` as the last size; or let the output set `projection: true`"
            raise refusal(Code.SIZE_MISMATCH, message, ("inputs", owner, "layers", len(self.layers(owner)) - 1), help)

    def _complete_input(self, name: str, files: Mapping[str, DataFile], findings: Findings) -> Input[Any, Any]:
        input, file, owner, purpose = self.inputs[name], files[name], self.owner(name), self.output.purpose
        if (layers := self.inputs[owner].layers) is None:
            is_read_whole = self.window_forecast and len(self.inputs) == 1
            is_read_whole = is_read_whole and not input.needs_layers(file, self.output.columns_read())
            layers = [] if is_read_whole else self.inputs[owner].default_layers(purpose, files[owner])
        if isinstance(self.output, SharesEmbedding) and name in self.tied_inputs:
            input = input.with_defaults(**self.output.tied_settings())
        if self.owner(name) != name and input.layers is not None:
            message = f"`layers` has no effect: `{name}` passes through the layers of `{self.owner(name)}`"
            findings.add("warning", Code.NO_EFFECT, message, ("layers",), "remove it")
        if input.join_by != "concat" and not input.join:
            message = f"`join_by` has no effect: `{name}` joins no other input"
            findings.add("warning", Code.NO_EFFECT, message, ("join_by",), "put it beside `join`")
        beside = {other: field.columns_read() for other, field in self.fields.items() if files[other] is file}
        forecast = beside.pop(OUTPUT, self.output.columns_read()) if self.horizon else ()
        targets = [file.table.matches(column) for column in beside.get(OUTPUT, ())]
        if leaked := [column for column in beside.pop(name) if file.table.matches(column) in filter(None, targets)]:
            message = f"this input reads {listed(leaked)}, which the output is to predict"
            help = "leave it out of this input: the model would only learn to copy it"
            findings.add("error", Code.TARGET_IN_INPUT, message, ("columns",), help)
        taken = [column for columns in beside.values() for column in columns]
        is_joined, is_first = bool(input.join) or len(self.parts(name)) > 1, name == next(iter(self.inputs))
        keeps_step = is_joined or purpose == "steps" or (purpose == "alignment" and len(self.inputs) > 1)
        horizon = self.horizon if is_first and self.window_forecast else 0
        context = InputContext(layers, purpose, taken, forecast if is_first else (), keeps_step, horizon)
        input = input.complete(file, context, findings)
        return input.model_copy(update={"layers": layers if self.owner(name) == name else None})

    def with_categories(self, labels: Mapping[str, Mapping[str, Sequence[str]]]) -> Self:
        """Return these settings with the `labels` of the training examples, by input and column, as categories."""
        inputs = dict(self.inputs)
        for name, own in labels.items():
            with under("inputs", name):
                inputs[name] = inputs[name].with_categories(own)
        return self.model_copy(update={"inputs": inputs})

    def fit(self, train: Mapping[str, Examples[Any]], kept: States, findings: Findings) -> States:
        """Fit the fields whose states are not among those `kept` from another model."""
        peers = {name: (field, train[name]) for name, field in self.fields.items()}
        tied, states = self.tied_inputs, dict(kept)
        output = self.output
        if OUTPUT in kept and isinstance(output, HasClasses) and not output.covers(train[OUTPUT], kept[OUTPUT]):
            del states[OUTPUT]
        for name, field in self.fields.items():
            if name not in tied and name not in states:
                with findings.scope(*key_of(name)):
                    states[name] = field.fit(train[name], peers, findings)
        findings.raise_fatal()
        if isinstance(output, SharesEmbedding):
            states |= dict.fromkeys(tied, output.tied_state(states[OUTPUT]))
        return {name: states[name] for name in self.fields}

    def parse_states(self, states: Mapping[str, str]) -> States:
        return {name: field.state_type.model_validate_json(states[name]) for name, field in self.fields.items()}


def dump_states(states: States) -> dict[str, str]:
    return {name: state.model_dump_json() for name, state in states.items()}
