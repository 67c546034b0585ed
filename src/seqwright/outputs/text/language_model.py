"""A language model is a `text` output with no input. It scores texts, and continues the ones that it is given."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor

from seqwright.data import OUTPUT, Array, Examples, Sequences, Split, Stored
from seqwright.data.field import Peer
from seqwright.decoding import DecoderState, Hypothesis, SpecialIds, StepDecoder
from seqwright.findings import Code, Findings, refusal
from seqwright.outputs.base import Metrics, MetricSet, Source
from seqwright.outputs.example_metrics import Detail, Tally
from seqwright.outputs.head import Encoded, OutputDecoder, Tables
from seqwright.outputs.plot_data import Picture, Sample
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.text.head import BaseDecoder, TextHead
from seqwright.outputs.text.output import Text, perplexity
from seqwright.outputs.text.search import TextDecoder
from seqwright.outputs.text_base import WrittenState
from seqwright.settings import Role
from seqwright.tokenizers import TextField

_KEYS_FOR_SOURCES = ("merge", "guided_alignment", "metrics")
_SEARCH_KEYS_FOR_SOURCES = ("glossary", "prefix", "replace_unknown", "coverage_penalty")
_MOST_COUNTED = 50_000  # lines; enough for a baseline


class LanguageModelState(WrittenState):
    """A `LanguageModelState` adds how often training has each id, the end's included, for a baseline."""

    counts: Annotated[list[int], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)


