"""A `text` output finds its predictions by a beam search or by sampling, and traces their scores and attention."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from seqwright.data import Array, Sequences
from seqwright.decoding import Hypothesis, TextSearch, beam_search, primed, sample_texts
from seqwright.outputs.head import Encoded, OutputDecoder
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.text.head import TextHead
from seqwright.outputs.written import ranked
from seqwright.tokenizers import Tokenizer
from seqwright.tokenizers.base import END, START


class Search(TextSearch):
    """This section says how a `text` output finds its texts. A trained model takes other values, as in `--set
    output.search.beam=8`.
    """

    replace_unknown: bool = False
    """`<unk>` becomes the token of the first input that was attended to most, its start and end aside."""
    details: bool = False
    """Adds `tokens`, `token_scores` (the end's last) and `attention` (tokens by steps of the first source) to each
    prediction and its JSON. A Transformer's attention is the mean over its last block's heads.
    """


@dataclass(frozen=True)
class _Trace:
    scores: Array  # (tokens + 1,): the log-probability of each token, and of the end
    attention: Array  # (tokens, steps of the first source)


@dataclass(frozen=True)
class TextDecoder(OutputDecoder[TextHead]):
    """A `TextDecoder` drives a head one token at a time, as the `search` settings say."""

    vocabulary: Tokenizer
    search: Search

    def detailed(self) -> Self:
        return replace(self, search=self.search.model_copy(update={"details": True}))

    def decode(self, head: TextHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        found = self._hypotheses(head, encoded, n_best)
        rows = [row for row, own in enumerate(found) for _ in own]
        hypotheses = [each for own in found for each in own]
        predictions = [Prediction(self.vocabulary.decode(each.tokens), each.score) for each in hypotheses]

        traced = [index for index, each in enumerate(hypotheses) if self.search.details or self._has_to_replace(each)]
        typed = encoded.typed_tokens() if self.search.replace_unknown and traced else None
        texts = [hypotheses[index].tokens for index in traced]
        traces = _trace(head, encoded.sources, [rows[index] for index in traced], texts)
        for index, ids, trace in zip(traced, texts, traces, strict=True):
            tokens = [self.vocabulary.tokens[token] for token in ids]
            if typed and self._has_to_replace(hypotheses[index]):
                tokens = self._with_copied_tokens(ids, trace.attention, typed[rows[index]])
                predictions[index] = replace(predictions[index], value=self.vocabulary.joined(tokens))
            if self.search.details:
                predictions[index] = _with_details(predictions[index], tokens, trace)

        in_order = iter(predictions)
        return [ranked([next(in_order) for _ in own], n_best) for own in found]

    def score_targets(self, head: TextHead, encoded: Encoded, targets: Sequences) -> list[Prediction]:
        """Return the `targets` as if they had been predicted, each with its log-probability."""
        texts = [row[:length] for row, length in zip(targets.values.tolist(), targets.lengths.tolist(), strict=True)]
        scores = head.target_scores(encoded.sources, targets)
        predictions = [
            Prediction(self.vocabulary.decode(ids), float(own.sum())) for ids, own in zip(texts, scores, strict=True)
        ]
        if not self.search.details:
            return predictions
        traces = _trace(head, encoded.sources, range(len(texts)), texts)
        return [
            _with_details(prediction, [self.vocabulary.tokens[token] for token in ids], trace)
            for prediction, ids, trace in zip(predictions, texts, traces, strict=True)
        ]

    def _hypotheses(self, head: TextHead, encoded: Encoded, n_best: int) -> list[list[Hypothesis]]:
        if self.search.sampling:
            return sample_texts(head, encoded.sources, head.special, self.search, _fingerprints(encoded), n_best)
        return [own[:n_best] for own in beam_search(head, encoded.sources, head.special, self.search, n_best)]

    def _has_to_replace(self, hypothesis: Hypothesis) -> bool:
        return self.search.replace_unknown and self.vocabulary.unknown in hypothesis.tokens

    def _with_copied_tokens(self, ids: Sequence[int], attention: Array, source: Sequence[str]) -> list[str]:
        """Return the tokens of `ids`, with the most attended word of the `source` in place of each unknown one."""
        is_mark = np.isin(source, (START, END))
        attended = np.where(is_mark, -1, attention).argmax(1).tolist()
        return [
            source[step] if token == self.vocabulary.unknown else self.vocabulary.tokens[token]
            for token, step in zip(ids, attended, strict=True)
        ]


def _with_details(prediction: Prediction, tokens: list[str], trace: _Trace) -> Prediction:
    return replace(prediction, tokens=tokens, token_scores=trace.scores, attention=trace.attention)


def _trace(
    head: TextHead, sources: Sequence[Sequences], rows: Sequence[int], texts: Sequence[list[int]]
) -> list[_Trace]:
    """Step through each of the `texts`, given that one of the `rows` of `sources`."""
    if not texts:
        return []
    special, steps, lengths = head.special, max(map(len, texts)) + 1, sources[0].lengths
    tokens = lengths.new_tensor([[special.prompt[-1], *text, *[special.end] * (steps - len(text))] for text in texts])
    state = tuple(tensor[list(rows)] for tensor in primed(head, sources, special))
    scores, weights = [], []
    for step in range(steps):
        log_probabilities, attention, state = head.step(tokens[:, step], state)
        scores.append(log_probabilities.gather(1, tokens[:, step + 1, None])[:, 0])
        weights.append(attention)
    by_text = (torch.stack(each, 1).float().cpu().numpy() for each in (scores, weights))
    return [
        _Trace(own[: len(text) + 1].copy(), attention[: len(text), :length].copy())
        for own, attention, text, length in zip(*by_text, texts, lengths[list(rows)].tolist(), strict=True)
    ]


def _fingerprints(encoded: Encoded) -> list[int]:
    """Return a number from each example's first input, so that what is drawn for it does not depend on its batch."""
    first = next(iter(encoded.inputs.values()))
    rows = zip(first.values.cpu().numpy(), first.lengths.tolist(), strict=True)
    return [zlib.crc32(values[:length].tobytes()) for values, length in rows]
