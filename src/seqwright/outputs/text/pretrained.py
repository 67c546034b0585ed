"""With `decoder: base`, a `text` output writes with the decoder and the tokenizer of its input's base model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from seqwright.data import Array, DataFile, Examples, Field, Sequences
from seqwright.data.field import Peer
from seqwright.decoding import DecoderState, SpecialIds
from seqwright.findings import Code, Findings, counted, listed, refusal
from seqwright.outputs.base import Source
from seqwright.outputs.head import Head
from seqwright.outputs.text.head import BaseDecoder, DecoderModule, Objective, Projection, TextHead
from seqwright.outputs.text.output import Text
from seqwright.outputs.text_base import WrittenState
from seqwright.pretrained import BaseModelSettings, HasBaseModel, backbone_type
from seqwright.pretrained.seq2seq import EncoderDecoder
from seqwright.pretrained.tokenizer import target_tokenizer
from seqwright.tokenizers.pretrained import PretrainedTokenizer

_MOST_INSPECTED = 10_000  # targets


class PretrainedDecoder(DecoderModule):
    """A `PretrainedDecoder` is the decoder of a base model, whose encoder is the input's front end."""

    def __init__(self, backbone: EncoderDecoder) -> None:
        super().__init__()
        self.layers = backbone.decoder  # so that its weights count as the output's, for `train.freeze`
        self._backbone = (backbone,)  # in a tuple, as its other weights do not

    @property
    def backbone(self) -> Any:
        return self._backbone[0]

    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        results: Tensor = self.backbone.decoded(embedded.values, sources[0])
        return results

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        """Return the state, which ends with whether each example has nothing to say."""
        return *self.backbone.start(sources[0]), torch.zeros_like(sources[0].lengths, dtype=torch.bool)

    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        results, attention, cached = self.backbone.step(embedded, state[:-1])
        return results, attention, (*cached, state[-1])


class _SharedProjection(Projection):
    """This projection has the base's own weights."""

    def __init__(self, weight: nn.Parameter, row: nn.Parameter | None) -> None:
        nn.Module.__init__(self)
        self.symbol_axes, self.weight, self.row = {}, weight, row

    @property
    def bias(self) -> Tensor | None:
        return None if self.row is None else self.row[0]


class PretrainedHead(TextHead):
    """A `PretrainedHead` keeps a search from the tokens that the base never writes, and within its positions.

    Its state ends with the number of tokens that it has read.
    """

    never: Tensor
    not_first: Tensor
    only_end: Tensor

    def __init__(self, decoder: PretrainedDecoder, tokenizer: PretrainedTokenizer, smoothing: float, most: int) -> None:
        special = SpecialIds(tokenizer.decoder_start_id, tokenizer.end_id, tokenizer.forced_prefix)
        super().__init__(None, decoder, _SharedProjection(*decoder.backbone.projection), special, Objective(smoothing))
        self.most = most + len(special.prefix)
        at_first = decoder.backbone.base.facts.generation.get("begin_suppress_tokens") or ()
        others = set(range(tokenizer.size)) - {special.end}
        for name, ids in (("never", tokenizer.suppressed), ("not_first", at_first), ("only_end", others)):
            flags = torch.zeros(tokenizer.size).index_fill(0, torch.tensor(sorted(ids), dtype=torch.long), -torch.inf)
            self.register_buffer(name, flags, persistent=False)

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        return *super().start(sources), torch.zeros_like(sources[0].lengths)

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        *inner, read = state
        scores, attention, stepped = super().step(tokens, tuple(inner))
        is_first, must_end = (read == len(self.special.prefix))[:, None], (stepped[-1] | (read >= self.most))[:, None]
        barred = torch.where(must_end, self.only_end, torch.where(is_first, self.never + self.not_first, self.never))
        return scores + barred, attention, (*stepped, read + 1)


