"""This decoder is a stack of LSTM or GRU cells, with attention and input feeding (Luong et al., 2015)."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Annotated, ClassVar, Literal, Self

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

# From what is below a level, what the token adds to its gates, and its state, to its next state. The output is first.
_Cell = Callable[[Tensor, Tensor | float, Sequence[Tensor]], Sequence[Tensor]]


class _LstmLevel(nn.Module):
    """This level maps what is below it, which is so many channels wide, and its own last output to four gates."""

    gates, states = 4, 2

    def __init__(self, below: int, size: int) -> None:
        super().__init__()
        self.weight = uniform((4 * size, below + size), size**-0.5)
        self.bias = nn.Parameter(torch.zeros(4 * size))
        self.bias.detach()[size : 2 * size] = 1  # remember, at first

    def cell(self) -> _Cell:
        """Return the function for all the steps of one pass."""
        linear = repeated_linear(self.weight)

        def step(below: Tensor, from_token: Tensor | float, state: Sequence[Tensor]) -> Sequence[Tensor]:
            i, f, g, o = (linear(torch.cat([below, state[0]], 1)) + (self.bias + from_token)).chunk(4, 1)
            cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
            return o.sigmoid() * cell.tanh(), cell

        return step


class _GruLevel(nn.Module):
    """This level has the gates of torch's GRU, in that order."""

    gates, states = 3, 1

    def __init__(self, below: int, size: int) -> None:
        super().__init__()
        self.weight = uniform((3 * size, below + size), size**-0.5)
        self.bias, self.hidden_bias = (nn.Parameter(torch.zeros(3 * size)) for _ in range(2))
        self.widths = [below, size]

    def cell(self) -> _Cell:
        """Return the function for all the steps of one pass."""
        from_below, from_hidden = map(repeated_linear, self.weight.split(self.widths, 1))

        def step(below: Tensor, from_token: Tensor | float, state: Sequence[Tensor]) -> Sequence[Tensor]:
            gates = (self.bias + from_token) + (from_below(below) if self.widths[0] else 0)
            reset, update, new = gates.chunk(3, 1)
            own_reset, own_update, own_new = (from_hidden(state[0]) + self.hidden_bias).chunk(3, 1)
            new = torch.tanh(new + torch.sigmoid(reset + own_reset) * own_new)
            return (new + torch.sigmoid(update + own_update) * (state[0] - new),)

        return step


class _Recurrent(DecoderSettings):
    level: ClassVar[type[_LstmLevel | _GruLevel]]

    size: Count = 256
    """The width of each level, and of the attention vector."""
    depth: Depth = 2
    """The number of stacked levels."""
    dropout: Annotated[Share, Role.TRAINING] = 0.2
    """Of each level's output, and of the attention vector."""
    residual: bool = False
    """Adds each level's input to its result, wherever the two are equally wide."""
    attention: Literal["multiplicative", "additive", "monotonic", "none"] = "multiplicative"
    """Luong's, Bahdanau's, or Luong's scores with the soft monotonic choice of Raffel et al. (2017). With `none`, the
    decoder knows its sources only through the `bridge`.
    """
    attention_after: Literal["top", "first"] = "top"
    """The level whose output attends. After the `first`, the attention vector is the input of the second."""
    attention_activation: Literal["tanh", "none"] = "tanh"
    """Of the attention vector."""
    bridge: Literal["copy", "dense", "none"] | None = None
    """How it starts from the last states of the first input's recurrent layers: `copy` if they have its kind, size and
    depth, `dense` through a linear map, or `none`. By default, the first of these that fits.
    """

    @property
    def attends(self) -> bool:
        return self.attention != "none"

    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        given, needed = sources[0].state_widths if sources else (), (self.size,) * (self.level.states * self.depth)
        if self.bridge in ("copy", "dense") and not given:
            message = "the first input's layers do not end with a recurrent one, so they leave no state to start from"
            raise refusal(Code.SIZE_MISMATCH, message, ("bridge",), "set `bridge: none`")
        # An encoder that sums its two directions still leaves the states of both, which are then summed too.
        sums_directions = given == tuple(2 * each for each in needed) and source_widths(sources)[0] == self.size
        if self.bridge == "copy" and given != needed and not sums_directions:
            message = (
                f"the encoder leaves {counted(len(given), 'state')} of {given[0]}, "
                f"but {counted(self.depth, 'level')} of this decoder need {len(needed)} of {self.size}"
            )
            raise refusal(Code.SIZE_MISMATCH, message, ("bridge",), "match their sizes, or set `bridge: dense`")
        completed = self.with_defaults(bridge="copy" if given == needed else "dense" if given else "none")
        if sources and not self.attends and (completed.bridge == "none" or len(sources) > 1):
            message = f"without attention, this decoder would never see {'a second' if sources[1:] else 'its'} input"
            help = "choose an `attention`; or end the layers with a recurrent one, and set a `bridge` and any `merge`"
            raise refusal(Code.INVALID_VALUE, message, ("attention",), help)
        return completed if sources else completed.model_copy(update={"attention": "none"})

    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        state_width = sum(sources[0].state_widths) if sources else 0
        return RecurrentDecoder(self, source_widths(sources) if self.attends else [], state_width, width)


