"""This module names the native parts that a run freezes: by v2's paths of layers, or by v1's patterns of variables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqwright.compat.opennmt.data import embedding_of, shares_vocabulary
from seqwright.compat.opennmt.inputters import Inputter, Inputters
from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import ClassCall
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.data import OUTPUT
from seqwright.findings import Code, listed, quoted, refusal

_STACKS = {"transformer": "blocks", "lstm": "levels", "gru": "levels"}
_HELP = (
    "name `encoder`, `decoder`, `encoder/layers/N`, `decoder/layers/N`, `decoder/output_layer`, `features_inputter` or "
    "`labels_inputter`; `--set train.freeze=[...]` reaches any part"
)
_V1_SCOPES = {
    "Transformer": "transformer",
    "SequenceToSequence": "seq2seq",
    "SequenceTagger": "seqtagger",
    "SequenceClassifier": "seqclassifier",
    "LanguageModel": "lm",
}

_Variable = tuple[str, str]  # v1's name, and a native part that holds its weights


def frozen_parts(
    config: RunConfig, model: ClassCall, inputters: Inputters, inputs: Mapping[str, Node], output: Mapping[str, Any]
) -> list[Node]:
    """Return all that `params` freezes, and the embeddings that are not `trainable`, as the names of native parts."""
    parts = []
    for inputter in inputters.texts:
        trainable = (embedding_of(config, inputter) or inputter.call)["trainable"]
        parts += [trainable.derive(_embedding(inputter))] if trainable.value is False else []
    for path in config["params.freeze_layers"].items:
        parts += map(path.derive, _layers_at(path, inputters, inputs, output))
    if patterns := config["params.freeze_variables"].items:
        variables = list(_v1_variables(config, _V1_SCOPES[model.name], inputters, inputs, output))
        parts += [pattern.derive(part) for pattern in patterns for part in _matching(config, pattern, variables)]
    return list({part.value: part for part in parts}.values())


def _embedding(inputter: Inputter) -> str:
    if inputter.name == OUTPUT:
        return f"{OUTPUT}.text.embedding"
    return f"{inputter.name}.text" + ".function.embedding" * bool(inputter.speller)


def _encoders(inputs: Mapping[str, Node]) -> Iterator[tuple[str, str, str, Node]]:
    """Yield each input's stacks: the input, the layer's name in the network, its kind and its settings."""
    for name, keys in inputs.items():
        for index, layer in enumerate(keys["layers"].items):
            for kind in layer.value.keys() & _STACKS.keys():
                yield name, f"{name}.{index}.{kind}", kind, layer[kind]


def _layers_at(path: Node, inputters: Inputters, inputs: Mapping[str, Node], output: Mapping[str, Any]) -> list[str]:
    head, decoder = f"{OUTPUT}.text", output.get("decoder")
    sources = [f"{inputter.name}.text" for inputter in inputters.inputs if inputter.is_text]
    match re.sub(r"^/?(examples_inputter/)?|/$", "", path.value).split("/"):
        case ["encoder"]:
            return [name for _, name, _, _ in _encoders(inputs)]
        case ["encoder", "layers", number] if number.isdecimal():
            return [f"{name}.{_STACKS[kind]}.{number}" for _, name, kind, _ in _encoders(inputs)]
        case ["features_inputter"]:
            return sources
        case ["examples_inputter"]:
            return [*sources, *([f"{head}.embedding"] if decoder else [])]
        case ["output_layer"] if not decoder:
            return [f"{OUTPUT}.classes.readout"]
        case ["decoder"] if decoder:
            return [f"{head}.decoder", f"{head}.projection"]
        case ["decoder", "layers", number] if decoder and number.isdecimal():
            return [f"{head}.decoder.{_STACKS[decoder['type'].value]}.{number}"]
        case ["decoder", "output_layer"] if decoder:
            return [f"{head}.projection"]
        case ["labels_inputter"] if decoder:
            return [f"{head}.embedding"]
    raise refusal(Code.NOT_SUPPORTED, f"{quoted(path.value)} cannot be frozen", path.at, _HELP)


def _matching(config: RunConfig, pattern: Node, variables: Sequence[_Variable]) -> list[str]:
    try:
        expression = re.compile(pattern.value)
    except (re.error, RecursionError, OverflowError) as error:
        raise refusal(Code.INVALID_VALUE, f"this is no regular expression: {error}", pattern.at, "correct it") from None
    parts = [part for name, part in variables if expression.match(f"{name}:0")]
    if split := next((name for name, part in variables if part in parts and not expression.match(f"{name}:0")), None):
        message = f"this pattern leaves out `{split}`, which here is one part with a variable that it takes"
        raise refusal(Code.NOT_SUPPORTED, message, pattern.at, "let it take both or neither")
    if not parts:
        scopes = listed(dict.fromkeys("/".join(name.split("/")[:3]) for name, _ in variables), 8)
        help = f"a pattern must fit from a name's first letter, and names start with {scopes}"
        config.findings.add("warning", Code.NO_EFFECT, "this pattern fits no variable", pattern.at, help)
    return parts


def _v1_variables(
    config: RunConfig, scope: str, inputters: Inputters, inputs: Mapping[str, Node], output: Mapping[str, Any]
) -> Iterator[_Variable]:
    """Yield the names that v1 gives its variables, which the model's own scope begins."""
    decoder, decoding = output.get("decoder"), f"{scope}/decoder" if inputters.sources else scope
    for inputter in inputters.texts:
        for own in (inputter, *filter(None, [inputter.speller])):
            nesting = "".join(f"/inputter_{int(number) - 1}" for number in own.prefix.split("_")[1:])
            place = decoding if inputter.name == OUTPUT else f"{scope}/encoder{nesting}"
            if not own.has_words:
                yield f"{place}/w_char_embs", f"{inputter.name}.text.function.spelling.table"
                yield (
                    f"{place}/{'conv1d' if own.call['kernel_size'].value else 'rnn'}/kernel",
                    f"{inputter.name}.text.function.spelling.reader",
                )
            else:
                yield (
                    f"{f'{scope}/shared_embeddings' if shares_vocabulary(config, inputters) else place}/w_embs",
                    _embedding(own),
                )
    firsts = [source[0].name for source in inputters.sources]
    is_shared = any(keys["share_layers_with"].value for keys in inputs.values())
    for input, name, kind, keys in _encoders(inputs):
        parallel = "/parallel_encoder" if is_shared else f"/encoder_{firsts.index(input)}" * (len(firsts) > 1)
        if kind == "transformer":
            yield from _v1_blocks(f"{scope}/encoder{parallel}", name, keys, None)
        elif not keys["bidirectional"].value:
            yield from _v1_cells(f"{scope}/encoder{parallel}/rnn", name, kind, keys)
        else:
            for index, way in enumerate(("fw", "bw")):
                part = f"{name}.stacks.{index}" if keys["joins"].value == "top" else name
                yield from _v1_cells(f"{scope}/encoder{parallel}/bidirectional_rnn/{way}", part, kind, keys)
    if not decoder:
        yield from _v1_dense(f"{scope}/generator/dense", f"{OUTPUT}.classes.readout.projection")
        yield from [(f"{scope}/transitions", f"{OUTPUT}.classes.transitions")] * ("crf" in output)
        return
    head, kind = f"{OUTPUT}.text", decoder["type"].value
    yield from _v1_dense(
        f"{decoding}/dense", f"{head}.projection", output["bias"].value, not output["tie_projection"].value
    )
    if kind == "transformer":
        yield from _v1_blocks(decoding, f"{head}.decoder", decoder, 1 if "merge" in output else len(firsts))
        return
    wrapper = f"{decoding}/decoder" + "/attention_wrapper" * (decoder["attention"].value != "none")
    cells = list(_v1_cells(wrapper, f"{head}.decoder", kind, decoder))
    yield from [*cells, (cells[0][0], f"{head}.decoder.from_token")]
    if decoder["attention"].value != "none":
        yield f"{decoding}/memory_layer/kernel", f"{head}.decoder.keys"
        yield f"{wrapper}/attention_layer/kernel", f"{head}.decoder.combination"


