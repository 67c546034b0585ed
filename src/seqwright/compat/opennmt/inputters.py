"""This module lists a model's inputters, each with the name that it has here and the keys of `data` that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import CHAR_EMBEDDERS, LABELLERS, ClassCall, choice, instance, make
from seqwright.data import OUTPUT
from seqwright.findings import Code, refusal

REDUCERS = {"ConcatReducer": "concat", "SumReducer": "sum"}
CELLS = {"LSTMCell": "lstm", "BasicLSTMCell": "lstm", "GRUCell": "gru", "None": "lstm"}

_LEAVES = ("WordEmbedder", *CHAR_EMBEDDERS, "MixedInputter", "SequenceRecordInputter")
_LEVELS = ("NONE", "SOURCE_TARGET_INPUT", "TARGET", "ALL", "AUTO")
_SHARING = {written: name for number, name in enumerate(_LEVELS) for written in (name, str(number))}


@dataclass(frozen=True)
class Inputter:
    """An `Inputter` is what reads one file: one of upstream's inputters, or two that a `MixedInputter` holds."""

    name: str  # of the native field
    prefix: str  # of its keys: `target`, `source`, `source_2`, `source_2_1`; none in a language model
    call: ClassCall
    join_by: Node | None = None  # if it is one of several features of a source
    speller: "Inputter | None" = None  # what embeds the characters, which may be this one again
    mixed_dropout: Node | None = None

    @property
    def is_text(self) -> bool:
        return self.has_words or self.speller is not None

    @property
    def has_words(self) -> bool:
        return self.call.name == "WordEmbedder"

    @property
    def dropout(self) -> Node:
        """Return the rate of the dropout on its result."""
        if self.mixed_dropout and self.mixed_dropout.value:
            return self.mixed_dropout
        return self.call["dropout" if self.has_words else ""]

    def keys(self, name: str) -> list[str]:
        """Return the keys of `data` that may set `name` for this inputter, the most specific first."""
        parts = self.prefix.split("_") if self.prefix else []
        keys = ["_".join([*parts[:length], name]) for length in range(len(parts), -1, -1)]
        if own := self.call[f"{name}_file_key"].value:
            return [own, *keys]
        return [*keys, f"{parts[0]}_words_vocabulary"] if name == "vocabulary" and parts else keys


@dataclass(frozen=True)
class Inputters:
    """An `Inputters` holds those of one model: its sources, grouped by encoder, and its target."""

    source_inputter: ClassCall | None
    sources: Sequence[Sequence[Inputter]]  # for each encoder, the features that are merged before it
    target: Inputter
    sharing: Node  # the name of upstream's level

    @classmethod
    def of(cls, model: ClassCall) -> "Inputters":
        origin = model.arguments.origin
        if model.name == "LanguageModel":
            words, reuse = (
                make("WordEmbedder", origin, embedding_size=model["embedding_size"]),
                model["reuse_embedding"],
            )
            return cls(None, [], Inputter(OUTPUT, "", words), reuse.derive("TARGET" if reuse.value else "NONE"))
        if model.name in LABELLERS:
            source, sharing = model["inputter"], model.arguments.derive("NONE")
            target = make("TagsInputter", origin, vocabulary_file_key=model["labels_vocabulary_file_key"])
        else:
            source, sharing = (
                _inputter(model, "source_inputter"),
                choice(model["share_embeddings"], "a level of sharing", _SHARING),
            )
            target = instance(_inputter(model, "target_inputter"), "a target", "WordEmbedder")
        top = instance(source, "a source", *_LEAVES, "ParallelInputter")
        if top.name in _LEAVES or top["reducer"].value is not None:
            sources = [list(_features(source, "source", None))]
        else:
            sources = [list(_features(each, f"source_{number}", None)) for number, each in _numbered(top)]
        if top["share_parameters"].value and sharing.value not in ("SOURCE_TARGET_INPUT", "ALL"):
            message, help = "sources cannot share an embedding without the target", "use `share_embeddings` instead"
            raise refusal(Code.NOT_SUPPORTED, message, top["share_parameters"].at, help)
        return cls(top, sources, Inputter(OUTPUT, "target", target), sharing)

    @property
    def inputs(self) -> list[Inputter]:
        return [inputter for features in self.sources for inputter in features]

    @property
    def texts(self) -> list[Inputter]:
        return [inputter for inputter in (*self.inputs, self.target) if inputter.is_text]


def _inputter(model: ClassCall, name: str) -> Node:
    if (given := model[name]).value is not None:
        return given
    return given.derive(make("WordEmbedder", given.origin, embedding_size=model["num_units"]))


def _numbered(parallel: ClassCall) -> Iterator[tuple[int, Node]]:
    return enumerate(parallel["inputters"].items, 1)


def _features(given: Node, prefix: str, join_by: Node | None) -> Iterator[Inputter]:
    call = instance(given, "a source", *_LEAVES, "ParallelInputter")
    if call.name in _LEAVES:
        inputter = Inputter(prefix, prefix, call, join_by)
        if call.name in CHAR_EMBEDDERS:
            inputter = replace(inputter, speller=inputter)
        yield _mixed(inputter) if call.name == "MixedInputter" else inputter
        return
    reducer = choice(call["reducer"], "the reducer of a source's features", REDUCERS)
    if join_by and join_by.value != reducer.value:
        raise refusal(Code.NOT_SUPPORTED, "one source cannot mix reducers", reducer.at, "use the same one throughout")
    if call["share_parameters"].value:
        raise refusal(
            Code.NOT_SUPPORTED, "features cannot share an embedding", call["share_parameters"].at, "remove it"
        )
    for number, each in _numbered(call):
        yield from _features(each, f"{prefix}_{number}", reducer)


def _mixed(mixed: Inputter) -> Inputter:
    call, parts = mixed.call, mixed.call["inputters"].items
    choice(call["reducer"], "the reducer of a `MixedInputter`", {"ConcatReducer": None})
    if len(parts) != 2:
        message = f"this mixes {len(parts)} inputters, where words and their characters are supported"
        help = "list a `WordEmbedder` and a character embedder; a `ParallelInputter` can read one file several times"
        raise refusal(Code.NOT_SUPPORTED, message, call["inputters"].at, help)
    words = instance(parts[0], "the first part of a `MixedInputter`", "WordEmbedder")
    speller = Inputter(mixed.name, f"{mixed.prefix}_2", instance(parts[1], "its second part", *CHAR_EMBEDDERS))
    return replace(mixed, prefix=f"{mixed.prefix}_1", call=words, speller=speller, mixed_dropout=call["dropout"])
