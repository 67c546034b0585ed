"""This module converts upstream's encoders to the native `inputs`, and the stacks that its decoders are made of too."""

import math
from collections.abc import Sequence
from typing import Any

from seqwright.compat.opennmt.data import convert_text, shares_vocabulary
from seqwright.compat.opennmt.inputters import CELLS, REDUCERS, Inputter, Inputters
from seqwright.compat.opennmt.located_values import Node, reworded
from seqwright.compat.opennmt.model_classes import RNN_ENCODERS, ClassCall, Symbol, choice, instance, make
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.findings import Code, counted, refusal

_ENCODERS = ("SelfAttentionEncoder", *RNN_ENCODERS, "PyramidalRNNEncoder", "MeanEncoder")
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "silu", "silu": "silu", "tanh": "tanh"}
_POSITIONS = {"SinusoidalPositionEncoder": True, "PositionEmbedder": False, "None": False}


def convert_inputs(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Node]:
    """Return the native `inputs` section."""
    if not inputters.sources:
        return {}
    encoders, are_shared = encoders_of(model, len(inputters.sources))
    # The others are projected to the width of the source that holds shared layers, so that one had best be as wide.
    fitting = (
        own for own in inputters.sources if own[0].call["embedding_size"].value == encoders[0]["num_units"].value
    )
    owner = next(fitting, inputters.sources[0])[0]
    inputs = {}
    for (first, *others), encoder in zip(inputters.sources, encoders, strict=True):
        encoding: dict[str, Any] = {"share_layers_with": owner.name}
        with config.findings.scope():
            if not are_shared or first is owner:
                encoding = {"layers": _layers(config, encoder, first)}
        joins = [{"join": first.name, "join_by": inputter.join_by} for inputter in others]
        for inputter, keys in zip((first, *others), (encoding, *joins), strict=True):
            with config.findings.scope():
                inputs[inputter.name] = inputter.call.arguments.derive(front_end(config, inputter, inputters) | keys)
            if "layers" not in keys:
                report_embedding_dropout(config, inputter)
    return inputs


def front_end(config: RunConfig, inputter: Inputter, inputters: Inputters) -> dict[str, Any]:
    """Return the native keys that say how an inputter's file is read and embedded."""
    if inputter.is_text:
        return convert_text(config, inputter, inputters.texts if shares_vocabulary(config, inputters) else [inputter])
    depth = reworded(inputter.call["input_depth"], {Code.SIZE_MISMATCH: "set `input_depth` to the records' width"})
    help = f"scale the vectors before writing them, or pass `--set inputs.{inputter.name}.scaling=standard`"
    scaling = reworded(inputter.call.arguments.derive("none"), {Code.UNSCALED_INPUT: help})
    return {"type": "series", "scaling": scaling, **({"width": depth} if depth.value else {})}


def report_embedding_dropout(config: RunConfig, inputter: Inputter) -> None:
    if inputter.dropout.value:
        message = "this `dropout` has no effect: an embedding has its own only right before its own encoder"
        config.findings.add("note", Code.NO_EFFECT, message, inputter.dropout.at)


def encoders_of(model: ClassCall, sources: int) -> tuple[Sequence[ClassCall], bool]:
    """Return the encoder of each source, and whether they are all one."""
    if model.name == "Transformer":
        return [model] * sources, model["share_encoders"].value
    encoder = instance(model["encoder"], "an encoder", *(_ENCODERS if sources == 1 else ["ParallelEncoder"]))
    if sources == 1:
        return [encoder], False
    encoders = [instance(each, "an encoder", *_ENCODERS) for each in encoder["encoders"].items]
    if encoder["share_parameters"].value or not isinstance(encoder["encoders"].value, list):
        return encoders[:1] * sources, True
    if len(encoders) != sources:
        message = f"this has {counted(len(encoders), 'encoder')} for {sources} sources"
        raise refusal(Code.INVALID_VALUE, message, encoder["encoders"].at, "list one for each")
    return encoders, False


