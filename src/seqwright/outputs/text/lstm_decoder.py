"""This LSTM decoder has multiplicative attention and input feeding (Luong et al., 2015)."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Annotated, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding.autoregressive import DecoderState
from seqwright.findings import Code, counted, refusal
from seqwright.layers.dropout import Drop
from seqwright.layers.linear import uniform
from seqwright.ops.repeated_linear import repeated_linear
from seqwright.outputs.base import Source
from seqwright.outputs.text.head import DecoderModule, DecoderSettings, source_widths
from seqwright.settings import Count, Depth, Role, Share

_Map = Callable[[Tensor], Tensor]


class Lstm(DecoderSettings):
    """This is an LSTM decoder with Luong's multiplicative attention, one for each source. It feeds the attention vector
    into its next step.
    """

    kind = "lstm"

    size: Count = 256
    """The width of each level, and of the attention vector."""
    depth: Depth = 2
    """The number of stacked levels."""
    dropout: Annotated[Share, Role.TRAINING] = 0.2
    """Of each level's output, and of the attention vector."""
    attention_activation: Literal["tanh", "none"] = "tanh"
    """Of the attention vector."""
    bridge: Literal["copy", "dense", "none"] | None = None
    """How it starts from the last states of the first input's recurrent layers: `copy` if they have its size and depth,
    `dense` through a linear map, or `none`. By default, the first of these that fits.
    """

    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        given, fits = sources[0].state_widths, sources[0].state_widths == (self.size,) * (2 * self.depth)
        if self.bridge in ("copy", "dense") and not given:
            message = "the first input's layers do not end with a recurrent one, so they leave no state to start from"
            raise refusal(Code.SIZE_MISMATCH, message, ("bridge",), "set `bridge: none`")
        if self.bridge == "copy" and not fits:
            message = (
                f"the encoder leaves {counted(len(given), 'state')} of {given[0]}, "
                f"but {counted(self.depth, 'level')} of this decoder need {2 * self.depth} of {self.size}"
            )
            raise refusal(Code.SIZE_MISMATCH, message, ("bridge",), "match their sizes, or set `bridge: dense`")
        return self.with_defaults(bridge="copy" if fits else "dense" if given else "none")

    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        return LstmDecoder(self, source_widths(sources), sum(sources[0].state_widths), width)


class _Level(nn.Module):
    """A `_Level` maps the level below, or the last attention vector, and its own last output to the four gates."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = uniform((4 * size, 2 * size), size**-0.5)
        self.bias = nn.Parameter(torch.zeros(4 * size))
        self.bias.detach()[size : 2 * size] = 1  # remember, at first


class LstmDecoder(DecoderModule):
    """An `LstmDecoder` is the module of the decoder `lstm`.

    The state is the last attention vector, each level's output and cell, and each source's keys, values and mask.
    """

    def __init__(self, settings: Lstm, source_widths: Sequence[int], state_width: int, width: int) -> None:
        super().__init__()
        size = settings.size
        self.settings = settings
        self.from_token = uniform((4 * size, width), size**-0.5)  # the rest of the first level's weight
        self.levels = nn.ModuleList(_Level(size) for _ in range(settings.depth))
        self.keys = nn.ModuleList(nn.Linear(each, size, bias=False) for each in source_widths)
        self.combination = nn.Linear(size + sum(source_widths), size, bias=False)
        self.bridge = nn.Linear(state_width, 2 * settings.depth * size) if settings.bridge == "dense" else None
        self.drop = Drop(settings.dropout)

    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        """Go longest first, so that each step runs on a slice of the batch: the examples that have not ended."""
        real = embedded.real()
        order = embedded.lengths.argsort(descending=True, stable=True)
        times, ranks = real[order].T.nonzero(as_tuple=True)
        from_tokens = F.linear(embedded.values[order[ranks], times], self.from_token)
        maps = [repeated_linear(weight) for weight in self._weights()]
        state, results = tuple(tensor[order] for tensor in self.start(sources)), []
        for from_token in from_tokens.split(real.sum(0).tolist()):
            if len(from_token) < len(state[0]):
                state = tuple(tensor[: len(from_token)] for tensor in state)
            result, _, state = self._step(from_token, state, maps)
            results.append(result)
        rows = torch.cat(results)
        return rows.new_zeros(*real.shape, rows.shape[1]).index_put((order[ranks], times), rows)

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        first, count = sources[0], 2 * self.settings.depth
        zero = first.values.new_zeros(first.values.shape[0], self.settings.size)
        if self.bridge is not None:
            levels = [part.contiguous() for part in self.bridge(torch.cat(first.state, 1)).chunk(count, 1)]
        else:
            levels = list(first.state) if self.settings.bridge == "copy" else [zero.clone() for _ in range(count)]
        memories = (
            (keys(each.values), each.values, each.real()) for keys, each in zip(self.keys, sources, strict=True)
        )
        return zero, *levels, *chain(*memories)

    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        maps = [repeated_linear(weight) for weight in self._weights()]
        return self._step(F.linear(embedded, self.from_token), state, maps)

    def _weights(self) -> list[Tensor]:
        return [*(level.weight for level in self._levels()), self.combination.weight]

    def _levels(self) -> list[_Level]:
        return [level for level in self.levels if isinstance(level, _Level)]

    def _step(self, from_token: Tensor, state: DecoderState, maps: list[_Map]) -> tuple[Tensor, Tensor, DecoderState]:
        below, memories, levels = state[0], state[1 + 2 * len(self.levels) :], []
        for index, level in enumerate(self._levels()):
            output, cell = state[1 + 2 * index : 3 + 2 * index]
            gates = maps[index](torch.cat([below, output], 1)) + (level.bias if index else level.bias + from_token)
            i, f, g, o = gates.chunk(4, 1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            output = o.sigmoid() * cell.tanh()
            levels += [output, cell]
            below = self.drop(output)

        contexts, weights = [], []
        for keys, values, real in zip(memories[::3], memories[1::3], memories[2::3], strict=True):
            scores = (below[:, None] @ keys.mT)[:, 0]
            weights.append(scores.masked_fill(~real, torch.finfo(scores.dtype).min).softmax(1))
            contexts.append((weights[-1][:, None] @ values)[:, 0])
        vector = maps[-1](torch.cat([below, *contexts], 1))
        vector = vector.tanh() if self.settings.attention_activation == "tanh" else vector
        return self.drop(vector), weights[0], (vector, *levels, *memories)
