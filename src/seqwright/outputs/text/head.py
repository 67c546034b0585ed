"""The network's end for free text: teacher forcing in training, a search in prediction."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Array, Sequences
from seqwright.decoding import DecoderState, Hypothesis, TextSearch, beam_search, sample_texts
from seqwright.layers.base import BySymbol, Stepwise
from seqwright.layers.embedding import Embedding
from seqwright.layers.weights import uniform
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.text.decoder import DecoderModule
from seqwright.outputs.written import ranked
from seqwright.tokenizers import Vocabulary


class Search(TextSearch):
    """How a `text` output finds its texts. A trained model takes other values, as in `--set output.search.beam=8`."""

    replace_unknown: bool = False
    """`<unk>` becomes the token of the first input that was attended to most."""
    details: bool = False
    """Adds `tokens`, `token_scores` (the end's last) and `attention` (tokens by steps of the first source) to each
    prediction and its JSON. A Transformer's attention is the mean over its last block's heads.
    """


class Projection(BySymbol):
    """From the decoder's result to a score for each token."""

    def __init__(self, tokens: int, size: int, tied: nn.Parameter | None, bias: bool) -> None:
        super().__init__({"weight": (0,), "bias": (0,)})
        self.weight = uniform((tokens, size), size**-0.5) if tied is None else tied
        self.bias = nn.Parameter(torch.zeros(tokens)) if bias else None

    def forward(self, results: Tensor) -> Tensor:
        """Log-probabilities."""
        return F.linear(results, self.weight, self.bias).float().log_softmax(-1)


class TextHead(Head):
    """The vocabulary's spare id starts and ends every text."""

    def __init__(
        self,
        embedding: Embedding,
        decoder: DecoderModule,
        projection: Projection,
        vocabulary: Vocabulary,
        search: Search,
        smoothing: float,
    ) -> None:
        super().__init__()
        self.embedding, self.decoder, self.projection = embedding, decoder, projection
        self.vocabulary, self.search, self.smoothing = vocabulary, search, smoothing

    def tied_front_end(self) -> nn.Module:
        return Stepwise(self.embedding, keeps_zero=False)

    @contextmanager
    def with_details(self) -> Iterator[None]:
        usual, self.search = self.search, self.search.model_copy(update={"details": True})
        try:
            yield
        finally:
            self.search = usual

    def stepper(self) -> Self:
        return self

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return self.decoder.start(sources)

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        result, attention, state = self.decoder.step(self.embedding(tokens), state)
        return self.projection(result), attention, state

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        results, wanted = self._forced(encoded.sources, targets)
        smoothing = self.smoothing if self.training else 0.0
        total = ops.linear_cross_entropy(results, self.projection.weight, self.projection.bias, wanted, smoothing)
        return total, (targets.lengths + 1).sum()

    def _forced(self, sources: Sequence[Sequences], targets: Sequences) -> tuple[Tensor, Tensor]:
        """The result (tokens, size) before each token and end of `targets`, example by example, and those tokens."""
        boundary = self.vocabulary.spare
        started = Sequences(self.embedding(F.pad(targets.values, (1, 0), value=boundary)), targets.lengths + 1)
        ended = F.pad(targets.values, (0, 1)).scatter(1, targets.lengths[:, None], boundary)
        real = started.real().flatten().nonzero()[:, 0]
        return self.decoder(started, sources).flatten(0, 1).index_select(0, real), ended.flatten()[real]

    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]:
        sources, boundary, search = encoded.sources, self.vocabulary.spare, self.search
        if search.sampling:
            found = sample_texts(self, sources, boundary, search, _fingerprints(encoded), n_best)
        else:
            found = [own[:n_best] for own in beam_search(self, sources, boundary, search, n_best)]
        pairs = [(row, each) for row, own in enumerate(found) for each in own]
        predictions = [Prediction(self.vocabulary.decode(each.tokens), each.score) for _, each in pairs]
        traced = [index for index, (_, each) in enumerate(pairs) if search.details or self._has_to_replace(each)]
        typed = encoded.typed_tokens() if search.replace_unknown and traced else None
        traces = self._traces(
            sources, [pairs[index][0] for index in traced], [pairs[each][1].tokens for each in traced]
        )
        for index, (scores, attention) in zip(traced, traces, strict=True):
            row, hypothesis = pairs[index]
            tokens = [self.vocabulary.tokens[token] for token in hypothesis.tokens]
            if typed and self._has_to_replace(hypothesis):
                attended = zip(hypothesis.tokens, tokens, attention.argmax(1).tolist(), strict=True)
                tokens = [typed[row][step] if id == self.vocabulary.unknown else own for id, own, step in attended]
                predictions[index] = replace(predictions[index], value=self.vocabulary.joined(tokens))
            if search.details:
                predictions[index] = replace(
                    predictions[index], tokens=tokens, token_scores=scores, attention=attention
                )
        in_order = iter(predictions)
        return [ranked([next(in_order) for _ in own], n_best) for own in found]

    def score_targets(self, encoded: Encoded, targets: Sequences) -> list[Prediction]:
        results, wanted = self._forced(encoded.sources, targets)
        scores = self.projection(results).gather(1, wanted[:, None])[:, 0].split((targets.lengths + 1).tolist())
        texts = [row[:length] for row, length in zip(targets.values.tolist(), targets.lengths.tolist(), strict=True)]
        predictions = [
            Prediction(self.vocabulary.decode(text), float(own.sum())) for text, own in zip(texts, scores, strict=True)
        ]
        if not self.search.details:
            return predictions
        traces = self._traces(encoded.sources, range(len(texts)), texts)
        return [
            replace(each, tokens=[self.vocabulary.tokens[token] for token in text], token_scores=own, attention=weights)
            for each, text, (own, weights) in zip(predictions, texts, traces, strict=True)
        ]

    def _has_to_replace(self, hypothesis: Hypothesis) -> bool:
        return self.search.replace_unknown and self.vocabulary.unknown in hypothesis.tokens

    def _traces(
        self, sources: Sequence[Sequences], rows: Sequence[int], texts: Sequence[list[int]]
    ) -> list[tuple[Array, Array]]:
        """Of each text, given that row of `sources`: the scores of its tokens and end, and its tokens' attention."""
        if not texts:
            return []
        boundary, steps, lengths = self.vocabulary.spare, max(map(len, texts)) + 1, sources[0].lengths
        tokens = lengths.new_tensor([[boundary, *text, *[boundary] * (steps - len(text))] for text in texts])
        state, scores, weights = tuple(tensor[list(rows)] for tensor in self.start(sources)), [], []
        for step in range(steps):
            log_probabilities, attention, state = self.step(tokens[:, step], state)
            scores.append(log_probabilities.gather(1, tokens[:, step + 1, None])[:, 0])
            weights.append(attention)
        by_text = (torch.stack(each, 1).float().cpu().numpy() for each in (scores, weights))
        return [
            (own[: len(text) + 1].copy(), attention[: len(text), :length].copy())
            for own, attention, text, length in zip(*by_text, texts, lengths[list(rows)].tolist(), strict=True)
        ]


def _fingerprints(encoded: Encoded) -> list[int]:
    """A number from each example's first input, so that what is drawn for it does not depend on its batch."""
    first = next(iter(encoded.inputs.values()))
    rows = zip(first.values.cpu().numpy(), first.lengths.tolist(), strict=True)
    return [zlib.crc32(values[:length].tobytes()) for values, length in rows]
