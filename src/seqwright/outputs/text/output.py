"""The `text` output."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from sacrebleu import BLEU, CHRF, TER

from seqwright.data import OUTPUT, DataFile, Field, Split, Stored
from seqwright.findings import Code, Findings, quoted, refusal, suggestion
from seqwright.layers import Purpose, Shape
from seqwright.layers.attention import Blocks
from seqwright.outputs.base import Head, Metrics, Source, encoded_shapes
from seqwright.outputs.text.decoder import TransformerDecoder
from seqwright.outputs.text.head import Search, TextHead
from seqwright.outputs.written import Written, WrittenState, word_error_rate
from seqwright.settings import Names, Record, Share
from seqwright.tokens import SentencePiece, TextField, TextState

_SCORERS: dict[str, Callable[[Sequence[str], Sequence[str]], float | None]] = {
    # `force` only silences a remark about text that looks tokenized.
    "bleu": lambda hypotheses, references: BLEU(force=True).corpus_score(hypotheses, [references]).score,
    "chrf": lambda hypotheses, references: CHRF().corpus_score(hypotheses, [references]).score,
    "ter": lambda hypotheses, references: TER().corpus_score(hypotheses, [references]).score,
    "wer": word_error_rate,
}


class Text(Written):
    kind = "text"
    prediction_keys = ("search",)
    network_keys: ClassVar[set[str]] = {"decoder", "search", "label_smoothing"}

    decoder: Blocks = Blocks()  # unless its size is set, as wide as the first source
    share_embedding_with: Names | None = None
    label_smoothing: Share = 0.1
    search: Search = Search()

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        texts = {name: field for name, field in inputs.items() if isinstance(field, TextField)}
        tokenizer = self.tokenizer
        for index, name in enumerate(self.tied_inputs()):
            at = ("share_embedding_with", index)
            if name not in texts:
                help = suggestion(name, texts, "text inputs")
                raise refusal(Code.INVALID_VALUE, f"{quoted(name)} is no text input", at, help)
            if tokenizer and texts[name].tokenizer not in (None, tokenizer):
                message = f"`{name}` has another tokenizer, so it cannot share one vocabulary"
                raise refusal(Code.INVALID_VALUE, message, at, "set `tokenizer` in one place only")
            tokenizer = tokenizer or texts[name].tokenizer
        return self.with_tokenizer(tokenizer or SentencePiece(), file)

    @property
    def purpose(self) -> Purpose:
        return "attention"

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        tied = {name: sources[name].front_shape.width for name in self.tied_inputs()}
        decoder, natural = self.decoder, next(iter(tied.values()), encoded_shapes(sources)[0].width)
        if "size" not in decoder.model_fields_set and natural % decoder.heads == 0 and (tied or natural >= 32):
            decoder = decoder.model_copy(update={"size": natural})
        for index, (name, width) in enumerate(tied.items()):
            if width != decoder.size:
                message = f"the embedding of `{name}` has {width} channels, but the decoder's has {decoder.size}"
                help = f"set `embedding: {decoder.size}` on `{name}`"
                raise refusal(Code.SIZE_MISMATCH, message, ("share_embedding_with", index), help)
        return self.model_copy(update={"decoder": decoder})

    def tied_inputs(self) -> Sequence[str]:
        return self.share_embedding_with or ()

    def tied_settings(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer}

    def tied_state(self, state: WrittenState) -> Record:
        return TextState(vocabulary=state.vocabulary)

    def shape(self, sources: Mapping[str, Source], state: WrittenState) -> Shape:
        return Shape((state.vocabulary.size,)).seeing_all(ahead=True)

    def head(self, sources: Mapping[str, Source], state: WrittenState) -> Head:
        widths = [shape.width for shape in encoded_shapes(sources)]
        decoder = TransformerDecoder(self.decoder, widths, state.vocabulary.size)
        return TextHead(decoder, state.vocabulary, self.search, self.label_smoothing)

    def metric_signs(self) -> dict[str, int]:
        # chrF leads because BLEU is zero for any text of under four words.
        return {"chrf": 1, "bleu": 1, "ter": -1, "wer": -1, "perplexity": -1}

    def default_selection(self) -> str:
        return "perplexity"  # it needs no search

    def score(self, values: Iterable[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        values, references = list(values), targets.text_list()
        return {name: scorer(values, references) for name, scorer in _SCORERS.items() if only in (None, name)}

    def metrics_of_loss(self, loss: float) -> Metrics:
        return {"perplexity": math.exp(min(loss, 700))}

    def baselines(self, split: Split, state: WrittenState) -> dict[str, Iterable[Any]]:
        texts = (field for name, field in split.fields.items() if name != OUTPUT and field.texts is not None)
        source = next(texts, None)
        return {**({} if source is None else {"copy": source.text_list()}), "commonest": [state.commonest] * len(split)}