def _v1_dense(name: str, part: str, has_bias: bool = True, has_kernel: bool = True) -> list[_Variable]:
    return [(f"{name}/kernel", f"{part}.weight")] * has_kernel + [(f"{name}/bias", f"{part}.bias")] * has_bias


def _v1_norm(scope: str, part: str) -> list[_Variable]:
    return [(f"{scope}/LayerNorm/gamma", f"{part}.weight"), (f"{scope}/LayerNorm/beta", f"{part}.bias")]


def _v1_cells(scope: str, name: str, kind: str, keys: Node) -> Iterator[_Variable]:
    for level in range(keys["depth"].value):
        cell = f"{scope}{f'/multi_rnn_cell/cell_{level}' * (keys['depth'].value > 1)}/{kind}_cell"
        yield from ((f"{cell}/{variable}", f"{name}.levels.{level}") for variable in ("kernel", "bias"))


def _v1_blocks(scope: str, name: str, keys: Node, sources: int | None) -> Iterator[_Variable]:
    """A decoder attends to so many `sources`. v1 makes queries, keys and values of one sequence in one product."""
    own = ("multi_head", "attention") if sources is None else ("masked_multi_head", "own")
    for index in range(keys["depth"].value):
        layer, block, bias = f"{scope}/layer_{index}", f"{name}.blocks.{index}", keys["attention_bias"].value
        attentions = [(own[0], own[1], f"{own[1]}_skip", ("conv1d", "conv1d", "conv1d_1"))]
        for source in range(sources or 0):
            names = "multi_head" + f"_{source}" * bool(source), f"sources.{source}", f"source_skips.{source}"
            attentions.append((*names, ("conv1d", "conv1d_1", "conv1d_2")))
        for theirs, ours, skip, maps in attentions:
            yield from _v1_norm(f"{layer}/{theirs}", f"{block}.{skip}.norm")
            for product, linear in zip(maps, ("query", "key_value", "output"), strict=True):
                yield from _v1_dense(f"{layer}/{theirs}/{product}", f"{block}.{ours}.{linear}", bias)
        yield from _v1_norm(f"{layer}/ffn", f"{block}.feed_forward_skip.norm")
        yield from _v1_dense(f"{layer}/ffn/conv1d", f"{block}.feed_forward.inner")
        yield from _v1_dense(f"{layer}/ffn/conv1d_1", f"{block}.feed_forward.outer")
    yield from _v1_norm(scope, f"{name}.norm") if keys["norm"].value == "pre" else ()