class LanguageModel(Text):
    """`LanguageModel` is what a `text` output becomes in a model without inputs.

    Its metrics are made from the negative log-likelihood of each text, which stands in for a prediction's `value`.
    """

    state_type = LanguageModelState

    def without_inputs(self) -> Self:
        return self

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        if isinstance(self.decoder, BaseDecoder):
            message = "`decoder: base` needs an input with a `base_model`"
            raise refusal(Code.INVALID_VALUE, message, ("decoder",), "use `transformer`, `lstm` or `gru`")
        if key := next((key for key in _KEYS_FOR_SOURCES if getattr(self, key)), None):
            raise refusal(Code.INVALID_VALUE, f"`{key}` needs an input, and this model has none", (key,), "remove it")
        return super().attach(sources, findings)

    def require_search_fits(self, sources: Mapping[str, Source]) -> None:
        if key := next((key for key in _SEARCH_KEYS_FOR_SOURCES if getattr(self.search, key)), None):
            help = "remove it; `predict` continues each line that it is given" if key == "prefix" else "remove it"
            raise refusal(Code.INVALID_VALUE, f"`{key}` does not apply to a language model", ("search", key), help)

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> LanguageModelState:
        vocabulary = self.fit_vocabulary(train, (), peers, findings)
        sample = vocabulary.encode(train.items[:: 1 + len(train) // _MOST_COUNTED])
        counts = Counter(chain(*sample, [vocabulary.end_id] * len(sample)))
        return LanguageModelState(vocabulary=vocabulary, counts=[counts[token] for token in range(vocabulary.size)])

    def encode(self, examples: Examples[str], state: WrittenState, findings: Findings) -> Iterator[Array]:
        """An empty line is no fault here: it parts paragraphs, or asks for a text from nothing."""
        return TextField.encode(self, examples, state, findings)

    def build_decoder(self, state: WrittenState, tables: Tables) -> TextDecoder:
        return _Continuing(state.vocabulary, self.search)

    def metric_set(self) -> MetricSet:
        return MetricSet({"perplexity": -1}, "perplexity", {"perplexity": perplexity})

    def score(self, values: Iterable[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        return {"perplexity": perplexity(sum(values) / max(targets.lengths.sum() + len(targets), 1))}

    def tallies(self, targets: Stored, state: WrittenState) -> dict[str, Tally]:
        def count(index: int, value: float) -> tuple[float, float]:
            return value, targets.lengths[index] + 1

        return {"perplexity": Tally(count, lambda totals: perplexity(totals[0] / totals[1]))}

    def signatures(self, targets: Stored, state: WrittenState) -> dict[str, str]:
        return {}

    def details(self, values: Sequence[Any], targets: Stored, state: WrittenState) -> Iterator[Detail]:
        pairs = zip(targets.text_list(), values, strict=True)
        return (Detail({"target": text, "score": -value}) for text, value in pairs)

    def baselines(self, split: Split, state: WrittenState) -> dict[str, Iterable[Any]]:
        if not isinstance(state, LanguageModelState) or len(state.counts) != state.vocabulary.size:
            return {}
        smoothed = np.array(state.counts) + 1
        costs = -np.log(smoothed / smoothed.sum())
        return {"unigram": (float(costs[ids].sum() + costs[state.vocabulary.end_id]) for ids in split[OUTPUT])}

    def question(self, split: Split) -> Split:
        """Return the first half of each text, which a run's previews show the model going on from."""
        texts = split[OUTPUT]
        return Split({OUTPUT: texts.views(np.arange(len(texts)), np.zeros_like(texts.lengths), texts.lengths // 2)})

    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        return None

    def pictures(self, sample: Sample, state: WrittenState) -> Sequence[Picture]:
        return ()


@dataclass(frozen=True)
class _Prompted:
    """This `StepDecoder` has read `prompts` (batch, tokens), which start with the start, before a search drives it.

    Its state ends with the last token of each prompt until that is read, and then with -1.
    """

    decoder: StepDecoder
    prompts: Tensor

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        state = self.decoder.start(sources)
        for tokens in self.prompts.T[:-1]:
            _, _, state = self.decoder.step(tokens, state)
        return *state, self.prompts[:, -1]

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        scores, attention, stepped = self.decoder.step(torch.where(state[-1] < 0, tokens, state[-1]), state[:-1])
        return scores, attention, (*stepped, torch.full_like(tokens, -1))


class _Continuing(TextDecoder):
    """This decoder answers each text with itself and what follows. The score is that of what follows alone."""

    takes_ensembles = False

    def for_evaluation(self) -> OutputDecoder[TextHead]:
        return _Scoring()

    def hypotheses(
        self, stepper: StepDecoder, special: SpecialIds, encoded: Encoded, n_best: int
    ) -> list[list[Hypothesis]]:
        """Search once for each length of prompt. Batches are sorted by length, so each has few."""
        given, found = encoded.inputs[OUTPUT], {}
        for length in given.lengths.unique().tolist():
            rows = (given.lengths == length).nonzero()[:, 0]
            own = given.take(rows)
            prompts = torch.cat([torch.full_like(own.lengths, special.start)[:, None], own.values[:, :length]], 1)
            part = Encoded([encoded.sources[0].take(rows)], {OUTPUT: own})
            searched = super().hypotheses(_Prompted(stepper, prompts), special, part, n_best)
            for row, prompt, best in zip(rows.tolist(), prompts[:, 1:].tolist(), searched, strict=True):
                found[row] = [replace(each, tokens=prompt + each.tokens) for each in best]
        return [found[row] for row in range(len(found))]

    def text_of(self, tokens: Sequence[int], row: int, encoded: Encoded) -> str:
        """Write the prompt as it was typed, where its tokens stand for all of it, as unknown words would be lost."""
        text, typed = self.vocabulary.decode(tokens), encoded.typed_texts()[row]
        [prompt] = self.vocabulary.encode([typed])
        spelled = self.vocabulary.decode(prompt)
        is_whole = len(prompt) == encoded.inputs[OUTPUT].lengths[row] and text.startswith(spelled)
        return typed.strip() + text.removeprefix(spelled) if is_whole else text


class _Scoring(OutputDecoder[TextHead]):
    def decode(self, head: TextHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        return [Prediction(-float(own.sum())) for own in head.target_scores(encoded.sources, encoded.inputs[OUTPUT])]
