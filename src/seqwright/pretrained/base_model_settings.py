"""`BaseModelSettings` are the `base_model` section of an input."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from seqwright.findings import Code, Location, quoted, refusal
from seqwright.pretrained.hub import HUB_NAME, HUB_PREFIX, locate
from seqwright.settings import Count, Depth, Record, Role, Settings, ShortForm, Whole, absolute_path, invalid

# What a published model can do by itself: label frames, words or a whole text, write text, or continue a series.
HeadKind = Literal["ctc", "tags", "class", "decoder", "forecast"]


class Published(Record):
    """`Published` is what a base model's own files say of it. With that and its weights it can be built again."""

    revision: str
    licence: str | None
    config: dict[str, Any]  # of transformers, with every default filled in
    preprocessor: dict[str, Any]  # the settings of its feature extractor
    generation: dict[str, Any]
    width: Count
    depth: Depth  # the layers of its encoder
    parameters: Whole
    head: HeadKind | None
    labels: list[str]  # of the rows of a head that is one linear map


def _read_name(given: Any, info: ValidationInfo) -> str | Path:
    if isinstance(given, str) and given.startswith(HUB_PREFIX):
        if not HUB_NAME.fullmatch(given):
            raise invalid(
                f"{quoted(given)} is no name on Hugging Face", "write `hf:ORG/NAME`, or `hf:ORG/NAME@REVISION`"
            )
        return str(given)
    path = absolute_path(given)
    if info.context and info.context["check_paths"] and not os.path.isdir(path):  # noqa: PTH112 (never raises)
        help = "name a folder that `save_pretrained` wrote"
        if HUB_NAME.fullmatch(on_hub := HUB_PREFIX + str(given).removeprefix("https://huggingface.co/")):
            help = f"for the model on Hugging Face write `{on_hub}`; else {help}"
        raise invalid(f"there is no folder `{Location.of(path)}`", help, code=Code.MISSING_FILE)
    return path


def _read_learning(given: Any) -> Any:
    if given in ("all", "lora") or (type(given) is int and given >= 0):
        return given
    raise invalid(f"`learn` cannot be {quoted(given)}", "write `all`, `lora`, or a number of layers; 0 freezes it")


_Learning = Literal["all", "lora"] | int
Learning = Annotated[_Learning, PlainValidator(_read_learning, _Learning), PlainSerializer(lambda given: given)]


class BaseModelSettings(Settings):
    """This section names the pretrained model that an input starts from. Its name alone can stand for the section."""

    default_role = Role.NETWORK

    name: Annotated[str | Path, PlainValidator(_read_name, str), PlainSerializer(str), Role.FILE]
    """`hf:ORG/NAME`, perhaps with `@REVISION`, on Hugging Face; or a folder that `save_pretrained` wrote."""
    layers: Depth | None = None
    """Keeps only so many of its encoder's layers. By default all, but two thirds of a frozen encoder of speech."""
    learn: Learning | None = None
    """What of it learns: `all`, `lora` adapters, or so many of the encoder's upper layers and any decoder. With 0 the
    encoder is frozen, and its results are computed once. By default it follows from the model and the machine.
    """
    lora_rank: Annotated[Count, Field(le=1024)] = 16
    """The rank of the adapters, with `learn: lora`."""
    task: Annotated[str | None, Role.ENCODING] = None
    """What goes before each text, such as T5's `translate English to German:`; by default the published one that suits
    the training data best. For Whisper, `transcribe` or `translate`.
    """
    seconds: Annotated[Count, Field(le=30)] | None = None
    """How much Whisper hears at a time; a shorter recording is padded. By default 30; or, with 200 training recordings
    or more, a second more than the longest.
    """
    gives: Literal["steps", "words", "summary", "memory", "forecast"] | None = None
    """`check` sets this: a vector for each of its own steps, for each word or row, or for the whole example; what its
    own decoder reads; or a forecast.
    """
    keeps_head: bool = False
    """`check` sets this, if the output starts from the base's own head."""
    is_tuned: bool = False
    """`check` sets this. It is false for a base model that is used with no training."""
    published: Annotated[Published | None, WithJsonSchema({"type": ["object", "null"]}), Role.ENCODING] = None
    """`check` sets this to the base's own config, revision and licence."""

    @property
    def facts(self) -> Published:
        assert self.published
        return self.published

    @property
    def depth(self) -> int:
        return self.layers or self.facts.depth

    @property
    def is_whole(self) -> bool:
        return self.depth == self.facts.depth

    @property
    def is_frozen(self) -> bool:
        """Return whether the encoder stays as it is."""
        return self.learn == 0

    @property
    def is_cached(self) -> bool:
        """Return whether its results are computed once. A forecast's windows overlap, so they would fill any disk."""
        return self.is_frozen and self.gives != "forecast"

    @property
    def learns(self) -> bool:
        return not self.is_frozen or self.gives in ("memory", "forecast")

    def is_complete(self) -> bool:
        return bool(self.published and self.gives and self.learn is not None and self.depth <= self.facts.depth)

    def folder(self, *, download: bool = True) -> Path:
        """Return the folder of its files, at the revision that it was first read at."""
        return locate(self.name, self.published.revision if self.published else None, download=download)

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        earlier = type(self).model_validate(stored)
        if isinstance(self.name, str) != isinstance(earlier.name, str) or (
            isinstance(self.name, str) and self.name != earlier.name
        ):
            return self
        choices = earlier.model_dump(include={"layers", "learn", "task", "seconds"})
        # A name on the hub stays at its revision. A folder may have changed or moved, so it is read again.
        return self.with_defaults(**choices, published=earlier.published if isinstance(self.name, str) else None)

    def require_unset(self, *keys: str) -> None:
        """Refuse the `keys` that mean nothing to this kind of model."""
        if key := next((key for key in keys if getattr(self, key)), None):
            message = f"`{key}` does not apply to a `{self.facts.config['model_type']}` model"
            raise refusal(Code.INVALID_VALUE, message, (key,), "remove it")


class HasBaseModel(ABC):
    """An input with this capability starts from a base model."""

    @property
    @abstractmethod
    def base(self) -> BaseModelSettings: ...


def _name_as_section(given: Any) -> Any:
    return {"name": given} if isinstance(given, str | os.PathLike) else given


AnyBaseModel = Annotated[BaseModelSettings, ShortForm(str, _name_as_section)]
