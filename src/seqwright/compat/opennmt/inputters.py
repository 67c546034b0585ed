"""This module lists a model's inputters, each with the name that it has here and the keys of `data` that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import ClassCall, choice, instance, make
from seqwright.data import OUTPUT
from seqwright.findings import Code, refusal

REDUCERS = {"ConcatReducer": "concat", "SumReducer": "sum"}

_LEAVES = ("WordEmbedder", "SequenceRecordInputter")
_LEVELS = ("NONE", "SOURCE_TARGET_INPUT", "TARGET", "ALL", "AUTO")
_SHARING = {written: name for number, name in enumerate(_LEVELS) for written in (name, str(number))}


@dataclass(frozen=True)
class Inputter:
    """An `Inputter` is one of upstream's inputters that reads one file."""

    prefix: str  # `target`, `source`, `source_2`, `source_2_1`
    call: ClassCall
    join_by: Node | None = None  # if it is one of several features of a source

    @property
    def name(self) -> str:
        return OUTPUT if self.prefix == "target" else self.prefix

    @property
    def is_text(self) -> bool:
        return self.call.name == "WordEmbedder"

    def keys(self, name: str) -> list[str]:
        """Return the keys of `data` that may set `name` for this inputter, the most specific first."""
        parts = self.prefix.split("_")
        keys = ["_".join([*parts[:length], name]) for length in range(len(parts), -1, -1)]
        if own := self.call[f"{name}_file_key"].value:
            return [own, *keys]
        return [*keys, f"{parts[0]}_words_vocabulary"] if name == "vocabulary" else keys


@dataclass(frozen=True)
class Inputters:
    """An `Inputters` holds those of one model: its sources, grouped by encoder, and its target."""

    source_inputter: ClassCall
    sources: Sequence[Sequence[Inputter]]  # for each encoder, the features that are merged before it
    target: Inputter
    sharing: Node  # the name of upstream's level

    @classmethod
    def of(cls, model: ClassCall) -> "Inputters":
        source, target = (_inputter(model, f"{inputter}_inputter") for inputter in ("source", "target"))
        top = instance(source, "a source", *_LEAVES, "ParallelInputter")
        if top.name in _LEAVES or top["reducer"].value is not None:
            sources = [list(_features(source, "source", None))]
        else:
            sources = [list(_features(each, f"source_{number}", None)) for number, each in _numbered(top)]
        sharing = choice(model["share_embeddings"], "a level of sharing", _SHARING)
        if top["share_parameters"].value and sharing.value not in ("SOURCE_TARGET_INPUT", "ALL"):
            message, help = "sources cannot share an embedding without the target", "use `share_embeddings` instead"
            raise refusal(Code.NOT_SUPPORTED, message, top["share_parameters"].at, help)
        return cls(top, sources, Inputter("target", instance(target, "a target", "WordEmbedder")), sharing)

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
        yield Inputter(prefix, call, join_by)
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