class PretrainedText(Text):
    """`PretrainedText` is a `text` output with `decoder: base`."""

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        self.require_column(file)
        if (base := _decoding_base(inputs)) is None:
            message = "`decoder: base` needs one input, whose `base_model` has a decoder and is used whole"
            help = "remove this; or name such a model, without `layers` in it or after it"
            raise refusal(Code.INVALID_VALUE, message, ("decoder",), help)
        if key := next((key for key in self.keys_of_own_decoder if getattr(self, key) is not None), None):
            message = f"`{key}` does not go with `decoder: base`, which brings its own"
            raise refusal(Code.INVALID_VALUE, message, (key,), "remove it")
        return self.for_decoder_of(base)

    def for_decoder_of(self, base: BaseModelSettings) -> Self:
        """Fill in the sizes of the base's decoder, and the defaults that suit one which has learnt already."""
        family = backbone_type(base)
        assert issubclass(family, EncoderDecoder)
        decoder = self.decoder.model_copy(update={"size": base.facts.width, "most_tokens": family.longest_target(base)})
        search = self.search.model_copy(update=_unset(self.search, family.search_defaults(base)))
        return self.model_copy(update={"decoder": decoder, "search": search} | _unset(self, {"label_smoothing": 0.0}))

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        return self

    def longest_target(self) -> int | None:
        assert isinstance(self.decoder, BaseDecoder)
        return self.decoder.most_tokens

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, WrittenState]:
        family, tokenizer = backbone_type(base), target_tokenizer(base, ())
        published = base.facts.config | base.facts.generation  # as transformers takes them
        search = {"beam": published.get("num_beams") or 1}
        if (fewest := (published.get("min_length") or 0) - 1 - len(tokenizer.forced_prefix)) > 0:  # less the prompt
            search |= {"min_length": fewest, "length_allowance": max(self.search.length_allowance, fewest)}
        for key, theirs in (("no_repeat_ngram", "no_repeat_ngram_size"), ("length_penalty", "length_penalty")):
            if (published.get(theirs) or 0) > 0:
                search[key] = published[theirs]
        if not (family.translates(base) or family.published_tasks(base)):  # a summary need not keep every address
            search["keep_markup"] = False
        own = self.model_copy(update={"search": self.search.model_copy(update=search)})
        return own.for_decoder_of(base), WrittenState(vocabulary=tokenizer)

    def fit_vocabulary(
        self, train: Examples[str], shared: Sequence[Examples[str]], peers: Mapping[str, Peer], findings: Findings
    ) -> PretrainedTokenizer:
        base = _decoding_base({name: field for name, (field, _) in peers.items() if field is not self})
        assert base
        self.require_text(train)
        tokenizer = target_tokenizer(base, train.items)
        _report_lacking(tokenizer, train, findings)
        return tokenizer.model_copy(update={"misfits": True})  # that has said all there is to say of unknown tokens

    def encode(self, examples: Examples[str], state: WrittenState, findings: Findings) -> Iterator[Array]:
        """Store no more of a target than the decoder has positions for. Training leaves such an example out."""
        most = self.longest_target()
        return (ids[: most + 1] if most else ids for ids in super().encode(examples, state, findings))

    def agrees_with(self, state: WrittenState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        base, tokenizer = _decoding_base(inputs), state.vocabulary
        fits = base is not None and self.for_decoder_of(base).decoder == self.decoder
        return fits and isinstance(tokenizer, PretrainedTokenizer) and tokenizer.is_whole()

    def head(self, sources: Mapping[str, Source], state: WrittenState) -> Head:
        [source] = sources.values()
        assert isinstance(source.backbone, EncoderDecoder) and isinstance(state.vocabulary, PretrainedTokenizer)
        self.require_search_fits(sources)
        decoder = self._decoder_of(source.backbone)
        return PretrainedHead(decoder, state.vocabulary, self.label_smoothing, self.longest_target() or 2**31)

    def _decoder_of(self, backbone: EncoderDecoder) -> PretrainedDecoder:
        self.refuse_language()
        return PretrainedDecoder(backbone)

    def generation_settings(self, base: BaseModelSettings, state: WrittenState) -> dict[str, Any]:
        assert isinstance(state.vocabulary, PretrainedTokenizer)
        fewest = self.search.min_length
        return {
            "num_beams": self.search.beam,
            "min_length": fewest and fewest + 1 + len(state.vocabulary.forced_prefix),
            "no_repeat_ngram_size": self.search.no_repeat_ngram,
            "max_length": self.longest_target() or self.search.longest_source,
            "suppress_tokens": state.vocabulary.suppressed or None,
            "forced_bos_token_id": next(iter(state.vocabulary.forced_prefix), None),
        } | ({"length_penalty": self.search.length_penalty} if self.search.beam > 1 else {})

    def export_metadata(self, state: WrittenState) -> dict[str, Any]:
        assert isinstance(state.vocabulary, PretrainedTokenizer)
        kept = {
            key: own for key, own in super().export_metadata(state).items() if key not in state.vocabulary.model_dump()
        }
        return state.vocabulary.export_metadata() | kept


def _unset(settings: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in defaults.items() if key not in settings.model_fields_set}


def _decoding_base(inputs: Mapping[str, Field[Any, Any]]) -> BaseModelSettings | None:
    first, *others = inputs.values()
    return first.base if isinstance(first, HasBaseModel) and first.base.gives == "memory" and not others else None


def _report_lacking(tokenizer: PretrainedTokenizer, train: Examples[str], findings: Findings) -> None:
    """Report the characters of the targets that the decoder has no tokens for, and so can never write."""
    step = 1 + len(train) // _MOST_INSPECTED
    texts, lacking, faulty = train.items[::step], Counter[str](), []
    for index, (text, ids) in enumerate(zip(texts, tokenizer.encode(texts), strict=True)):
        if tokenizer.unknown in ids:
            pieces = (piece for piece, own in zip(tokenizer.pieces(text), ids, strict=True) if own == tokenizer.unknown)
            lacking.update("".join("".join(pieces).replace("▁", " ").split()))
            faulty.append(index * step)
    if not faulty:
        return
    share = len(faulty) / len(texts)
    message = (
        f"the base model's tokenizer lacks {listed((each for each, _ in lacking.most_common()), 8)}, which it can "
        f"never write; {len(faulty):,} of {counted(len(texts), 'target')} hold such characters"
    )
    help = "choose a base model that knows this language, such as one of the mT5 family; or train without one"
    findings.add(
        "error" if share > 0.25 else "warning" if share > 0.01 else "note",
        Code.UNKNOWN_TOKENS,
        message,
        train.places[faulty[0]],
        help,
    )