class Lstm(_Recurrent):
    """This is an LSTM decoder with one attention for each source. It feeds the attention vector into its next step."""

    kind = "lstm"
    level = _LstmLevel


class Gru(_Recurrent):
    """This decoder is as `lstm`, with gated recurrent units."""

    kind = "gru"
    level = _GruLevel


class _Attention(nn.Linear):
    """An `_Attention` weighs the steps of one source. As a linear map, it makes their keys."""

    def __init__(self, form: str, source_width: int, size: int) -> None:
        super().__init__(source_width, size, bias=False)
        self.query = nn.Linear(size, size, bias=False) if form == "additive" else None
        self.scoring = uniform((size,), size**-0.5) if form == "additive" else None
        self.threshold = nn.Parameter(torch.zeros(1)) if form == "monotonic" else None

    def memory(self, source: Sequences) -> list[Tensor]:
        """Return its part of the state: keys, values and mask, and if it is monotonic the weights of the last step."""
        real = source.real()
        memory = [self.forward(source.values), source.values, real]
        return memory if self.threshold is None else [*memory, (real.cumsum(1) * real == 1).float()]

    def weights(self, query: Tensor, memory: Sequence[Tensor]) -> Tensor:
        keys, _, real, *earlier = memory
        if self.query is None or self.scoring is None:
            scores = (query[:, None] @ keys.mT)[:, 0]
        else:
            scores = torch.tanh(keys + self.query(query)[:, None]) @ self.scoring
        if self.threshold is None:
            return scores.masked_fill(~real, torch.finfo(scores.dtype).min).softmax(1)
        # The chance to stop at a step, times that of having come so far from where the last token stopped.
        scores = scores.float() + self.threshold
        passed = F.pad(F.logsigmoid(-scores).cumsum(1), (1, 0))[:, :-1].exp()
        return scores.sigmoid() * real * passed * (earlier[0] / passed.clamp(min=1e-10)).cumsum(1)


