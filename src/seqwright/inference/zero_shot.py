"""This module makes a whole model of a base model as it was published, with no training and no data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from seqwright.data import OUTPUT, Data
from seqwright.data.formats.in_memory import IN_MEMORY
from seqwright.data.sentences import TextLengths
from seqwright.findings import Code, Findings, Key, Location, quoted, refusal, under
from seqwright.inference.data_loading import reporting
from seqwright.inputs.pretrained import BaseContext, PretrainedInput
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.model.data_profile import DataProfile
from seqwright.model.pretrained_weights import published_weights
from seqwright.model.spec import Override
from seqwright.ops.torch_state import forked_random_state
from seqwright.outputs.capabilities import StartsFromBase
from seqwright.pretrained import HUB_PREFIX, BaseModelSettings, backbone_type, is_base_model, opened
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.pretrained.hub import revision_of
from seqwright.settings import Document, Role, read_assignment, validate

_OUTPUTS: Mapping[HeadKind, dict[str, Any]] = {
    "ctc": {"type": "transcript"},
    "tags": {"type": "classes", "per": "step"},
    "class": {"type": "classes", "per": "sequence"},
    "decoder": {"type": "text"},
    "forecast": {"type": "values", "horizon": 12},
}
_KEYS_OF_A_FORECAST = {
    *(("data", key) for key in ("group_by", "time", "absent")),
    *(("inputs", "history", key) for key in ("columns", "known_ahead")),
    *((OUTPUT, key) for key in ("horizon", "quantiles", "season")),
}
_SENTENCES = TextLengths(tokens=40, sentences=1, language="en")  # what a published translator has learnt from


class _Untrained(Architecture):
    data: Annotated[Data, Role.DATA]


def untrained_model(path: Path, overrides: Sequence[Override], findings: Findings) -> tuple[ModelSpec, Network]:
    """Open `hf:ORG/NAME` or a folder. Besides the search, the `overrides` may say what it is to do."""
    base, changes, others = _opened(path), list[tuple[Key, Document]](), list[Override]()
    for override in overrides:
        key, value = read_assignment(override, findings) if isinstance(override, str) else override
        if key == ("inputs", backbone_type(base).input_name, "base_model", "task"):
            base = opened(base.model_copy(update={"task": str(value.values or "")}))
        elif base.facts.head == "forecast" and key in _KEYS_OF_A_FORECAST:
            changes.append((key, value))
        else:
            others.append(override)
    spec = _spec_of(base, changes=changes)
    spec = spec.overridden(others, findings) if others else spec
    return spec, _network_of(spec)


def forecasts(path: Path) -> bool:
    """Tell whether `path` names a base model that forecasts."""
    if not is_base_model(path):
        return False
    with reporting(Location(path.as_posix())):
        return _opened(path).facts.head == "forecast"


def _opened(path: Path) -> BaseModelSettings:
    name = path.as_posix() if path.as_posix().startswith(HUB_PREFIX) else path
    return opened(validate(BaseModelSettings, Document.from_python({"name": name})))


def before_training(spec: ModelSpec) -> tuple[ModelSpec, Network] | None:
    """Return the base model that `spec` has started from, if it has a head of the same kind. Nothing is downloaded.

    It raises `RefusedError` if its files are not on this machine.
    """
    architecture, output = spec.architecture, spec.architecture.output
    if len(architecture.inputs) > 1 or not isinstance(output, StartsFromBase):
        return None
    for name, base in architecture.bases.items():
        if base.is_tuned and output.compares_with(base, spec.states[OUTPUT]):
            if revision_of(base.name, base.folder(download=False)) != base.facts.revision:
                raise refusal(Code.UNAVAILABLE_BASE_MODEL, f"{quoted(base.name, 200)} has changed since")
            if base.gives == "forecast":  # a run starts from just that model
                return spec, _network_of(spec)
            return as_published(base, name, output.overrides_for_base())
    return None


def as_published(base: BaseModelSettings, name: str, overrides: Sequence[str] = ()) -> tuple[ModelSpec, Network]:
    """Return the whole `base`, with its task, as a model whose input has that `name`."""
    spec = _spec_of(BaseModelSettings(name=base.name, task=base.task, published=base.published), name)
    spec = spec.overridden(overrides, Findings()) if overrides else spec
    return spec, _network_of(spec)


def _spec_of(
    base: BaseModelSettings, name: str | None = None, changes: Sequence[tuple[Key, Document]] = ()
) -> ModelSpec:
    family, head = backbone_type(base), base.facts.head
    if head is None:
        message = "this model is an encoder with no head that seqwright can answer with"
        help = f"train one on your data: `seqwright init DATA --base-model {base.name}`"
        raise refusal(Code.NOT_SUPPORTED, message, help=help)
    name, base = name or family.input_name, base.model_copy(update={"learn": 0})
    inputs = {name: {"type": family.input_kind, "layers": []}}
    data = {"train": IN_MEMORY, "window": base.facts.config.get("chronos_config", {}).get("context_length")}
    document = Document.from_python({"data": data, "inputs": inputs, OUTPUT: _OUTPUTS[head]})
    for key, value in changes:
        document = document.overridden(key, value)
    written = validate(
        _Untrained,
        document.overridden(("inputs", name, "base_model"), Document.from_python(base.model_dump())),
        check_paths=False,
    )
    input, output = written.inputs[name], written.output
    assert isinstance(input, PretrainedInput) and isinstance(output, StartsFromBase)
    input = input.with_base_defaults(BaseContext(output.purpose, head_suits=True, has_compute=False), ())
    input, input_state = input.untrained(written.horizon)
    with under(OUTPUT):
        output, output_state = output.after_base(input.base, list, list).untrained(input.base, {name: input})
    architecture = Architecture.model_construct(inputs={name: input}, output=output)
    with under(OUTPUT):
        architecture = architecture.model_copy(update={OUTPUT: output.attach(architecture.sources(), Findings())})
    config = architecture.model_dump(mode="json") | {"run_dir": str(Path.cwd()), "export": None}
    config["data"] = written.data.model_dump(mode="json") | {"train": IN_MEMORY}
    profile = DataProfile(sources=_SENTENCES if family.translates(base) else None)
    return ModelSpec(architecture, {name: input_state, OUTPUT: output_state}, config, {}, profile)


def _network_of(spec: ModelSpec) -> Network:
    with forked_random_state():
        network = Network(spec.architecture, spec.states)
    network.load_weights(published_weights(spec.architecture, spec.states))
    return network.eval()
