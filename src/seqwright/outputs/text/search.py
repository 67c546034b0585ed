"""A `text` output finds its predictions by a beam search or by sampling, and traces their scores and attention."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from seqwright.data import Array, Sequences
from seqwright.decoding import Hypothesis, SpecialIds, StepDecoder, TextSearch, beam_search, sample_texts
from seqwright.decoding.ensemble import EnsembleStepper
from seqwright.decoding.teacher_forcing import Trace, trace_texts
from seqwright.outputs.head import Encoded, OutputDecoder
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.text.glossary import ANY_ENDING, Glossary, Occurrence, TermFinder, is_letter
from seqwright.outputs.text.glossary_constraints import TermSearch
from seqwright.outputs.text.head import TextHead
from seqwright.outputs.text.noise import Noise
from seqwright.outputs.text.pooled_steps import search_steps
from seqwright.outputs.text_base import ranked
from seqwright.settings import Name, invalid
from seqwright.tokenizers import Tokenizer
from seqwright.tokenizers.base import END, START


class Search(TextSearch):
    """This section says how a `text` output finds its texts. A trained model takes other values, as in `--set
    output.search.beam=8`.
    """

    glossary: Glossary | None = None
    """Terms and the translations that they must get: `{TERM: TRANSLATION}`, or a file with two such columns, which the
    model then holds. Of several translations any will do, and one that ends in `*` may take any ending.
    """
    prefix: Annotated[Name, Field(max_length=10_000)] = ""
    """Each text starts with this."""
    keep_markup: bool | None = None
    """Tags, placeholders, addresses and characters that training lacked are carried over from the only input, a text.
    By default, all but those that the training targets do without.
    """
    language: Name | None = None
    """For Whisper, the language that is spoken, such as `de`. By default the one that it hears in the training data; or
    else it tells that of each recording.
    """
    replace_unknown: bool = False
    """`<unk>` becomes the token of the first input that was attended to most, its start and end aside."""
    details: bool = False
    """Adds `tokens`, `token_scores` (the end's last) and `attention` (tokens by steps of the first source) to each
    prediction and its JSON. A Transformer's attention is that of its `alignment_heads`.
    """
    noise: Noise | None = None
    """Drops, replaces and moves words of each text at random, as for back-translation."""

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.glossary and self.sampling:
            raise invalid(
                "texts that are drawn at random cannot obey a glossary", "keep one of the two", key=("glossary",)
            )
        if self.noise and (
            key := next((key for key in ("glossary", "keep_markup", "details") if getattr(self, key)), None)
        ):
            raise invalid(f"`noise` would spoil what `{key}` gives", "keep one of the two", key=("noise",))
        return self


@dataclass(frozen=True)
class TextDecoder(OutputDecoder[TextHead]):
    """A `TextDecoder` drives a head one token at a time, as the `search` settings say."""

    takes_ensembles = True

    vocabulary: Tokenizer
    search: Search

    def detailed(self) -> Self:
        return replace(self, search=self.search.model_copy(update={"details": True, "noise": None}))

    def for_evaluation(self) -> OutputDecoder[TextHead]:
        return replace(self, search=self.search.model_copy(update={"noise": None})) if self.search.noise else self

    def going_on(self) -> Self:
        return replace(self, search=self.search.model_copy(update={"prefix": ""})) if self.search.prefix else self

    def decode(self, head: TextHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        stepper = _stepper(head, encoded)
        [opening] = self.vocabulary.encode([self.search.prefix])
        special = replace(head.special, opening=tuple(opening))
        found = self.hypotheses(stepper, special, encoded, n_best)
        occurrences: list[list[Occurrence]] = [[] for _ in found]
        if self.search.glossary:
            sources = [" ".join(text.split()) for text in encoded.typed_texts()]
            occurrences = list(map(self._finder.occurrences, sources))
            terms = TermSearch(stepper, special, self.search, encoded, self.vocabulary, self._continues_word, n_best)
            found = terms.obeying(found, sources, occurrences)
        rows = [row for row, own in enumerate(found) for _ in own]
        hypotheses = [each for own in found for each in own]
        predictions = [
            Prediction(self.text_of(each.tokens, row, encoded), each.score)
            for row, each in zip(rows, hypotheses, strict=True)
        ]

        traced = [index for index, each in enumerate(hypotheses) if self.search.details or self._has_to_replace(each)]
        typed = encoded.typed_tokens() if self.search.replace_unknown and traced else None
        texts = [hypotheses[index].tokens for index in traced]
        traces = trace_texts(stepper, special, encoded.sources, [rows[index] for index in traced], texts)
        for index, ids, trace in zip(traced, texts, traces, strict=True):
            tokens = [self.vocabulary.tokens[token] for token in ids]
            if typed and self._has_to_replace(hypotheses[index]):
                tokens = self._with_copied_tokens(ids, trace.attention, typed[rows[index]])
                predictions[index] = replace(predictions[index], value=self.vocabulary.joined(tokens))
            if self.search.details:
                predictions[index] = _with_details(predictions[index], tokens, trace)

        in_order = (self._as_typed(each, occurrences[row]) for row, each in zip(rows, predictions, strict=True))
        best = [[next(in_order) for _ in own] for own in found]
        if noise := self.search.noise:
            best = [
                [Prediction(noise.applied(each.value, [seed, rank]), each.score) for rank, each in enumerate(own)]
                for own, seed in zip(best, _fingerprints(encoded), strict=True)
            ]
        return [ranked(own, n_best) for own in best]

    def score_targets(self, head: TextHead, encoded: Encoded, targets: Sequences) -> list[Prediction]:
        """Return the `targets` as if they had been predicted, each with its log-probability."""
        texts = [row[:length] for row, length in zip(targets.values.tolist(), targets.lengths.tolist(), strict=True)]
        scores = head.target_scores(encoded.sources, targets)
        predictions = [
            Prediction(self.vocabulary.decode(ids), float(own.sum())) for ids, own in zip(texts, scores, strict=True)
        ]
        if not self.search.details:
            return predictions
        traces = trace_texts(head, head.special, encoded.sources, range(len(texts)), texts)
        return [
            _with_details(prediction, [self.vocabulary.tokens[token] for token in ids], trace)
            for prediction, ids, trace in zip(predictions, texts, traces, strict=True)
        ]

    def text_of(self, tokens: Sequence[int], row: int, encoded: Encoded) -> str:
        """Return the text of a hypothesis for that example of the batch."""
        return self.vocabulary.decode(tokens)

    def hypotheses(
        self, stepper: StepDecoder, special: SpecialIds, encoded: Encoded, n_best: int
    ) -> list[list[Hypothesis]]:
        """Return the best few of each example, or as many draws."""
        if self.search.sampling:
            return sample_texts(stepper, encoded.sources, special, self.search, _fingerprints(encoded), n_best)
        return [own[:n_best] for own in beam_search(stepper, encoded.sources, special, self.search, n_best)]

    def _as_typed(self, prediction: Prediction, occurrences: Sequence[Occurrence]) -> Prediction:
        """Write the prefix and the terms as the user has, where the vocabulary cannot."""
        value = prediction.value
        terms = ([each.removesuffix(ANY_ENDING) for each in own.translations] for own in occurrences)
        for choices in ([self.search.prefix], *terms) if self.search.prefix else terms:
            spelled = dict(zip(map(self.vocabulary.decode, self.vocabulary.encode(choices)), choices, strict=True))
            if written := next((text for text in spelled if text and text in value), None):
                value = value.replace(written, " ".join(spelled[written].split()), 1)
        return prediction if value == prediction.value else replace(prediction, value=value)

    @cached_property
    def _finder(self) -> TermFinder:
        return TermFinder(self.search.glossary or {})

    @cached_property
    def _continues_word(self) -> Array:
        starts = (self.vocabulary.surface(token)[:1] for token in range(len(self.vocabulary.tokens)))
        marks = [bool(each) and is_letter(each) for each in starts]
        return np.array(marks + [False] * (self.vocabulary.size - len(marks)))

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


def _with_details(prediction: Prediction, tokens: list[str], trace: Trace) -> Prediction:
    return replace(prediction, tokens=tokens, token_scores=trace.scores, attention=trace.attention)


def _stepper(head: TextHead, encoded: Encoded) -> StepDecoder:
    if not encoded.others:
        return search_steps(head)
    members = [(head, encoded), *encoded.others]
    return EnsembleStepper([(search_steps(own), its.sources) for own, its in members if isinstance(own, TextHead)])


def _fingerprints(encoded: Encoded) -> list[int]:
    """Return a number from each example's first input, so that what is drawn for it does not depend on its batch."""
    first = next(iter(encoded.inputs.values()))
    rows = zip(first.values.cpu().numpy(), first.lengths.tolist(), strict=True)
    return [zlib.crc32(values[:length].tobytes()) for values, length in rows]
