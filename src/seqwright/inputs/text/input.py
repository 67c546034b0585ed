"""A `text` input is a sequence of embedded tokens."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr
from torch import nn

from seqwright.data import Array, DataFile, Examples
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, counted, refusal
from seqwright.inputs.base import Input, InputContext
from seqwright.inputs.text.spelling import Spelling
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.base import Stepwise
from seqwright.layers.dropout import Dropout
from seqwright.layers.embedding import Embedding
from seqwright.layers.recurrent import Lstm
from seqwright.layers.transformer import Transformer
from seqwright.settings import Choice, Count, Record, Role
from seqwright.tokenizers import AnyPretrained, Pretrained, SentencePiece, Space, TextField, TextState

_EMBEDDING_SIZE = 128


class Text(TextField[TextState], Input[str, TextState]):
    """This input is text, from lines or from a column of a table, as embedded tokens."""

    kind = "text"
    state_type: ClassVar[type[Record]] = TextState

    embedding: Annotated[Count | None, Role.NETWORK] = None
    """The embedding's width. By default, that of the `pretrained` vectors, or the first layer's size, or 128."""
    scale_embedding: Annotated[bool | None, Role.NETWORK] = None
    """If false, the embedding is not multiplied by the root of its width, as for weights that another tool has trained.
    A run that goes on from a model takes that model's.
    """
    spelling: Annotated[Spelling | None, Role.ENCODING] = None
    """Also makes a vector of each token's characters, which says something of words that training has never seen. `{}`
    takes the defaults. The default `tokenizer` is then `space`.
    """
    pretrained: Annotated[AnyPretrained | None, Role.TRAINING] = None
    """Word vectors that the embedding starts from, or just their path. To keep them fixed, list the embedding in
    `train.freeze`.
    """
    start_token: Annotated[bool, Role.ENCODING] = False
    """Puts a start token before each text that is not empty."""
    end_token: Annotated[bool, Role.ENCODING] = False
    """Puts an end token after each text that is not empty."""

    # False where labels or another input go word by word, and in a trained model, whose tokenizer is settled.
    _may_split_words: bool = PrivateAttr(False)

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        from seqwright.inputs.text.pretrained import PretrainedText  # subclasses of this
        from seqwright.inputs.text.spelled import SpelledText

        if keys.get("base_model") is not None:
            return PretrainedText
        return Text if keys.get("spelling") is None else SpelledText

    def could_use_subwords(self) -> bool:
        return self._may_split_words and super().could_use_subwords()

    def marks(self) -> tuple[bool, bool]:
        return self.start_token, self.end_token

    def vector_file(self) -> Pretrained | None:
        return self.pretrained

    def default_layers(self, purpose: Purpose, file: DataFile) -> list[Layer]:
        if purpose == "attention":
            return [Transformer()]
        return [Dropout(rate=0.2), Lstm(size=128, bidirectional=True), Dropout(rate=0.2)]

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        preferred = next(filter(None, (layer.preferred_width() for layer in context.encoder)), _EMBEDDING_SIZE)
        width = self.pretrained.embedding(self.embedding) if self.pretrained else preferred
        # Labels of steps belong to words, and so do pretrained vectors.
        tokenizer = Space() if context.purpose == "steps" or self.pretrained or self.spelling else SentencePiece()
        if context.purpose == "steps" and (
            marks := [key for key in ("start_token", "end_token") if getattr(self, key)]
        ):
            message = f"`{marks[0]}` adds a step that has no label"
            raise refusal(Code.INVALID_VALUE, message, (marks[0],), "remove it")
        completed = self.with_tokenizer(tokenizer, file).with_defaults(embedding=width)
        completed._may_split_words = not context.keeps_step
        return completed

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> TextState:
        return TextState(vocabulary=self.fit_vocabulary(train, (), peers, findings))

    def shape(self) -> Shape:
        assert self.embedding
        return Shape((self.embedding,))

    def front_end(self, state: TextState) -> nn.Module:
        return Stepwise(self.token_embedding(state), keeps_zero=False)

    def token_embedding(self, state: TextState) -> Embedding:
        assert self.embedding
        return Embedding(state.vocabulary.size, self.embedding, self.scale_embedding is not False)

    def dummy_input(self, state: TextState, steps: int, random: np.random.Generator) -> Array:
        return random.integers(state.vocabulary.size, size=steps)

    def export_metadata(self, state: TextState) -> dict[str, Any]:
        before = [state.vocabulary.start_id] if self.start_token else []
        after = [state.vocabulary.end_id] if self.end_token else []
        return super().export_metadata(state) | {"before": before, "after": after}

    def describe_length(self, steps: int) -> str:
        return counted(steps, "token")
