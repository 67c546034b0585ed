"""The head of a `text` output holds a decoder network, which it runs on whole targets or one token at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.decoding import DecoderState, SpecialIds
from seqwright.layers.base import BySymbol
from seqwright.layers.embedding import Embedding
from seqwright.layers.linear import uniform
from seqwright.outputs.base import Source
from seqwright.outputs.head import Encoded, Head
from seqwright.settings import Choice, Count, Role


class DecoderModule(nn.Module):
    """A `DecoderModule` is a decoder network without its projection.

    It takes embedded tokens. If its head has no embedding, it takes their ids and embeds them itself.
    """

    @abstractmethod
    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        """Return (batch, steps, size) after each of the `embedded` tokens.

        Padding, here and there, may hold anything.
        """

    @abstractmethod
    def start(self, sources: Sequence[Sequences]) -> DecoderState: ...

    @abstractmethod
    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """Read one token (batch, width). Return the result (batch, size), the first source's attention, the state."""


class DecoderSettings(Choice):
    """`DecoderSettings` are the `decoder` section of a `text` output."""

    default_role = Role.NETWORK

    size: Count
    """The width of its result."""

    @abstractmethod
    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        """Fill in what the encoded `sources` decide, and the embedding's `width` if something has fixed it."""

    @abstractmethod
    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        """Build the module for an embedding of that `width`."""


class BaseDecoder(DecoderSettings):
    """This is the decoder of the input's `base_model`, with its tokenizer. It is the default where there is one."""

    kind = "base"

    size: Count = 1
    """`check` sets this to its width."""
    most_tokens: Count | None = None
    """`check` sets this, if it has positions for only so many."""
    hears: bool = False
    """`check` sets this, if it is Whisper's."""

    def completed(self, sources: Sequence[Source], width: int | None) -> Self:
        return self

    def build(self, sources: Sequence[Source], width: int) -> DecoderModule:
        raise NotImplementedError("the base model holds it")


def source_widths(sources: Sequence[Source]) -> list[int]:
    """Return the width of what each encoder gives."""
    return [source.shape.width for source in sources if source.shape]


class Projection(BySymbol):
    """A `Projection` maps the decoder's result to a score for each token."""

    def __init__(self, tokens: int, size: int, tied: nn.Parameter | None, bias: bool) -> None:
        super().__init__({"weight": (0,), "bias": (0,)})
        self.weight = uniform((tokens, size), size**-0.5) if tied is None else tied
        self.bias = nn.Parameter(torch.zeros(tokens)) if bias else None

    def forward(self, results: Tensor) -> Tensor:
        """Return log-probabilities."""
        return F.linear(results, self.weight, self.bias).float().log_softmax(-1)


class TextHead(Head):
    """A `TextHead` learns by teacher forcing, and is the `StepDecoder` that a search drives."""

    def __init__(
        self,
        embedding: Embedding | None,
        decoder: DecoderModule,
        projection: Projection,
        special: SpecialIds,
        smoothing: float,
    ) -> None:
        super().__init__()
        self.embedding, self.decoder, self.projection = embedding, decoder, projection
        self.special, self.smoothing = special, smoothing

    def stepper(self) -> Self:
        return self

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return self.decoder.start(sources)

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        result, attention, state = self.decoder.step(self._embedded(tokens), state)
        return self.projection(result), attention, state

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        results, wanted = self._forced(encoded.sources, targets)
        smoothing = self.smoothing if self.training else 0.0
        total = ops.linear_cross_entropy(results, self.projection.weight, self.projection.bias, wanted, smoothing)
        return total, (targets.lengths + 1).sum()

    def target_scores(self, sources: Sequence[Sequences], targets: Sequences) -> Sequence[Tensor]:
        """Return, for each of the `targets`, the log-probabilities of its tokens and of its end."""
        results, wanted = self._forced(sources, targets)
        scores: Tensor = self.projection(results).gather(1, wanted[:, None])[:, 0]
        return torch.split(scores.cpu(), (targets.host_lengths() + 1).tolist())

    def _embedded(self, tokens: Tensor) -> Tensor:
        return tokens if self.embedding is None else self.embedding.forward(tokens)

    def _forced(self, sources: Sequence[Sequences], targets: Sequences) -> tuple[Tensor, Tensor]:
        """Return the result (tokens, size) before each token and end of `targets`, and those tokens, in one row."""
        skipped = len(self.special.prefix)
        prompts = targets.values.new_tensor(self.special.prompt).expand(len(targets.values), -1)
        given = Sequences(self._embedded(torch.cat([prompts, targets.values], 1)), targets.lengths + 1 + skipped)
        wanted = F.pad(targets.values, (0, 1)).scatter(1, targets.lengths[:, None], self.special.end)
        real = Sequences(wanted, targets.host_lengths() + 1).real_rows()
        results = self.decoder(given, sources)[:, skipped:]
        return results.flatten(0, 1).index_select(0, real), wanted.flatten()[real]
