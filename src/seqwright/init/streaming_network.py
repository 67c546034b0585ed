"""This module drafts the speech network that `init --streaming` asks for."""

from collections.abc import Mapping
from typing import Any

from seqwright.findings import Code, Location, refusal
from seqwright.init.field_settings import Section
from seqwright.init.file_types import Source
from seqwright.settings.yaml import Commented, uncommented


def with_streaming_layers(inputs: Mapping[str, Section], output: Section, source: Source) -> dict[str, Section]:
    """Give the one audio input convolutions that look little ahead, and an LSTM that remembers the rest."""
    if [_type(section) for section in inputs.values()] != ["audio"] or _type(output) == "text":
        message = "`--streaming` is for one recording an example, with a transcript, a class or values"
        help = "leave it out; `check` says whether the model streams as it is"
        raise refusal(Code.INVALID_VALUE, message, Location.of(source.path), help)

    def conv(**settings: Any) -> list[Any]:
        return [{"conv": {"channels": 128, "kernel": 5, **settings}}, "batch_norm", "relu"]

    blocks = (
        conv(padding=[3, 1]),
        conv(dilation=2, padding=[6, 2]),
        conv(dilation=3, padding="causal"),
        [{"lstm": 128}],
    )
    layers = [{"spec_augment": {"frequency_width": 5}}, *conv(stride=2), *conv()]
    layers += [{"residual": [*block, "dropout"]} for block in blocks]
    comment = "`padding: [before, after]` sets how far each looks ahead, and so the latency"
    return {name: section | {"layers": Commented(layers, comment)} for name, section in inputs.items()}


def _type(section: Section) -> Any:
    return uncommented(section["type"])
