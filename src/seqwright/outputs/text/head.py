"""The network's end for free text: teacher forcing in training, beam search in prediction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.layers.base import Stepwise
from seqwright.outputs.base import Encoded, Head, Prediction
from seqwright.outputs.text.decoder import TransformerDecoder
from seqwright.outputs.written import ranked
from seqwright.search import beam_search
from seqwright.settings import Count, NonNegative, Settings
from seqwright.tokens import Vocabulary


class Search(Settings):
    beam: Count = 4
    length_penalty: NonNegative = 1.0  # scores are divided by the length to this power
    # A text ends, at the latest, after this many tokens plus `length_ratio` for each step of its longest source.
    length_allowance: Count = 50
    length_ratio: NonNegative = 2.0


class TextHead(Head):
    """The vocabulary's spare id starts and ends every text."""

    def __init__(self, decoder: TransformerDecoder, vocabulary: Vocabulary, search: Search, smoothing: float) -> None:
        super().__init__()
        self.decoder, self.vocabulary, self.search, self.smoothing = decoder, vocabulary, search, smoothing

    def tied_front_end(self) -> nn.Module:
        return Stepwise(self.decoder.embedding, keeps_zero=False)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        boundary = self.vocabulary.spare
        hidden = self.decoder(F.pad(targets.values, (1, 0), value=boundary), encoded.sources)
        ended = F.pad(targets.values, (0, 1)).scatter(1, targets.lengths[:, None], boundary)
        real = Sequences(ended, targets.lengths + 1).real().flatten().nonzero()[:, 0]
        total = ops.linear_cross_entropy(
            hidden.flatten(0, 1).index_select(0, real),
            self.decoder.embedding.weight,
            self.decoder.bias,
            ended.flatten()[real],
            self.smoothing if self.training else 0.0,
        )
        return total, (targets.lengths + 1).sum()

    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]:
        search = self.search
        longest = torch.stack([source.lengths for source in encoded.sources]).amax(0)
        limits = search.length_allowance + (search.length_ratio * longest).long()
        width = max(search.beam, n_best)
        predictions = []
        for found in beam_search(
            self.decoder, encoded.sources, self.vocabulary.spare, width, limits, search.length_penalty
        ):
            best = [Prediction(self.vocabulary.decode(each.tokens), each.score) for each in found[:n_best]]
            predictions.append(ranked(best, n_best))
        return predictions
