"""This module computes an output layer and its cross-entropy in one step."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from seqwright.ops.allocator import allocate
from seqwright.ops.dispatch import Function, array_of, kernels_apply
from seqwright.ops.int8 import Quantizable, packed
from seqwright.ops.lengths import check_range, check_shape
from seqwright.ops.parallel_for import for_ranges

# A chunk's logits should stay in the last-level cache, yet each chunk reads the whole weight three times.
# So a chunk may always be as large as the weight.
_LOGITS_PER_CHUNK = 2**21
_LEAST_TOKENS_PER_CHUNK = 128
_NANOSECONDS_PER_LOGIT = 0.5


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    label_smoothing: float = 0.0,
    token_weights: Tensor | None = None,
) -> Tensor:
    """Return the summed cross-entropy of `F.linear(hidden, weight, bias)` against `targets`, a scalar.

    `hidden` is (tokens, size), `weight` (vocabulary, size), `bias` (vocabulary,) and `targets` (tokens,). Every
    target counts, once or by its one of `token_weights` (tokens,), so leave the padding out. On a CPU the logits exist
    only for a chunk of tokens at a time.
    """
    check_shape("hidden", hidden, tokens=None, size=None)
    check_shape("weight", weight, vocabulary=None, size=hidden.shape[1])
    check_shape("targets", targets, tokens=hidden.shape[0])
    if bias is not None:
        check_shape("bias", bias, vocabulary=weight.shape[0])
    if token_weights is not None:
        check_shape("token_weights", token_weights, tokens=hidden.shape[0])
        token_weights = token_weights.detach()
    check_range("targets", targets, weight.shape[0] - 1)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"`label_smoothing` must be from 0 to 1, but is {label_smoothing}")

    if not kernels_apply(hidden, weight, bias):
        logits = F.linear(hidden, weight, bias)
        losses = F.cross_entropy(logits, targets.long(), reduction="none", label_smoothing=label_smoothing)
        return (losses if token_weights is None else losses * token_weights).sum()
    if bias is None:
        bias = weight.new_zeros(len(weight))
    if not torch.is_grad_enabled():
        hidden, weight, bias = hidden.detach(), weight.detach(), bias.detach()
    arguments = hidden, weight, bias, targets.long(), float(label_smoothing), token_weights
    return cast(Tensor, _LinearCrossEntropy.apply(*arguments))


def _padded_bias(bias: Tensor) -> NDArray[Any]:
    """Return `bias` as the kernels take it: in whole vectors, with -inf for the tokens that do not exist."""
    from seqwright.ops.cpu_kernels.simd import FLOAT_LANES

    return array_of(F.pad(bias.detach(), (0, -len(bias) % FLOAT_LANES), value=-torch.inf))


class _LinearCrossEntropy(Function):
    """This function finds its gradients along with its loss.

    The loss is a scalar, so its gradients are known up to a factor while each chunk's logits are still at hand.
    """

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float, shares: Tensor | None
    ) -> Tensor:
        from seqwright.ops.cpu_kernels.cross_entropy import cross_entropy

        tokens, vocabulary = len(hidden), len(weight)
        chunks = -(-tokens // max(_LOGITS_PER_CHUNK // vocabulary, _LEAST_TOKENS_PER_CHUNK, hidden.shape[1]))
        padded_bias = _padded_bias(bias)
        mean_bias = float(bias.mean())
        buffer = hidden.new_empty(-(-tokens // chunks), len(padded_bias))
        losses = hidden.new_empty(tokens, dtype=torch.float64)
        grad_hidden, grad_weight, grad_bias = (
            tensor.new_zeros(tensor.shape) if needed else None
            for tensor, needed in zip((hidden, weight, bias), ctx.needs_input_grad, strict=False)
        )

        for start in range(0, tokens, len(buffer)):
            chunk = slice(start, start + len(buffer))
            inputs = hidden[chunk]
            values = buffer[: len(inputs), :vocabulary]  # first the products, then the gradient of the logits
            torch.mm(inputs, weight.T, out=values)
            arguments = (padded_bias, targets[chunk].contiguous().numpy(), vocabulary, smoothing, mean_bias)
            work = partial(cross_entropy, buffer.numpy(), *arguments, losses[chunk].numpy())
            for_ranges(work, len(inputs), values.numel() * _NANOSECONDS_PER_LOGIT)
            if shares is not None:
                values *= shares[chunk, None]
                losses[chunk] *= shares[chunk]
            if grad_hidden is not None:
                torch.mm(values, weight, out=grad_hidden[chunk])
            if grad_weight is not None:
                grad_weight.addmm_(values.T, inputs)
            if grad_bias is not None:
                grad_bias += values.sum(0)

        ctx.save_for_backward(grad_hidden, grad_weight, grad_bias)
        return losses.sum().float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if saved is None else saved * grad for saved in ctx.saved_tensors), None, None, None


class ReusedLogSoftmax(nn.Module):
    """This gives `projection.linear(hidden).log_softmax(1)` where the kernels apply, with no gradient.

    Each result overwrites the one before: fresh memory for it would cost more than its matrix product.
    """

    def __init__(self, projection: Quantizable) -> None:
        super().__init__()
        self._linear = packed(projection)
        self._buffer = allocate(0, self._linear.width).numpy()

    def forward(self, hidden: Tensor) -> Tensor:
        from seqwright.ops.cpu_kernels.cross_entropy import log_softmax

        rows, linear = array_of(hidden), self._linear
        if len(rows) > len(self._buffer):
            self._buffer = allocate(len(rows), linear.width).numpy()
        scores = self._buffer[: len(rows)]
        linear.into(scores, rows)
        for_ranges(partial(log_softmax, scores, linear.outputs), len(rows), scores.size * _NANOSECONDS_PER_LOGIT)
        return torch.from_numpy(scores[:, : linear.outputs])