class RecurrentDecoder(DecoderModule):
    """A `RecurrentDecoder` is the module of the decoders `lstm` and `gru`.

    The state is each level's own; then the last attention vector and each attention's memory, or else the first mask.
    """

    def __init__(self, settings: _Recurrent, source_widths: Sequence[int], state_width: int, width: int) -> None:
        super().__init__()
        size, level = settings.size, settings.level
        self.settings, self.state_count = settings, level.states * settings.depth
        self.from_token = uniform((level.gates * size, width), size**-0.5)  # the rest of the first level's weight
        self.levels = nn.ModuleList(
            level(size if index or source_widths else 0, size) for index in range(settings.depth)
        )
        self.keys = nn.ModuleList(_Attention(settings.attention, each, size) for each in source_widths)
        self.combination = nn.Linear(size + sum(source_widths), size, bias=False) if source_widths else None
        self.bridge = nn.Linear(state_width, self.state_count * size) if settings.bridge == "dense" else None
        self.drop = Drop(settings.dropout)

    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        return self._run(embedded, sources, 1)[0]

    def aligning(self, embedded: Sequences, sources: Sequence[Sequences]) -> tuple[Tensor, Tensor]:
        results, attention = self._run(embedded, sources, 2)
        return results, attention

    def _run(self, embedded: Sequences, sources: Sequence[Sequences], wanted: int) -> list[Tensor]:
        """Return so many of the results and the attention, for all steps.

        Go longest first, so that each step runs on a slice of the batch: the examples that have not ended.
        """
        real = embedded.real()
        order = embedded.lengths.argsort(descending=True, stable=True)
        times, ranks = real[order].T.nonzero(as_tuple=True)
        tokens, counts = embedded.values[order[ranks], times], real.sum(0).tolist()
        advance, state, steps = self._stepper(), tuple(tensor[order] for tensor in self.start(sources)), []
        for token, from_token in zip(
            tokens.split(counts), F.linear(tokens, self.from_token).split(counts), strict=True
        ):
            if len(token) < len(state[0]):
                state = tuple(tensor[: len(token)] for tensor in state)
            result, attention, state = advance(token, from_token, state)
            steps.append((result, attention)[:wanted])
        return [
            rows.new_zeros(*real.shape, rows.shape[1]).index_put((order[ranks], times), rows)
            for rows in map(torch.cat, zip(*steps, strict=True))
        ]

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        first, size = sources[0], self.settings.size
        zero = first.values.new_zeros(first.values.shape[0], size)
        if self.bridge is not None:
            levels = [part.contiguous() for part in self.bridge(torch.cat(first.state, 1)).chunk(self.state_count, 1)]
        elif self.settings.bridge == "copy":
            levels = [part if part.shape[1] == size else part[:, :size] + part[:, size:] for part in first.state]
        else:
            levels = [zero.clone() for _ in range(self.state_count)]
        if self.combination is None:
            return *levels, first.real()
        return *levels, zero, *chain(*(own.memory(each) for own, each in zip(self._attentions(), sources, strict=True)))

    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        return self._stepper()(embedded, F.linear(embedded, self.from_token), state)

    def _attentions(self) -> list[_Attention]:
        return [each for each in self.keys if isinstance(each, _Attention)]

    def _stepper(self) -> Callable[[Tensor, Tensor, DecoderState], tuple[Tensor, Tensor, DecoderState]]:
        """Return the function for all the steps of one pass, from a token, its part of the first gates and a state."""
        settings, width = self.settings, self.settings.level.states
        cells = [level.cell() for level in self.levels if isinstance(level, settings.level)]
        combine = None if self.combination is None else repeated_linear(self.combination.weight)
        attending = 0 if settings.attention_after == "first" else len(cells) - 1

        def advance(token: Tensor, from_token: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
            rest, levels = state[self.state_count :], list[Tensor]()
            below, attention = (rest[0], rest[0]) if combine else (token[:, :0], torch.zeros_like(rest[0]).float())
            for index, cell in enumerate(cells):
                own = cell(below, 0 if index else from_token, state[width * index : width * (index + 1)])
                levels += own
                given = below if index or combine else token  # with attention, the first level's input is wider
                adds = settings.residual and (index or not combine) and given.shape[1] == settings.size
                below = self.drop(own[0]) + given if adds else self.drop(own[0])
                if combine and index == attending:
                    attention, rest = self._attended(below, rest[1:], combine)
                    below = rest[0]
            return self.drop(below) if combine else below, attention, (*levels, *rest)

        return advance

    def _attended(
        self, query: Tensor, memories: DecoderState, combine: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, DecoderState]:
        """Return the first source's attention, and the rest of the next state, which starts with the new vector."""
        width, contexts, weights, following = len(memories) // len(self.keys), [], [], list[Tensor]()
        for index, attention in enumerate(self._attentions()):
            memory = memories[width * index : width * (index + 1)]
            weights.append(attention.weights(query, memory))
            contexts.append((weights[-1][:, None].to(memory[1].dtype) @ memory[1])[:, 0])
            following += [*memory[:3], weights[-1]][:width]
        vector = combine(torch.cat([query, *contexts], 1))
        return weights[0], (vector.tanh() if self.settings.attention_activation == "tanh" else vector, *following)
