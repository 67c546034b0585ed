"""The `text` output writes free text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import numpy as np
from torch import nn

from seqwright.data import OUTPUT, DataFile, Field, Split, Stored
from seqwright.decoding import SpecialIds
from seqwright.findings import Code, Findings, quoted, refusal, suggestion, under
from seqwright.layers import Purpose, Shape
from seqwright.layers.base import Stepwise
from seqwright.layers.embedding import Embedding
from seqwright.outputs.base import Metrics, MetricSet, Source
from seqwright.outputs.capabilities import (
    Autoregressive,
    NeedsNoInput,
    SharesEmbedding,
    StartsFromBase,
    TakesReferences,
    Targets,
)
from seqwright.outputs.example_metrics import Tally
from seqwright.outputs.head import Encoded, Head, Tables
from seqwright.outputs.metrics.text import SCORERS, error_tally, sacrebleu_tallies, signatures
from seqwright.outputs.plot_data import Matrix, Picture, Sample, first_of, plain_numbers
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.text.guided_alignment import GuidedAlignment
from seqwright.outputs.text.head import BaseDecoder, DecoderSettings, Objective, Projection, TextHead
from seqwright.outputs.text.merging import Merge
from seqwright.outputs.text.recurrent_decoder import Gru, Lstm
from seqwright.outputs.text.scheduled_sampling import ScheduledSampling
from seqwright.outputs.text.search import Search, TextDecoder
from seqwright.outputs.text.transformer_decoder import Transformer
from seqwright.outputs.text_base import Written, WrittenState, advice_on_case, score_in_any_case
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.settings import Choice, Count, Names, OneOf, Record, Role, Share, ShortForm
from seqwright.tokenizers import AnyPretrained, SentencePiece, TextField, TextState
from seqwright.tokenizers.word_vectors import Pretrained

AnyDecoder = Annotated[
    DecoderSettings, OneOf("decoder", [Transformer, Lstm, Gru, BaseDecoder], default=Transformer.kind)
]
_Extra = Literal["chrf++", "rouge_1", "rouge_2", "rouge_l", "token_precision", "token_recall", "token_f1"]


def perplexity(loss: float) -> float:
    """Return the perplexity for a mean loss in nats, short of overflowing."""
    return math.exp(min(loss, 700))


def _merge_by(given: Any) -> Any:
    return {"by": given} if isinstance(given, str) else given


class Text(Written, Autoregressive, SharesEmbedding, TakesReferences, StartsFromBase, NeedsNoInput):
    """This output is free text, written by an attention decoder. Without a `column`, the targets are a list's
    transcripts, or lines. The default `tokenizer` is `sentencepiece`. With no `inputs`, it is a language model.
    """

    kind = "text"
    keys_of_own_decoder: ClassVar = (
        *("tokenizer", "embedding", "scale_embedding", "pretrained", "share_embedding_with", "tie_projection"),
        *("start_token", "merge", "scheduled_sampling", "guided_alignment"),
    )

    decoder: Annotated[AnyDecoder, Role.NETWORK] = Transformer()
    """A `transformer`, an `lstm` or a `gru`; or `base`, the default where the input's `base_model` has a decoder."""
    embedding: Annotated[Count | None, Role.NETWORK] = None
    """The embedding's width. By default, that of `pretrained` or of a shared embedding, or else the decoder's `size`.
    """
    scale_embedding: Annotated[bool | None, Role.NETWORK] = None
    """As for a `text` input."""
    start_token: Annotated[bool | None, Role.NETWORK] = None
    """If true, the decoder starts from the `<s>` of a vocabulary file and not from the end token, as for weights that
    another tool has trained. A run that goes on from a model takes that model's.
    """
    pretrained: Annotated[AnyPretrained | None, Role.TRAINING] = None
    """Word vectors that the embedding starts from, as for a `text` input."""
    share_embedding_with: Annotated[Names | None, Role.ENCODING] = None
    """Text inputs that share the decoder's vocabulary and embedding. One vocabulary is fitted to all of them."""
    tie_projection: Annotated[bool | None, Role.NETWORK] = None
    """Whether the last projection is the embedding itself. By default true if that is as wide as the decoder."""
    bias: Annotated[bool, Role.NETWORK] = True
    """Whether the last projection has a bias."""
    merge: Annotated[Annotated[Merge, ShortForm(str, _merge_by)] | None, Role.NETWORK] = None
    """Makes one source of several: `time`, `concat` or `sum`, or a section. By default the decoder attends to each."""
    scheduled_sampling: Annotated[ScheduledSampling | None, Role.TRAINING] = None
    """Lets the decoder read some of its own tokens in training. By default it reads only true ones."""
    guided_alignment: Annotated[GuidedAlignment | None, Role.TRAINING] = None
    """Teaches the attention to the first input the links in `data.alignments`; `{}` takes the defaults."""
    label_smoothing: Annotated[Share, Role.TRAINING] = 0.1
    """In training, the share of each target that is spread over all tokens, the right one included. By default 0
    with `decoder: base`.
    """
    search: Annotated[Search, Role.SEARCH] = Search()
    """How texts are found: by a beam search, or by sampling."""
    metrics: Annotated[list[_Extra], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)
    """Extras. Each ROUGE is the mean of the lines' F1, from 0 to 1. The `token_` ones are for texts of tags: they
    compare words place by place, and leave out `O`, `X` and `null`.
    """

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        from seqwright.outputs.text.pretrained import PretrainedText  # subclasses of this
        from seqwright.outputs.text.whisper import WhisperText

        given = keys.get("decoder")
        decoder = given if isinstance(given, dict) else {"type": given}
        decoder = {"type": given.kind, **dict(given)} if isinstance(given, Choice) else decoder
        return (
            Text if decoder.get("type") != BaseDecoder.kind else WhisperText if decoder.get("hears") else PretrainedText
        )

    def without_inputs(self) -> Self:
        from seqwright.outputs.text.language_model import LanguageModel  # a subclass of this

        return cast(Self, LanguageModel.model_construct(self.model_fields_set, **dict(self)))

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        continued = super().continuing(stored)
        continued = continued.with_defaults(start_token=True) if stored.get("start_token") is True else continued
        if isinstance(own := stored.get("decoder"), dict) and (kept := self.decoder.continuing(own)) != self.decoder:
            return continued.model_copy(update={"decoder": kept})
        return continued

    def takes_head(self, base: BaseModelSettings, train: Targets) -> bool:
        is_open = "decoder" not in self.model_fields_set and all(
            getattr(self, key) is None for key in self.keys_of_own_decoder
        )
        return base.facts.head == "decoder" and (is_open or isinstance(self.decoder, BaseDecoder))

    def after_base(self, base: BaseModelSettings, train: Targets, dev: Targets) -> Self:
        if base.gives != "memory":
            return self
        values = dict(self) | {"decoder": BaseDecoder(hears=bool(base.facts.preprocessor))}
        return cast(Self, self.variant(values).model_construct(self.model_fields_set, **values))

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, WrittenState]:
        raise NotImplementedError("`after_base` gives the variant that can")

    def compares_with(self, base: BaseModelSettings, state: WrittenState) -> bool:
        return base.facts.head == "decoder"

    def published_kind(self) -> HeadKind | None:
        return "decoder" if isinstance(self.decoder, BaseDecoder) else None

    def overrides_for_base(self) -> list[str]:
        return [f"output.search.beam={self.search.beam}"]

    def refuse_language(self) -> None:
        if self.search.language:
            help = "remove it; T5 and Marian take their language from the `task` of the `base_model`"
            raise refusal(Code.INVALID_VALUE, "only Whisper's decoder takes a `language`", ("search", "language"), help)

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        texts = {name: field for name, field in inputs.items() if isinstance(field, TextField)}
        tokenizer = self.tokenizer
        for index, name in enumerate(self.tied_inputs()):
            at = ("share_embedding_with", index)
            if name not in texts:
                help = suggestion(name, texts, "text inputs")
                raise refusal(Code.INVALID_VALUE, f"{quoted(name)} is no text input", at, help)
            if getattr(texts[name], "spelling", None):
                message = f"`{name}` also reads the `spelling` of its words, so its embedding is its own"
                raise refusal(Code.INVALID_VALUE, message, at, "remove one of the two")
            if tokenizer and texts[name].tokenizer not in (None, tokenizer):
                message = f"`{name}` has another tokenizer, so it cannot share one vocabulary"
                raise refusal(Code.INVALID_VALUE, message, at, "set `tokenizer` in one place only")
            tokenizer = tokenizer or texts[name].tokenizer
        embedding = self.pretrained.embedding(self.embedding) if self.pretrained else self.embedding
        return self.with_tokenizer(tokenizer or SentencePiece(), file).with_defaults(embedding=embedding)

    def vector_file(self) -> Pretrained | None:
        return self.pretrained

    @property
    def purpose(self) -> Purpose:
        return "attention"

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        tied = {name: sources[name].front_shape.width for name in self.tied_inputs()}
        fixed = self.embedding or next(iter(tied.values()), None)
        attended = self._attended(sources)
        if self.guided_alignment and not self.decoder.attends:
            raise refusal(
                Code.INVALID_VALUE, "this decoder has no attention to guide", ("guided_alignment",), "remove it"
            )
        with under("decoder"):
            decoder = self.decoder.completed(attended, fixed)
        embedding = fixed or decoder.size
        for index, (name, width) in enumerate(tied.items()):
            if width != embedding:
                message = f"the embedding of `{name}` has {width} channels, but the output's has {embedding}"
                help = f"set `embedding: {embedding}` on `{name}`"
                raise refusal(Code.SIZE_MISMATCH, message, ("share_embedding_with", index), help)
        if self.tie_projection and embedding != decoder.size:
            message = f"an embedding of {embedding} channels cannot project the decoder's {decoder.size}"
            raise refusal(Code.SIZE_MISMATCH, message, ("tie_projection",), "make them equal, or remove this")
        completed = self.model_copy(update={"decoder": decoder, "embedding": embedding})
        return completed.with_defaults(tie_projection=embedding == decoder.size)

    def _attended(self, sources: Mapping[str, Source]) -> list[Source]:
        return [self.merge.source(_encoded(sources))] if self.merge else _encoded(sources)

    def learns_alignments(self) -> bool:
        return self.guided_alignment is not None

    def require_search_fits(self, sources: Mapping[str, Source]) -> None:
        source = _encoded(sources)[0]
        assert source.shape
        is_text = isinstance(source.field, TextField)
        if self.search.replace_unknown and not (is_text and all(each.keeps_lengths for each in source.shape.windows)):
            message = "unknown words are replaced by a token of the first input, whose steps here are no tokens"
            help = "remove it, or put a text input first whose layers keep its length"
            raise refusal(Code.INVALID_VALUE, message, ("search", "replace_unknown"), help)
        if self.search.glossary and not is_text:
            message, help = "a glossary's terms are looked for in the first input, which is no text", "remove it"
            raise refusal(Code.INVALID_VALUE, message, ("search", "glossary"), help)

    def markup_to_read(self, dropped: Sequence[str]) -> Sequence[str] | None:
        if self.search.keep_markup is None and not self.search.noise:
            return [*dropped, *["characters"] * self.search.replace_unknown]  # which copies such words in its own way
        return () if self.search.keep_markup else None

    def decoder_settings(self) -> DecoderSettings:
        return self.decoder

    def longest_source(self) -> int:
        return self.search.longest_source

    def tied_inputs(self) -> Sequence[str]:
        return self.share_embedding_with or ()

    def tied_settings(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer}

    def tied_state(self, state: WrittenState) -> Record:
        return TextState(vocabulary=state.vocabulary)

    def tied_front_end(self, head: Head) -> nn.Module:
        assert isinstance(head, TextHead) and head.embedding
        return Stepwise(head.embedding, keeps_zero=False)

    def shape(self, sources: Mapping[str, Source], state: WrittenState) -> Shape:
        return Shape((state.vocabulary.size,)).seeing_all(ahead=True)

    def head(self, sources: Mapping[str, Source], state: WrittenState) -> Head:
        assert self.embedding
        self.require_search_fits(sources)
        self.refuse_language()
        tokens = state.vocabulary.size
        embedding = Embedding(tokens, self.embedding, self.scale_embedding is not False)
        decoder = self.decoder.build(self._attended(sources), self.embedding)
        projection = Projection(tokens, self.decoder.size, embedding.weight if self.tie_projection else None, self.bias)
        tokenizer = state.vocabulary
        special = SpecialIds(tokenizer.decoder_start_id, tokenizer.end_id, tokenizer.forced_prefix)
        objective = Objective(self.label_smoothing, self.scheduled_sampling, self.guided_alignment)
        own_start = tokenizer.start_id if self.start_token else None
        return TextHead(embedding, decoder, projection, special, objective, self.merge, own_start)

    def build_decoder(self, state: WrittenState, tables: Tables) -> TextDecoder:
        return TextDecoder(state.vocabulary, self.search)

    def score_targets(self, head: Head, encoded: Encoded, state: WrittenState) -> list[Prediction]:
        assert isinstance(head, TextHead)
        return self.build_decoder(state, {}).score_targets(head, encoded, encoded.inputs[OUTPUT])

    def export_metadata(self, state: WrittenState) -> dict[str, Any]:
        lengths = self.search.model_dump(include={"min_length", "length_allowance", "length_ratio"})
        return super().export_metadata(state) | {"boundary": state.vocabulary.end_id, **lengths}

    def outside_network(self, inputs: Mapping[str, Field[Any, Any]]) -> list[str]:
        keys = [key for key in ("glossary", "prefix", "replace_unknown", "noise") if getattr(self.search, key)]
        reads_one_text = [isinstance(each, TextField) for each in inputs.values()] == [True]
        keys += ["keep_markup"] * (reads_one_text and self.markup_to_read(()) is not None)
        return [f"search.{key}" for key in keys]

    def metric_set(self) -> MetricSet:
        # chrF leads because BLEU says little of short texts. Perplexity selects, as it needs no search.
        signs: dict[str, int] = {
            "chrf": 1,
            "bleu": 1,
            "ter": -1,
            "wer": -1,
            **dict.fromkeys(self.metrics, 1),
            "perplexity": -1,
        }
        return MetricSet(signs, "perplexity", {"perplexity": perplexity}, advice_on_case)

    def score(self, values: Iterable[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        values, (references, *others) = list(values), targets.references()
        wanted = [name for name in self.metric_set().signs if name in SCORERS and only in (None, name)]
        scores = {name: SCORERS[name](values, references, *others) for name in wanted}
        return scores | score_in_any_case(values, references)

    def tallies(self, targets: Stored, state: WrittenState) -> dict[str, Tally]:
        return sacrebleu_tallies(references := targets.references()) | {"wer": error_tally(references)}

    def signatures(self, targets: Stored, state: WrittenState) -> dict[str, str]:
        return signatures(targets.references(), with_word_order="chrf++" in self.metrics)

    def pictures(self, sample: Sample, state: WrittenState) -> Sequence[Picture]:
        return [*super().pictures(sample, state), *attention_matrices(sample)]

    def baselines(self, split: Split, state: WrittenState) -> dict[str, Iterable[Any]]:
        texts = (field for name, field in split.fields.items() if name != OUTPUT and field.texts is not None)
        source = next(texts, None)
        name = "commonest" if state.commonest else "empty"
        constant: dict[str, Iterable[Any]] = {name: [state.commonest] * len(split)}
        return constant if source is None else {"copy": source.text_list(), **constant}


def _encoded(sources: Mapping[str, Source]) -> list[Source]:
    return [source for source in sources.values() if source.shape]


_MOST_EXAMPLES = 3
_MOST_TOKENS = 30
_MOST_COLUMNS = 48


def attention_matrices(sample: Sample) -> list[Matrix]:
    """Picture where the decoder looked, for the first few examples."""
    matrices = []
    for index, prediction in enumerate(sample.predictions[:_MOST_EXAMPLES]):
        if not prediction.tokens or prediction.attention is None:
            continue
        weights = prediction.attention[:_MOST_TOKENS]
        steps, tokens = weights.shape[1], sample.source_tokens[index] if sample.source_tokens else ()
        starts = range(0, steps, math.ceil(steps / _MOST_COLUMNS))
        has_tokens = len(tokens) == steps  # layers may have changed the length
        columns = [" ".join(tokens[at : at + starts.step]) if has_tokens else str(at) for at in starts]
        source = "the source's tokens" if has_tokens else "the encoder's steps"
        note = f"Rows are the model's tokens, and columns {source}. "
        matrices.append(
            Matrix(
                title=f"Attention: {sample.names[index]}",
                note=note + first_of(len(weights), len(prediction.tokens), "tokens"),
                rows=prediction.tokens[:_MOST_TOKENS],
                columns=columns,
                shares=[plain_numbers(row.round(3)) for row in np.add.reduceat(weights, starts, axis=1)],
            )
        )
    return matrices
