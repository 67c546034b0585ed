"""This module runs text encoders, for a vector of each token, of each word, or of the whole text."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Sequences
from seqwright.layers import Shape
from seqwright.ops.dispatch import is_tracing
from seqwright.pretrained.backbone import Backbone
from seqwright.pretrained.base_model_settings import BaseModelSettings

NO_PIECE = -1  # fills the row of a word up
_NARROW = 384  # channels, as in MiniLM
_WORTH_A_CALL = 200  # tokens of padding, which cost about as much as one more pass over the weights


class TextEncoder(Backbone):
    """A `TextEncoder` takes ids (batch, tokens) with their marks, or (batch, words, pieces) without.

    A text beyond its context is encoded in parts, whose vectors are joined, or averaged for a summary.
    """

    input_kind, input_name = "text", "text"

    def with_marks(self, before: Sequence[int], after: Sequence[int]) -> Self:
        """Take note of the ids that go `before` and `after` each text."""
        self.before, self.after = list(before), list(after)
        return self

    @classmethod
    @abstractmethod
    def context(cls, base: BaseModelSettings) -> int:
        """Return the tokens that it sees at a time, the marks included."""

    @abstractmethod
    def _at_once(self, ids: Tensor, real: Tensor) -> Tensor:
        """Return (batch, tokens, width), or (batch, 1, width) for a summary."""

    @classmethod
    def shape(cls, base: BaseModelSettings) -> Shape:
        return Shape((base.facts.width,), has_time=base.gives != "summary").seeing_all(ahead=True)

    def forward(self, sequences: Sequences) -> Sequences:
        if sequences.values.ndim == 3:
            return self._of_words(sequences)
        encoded = self._encoded(sequences)
        if self.base.gives == "summary":
            return Sequences(encoded, torch.ones_like(sequences.lengths))
        return sequences.with_masked(encoded)

    def _of_words(self, words: Sequences) -> Sequences:
        """Give each word the vector of its first piece."""
        is_piece = (words.values != NO_PIECE) & words.mask()
        pieces = words.values.masked_fill(~is_piece, NO_PIECE).cpu()  # a GPU would be waited for at each row
        before, after = (pieces.new_tensor(each) for each in (self.before, self.after))
        rows = [torch.cat([before, ids[ids != NO_PIECE], after]) for ids in pieces]
        tokens = Sequences(pad_sequence(rows, batch_first=True), pieces.new_tensor(list(map(len, rows))))
        encoded = self._encoded(tokens.to(words.values.device))
        counts = is_piece.sum(2)
        firsts = (counts.cumsum(1) - counts + len(before)) * words.real()
        values = encoded.gather(1, firsts[:, :, None].expand(-1, -1, encoded.shape[2]))
        return Sequences(values * words.real()[:, :, None], words.lengths)

    def _encoded(self, tokens: Sequences) -> Tensor:
        most = self.context(self.base)
        is_unlimited = self.base.gives == "memory" and not self.longest_input(self.base)
        if is_tracing():
            return self._at_once(tokens.values, tokens.real())
        if is_unlimited or tokens.values.shape[1] <= most:
            return self._by_length(tokens)
        rows = zip(tokens.values, tokens.host_lengths().tolist(), strict=True)
        return pad_sequence([self._in_parts(ids[:length], most) for ids, length in rows], batch_first=True)

    def _by_length(self, tokens: Sequences) -> Tensor:
        """On a CPU, encode texts of like length together. Texts of as many words differ widely in their pieces."""
        ids, real = tokens.values, tokens.real()
        if not ids.is_cpu:
            return self._at_once(ids, real)
        lengths, order = tokens.lengths.sort(descending=True, stable=True)
        rest, parts = lengths.tolist(), []
        while rest:
            # The first text after which the rest would save enough by a call of their own.
            cuts = (row for row, own in enumerate(rest) if (rest[0] - own) * (len(rest) - row) >= _WORTH_A_CALL)
            count, done = next(cuts, len(rest)), len(order) - len(rest)
            rows, longest = order[done : done + count], max(rest[0], 1)
            part = self._at_once(ids[rows, :longest], real[rows, :longest])
            parts.append(part if self.base.gives == "summary" else F.pad(part, (0, 0, 0, ids.shape[1] - longest)))
            rest = rest[count:]
        return torch.cat(parts)[order.argsort()]

    def _in_parts(self, ids: Tensor, most: int) -> Tensor:
        """Encode one text in parts of even length, each with the marks and of up to `most` tokens."""
        start, end = len(self.before), len(ids) - len(self.after)
        room = max(1, most - len(self.before) - len(self.after))
        parts = ids[start:end].tensor_split(max(1, -(-(end - start) // room)))
        marked = [torch.cat([ids[:start], part, ids[end:]])[None] for part in parts]
        encoded = [self._at_once(each, torch.ones_like(each, dtype=torch.bool))[0] for each in marked]
        if self.base.gives == "summary":
            return torch.stack(encoded).mean(0)
        inner = [own[start : start + len(part)] for own, part in zip(encoded, parts, strict=True)]
        return torch.cat([encoded[0][:start], *inner, encoded[-1][start + len(parts[-1]) :]])


class Bert(TextEncoder):
    """`Bert` stands for the encoders of its kind in which a mask keeps all padding out."""

    model_types = (
        *("bert", "distilbert", "electra", "mpnet", "modernbert", "deberta-v2"),
        *("roberta", "xlm-roberta", "camembert"),
    )
    usual_rate, usual_steps, largest_batch = 5e-5, 500, 16
    heads = {"ForTokenClassification": "tags", "ForSequenceClassification": "class"}  # noqa: RUF012
    can_summarize = True

    @classmethod
    def rate_for(cls, base: BaseModelSettings) -> float:
        # The same step in each weight moves a narrow layer far less.
        return 5 * cls.usual_rate if base.facts.width <= _NARROW else cls.usual_rate

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        import transformers

        kind = "SEQUENCE" if base.gives == "summary" else "TOKEN"
        return getattr(transformers, f"MODEL_FOR_{kind}_CLASSIFICATION_MAPPING")[type(cls.config_of(base))]

    @classmethod
    def context(cls, base: BaseModelSettings) -> int:
        config = base.facts.config
        # RoBERTa and its kin count positions from after the padding's id.
        is_offset = config["model_type"] in ("roberta", "xlm-roberta", "camembert", "mpnet")
        return int(config["max_position_embeddings"] - (config["pad_token_id"] + 1 if is_offset else 0))

    def _at_once(self, ids: Tensor, real: Tensor) -> Tensor:
        ids = ids.masked_fill(~real, self.model.config.pad_token_id or 0)
        encoded: Tensor = self.model(input_ids=ids, attention_mask=real.long()).logits  # the head is off
        return encoded[:, None] if self.base.gives == "summary" else encoded
