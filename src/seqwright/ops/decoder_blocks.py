"""On a CPU, a search steps through the blocks of a Transformer decoder without ever copying keys and values.

A search reorders its state after each token, which for the usual cache takes as long as the matrix products. Here each
self-attention appends to a pool that it never reorders, and the state only lists which rows of it a hypothesis sees.
The keys and values of a source are held once, for all the hypotheses of its example.

A step has a dozen operations a block, too short for torch's cost of a call. So it works on arrays, and each thread
takes its share of the hypotheses through all the blocks.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.ops.allocator import allocate
from seqwright.ops.cpu_kernels.attention import attend_to_panels, attend_to_rows
from seqwright.ops.cpu_kernels.layer_norm import layer_norm
from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, Floats, Integers, whole_vectors
from seqwright.ops.dispatch import array_of
from seqwright.ops.int8 import packed
from seqwright.ops.packed_linear import PackedLinear
from seqwright.ops.parallel_for import for_ranges

State = tuple[Tensor, ...]

_USUAL_ROWS, _MOST_ROWS = 128, 2**15  # that a pool has room for at first, for each example and in all
_FEWEST_ROWS = 4  # of a thread; with fewer, the threads had better share out the weights
_NANOSECONDS_PER_KEY = 0.2  # for each query and channel


class _Part:
    """A `_Part` of a block has a norm, and a linear map into it and one out of it."""

    def __init__(self, norm: nn.LayerNorm, first: nn.Linear, last: nn.Linear) -> None:
        self.norm = array_of(norm.weight), array_of(norm.bias), norm.eps
        self.first, self.last = packed(first), packed(last)


class AttentionPart(_Part):
    """An `AttentionPart` has one map that gives its keys and then its values, or one for each."""

    def __init__(self, norm: nn.LayerNorm, query: nn.Linear, output: nn.Linear, *key_value: nn.Linear) -> None:
        super().__init__(norm, query, output)
        self.key_value = PackedLinear.side_by_side(list(map(packed, key_value)))


class FeedForwardPart(_Part):
    """A `FeedForwardPart` has an activation between its two maps."""

    def __init__(
        self, norm: nn.LayerNorm, inner: nn.Linear, outer: nn.Linear, activation: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(norm, inner, outer)
        self.activation = activation


Block = tuple[AttentionPart, Sequence[AttentionPart], FeedForwardPart]  # to itself, to each source, and the last


class _Memory:
    """A `_Memory` holds the keys and values that one attention makes of a source, as the kernel takes them."""

    def __init__(self, part: AttentionPart, source: Tensor, lengths: Tensor, heads: int) -> None:
        batch, self.time, _ = source.shape
        self.lengths, made = array_of(lengths.long()), allocate(batch, self.time, part.key_value.width)
        part.key_value.into(made.flatten(0, 1).numpy(), array_of(source.flatten(0, 1)))
        keys, values = made.unflatten(2, (2, heads, -1)).unbind(2)  # (batch, time, heads, width)
        keys = F.pad(keys, (0, 0, 0, 0, 0, -self.time % FLOAT_LANES))
        self.keys = _copied(keys.unflatten(1, (-1, FLOAT_LANES)).permute(3, 0, 1, 4, 2))
        self.values = _copied(values.unflatten(3, (-1, FLOAT_LANES)).permute(2, 0, 3, 1, 4))

    def empty_weights(self, rows: int) -> Floats:
        return np.empty((rows, len(self.keys), whole_vectors(self.time, FLOAT_LANES)), np.float32)

    def attend(self, queries: Floats, examples: Integers, weights: Floats) -> Floats:
        out = np.empty_like(queries)
        work = partial(attend_to_panels, queries, self.keys, self.values, self.lengths, examples, weights, out)
        for_ranges(work, len(self.keys) * len(queries), queries.size * self.time * _NANOSECONDS_PER_KEY)
        return out


def _copied(view: Tensor) -> Floats:
    return allocate(*view.shape).copy_(view).numpy()


class DecoderBlocks:
    """`DecoderBlocks` take one step at a time, with no gradient. Each state stays valid until the next `start`.

    The state is the example (batch,) that each hypothesis belongs to, and the rows (batch, time) of its earlier steps.
    All blocks append alike, so the same rows hold for each. A head's size must fill whole vectors.
    """

    def __init__(self, blocks: Sequence[Block], heads: int, norm_first: bool) -> None:
        self._blocks, self._heads, self._norm_first = blocks, heads, norm_first
        parts = [part for own, to_sources, last in blocks for part in (own, *to_sources, last)]
        self._nanoseconds = sum(each.nanoseconds(1) for part in parts for each in (part.first, part.last))  # of a row

    def start(self, sources: Sequence[tuple[Tensor, Tensor]]) -> State:
        """Take the values (batch, time, width) and the lengths of each source. A language model has one, unread."""
        self._memories = [
            [_Memory(part, *source, self._heads) for part, source in zip(to_sources, sources, strict=False)]
            for _, to_sources, _ in self._blocks
        ]
        examples = torch.arange(len(sources[0][1]), device="cpu")
        rows = min(_USUAL_ROWS * len(examples), _MOST_ROWS)
        self._pools = [allocate(rows, own.key_value.width).numpy() for own, *_ in self._blocks]
        self._filled = 0
        return examples, examples.new_empty(len(examples), 0)

    def step(self, embedded: Tensor, state: State) -> tuple[Tensor, list[Tensor], State]:
        """Return the result (batch, size), each block's attention (batch, heads, time) to source one, and the state."""
        steps, (examples, earlier) = array_of(embedded).copy(), map(array_of, state)
        count, first = len(steps), self._reserve(len(steps))
        seen = np.concatenate([earlier, np.arange(first, first + count)[:, None]], 1)
        weights = [[memory.empty_weights(count) for memory in memories] for memories in self._memories]

        def work(start: int, stop: int) -> None:
            rows = slice(start, stop)
            for index, own in enumerate(weights):
                self._pass(index, steps[rows], examples[rows], seen[rows], [each[rows] for each in own])

        is_many = count >= _FEWEST_ROWS * torch.get_num_threads()
        for_ranges(work, count, count * self._nanoseconds if is_many else 0)
        time = self._memories[0][0].time if self._memories[0] else 0
        by_block = [torch.from_numpy(own[0][:, :, :time]) for own in weights if own]
        return torch.from_numpy(steps), by_block, (state[0], torch.from_numpy(seen))

    def _pass(self, index: int, steps: Floats, examples: Integers, seen: Integers, weights: Sequence[Floats]) -> None:
        """Pass `steps` through that block in place, and fill the `weights` of its attention to each source."""
        (own, to_sources, feed_forward), pool = self._blocks[index], self._pools[index]
        entered, attended = self._enter(own, steps), np.empty_like(steps)
        own.key_value.into(pool[seen[0, -1] : seen[-1, -1] + 1], entered)
        work = partial(attend_to_rows, own.first(entered), pool, seen, self._heads, attended)
        for_ranges(work, len(steps), steps.size * seen.shape[1] * _NANOSECONDS_PER_KEY)
        self._leave(own, steps, attended)
        for part, memory, its_weights in zip(to_sources, self._memories[index], weights, strict=True):
            self._leave(part, steps, memory.attend(part.first(self._enter(part, steps)), examples, its_weights))
        inner = torch.from_numpy(feed_forward.first(self._enter(feed_forward, steps)))
        self._leave(feed_forward, steps, feed_forward.activation(inner).numpy())

    def _enter(self, part: _Part, steps: Floats) -> Floats:
        if not self._norm_first:
            return steps
        layer_norm(steps, *part.norm, entered := np.empty_like(steps))
        return entered

    def _leave(self, part: _Part, steps: Floats, inner: Floats) -> None:
        part.last.into(steps, inner, adds=True)
        if not self._norm_first:
            layer_norm(steps, *part.norm, steps)

    def _reserve(self, count: int) -> int:
        """Return the first of `count` further rows of the pools, which grow if they must."""
        first, self._filled = self._filled, self._filled + count
        for index, pool in enumerate(self._pools if self._filled > len(self._pools[0]) else ()):
            self._pools[index] = allocate(2 * self._filled, pool.shape[1]).numpy()
            self._pools[index][:first] = pool[:first]
        return first