def _layers(config: RunConfig, encoder: ClassCall, source: Inputter) -> Node:
    layers = [{"dropout": {"rate": config.dropout(source.dropout)}}] if source.dropout.value else []
    if encoder.name == "PyramidalRNNEncoder":
        units, keys = encoder["num_units"], {name: encoder[name] for name in ("cell_class", "dropout")}
        level = make(
            "RNNEncoder",
            units.origin,
            num_layers=1,
            num_units=units.derive(units.value // 2),
            bidirectional=True,
            **keys,
        )
        stack = {"stack_steps": {"count": encoder["reduction_factor"]}}
        layers += [*_recurrent(config, level), *[stack, *_recurrent(config, level)] * (encoder["num_layers"].value - 1)]
    elif encoder.name in RNN_ENCODERS:
        layers += _recurrent(config, encoder)
    elif encoder.name != "MeanEncoder":
        layers.append({"transformer": blocks(config, encoder, 0)})
    return encoder.arguments.derive(layers)


def _recurrent(config: RunConfig, encoder: ClassCall) -> list[dict[str, Any]]:
    kind, keys = cells(config, encoder)
    keys |= ({"biases": 1} if kind == "lstm" else {}) | _directions(encoder)
    if encoder["num_layers"].value == 1:
        del keys["dropout"]  # which lies between levels
    return [
        {kind: keys},
        *([{"dropout": {"rate": rate}}] if (rate := config.dropout(encoder["dropout"])).value else []),
    ]


def _directions(encoder: ClassCall) -> dict[str, Any]:
    is_v1 = encoder.name == "BidirectionalRNNEncoder"
    if not is_v1 and not encoder["bidirectional"].value:
        return {}
    merge = choice(encoder["reducer"], "a reducer", REDUCERS | {"None": "sum" if is_v1 else "concat"})
    keys = {"bidirectional": True, "merge": merge, "joins": "each" if encoder.name == "LSTMEncoder" else "top"}
    units = encoder["num_units"]
    return keys | ({"size": units.derive(units.value // 2)} if is_v1 and merge.value == "concat" else {})


def cells(config: RunConfig, stack: ClassCall) -> tuple[str, dict[str, Any]]:
    """Return the kind of a recurrent encoder or decoder, and the keys that both have."""
    keys = {"size": stack["num_units"], "depth": stack["num_layers"], "dropout": config.dropout(stack["dropout"])}
    residual = stack["residual_connections"]
    return choice(stack["cell_class"], "a cell", CELLS).value, keys | ({"residual": residual} if residual.value else {})


def blocks(config: RunConfig, stack: ClassCall, which: int) -> dict[str, Any]:
    """Return a Transformer's keys. Of two depths, `which` picks the encoder's (0) or the decoder's (-1)."""
    distance, help = (
        stack["maximum_relative_position"],
        "remove `position_encoder_class`, or set `maximum_relative_position`",
    )
    sinusoids, learned = _positions(stack["position_encoder_class"])
    keys = {
        "size": stack["num_units"],
        "depth": stack["num_layers"].items[which],
        "heads": stack["num_heads"],
        "feed_forward": stack["ffn_inner_dim"],
        "activation": choice(stack["ffn_activation"], "an activation", _ACTIVATIONS),
        "norm": stack["pre_norm"].derive("pre" if stack["pre_norm"].value else "post"),
        "dropout": config.dropout(stack["dropout"]),
        "attention_dropout": config.dropout(stack["attention_dropout"]),
        "feed_forward_dropout": config.dropout(stack["ffn_dropout"]),
        "attention_bias": stack["mha_bias"],
        "sinusoids": reworded(sinusoids, {Code.NO_ORDER: help}),
        **({"relative_distance": distance} if distance.value else {}),
        **({"learned_positions": learned} if learned else {}),
    }
    if not config.for_checkpoint:
        return keys
    activation = stack["ffn_activation"].value
    return keys | {
        "approximate_gelu": isinstance(activation, Symbol)
        and activation.dotted.startswith(("opennmt", "tensorflow_a")),
        "norm_epsilon": 1e-3,
        "input_scale": math.sqrt(stack["num_units"].value),
        "first_position": 1,
        "sinusoid_form": "tensor2tensor",
    }


def _positions(given: Node) -> tuple[Node, Node | None]:
    """Return whether there are sinusoids, and the rows of any learned table. Upstream never reads the first row."""
    if str(given.plain) != "PositionEmbedder":
        return choice(given, "a position encoder", _POSITIONS), None
    most = (given.value if isinstance(given.value, ClassCall) else make("PositionEmbedder", given.origin))[
        "maximum_position"
    ]
    return given.derive(False), most.derive(most.value + 1)
