"""A network is wrapped as functions from plain tensors to plain tensors, which is all that ONNX knows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Batch, Sequences
from seqwright.decoding import StepDecoder
from seqwright.findings import Code, quoted, refusal
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.outputs import Encoded

Tensors = tuple[Tensor, ...]

_RESULT_NAMES = re.compile(r"(output|encoded)_lengths|(next_)?state_\d+|is_last")
_DECODED_STEPS = (3, 0, 1, 40)  # before the step that is compared, for each batch of dummy inputs


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensors], Tensors], used: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function, self.used = function, nn.ModuleList(used)

    def forward(self, arguments: Tensors) -> Tensors:
        return self.function(arguments)


@dataclass(frozen=True)
class Graph:
    """A `Graph` is a function with `trials`, the first of which is traced. An axis is free if they differ in it."""

    function: Callable[[Tensors], Tensors]
    used: Sequence[nn.Module]  # whatever holds the weights of `function`
    argument_names: Sequence[str]
    result_names: Sequence[str]
    trials: Sequence[Tensors]

    @cached_property
    def module(self) -> nn.Module:
        return _Function(self.function, self.used).eval()

    @cached_property
    def results(self) -> list[Tensors]:
        return list(map(self.function, self.trials))


def require_distinct_names(architecture: Architecture) -> None:
    """Refuse an input whose name another tensor of the graph would have."""
    lengths = {f"{name}_lengths" for name in architecture.inputs}
    for name in architecture.inputs:
        for own in (name, f"{name}_lengths"):
            if _RESULT_NAMES.fullmatch(own) or own == name in lengths:
                message = f"an ONNX graph would have two tensors named {quoted(own)}"
                raise refusal(Code.NOT_EXPORTABLE, message, ("inputs", name), "give this input another name")


def whole(spec: ModelSpec, network: Network, batches: Sequence[Batch]) -> Graph:
    """Return the graph from the inputs to the output's scores or values."""
    architecture = spec.architecture
    has_time = architecture.output.shape(architecture.sources(), spec.states[OUTPUT]).has_time

    def end(encoded: Encoded) -> Tensors:
        result: Sequences = network.head(encoded)
        return (result.values, result.lengths) if has_time else (result.values[:, 0],)

    return _from_inputs(spec, network, batches, end, lambda count: [OUTPUT, f"{OUTPUT}_lengths"][:count])


def encoder(spec: ModelSpec, network: Network, decoder: StepDecoder, batches: Sequence[Batch]) -> Graph:
    """Return the graph that gives the steps of each example's longest source, and then the decoder's first state."""

    def end(encoded: Encoded) -> Tensors:
        return torch.stack([each.lengths for each in encoded.sources]).amax(0), *decoder.start(encoded.sources)

    def names(count: int) -> list[str]:
        return ["encoded_lengths", *_states(count - 1)]

    def from_nothing(arguments: Tensors) -> Tensors:
        return end(network({OUTPUT: Sequences(arguments[0], arguments[0])}))

    if spec.architecture.inputs:
        return _from_inputs(spec, network, batches, end, names)
    trials = [(batch[OUTPUT].lengths,) for batch in batches]  # only their number counts
    return Graph(from_nothing, [network], ["tokens"], names(len(from_nothing(trials[0]))), trials)


def decoder_step(network: Network, decoder: StepDecoder, encoder: Graph) -> Graph:
    """Return the graph that takes the decoder's whole state, and gives only the parts that change."""
    trials = []
    for (lengths, *start), steps in zip(encoder.results, _DECODED_STEPS, strict=False):
        tokens, state = torch.zeros_like(lengths), tuple(start)
        for step in range(steps):
            scores, _, state = decoder.step(tokens, state)
            tokens = (scores.argmax(1) + torch.arange(len(tokens)) + step) % scores.shape[1]
        trials.append((tokens, *(part.contiguous().clone() for part in state)))

    tokens, *before = trials[0]
    after, states = decoder.step(tokens, tuple(before))[2], _states(len(before))
    changing = [index for index, part in enumerate(before) if after[index] is not part]

    def function(arguments: Tensors) -> Tensors:
        scores, attention, state = decoder.step(arguments[0], arguments[1:])
        return scores, attention, *(state[index] for index in changing)

    results = [OUTPUT, "attention", *(f"next_{states[index]}" for index in changing)]
    return Graph(function, [network.head], ["tokens", *states], results, trials)


def layer_alone(layer: nn.Module, entering: Sequence[Sequences]) -> Graph:
    """Return the graph of one layer, with what has entered it as the trials."""

    def function(arguments: Tensors) -> Tensors:
        return (layer(Sequences(arguments[0], arguments[1])).values,)

    trials = [(each.values.contiguous(), each.lengths) for each in entering]
    return Graph(function, [layer], ["values", "lengths"], [OUTPUT], trials)


def _from_inputs(
    spec: ModelSpec,
    network: Network,
    batches: Sequence[Batch],
    end: Callable[[Encoded], Tensors],
    result_names: Callable[[int], list[str]],
) -> Graph:
    inputs = spec.architecture.inputs
    entries = {name: input.export_entry(spec.states[name]) for name, input in inputs.items()}

    def function(arguments: Tensors) -> Tensors:
        batch = {}
        for (name, entry), values, lengths in zip(entries.items(), arguments[::2], arguments[1::2], strict=True):
            stored = Sequences(entry(values), lengths)
            # A caller may pad with anything, NaN included.
            batch[name] = stored.with_values(stored.values.masked_fill(~stored.mask(), 0))
        return end(network(batch))

    names = [each for name in inputs for each in (name, f"{name}_lengths")]
    trials = [tuple(each for name in inputs for each in (batch[name].values, batch[name].lengths)) for batch in batches]
    return Graph(function, [network, *entries.values()], names, result_names(len(function(trials[0]))), trials)


def _states(count: int) -> list[str]:
    return [f"state_{index}" for index in range(count)]
