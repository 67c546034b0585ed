"""The head of a `text` output holds a decoder network, which it runs on whole targets or one token at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.data.prepared_examples import ALIGNMENTS
from seqwright.decoding import DecoderState, SpecialIds
from seqwright.layers.base import BySymbol, Scheduled
from seqwright.layers.embedding import Embedding
from seqwright.layers.linear import uniform
from seqwright.ops.int8 import Quantizable
from seqwright.outputs.base import Source
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.text.guided_alignment import GuidedAlignment
from seqwright.outputs.text.merging import Merge
from seqwright.outputs.text.scheduled_sampling import ScheduledSampling
from seqwright.settings import Choice, Count, Role


class DecoderModule(nn.Module):
    """A `DecoderModule` is a decoder network without its projection.

    It takes embedded tokens. If its head has no embedding, it takes their ids and embeds them itself. One that was
    built for no source is given an empty one, which tells the size of the batch.
    """

    @abstractmethod
    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        """Return (batch, steps, size) after each of the `embedded` tokens.

        Padding, here and there, may hold anything.
        """

    def aligning(self, embedded: Sequences, sources: Sequence[Sequences]) -> tuple[Tensor, Tensor]:
        """Do as `forward`, and also return the attention that `step` reports, as (batch, steps, source steps)."""
        raise NotImplementedError("only a decoder of the output's own learns alignments")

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

    @property
    def attends(self) -> bool:
        return True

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


class Projection(BySymbol, Quantizable):
    """A `Projection` maps the decoder's result to a score for each token."""

    def __init__(self, tokens: int, size: int, tied: nn.Parameter | None, bias: bool) -> None:
        super().__init__({"weight": (0,), "bias": (0,)})
        self.weight = uniform((tokens, size), size**-0.5) if tied is None else tied
        self.bias = nn.Parameter(torch.zeros(tokens)) if bias else None

    def forward(self, results: Tensor) -> Tensor:
        """Return log-probabilities."""
        return self.linear(results).float().log_softmax(-1)


@dataclass(frozen=True)
class Objective:
    """An `Objective` says how training departs from the plain likelihood of the targets."""

    smoothing: float = 0.0
    sampling: ScheduledSampling | None = None
    alignment: GuidedAlignment | None = None


class TextHead(Head):
    """A `TextHead` learns by teacher forcing, and is the `StepDecoder` that a search drives."""

    def __init__(
        self,
        embedding: Embedding | None,
        decoder: DecoderModule,
        projection: Projection,
        special: SpecialIds,
        objective: Objective,
        merge: Merge | None = None,
        own_start: int | None = None,
    ) -> None:
        """Searches and exports start a text with the end's id. With `own_start`, that is read as this other one."""
        super().__init__()
        self.embedding, self.decoder, self.projection = embedding, decoder, projection
        self.special, self.objective, self.merge = special, objective, merge
        self.own_start, self.clock = own_start, Scheduled()

    def stepper(self) -> Self:
        return self

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return self.decoder.start(self.merged(sources))

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        result, attention, state = self.decoder.step(self.embedded(tokens), state)
        return self.projection(result), attention, state

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        return self.weighted_loss(encoded, targets, None)

    def weighted_loss(self, encoded: Encoded, targets: Sequences, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        objective, sources = self.objective if self.training else Objective(), encoded.sources
        read = targets
        if objective.sampling:
            read = objective.sampling.mixed(self, self.special.start, sources, targets, self.clock.step)
        given, attention = self._given(read), None
        if objective.alignment:
            results, attention = self.decoder.aligning(given, self.merged(sources))
        else:
            results = self.decoder(given, self.merged(sources))
        (results, wanted), counts = self._real(results, targets), targets.lengths + 1
        shares = None if weights is None else weights.repeat_interleave(counts, output_size=len(wanted))
        projection = self.projection
        total = ops.linear_cross_entropy(
            results, projection.weight, projection.bias, wanted, objective.smoothing, shares
        )
        if objective.alignment and attention is not None:
            total = total + objective.alignment.loss(attention, encoded.inputs[ALIGNMENTS], targets.lengths, weights)
        return total, (counts if shares is None else shares).sum()

    def target_scores(self, sources: Sequence[Sequences], targets: Sequences) -> Sequence[Tensor]:
        """Return, for each of the `targets`, the log-probabilities of its tokens and of its end."""
        results, wanted = self._real(self.decoder(self._given(targets), self.merged(sources)), targets)
        scores: Tensor = self.projection(results).gather(1, wanted[:, None])[:, 0]
        return torch.split(scores.cpu(), (targets.host_lengths() + 1).tolist())

    def embedded(self, tokens: Tensor) -> Tensor:
        if self.own_start is not None:
            tokens = tokens.masked_fill(tokens == self.special.start, self.own_start)
        return tokens if self.embedding is None else self.embedding.forward(tokens)

    def merged(self, sources: Sequence[Sequences]) -> Sequence[Sequences]:
        return [self.merge.sequences(sources)] if self.merge else sources

    def _given(self, texts: Sequences) -> Sequences:
        """Return what the decoder reads to be forced through `texts`: its prompt and then those, embedded."""
        prompts = texts.values.new_tensor(self.special.prompt).expand(len(texts.values), -1)
        return Sequences(self.embedded(torch.cat([prompts, texts.values], 1)), texts.lengths + prompts.shape[1])

    def _real(self, results: Tensor, targets: Sequences) -> tuple[Tensor, Tensor]:
        """Return the result (tokens, size) before each token and end of `targets`, and those tokens, in one row."""
        wanted = F.pad(targets.values, (0, 1)).scatter(1, targets.lengths[:, None], self.special.end)
        real = Sequences(wanted, targets.host_lengths() + 1).real_rows()
        return results[:, len(self.special.prefix) :].flatten(0, 1).index_select(0, real), wanted.flatten()[real]
