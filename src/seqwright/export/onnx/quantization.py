"""This module stores a graph's weights as int8, with a scale for each row. The arithmetic stays float32.

So a result still depends on neither its batch nor the size of a stream's pieces, as it would with rounded activations,
and the export can be verified as closely as any other: against the network with its weights rounded alike.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from seqwright.data import Array, Batch
from seqwright.findings import Code, refusal
from seqwright.model import ModelSpec, Network

if TYPE_CHECKING:
    from onnxscript import ir

_FEWEST_WEIGHTS = 1024  # smaller tensors are not worth their error
_MOST_CHANGE = 0.1  # of the scores on average, as a share of their deviation


def round_weights(spec: ModelSpec, network: Network, batches: Sequence[Batch]) -> None:
    """Round the weights of `network` to what int8 can hold, and refuse if that ruins its results."""
    exact = _scores(spec, network, batches[0])
    for weight in network.parameters():
        if quantized := _quantized(weight.numpy(force=True)):
            weight.copy_(torch.from_numpy(quantized[0] * quantized[1]))
    change = float((_scores(spec, network, batches[0]) - exact).abs().mean() / exact.std().clamp(min=1e-6))
    if change > _MOST_CHANGE:
        message = f"with int8 weights, this model's results change by {change:.0%} of their deviation"
        raise refusal(Code.EXPORT_DIFFERS, message, help="export it as `float32`")


def store_as_int8(graph: "ir.Graph") -> None:
    """Replace each weight that has been rounded by its integers and scales. A runtime multiplies them as it loads."""
    from onnxscript import ir

    for name, value in list(graph.initializers.items()):
        assert value.const_value is not None
        quantized = _quantized(weights := value.const_value.numpy())
        if quantized is None or not np.allclose(quantized[0] * quantized[1], weights, rtol=1e-5, atol=0):
            continue  # such as the mel filters, which are no weights
        integers, scales = (
            ir.Value(name=f"{name}.{role}", const_value=(own := ir.tensor(array)), type=ir.TensorType(own.dtype))
            for role, array in zip(("int8", "scales"), quantized, strict=True)
        )
        cast = ir.node("Cast", [integers], {"to": ir.DataType.FLOAT.value}, outputs=[ir.Value(name=f"{name}.cast")])
        product = ir.node("Mul", [cast.outputs[0], scales], outputs=[ir.Value(name=f"{name}.product")])
        graph.insert_before(graph[0], [cast, product])
        ir.convenience.replace_all_uses_with(value, product.outputs[0])
        del graph.initializers[name]
        graph.register_initializer(integers)
        graph.register_initializer(scales)


def _quantized(weights: Array) -> tuple[Array, Array] | None:
    if weights.dtype != np.float32 or weights.ndim < 2 or weights.size < _FEWEST_WEIGHTS:
        return None
    largest = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True)
    scales = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    return np.round(weights / scales).astype(np.int8), scales


def _scores(spec: ModelSpec, network: Network, batch: Batch) -> Tensor:
    """Return all real scores of a batch; of a decoder, those of its first token."""
    entries = {name: input.export_entry(spec.states[name]) for name, input in spec.architecture.inputs.items()}
    encoded = network(
        {**batch, **{name: batch[name].with_masked(own(batch[name].values)) for name, own in entries.items()}}
    )
    if decoder := network.head.stepper():
        return decoder.step(torch.zeros_like(encoded.sources[0].lengths), decoder.start(encoded.sources))[0].clamp(
            min=-1e3
        )
    scores = network.head.scores(encoded)
    return scores.values[scores.real()]
