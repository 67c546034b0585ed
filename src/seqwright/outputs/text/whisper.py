"""Whisper's decoder tells a recording's language, keeps quiet where nobody speaks, and times its words."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Array, Field, Sequences, Stored
from seqwright.decoding import DecoderState
from seqwright.findings import Code, Findings, quoted, under
from seqwright.ops.cross_entropy import ReusedLogSoftmax
from seqwright.outputs.base import Metrics, MetricSet
from seqwright.outputs.capabilities import TakesLanguage, TimesWords
from seqwright.outputs.head import Encoded, Tables
from seqwright.outputs.metrics.normalization import NORMALIZED_WER, PLAIN, Normalizer, whisper_english
from seqwright.outputs.metrics.text import character_error_rate
from seqwright.outputs.prediction import Prediction, Word
from seqwright.outputs.text.head import TextHead
from seqwright.outputs.text.pooled_steps import can_pool
from seqwright.outputs.text.pretrained import PretrainedDecoder, PretrainedText
from seqwright.outputs.text.search import TextDecoder
from seqwright.outputs.text_base import WrittenState, in_style_of
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.seq2seq import EncoderDecoder
from seqwright.pretrained.tokenizer import SPELLINGS_FILE
from seqwright.pretrained.whisper import SAMPLES_PER_STEP, STEPS_PER_SECOND, Whisper
from seqwright.tokenizers.pretrained import PretrainedTokenizer

_NO_SPEECH = 0.8  # the probability of Whisper's own token for that, above which a recording gets no text
_LEAST_ASCII = 0.999
_MEDIAN_FRAMES = 7
_CLICK_FRAMES = 5  # a sound of under half as many is no part of a word
_QUIET = 0.25  # of the way from the quiet frames of a recording to its loud ones, in decibels


class WhisperDecoder(PretrainedDecoder):
    """A `WhisperDecoder` reads its prompt by itself, as the language in it may differ from example to example."""

    def __init__(self, backbone: Whisper, language: str | None) -> None:
        super().__init__(backbone)
        self.language = language
        self.pooled: _PooledWhisper | None = None  # only the copy for one batch has this

    def for_batch(self, language: str | None) -> Self:
        """Return a copy with the same weights, as one network may serve requests in several languages at once."""
        own, attention = copy.copy(self), self.layers.layers[0].self_attn
        own.language = Whisper.language_code(self.backbone.base, language) if language else self.language
        if can_pool(self, attention.q_proj, attention.num_heads):
            own.pooled = _PooledWhisper(self.layers)
        return own

    def forward(self, embedded: Sequences, sources: Sequence[Sequences]) -> Tensor:
        prompt = self.backbone.prompt(self.language, sources[0])
        results: Tensor = self.backbone.decoded(torch.cat([prompt, embedded.values], 1), sources[0])
        return results[:, prompt.shape[1] :]

    def start(self, sources: Sequence[Sequences]) -> DecoderState:
        whisper, source = self.backbone, sources[0]
        steps = self.pooled or whisper
        results, state = steps.primed(source, whisper.start_ids(source)[:, None])
        opening = whisper.scores(results)
        prompts = whisper.prompt(self.language, source, opening)
        for ids in prompts.unbind(1)[1:]:
            *_, state = steps.step(ids, state)
        if self.pooled:
            self.pooled.prompts = prompts
        is_silent = source.state[0] if source.state else torch.zeros_like(source.lengths, dtype=torch.bool)
        if not whisper.base.is_tuned:  # fine-tuning does not keep up the token for "no speech"
            is_silent = is_silent | (opening[:, whisper.no_speech_id].exp() > _NO_SPEECH)
        return *state, is_silent

    def step(self, embedded: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        results, attention, cached = (self.pooled or self.backbone).step(embedded, state[:-1])
        return results, attention, (*cached, state[-1])


class _PooledWhisper:
    """This takes the steps of `Whisper` on a CPU, for one batch, whose `prompts` it keeps."""

    prompts: Tensor

    def __init__(self, decoder: Any) -> None:
        from seqwright.ops.decoder_blocks import AttentionPart, DecoderBlocks, FeedForwardPart

        def attention(own: Any, norm: nn.LayerNorm) -> AttentionPart:
            return AttentionPart(norm, own.q_proj, own.out_proj, own.k_proj, own.v_proj)

        blocks = [
            (
                attention(layer.self_attn, layer.self_attn_layer_norm),
                [attention(layer.encoder_attn, layer.encoder_attn_layer_norm)],
                FeedForwardPart(layer.final_layer_norm, layer.fc1, layer.fc2, layer.activation_fn),
            )
            for layer in decoder.layers
        ]
        self.decoder = decoder
        self.blocks = DecoderBlocks(blocks, decoder.config.decoder_attention_heads, norm_first=True)

    def primed(self, source: Sequences, ids: Tensor) -> tuple[Tensor, DecoderState]:
        state = self.blocks.start([(source.values, source.lengths)])
        for own in ids.unbind(1):
            results, _, state = self.step(own, state)
        return results, state

    def step(self, ids: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        embedded = self.decoder.embed_tokens(ids) + self.decoder.embed_positions.weight[state[1].shape[1]]
        results, by_block, state = self.blocks.step(embedded, state)
        return self.decoder.layer_norm(results), by_block[-1].mean(1), state


@dataclass(frozen=True)
class TimingDecoder(TextDecoder):
    """A `TimingDecoder` adds the language to each prediction, and its words with their times."""

    def decode(self, head: TextHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        assert isinstance(head.decoder, WhisperDecoder)
        decoder, head = head.decoder.for_batch(self.search.language), copy.copy(head)
        head._modules = {**head._modules, "decoder": decoder}
        if decoder.pooled:
            head._modules["projection"] = ReusedLogSoftmax(head.projection)
        predictions = super().decode(head, encoded, n_best)
        whisper, source = decoder.backbone, encoded.sources[0]
        prompts = decoder.pooled.prompts if decoder.pooled else whisper.prompt(decoder.language, source)
        texts = [
            ids[: whisper.longest_target(whisper.base)]
            for ids in self.vocabulary.encode([each.value for each in predictions])
        ]
        rows = [
            prompts.new_tensor([*prompt, head.special.start, *ids])
            for prompt, ids in zip(prompts.tolist(), texts, strict=True)
        ]
        results, attention = whisper.aligning(pad_sequence(rows, batch_first=True), source)
        samples, first = next(iter(encoded.inputs.values())), prompts.shape[1]
        for index, ids in enumerate(texts):
            if not ids:
                continue
            # The attention that chooses a token lies where that token is spoken.
            choosing, heard = slice(first, first + len(ids) + 1), samples.values[index, : samples.lengths[index]]
            scores = head.projection(results[index, choosing])[range(len(ids)), ids].cpu().numpy()
            starts = _first_frames(attention[index, :, choosing, : -(-len(heard) // SAMPLES_PER_STEP)].float().cpu())
            words = self._words(ids, scores, starts, _loud_frames(heard.cpu()))
            language = whisper.language_in(prompts[index].tolist())
            timed = replace(predictions[index], words=words, language=language)
            alternatives = [replace(timed, alternatives=[]), *timed.alternatives[1:]] if timed.alternatives else []
            predictions[index] = replace(timed, alternatives=alternatives)
        return predictions

    def _words(self, ids: Sequence[int], scores: Array, starts: Array, is_loud: Array) -> list[Word]:
        words = []
        for span in self.vocabulary.word_spans(ids):
            start, stop = (
                int(starts[span.start]),
                min(max(int(starts[span.stop]), int(starts[span.start]) + 1), len(is_loud)),
            )
            if len(loud := np.flatnonzero(is_loud[start:stop])):  # a pause goes with no word
                start, stop = start + int(loud[0]), start + int(loud[-1]) + 1
            confidence = round(float(np.exp(scores[span].mean())), 4)
            words.append(
                Word(self.vocabulary.decode(ids[span]), start / STEPS_PER_SECOND, stop / STEPS_PER_SECOND, confidence)
            )
        return words


def _first_frames(attention: Tensor) -> Array:
    """Return the frame at which each token starts, on the rising path that gathers the most `attention`.

    That is (heads, tokens, frames), and is standardised and smoothed first, as by Radford et al. (2022).
    """
    shares = attention / attention.sum(2, keepdim=True).clamp(min=1e-12)
    standard = (shares - shares.mean(1, keepdim=True)) / (shares.std(1, keepdim=True, correction=0) + 1e-12)
    gains = _median_filter(standard, _MEDIAN_FRAMES).mean(0).double().numpy()
    # `before[token, frame]` is the best sum of the earlier tokens, less this one's own gains before `frame`.
    sums = np.pad(gains.cumsum(1), ((0, 0), (1, 0)))
    before = np.full_like(sums, -np.inf)
    before[0, 0] = 0
    for token in range(1, len(gains)):
        before[token] = np.maximum.accumulate(before[token - 1]) + sums[token - 1] - sums[token]
    starts, end = np.zeros(len(gains), np.int64), gains.shape[1] - 1
    for token in reversed(range(len(gains))):
        starts[token] = end = int(before[token, : end + 1].argmax())
    return starts


def _median_filter(values: Tensor, width: int) -> Tensor:
    """Smooth the last of three axes."""
    return F.pad(values, (width // 2,) * 2, "replicate").unfold(2, width, 1).median(3).values


def _loud_frames(samples: Tensor) -> Array:
    frames = F.pad(samples, (0, -len(samples) % SAMPLES_PER_STEP)).view(-1, SAMPLES_PER_STEP)
    levels = _median_filter((frames.var(1) + 1e-10).log()[None, None], _CLICK_FRAMES)[0, 0].numpy()
    quiet, loud = np.quantile(levels, [0.05, 0.95])
    return np.asarray(levels > quiet + _QUIET * (loud - quiet))


class WhisperText(PretrainedText, TimesWords, TakesLanguage):
    """`WhisperText` is a `text` output whose `decoder: base` is Whisper's."""

    def with_language(self, base: BaseModelSettings, heard: str | None, findings: Findings) -> Self:
        if not self.search.language:
            return self.model_copy(update={"search": self.search.model_copy(update={"language": heard})})
        with under("search", "language"):
            code = Whisper.language_code(base, self.search.language)
        if heard not in (None, code):
            message = f"the base model hears {quoted(heard)} in all the training recordings that were tried"
            help = f"write `language: {heard}`, unless they are in a language that it does not know"
            findings.add("warning", Code.BASE_MODEL, message, ("search", "language"), help)
        return self

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, WrittenState]:
        """Take the language that it was tuned for, as such a model has often lost the means to tell it."""
        own, state = super().untrained(base, inputs)
        if isinstance(language := base.facts.generation.get("language"), str):
            own = own.with_language(base, Whisper.language_code(base, language.strip("<|>")), Findings())
        return own, state

    def metric_set(self) -> MetricSet:
        # It writes transcripts, though the task `translate` has a use for the metrics of translation.
        usual = super().metric_set()
        return replace(usual, signs={"wer": -1, "cer": -1} | usual.signs)

    def score(self, values: Iterable[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        values, references = list(values), targets.text_list()
        scores = super().score(values, targets, state, only) | {"cer": character_error_rate(values, references)}
        first = {name: scores[name] for name in ("wer", "cer") if name in scores}
        return first | ({} if only else self._normalizer(references, state).score(values, references)) | scores

    def signatures(self, targets: Stored, state: WrittenState) -> dict[str, str]:
        return {NORMALIZED_WER: self._normalizer(targets.text_list(), state).rule} | super().signatures(targets, state)

    def _normalizer(self, references: Sequence[str], state: WrittenState) -> Normalizer:
        """Where no language is named, references in the letters of English count as English."""
        assert isinstance(state.vocabulary, PretrainedTokenizer)
        language, letters = (self.search.language or "").lower(), "".join(filter(str.isalpha, "".join(references)))
        is_plain = len(letters.encode("ascii", "ignore")) >= _LEAST_ASCII * len(letters)
        is_english = language.startswith("en") if language else is_plain
        return whisper_english(state.vocabulary.files.get(SPELLINGS_FILE, b"{}")) if is_english else PLAIN

    def as_answers(self, values: Sequence[Any], targets: Stored, state: WrittenState) -> Sequence[Any]:
        return in_style_of(values, targets.text_list())

    def generation_settings(self, base: BaseModelSettings, state: WrittenState) -> dict[str, Any]:
        settings = super().generation_settings(base, state) | {"forced_decoder_ids": None}
        # transformers bars the marks of time by itself, where it does not need them.
        last = state.vocabulary.decoder_start_id
        settings["suppress_tokens"] = [each for each in settings["suppress_tokens"] or () if each <= last]
        if not Whisper.languages(base):
            return settings
        language = self.search.language and Whisper.language_code(base, self.search.language)
        return settings | {"language": language, "task": base.task or "transcribe"}

    def overrides_for_base(self) -> list[str]:
        return super().overrides_for_base() + [f"output.search.language='{self.search.language}'"] * bool(
            self.search.language
        )

    def _decoder_of(self, backbone: EncoderDecoder) -> PretrainedDecoder:
        assert isinstance(backbone, Whisper)
        with under("search", "language"):
            language = self.search.language and Whisper.language_code(backbone.base, self.search.language)
        return WhisperDecoder(backbone, language)

    def build_decoder(self, state: WrittenState, tables: Tables) -> Any:
        return TimingDecoder(**vars(super().build_decoder(state, tables)))
