"""With a `base_model`, a `text` input has that model's tokenizer, and hands the ids to its network."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
from torch import nn

from seqwright.data import Array, DataFile, Examples, Field, Stored
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, counted, listed
from seqwright.inputs.base import InputContext
from seqwright.inputs.pretrained import BaseContext, PretrainedInput
from seqwright.inputs.text.input import Text
from seqwright.layers import Layer, Purpose
from seqwright.layers.dropout import Dropout
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm
from seqwright.layers.recurrent import Lstm
from seqwright.pretrained.text_encoders import NO_PIECE, TextEncoder
from seqwright.pretrained.tokenizer import source_tokenizer
from seqwright.tokenizers import TextState
from seqwright.tokenizers.pretrained import PretrainedTokenizer

_MOST_PIECES = 32  # of a word that is to be tagged; only an address or noise has more
_LAYERS_ON_A_CPU = 6
_SAMPLED_TEXTS = 200


class PretrainedText(PretrainedInput[str, TextState], Text):
    """`PretrainedText` stores each text's ids with their marks or, for a tag on each word, a row of ids a word."""

    @property
    def _encoder(self) -> type[TextEncoder]:
        assert issubclass(self.backbone_type, TextEncoder)
        return self.backbone_type

    def with_base_defaults(self, context: BaseContext, files: Sequence[DataFile]) -> Self:
        base, may_keep = self.base, self.may_keep_head(context)
        decodes, learning = may_keep and base.facts.head == "decoder", self.usual_learning(context)
        if not (decodes or context.has_compute) and base.depth > _LAYERS_ON_A_CPU:
            learning = _LAYERS_ON_A_CPU
        base = base.with_defaults(learn=learning)
        keeps_head = may_keep and (decodes or base.learns or self.layers == [])
        is_alone = not (self.layers or self.join or self.share_layers_with) and (base.learns or keeps_head)
        summarizes = context.purpose == "summary" and self._encoder.can_summarize and is_alone
        gives = "memory" if decodes else "words" if context.purpose == "steps" else "summary" if summarizes else "steps"
        return self.with_base(**dict(base) | {"gives": gives, "keeps_head": keeps_head})

    def layers_after_frozen_base(self, purpose: Purpose, stride: int) -> list[Layer]:
        if purpose == "summary":
            return [BatchNorm(), Dropout(rate=0.1)]
        if purpose == "attention":
            return [BatchNorm(), Linear(size=256)]
        return [Dropout(rate=0.2), Lstm(size=128, bidirectional=True), Dropout(rate=0.2)]

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        self.refuse_beside_base("tokenizer", "embedding", "spelling", "pretrained", "start_token", "end_token")
        self.require_column(file)
        return self

    def untrained(self, horizon: int) -> tuple[Self, TextState]:
        return self, TextState(vocabulary=source_tokenizer(self.base))

    def data_settings(self) -> dict[str, Any]:
        return super().data_settings() | {"by_words": self.base.gives == "words"}

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> TextState:
        self.require_text(train)
        tokenizer, sample = source_tokenizer(self.base), train.items[:: 1 + len(train) // _SAMPLED_TEXTS]
        if self.base.gives == "words" and tokenizer.ignores_case() and any(text != text.lower() for text in sample):
            message = "this base model ignores capitals, which often mark names"
            help = "for edited text, try a `cased` model too"
            findings.add("note", Code.BASE_MODEL, message, ("base_model",), help)
        return TextState(vocabulary=tokenizer)

    def agrees_with(self, state: TextState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        tokenizer = state.vocabulary
        fits = isinstance(tokenizer, PretrainedTokenizer) and tokenizer.size == self.base.facts.config["vocab_size"]
        return self.base.is_complete() and fits and tokenizer.is_whole()

    def encode(self, examples: Examples[str], state: TextState, findings: Findings) -> Iterator[Array]:
        tokenizer, texts = _own(state), super().encode(examples, state, findings)  # which reports unknown tokens
        self._check_task(examples, findings)
        if self.base.gives == "words":
            return (_by_words(tokenizer, text) for text, _ in zip(examples.items, texts, strict=True))
        before, after = (np.array(marks, np.int32) for marks in (tokenizer.before, tokenizer.after))
        return (np.concatenate([before, ids, after]) if len(ids) else ids for ids in texts)

    def _check_task(self, examples: Examples[str], findings: Findings) -> None:
        """Warn of texts that do not tell a model, which has not been trained on them, what to do."""
        if self.base.is_tuned or self.base.task is not None:
            return
        tasks, sample = (
            self._encoder.published_tasks(self.base),
            list(islice(filter(None, examples.items), _SAMPLED_TEXTS)),
        )
        if tasks and sample and not any(":" in text for text in sample):
            message = "these texts do not start with a task, so the model has to guess what is wanted"
            help = f"set `inputs.text.base_model.task`, or start each with one of {listed(tasks)}"
            findings.add("warning", Code.BASE_MODEL, message, examples.places.whole, help, cause="task")

    def pieces(self, examples: Stored, state: TextState) -> list[list[str]]:
        tokenizer = _own(state)
        if self.base.gives == "words":
            return [text.split() for text in examples.text_list()]
        before, after = ([tokenizer.tokens[each] for each in marks] for marks in (tokenizer.before, tokenizer.after))
        return [[*before, *own, *after] if own else [] for own in map(tokenizer.pieces, examples.text_list())]

    def token_ends(self, text: str, state: TextState) -> Array:
        tokenizer = _own(state)
        ends = super().token_ends(text, state)
        return np.array([*[0] * len(tokenizer.before), *ends, *[len(text)] * len(tokenizer.after)])

    def difference(self, train: Stored, other: Stored, state: TextState) -> str | None:
        return None if self.base.gives == "words" else super().difference(train, other, state)

    def check(self, train: Stored, state: TextState, encoder: Sequence[Layer], findings: Findings) -> None:
        context = self._encoder.context(self.base)
        if self.base.gives != "memory" and len(long := np.flatnonzero(train.lengths > context)):
            message = (
                f"this text is longer than the {context:,} tokens that the base model sees at a time, so it is read in "
                f"parts; {len(long):,} of {counted(len(train), 'text')} are"
            )
            help = "nothing is lost, but no part sees another: if that matters, choose a model with a longer context"
            findings.add("note", Code.INPUT_TOO_LONG, message, train.places[int(long[0])], help)

    def front_end(self, state: TextState) -> nn.Module:
        return self._encoder(self.base).with_marks(_own(state).before, _own(state).after)

    def dummy_input(self, state: TextState, steps: int, random: np.random.Generator) -> Array:
        pad = self.base.facts.config.get("pad_token_id") or 0  # RoBERTa gives it no position
        most = self._encoder.context(self.base)
        ids = super().dummy_input(state, steps if steps <= most else int(random.integers(most // 2, most)), random)
        return np.where(ids == pad, _own(state).end_id, ids)

    def export_metadata(self, state: TextState) -> dict[str, Any]:
        return _own(state).export_metadata()

    def describe_length(self, steps: int) -> str:
        return counted(steps, "word" if self.base.gives == "words" else "token")


def _own(state: TextState) -> PretrainedTokenizer:
    assert isinstance(state.vocabulary, PretrainedTokenizer)
    return state.vocabulary


def _by_words(tokenizer: PretrainedTokenizer, text: str) -> Array:
    """Return (words, pieces). A word of which the tokenizer leaves nothing, such as a lone joiner, is unknown."""
    words = tokenizer.encode(text.split())
    rows = np.full((len(words), _MOST_PIECES), NO_PIECE, np.int32)
    for row, ids in zip(rows, words, strict=True):
        ids = ids[:_MOST_PIECES] or [max(tokenizer.unknown, 0)]
        row[: len(ids)] = ids
    return rows
