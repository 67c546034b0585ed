"""When an export fails, each layer is exported alone to find the one at fault."""

from collections import defaultdict
from contextlib import ExitStack

from torch import nn

from seqwright.data import Sequences
from seqwright.export.onnx.conversion import ExportError, convert, verify
from seqwright.export.onnx.graphs import Graph, layer_alone
from seqwright.findings import Key, RefusedError
from seqwright.layers import Layer, all_layers
from seqwright.layers.user_module import Module
from seqwright.model import Architecture, Network
from seqwright.model.network import Branch


def blamed(error: ExportError, architecture: Architecture, network: Network, graph: Graph) -> RefusedError:
    """Return `error` as a finding on the first layer that fails alone, trying the user's own modules first."""
    layers: dict[nn.Module, tuple[Key, Layer]] = {}
    for name, branch in zip(architecture.encoded, network.branches, strict=True):
        assert isinstance(branch, Branch)
        for index, (layer, module) in enumerate(zip(architecture.layers(name), branch.layers.children(), strict=True)):
            layers[module] = architecture.layer_key(name, index), layer

    entering: dict[nn.Module, list[Sequences]] = defaultdict(list)
    with ExitStack() as hooks:
        for module in layers:
            hooks.enter_context(module.register_forward_pre_hook(lambda own, given: entering[own].append(given[0])))
        for trial in graph.trials:
            graph.function(trial)

    for module, (key, layer) in sorted(layers.items(), key=lambda item: not _own_name(item[1][1])):
        alone = layer_alone(module, entering[module])
        try:
            verify(alone, convert(alone, {}))
        except ExportError as own_error:
            own = _own_name(layer)
            return own_error.refusal(f"`{own or layer.kind}`, layer {key[3]} of `{key[1]}`,", key, bool(own))
    return error.refusal("this model")


def _own_name(layer: Layer) -> str | None:
    """Return the name of the user's module that `layer` is, or holds."""
    return next((each.name for _, each in all_layers([layer]) if isinstance(each, Module)), None)
