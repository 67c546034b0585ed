"""An output layer and its cross-entropy in one step."""

from functools import partial
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.dispatch import Array, Function, array_of, kernels_apply
from seqwright.ops.lengths import check_range, check_shape
from seqwright.ops.threads import map_jobs, slices

# A chunk's logits should stay in the last-level cache, yet each chunk reads the whole weight twice.
_LOGITS_PER_CHUNK = 2**21
_LEAST_TOKENS_PER_CHUNK = 128
_NANOSECONDS_PER_PRODUCT = 0.025


def linear_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, label_smoothing: float = 0.0
) -> Tensor:
    """The summed cross-entropy of `F.linear(hidden, weight, bias)` against `targets`, a scalar.

    `hidden` is (tokens, size), `weight` (vocabulary, size), `bias` (vocabulary,) and `targets` (tokens,). Every
    target counts, so leave the padding out. On a CPU the logits exist only for a chunk of tokens at a time.
    """
    check_shape("hidden", hidden, tokens=None, size=None)
    check_shape("weight", weight, vocabulary=None, size=hidden.shape[1])
    check_shape("targets", targets, tokens=hidden.shape[0])
    if bias is not None:
        check_shape("bias", bias, vocabulary=weight.shape[0])
    check_range("targets", targets, weight.shape[0] - 1)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"`label_smoothing` must be from 0 to 1, but is {label_smoothing}")

    if not kernels_apply(hidden, weight, bias):
        logits = F.linear(hidden, weight, bias)
        return F.cross_entropy(logits, targets.long(), reduction="sum", label_smoothing=label_smoothing)
    if bias is None:
        bias = weight.new_zeros(len(weight))
    if not torch.is_grad_enabled():
        hidden, weight, bias = hidden.detach(), weight.detach(), bias.detach()
    return cast(Tensor, _LinearCrossEntropy.apply(hidden, weight, bias, targets.long(), float(label_smoothing)))


class _LinearCrossEntropy(Function):
    """The loss is a scalar, so its gradients are known up to a factor while each chunk's logits are still at hand."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        from seqwright.ops.kernels.simd import FLOAT_LANES, whole_vectors

        tokens, vocabulary = len(hidden), len(weight)
        chunks = -(-tokens // max(_LOGITS_PER_CHUNK // vocabulary, _LEAST_TOKENS_PER_CHUNK))
        width = whole_vectors(-(-tokens // chunks), FLOAT_LANES)
        inputs = array_of(F.pad(hidden, (0, 0, 0, -tokens % width)))
        cost = width * weight.numel() * _NANOSECONDS_PER_PRODUCT
        grad_hidden, grad_weight, grad_bias = (
            each.new_zeros(each.shape) if needed else None
            for each, needed in zip((hidden, weight, bias), ctx.needs_input_grad, strict=False)
        )
        shards = [_Shard(classes, weight, bias, grad_weight, width, smoothing) for classes in slices(vocabulary, cost)]
        target_logits, log_totals = np.empty(tokens, np.float32), np.empty(tokens)

        for start in range(0, tokens, width):
            chunk = slice(start, start + width)
            given = inputs[chunk], array_of(targets[chunk])
            peaks, totals = zip(
                *map_jobs([partial(shard.score, *given, target_logits[chunk]) for shard in shards], cost), strict=True
            )
            peak = np.max(peaks, 0)
            total = np.sum(totals * np.exp(peaks - peak), 0)
            log_totals[chunk] = (np.log(total, dtype=np.float64) + peak)[: tokens - start]
            if any(ctx.needs_input_grad):
                parts = map_jobs([partial(shard.learn, *given, peak, total) for shard in shards], cost)
                if grad_hidden is not None:
                    np.sum([part[: tokens - start] for part in parts], 0, out=grad_hidden.numpy()[chunk])

        if grad_bias is not None:
            np.concatenate([shard.grad_bias for shard in shards], out=grad_bias.numpy())
        ctx.save_for_backward(grad_hidden, grad_weight, grad_bias)
        loss = log_totals.sum() - (1 - smoothing) * target_logits.sum(dtype=np.float64)
        if smoothing:
            loss -= smoothing * float(hidden.sum(0) @ weight.mean(0) + tokens * bias.mean())
        return hidden.new_tensor(loss)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if saved is None else saved * grad for saved in ctx.saved_tensors), None, None


class _Shard:
    """One thread's classes. Their weights, logits and gradients stay in that thread's caches from chunk to chunk."""

    def __init__(
        self, classes: slice, weight: Tensor, bias: Tensor, grad_weight: Tensor | None, width: int, smoothing: float
    ) -> None:
        from seqwright.ops.kernels.cross_entropy import BLOCK

        self.first, self.weight, self.bias = classes.start, array_of(weight[classes]), array_of(bias[classes])
        self.grad_weight = None if grad_weight is None else grad_weight[classes].numpy()
        self.grad_bias = np.zeros_like(self.bias)
        self.shares = 1 - smoothing, smoothing / len(weight)
        self.values = weight.new_empty(len(self.bias), width).numpy()  # products, then odds, then gradients
        self.peaks = weight.new_empty(-(-len(self.bias) // BLOCK), width).numpy()

    def score(self, inputs: Array, targets: Array, target_logits: Array) -> tuple[Array, Array]:
        """Each token's largest logit here, and the sum of its odds against that."""
        from seqwright.ops.kernels.cross_entropy import exponentiate

        totals = np.empty(len(inputs), np.float32)
        _multiply(self.values, self.weight, inputs.T)
        exponentiate(self.values, self.bias, targets - self.first, self.peaks, totals, target_logits)
        return self.peaks[-1], totals

    def learn(self, inputs: Array, targets: Array, peak: Array, total: Array) -> Array:
        """Add the scored chunk to the gradients of weight and bias, and return this part of that of `inputs`."""
        from seqwright.ops.kernels.cross_entropy import differentiate

        differentiate(self.values, self.peaks, targets - self.first, peak, total, *self.shares, self.grad_bias)
        if self.grad_weight is not None:
            _multiply(self.grad_weight, self.values, inputs, adds=True)
        grad_inputs = np.empty_like(inputs)
        _multiply(grad_inputs, self.values.T, self.weight)
        return grad_inputs


def _multiply(out: Array, left: Array, right: Array, adds: bool = False) -> None:
    """Torch's product, on arrays: a worker thread does not share the caller's gradient and inference modes."""
    torch.from_numpy(out).addmm_(torch.from_numpy(left), torch.from_numpy(right), beta=int(adds))
