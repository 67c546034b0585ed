"""This module lists the families of base models, and reads what a model's own files say of it."""

import json
import math
from pathlib import Path
from typing import Any

import safetensors

from seqwright.findings import Code, listed, quoted, refusal
from seqwright.pretrained.backbone import Backbone, plain_config
from seqwright.pretrained.base_model_settings import BaseModelSettings, HeadKind, Published
from seqwright.pretrained.chronos import Chronos2, ChronosBolt
from seqwright.pretrained.hub import CONFIG_FILE, licence_of, loading, revision_of, weight_files
from seqwright.pretrained.seq2seq import TextToText
from seqwright.pretrained.text_encoders import Bert
from seqwright.pretrained.wav2vec2 import Wav2Vec2
from seqwright.pretrained.whisper import Whisper

FAMILIES: tuple[type[Backbone], ...] = (Wav2Vec2, Whisper, Bert, TextToText, ChronosBolt, Chronos2)


def backbone_type(base: BaseModelSettings) -> type[Backbone]:
    return _family_of(base.facts.config)


def _family_of(config: dict[str, Any]) -> type[Backbone]:
    if family := next((each for each in FAMILIES if each.recognizes(config)), None):
        return family
    known = [name for each in FAMILIES for name in each.model_types]
    message = f"a base model of the type {quoted(config.get('model_type'))} is not supported"
    raise refusal(Code.NOT_SUPPORTED, message, help=f"the types are {listed(known, len(known))}")


def opened(base: BaseModelSettings) -> BaseModelSettings:
    """Return these settings with what the model has `published`, after downloading it if need be."""
    if not base.published:
        folder = base.folder()
        with loading(base.name):
            base = base.model_copy(update={"published": _published(base.name, folder)})
    for key, count in (("layers", base.layers), ("learn", base.learn)):
        if isinstance(count, int) and count > (most := base.facts.depth if key == "layers" else base.depth):
            raise refusal(Code.INVALID_VALUE, f"its encoder has only {most} layers", (key,), f"write up to {most}")
    return backbone_type(base).checked(base)


def _published(name: str | Path, folder: Path) -> Published:
    from transformers import AutoConfig, AutoFeatureExtractor

    if (given := _json_in(folder / CONFIG_FILE)).get("quantization_config"):
        message = "this model's weights are quantized, and would give wrong results as plain numbers"
        raise refusal(Code.NOT_SUPPORTED, message, help="name the model that it was made from")
    written = plain_config(given)
    family = _family_of(written)
    family.require_supported(config := AutoConfig.for_model(**written))
    head = _head_of(family, config)
    features = {}
    if family.input_kind == "audio":
        features = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False).to_dict()
    generation = folder / "generation_config.json"
    return Published(
        revision=revision_of(name, folder),
        licence=licence_of(folder),
        config=plain_config(json.loads(config.to_json_string(use_diff=False))),
        preprocessor=plain_config({key: value for key, value in features.items() if key != "mel_filters"}),
        generation=plain_config(_json_in(generation)) if generation.is_file() else {},
        width=config.hidden_size,
        depth=config.num_hidden_layers,
        parameters=sum(map(_parameters_in, weight_files(folder))),
        head=head,
        labels=family.labels_in(folder, config) if head in ("ctc", "tags", "class") else [],
    )


def _head_of(family: type[Backbone], config: Any) -> HeadKind | None:
    names = config.architectures or ()
    head = next((kind for ending, kind in family.heads.items() for name in names if name.endswith(ending)), None)
    picks_one = config.num_labels > 1 and config.problem_type in (None, "single_label_classification")
    return head if head != "class" or picks_one else None


def _json_in(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))


def _parameters_in(path: Path) -> int:
    with safetensors.safe_open(path, "pt") as file:
        return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118 (it is no dict)
