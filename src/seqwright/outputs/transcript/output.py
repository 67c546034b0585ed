"""The `transcript` output writes text in the order of the input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from seqwright.data import Array, DataFile, Examples, Field, Split, Stored
from seqwright.data.examples import Indices
from seqwright.data.field import Peer
from seqwright.decoding import ngrams_from_arrays
from seqwright.findings import Code, Findings, Key, listed, quoted, refusal
from seqwright.layers import Bounds, Purpose, Shape
from seqwright.outputs.base import Metrics, MetricSet, Source, encoded_shapes
from seqwright.outputs.capabilities import (
    AlignsToFrames,
    Objection,
    Rescores,
    StartsFromHead,
    Targets,
    TextScorer,
    UsesTables,
)
from seqwright.outputs.example_metrics import Detail, Tally
from seqwright.outputs.head import Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.metrics.normalization import NORMALIZED_WER, PLAIN
from seqwright.outputs.metrics.text import character_error_rate, error_tally, word_edits, word_error_rate, word_errors
from seqwright.outputs.prediction import Word
from seqwright.outputs.readout import ReadoutOutput, for_softmax, readout_shape
from seqwright.outputs.text_base import Written, WrittenState, advice_on_case, in_style_of, score_in_any_case
from seqwright.outputs.transcript.alignment import TranscriptAligner, spelled_like
from seqwright.outputs.transcript.criteria import AnyCriterion, Ctc, Labels
from seqwright.outputs.transcript.head import Clock, LossScale, TranscriptHead
from seqwright.outputs.transcript.lexicon_and_lm import (
    LANGUAGE_MODEL,
    LEXICON,
    AnyLanguageModel,
    LexiconSource,
    RescorerName,
    SearchTables,
    WordList,
    report_unlisted_words,
)
from seqwright.outputs.transcript.pretrained import (
    can_spell,
    has_closed_vocabulary,
    has_open_vocabulary,
    published_letters,
    rows_of_letters,
)
from seqwright.outputs.transcript.search import Search, TranscriptDecoder, tune
from seqwright.pretrained import BaseModelSettings, HasBaseModel
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.pretrained.wav2vec2 import BLANK
from seqwright.settings import Role, Whole, paths_in
from seqwright.tokenizers import Characters, SentencePiece, Space, VocabularyFile

# Tuning searches the same examples dozens of times, and keeps their scores meanwhile.
_MOST_TUNING_FRAMES = 100_000
_MOST_TUNING_SCORES = 200_000_000
_RESCORING_WEIGHTS = ("rescore_weight", "rescore_word_score")
_BLANKS = ("<blank>", "<blk>", "<b>", "<ctc_blank>", "[blank]", "<eps>", "<epsilon>")


class Transcript(Written, ReadoutOutput[str, WrittenState], AlignsToFrames, UsesTables, Rescores, StartsFromHead):
    """This output is text in the order of the input, as in speech recognition. Without a `column`, the targets are a
    list's transcripts, or lines. The default `tokenizer` is `characters`, or `lexicon` under ASG.
    """

    kind = "transcript"

    criterion: Annotated[AnyCriterion, Role.ENCODING] = Ctc()
    """The loss: `ctc` or `asg`."""
    repeat_labels: Annotated[Annotated[Whole, pydantic.Field(le=100)] | None, Role.ENCODING] = None
    """Labels that stand for one, two, … more of the token before. By default 1 for ASG, and 0 for CTC."""
    loss_scale: Annotated[LossScale, Role.OBJECTIVE] = "batch"
    """`batch` divides a step's losses by all its labels. The others take the mean over its examples, each divided by
    nothing (`none`), its frames (`input`), its labels (`target`), or their root.
    """

    lexicon: Annotated[LexiconSource | None, Role.TABLE] = None
    """The words that the search may find: a file, or `train` for those of the training transcripts. By default, a
    language model of words takes the tokenizer's words, or else its own.
    """
    language_model: Annotated[AnyLanguageModel | None, Role.TABLE] = None
    """An ARPA or KenLM file, `train` to estimate one from the training transcripts, or a section. With neither this nor
    a `lexicon`, decoding is greedy, or Viterbi for ASG.
    """
    rescorer: Annotated[RescorerName | None, Role.TABLE] = None
    """A neural language model that picks among the search's best texts: one that seqwright has trained, or a causal
    base model such as `hf:distilbert/distilgpt2`.
    """
    search: Annotated[Search, Role.SEARCH] = Search()
    """The beam search. A trained model takes other values, as in `--set output.search.lm_weight=2`."""

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if isinstance(self.tokenizer, VocabularyFile):
            message = "a `transcript` cannot use an OpenNMT vocabulary, whose special tokens are a decoder's"
            help = "for a list of tokens write `{type: lexicon, tokens: FILE}`, or name a SentencePiece model"
            raise refusal(Code.INVALID_VALUE, message, ("tokenizer", "type"), help)
        completed = self.with_tokenizer(self.criterion.usual_tokenizer, file)
        assert completed.tokenizer
        lexicon = self.lexicon if isinstance(self.lexicon, Path) else None
        weighted = self.search.model_fields_set & {"lm_weight", "word_score", *_RESCORING_WEIGHTS}
        for name in sorted(weighted | ({"tune"} if self.search.tune else set())):
            if reason := self.why_idle(("search", name)):
                help = "add `language_model: train` to build one from the training transcripts"
                help = "name a `rescorer`, or remove this" if name in _RESCORING_WEIGHTS else help
                findings.add("warning", Code.NO_EFFECT, f"`{name}` has no effect: {reason}", ("search", name), help)
                break
        tokenizer = completed.tokenizer.with_defaults(lexicon=lexicon)
        if isinstance(tokenizer, SentencePiece) and "byte_fallback" not in tokenizer.model_fields_set:
            tokenizer = tokenizer.model_copy(update={"byte_fallback": False})  # classes that no frame ever has
        update = {
            "tokenizer": tokenizer,
            "language_model": self.language_model and self.language_model.completed(),
            "search": self.search.with_defaults(tune=not weighted),
        }
        return completed.model_copy(update=update).with_defaults(repeat_labels=self.criterion.usual_repeat_labels)

    def takes_head(self, base: BaseModelSettings, train: Targets) -> bool:
        is_plain = self.criterion.has_blank and not self.repeat_labels and self.projects()
        is_by_letters = self.tokenizer is None or isinstance(self.tokenizer, Characters)
        return base.facts.head == "ctc" and is_plain and is_by_letters and can_spell(base.facts.labels, train())

    def needs_head(self, train: Targets, dev: Targets) -> bool:
        return has_open_vocabulary(train(), dev())

    def after_base(self, base: BaseModelSettings, train: Targets, dev: Targets) -> Self:
        # A lexicon or a language model from elsewhere has other words than the training data.
        has_words = isinstance(self.lexicon, Path) or any(paths_in(self.language_model))
        is_open = self.tokenizer is None and self.criterion.has_blank and not (base.keeps_head or has_words)
        return self.with_defaults(tokenizer=Space()) if is_open and has_closed_vocabulary(train(), dev()) else self

    def usual_stride(self) -> int:
        return 3 if isinstance(self.tokenizer, Space) else 1

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, WrittenState]:
        own = self.with_defaults(tokenizer=Characters(), repeat_labels=0, projection=True)
        return own, WrittenState(vocabulary=published_letters(base.facts.labels))

    def rows_of_head(self, labels: Sequence[str], state: WrittenState) -> list[int | None]:
        return rows_of_letters(labels, state.vocabulary.tokens)

    def head_labels(self, state: WrittenState) -> list[str]:
        return [*map(state.vocabulary.surface, range(len(state.vocabulary.tokens))), BLANK]

    def published_kind(self) -> HeadKind | None:
        is_by_letters = isinstance(self.tokenizer, Characters) and not self.repeat_labels
        return "ctc" if is_by_letters and self.criterion.has_blank and self.projects() else None

    def compares_with(self, base: BaseModelSettings, state: WrittenState) -> bool:
        return base.facts.head in ("ctc", "decoder") and bool(base.facts.preprocessor)

    def as_answers(self, values: Sequence[Any], targets: Stored, state: WrittenState) -> Sequence[Any]:
        return in_style_of(values, targets.text_list())

    @property
    def purpose(self) -> Purpose:
        return "alignment"

    @property
    def reader(self) -> str:
        return self.criterion.kind.upper()

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        for shape in encoded_shapes(sources):
            shape.require_time("a `transcript`")
        return self

    def labels(self, state: WrittenState) -> Labels:
        return Labels(len(state.vocabulary.tokens), self.repeat_labels or 0, self.criterion.has_blank)

    def fit(self, train: Examples[str], peers: Mapping[str, Peer], findings: Findings) -> WrittenState:
        state = super().fit(train, peers, findings)
        for blank in (token for token in state.vocabulary.tokens if token.lower() in _BLANKS):
            own = "adds its own blank as the last class" if self.criterion.has_blank else "has no blank"
            message = f"{self.reader} {own}, so {quoted(blank)} is a token like any other"
            help = "remove it from the tokens, and from any transcript or spelling"
            findings.add("note", Code.DIFFERENT_BEHAVIOUR, message, ("tokenizer", "tokens"), help)
        return state

    def encode(self, examples: Examples[str], state: WrittenState, findings: Findings) -> Iterator[Array]:
        labels, vocabulary = self.labels(state), state.vocabulary
        for index, tokens in enumerate(super().encode(examples, state, findings)):
            doubled = tokens[1:][np.diff(tokens) == 0] if labels.merges_repeats else ()
            if lost := [vocabulary.tokens[token] for token in doubled if token != vocabulary.separator]:
                message = f"{self.reader} cannot give {quoted(lost[0])} twice in a row, so this target loses one"
                at, help = examples.places[index], "use a repeat label: `repeat_labels: 1`, or `--replabel=1`"
                findings.add("warning", Code.MERGED_TOKENS, message, at, help, cause=examples.places.whole)
            yield np.array(labels.pack(tokens.tolist()), np.int32)

    def vary(self, examples: Stored, state: WrittenState, random: np.random.Generator) -> list[Array]:
        pack = self.labels(state).pack
        return [np.array(pack(tokens.tolist()), np.int32) for tokens in super().vary(examples, state, random)]

    def shape(self, sources: Mapping[str, Source], state: WrittenState) -> Shape:
        return readout_shape(sources, self.labels(state).size)

    def head(self, sources: Mapping[str, Source], state: WrittenState) -> Head:
        alignment = self.criterion.build(self.labels(state).size)
        # Some published heads end each text with a space. To unlearn that, they would drop those between words too.
        is_published = any(
            isinstance(each.field, HasBaseModel) and each.field.base.keeps_head for each in sources.values()
        )
        closing = state.vocabulary.separator if is_published else None
        return TranscriptHead(self.readout(sources, state), alignment, self.loss_scale, _clock(sources), closing)

    def build_decoder(self, state: WrittenState, tables: Tables) -> TranscriptDecoder:
        return TranscriptDecoder(self._opened(state, tables), self.search)

    def rescorer_name(self) -> str | Path | None:
        return self.rescorer

    def rescoring_decoder(self, state: WrittenState, tables: Tables, scorer: TextScorer) -> TranscriptDecoder:
        return TranscriptDecoder(self._opened(state, tables), self.search, scorer)

    def objection_to(self, bounds: Bounds, state: WrittenState) -> Objection | None:
        return for_softmax(bounds, self.labels(state).size)

    def export_metadata(self, state: WrittenState) -> dict[str, Any]:
        labels = self.labels(state)
        own = {"criterion": self.criterion.kind, "repeat_labels": labels.repeats, "blank": labels.blank}
        return super().export_metadata(state) | own

    def outside_network(self, inputs: Mapping[str, Field[Any, Any]]) -> list[str]:
        return super().outside_network(inputs) + ["search.hot_words"] * bool(self.search.hot_words)

    def answer_form(self) -> Any:
        return self.criterion.kind, self.repeat_labels

    def steps_needed(self, targets: Stored) -> Indices:
        return self.criterion.frames_needed(targets)

    def timed_scores(self, head: Head, encoded: Encoded) -> list[tuple[Array, Array]]:
        assert isinstance(head, TranscriptHead)
        return [(scores, head.clock.spans(len(scores))) for scores in head.emissions(encoded)]

    def align(self, scores: Array, spans: Array, typed: Sequence[str], state: WrittenState) -> list[Word] | None:
        return TranscriptAligner(state.vocabulary, self.labels(state)).align(scores, spans, typed)

    def tables(self, state: WrittenState, train: Stored | None, kept: Tables, findings: Findings) -> Tables:
        tables, vocabulary, labels = dict(kept), state.vocabulary, self.labels(state)
        # The faults of a lexicon that also spelled the targets are known by now.
        news = Findings() if train and self.lexicon in self.files_read() else findings
        with news.scope(LEXICON):
            if self.lexicon and LEXICON not in kept:
                tables[LEXICON] = WordList.load(self.lexicon, vocabulary, labels, train, news).arrays()
        with findings.scope(LANGUAGE_MODEL):
            if self.language_model and LANGUAGE_MODEL not in kept:
                tables[LANGUAGE_MODEL] = self.language_model.load(vocabulary, labels, train, findings).arrays()
            if findings.ok:
                self._opened(state, tables).check_language_model(findings)
        if not labels.has_blank and vocabulary.separator is None and self._opened(state, tables).lexicon:
            message = f"with {self.reader} and no token that parts words, the search cannot give a word twice in a row"
            help = "use `ctc`, or the `lexicon` tokenizer, which parts words with its `separator`"
            findings.add("warning", Code.MERGED_TOKENS, message, ("criterion",), help)
        if train is not None and findings.ok:
            self.check_words(train, state, tables, findings)
            self.check_search(state, findings)
        return tables

    def check_search(self, state: WrittenState, findings: Findings) -> None:
        words = [word for phrase in self.search.hot_words for word in phrase.split()]
        if lost := [word for word in words if not spelled_like(word, state.vocabulary)]:
            message = f"the model's tokens cannot spell {listed(lost, 5)}, so the search never finds that"
            help = "write it in the model's own letters, as it sounds"
            findings.add("warning", Code.UNKNOWN_TOKENS, message, ("search", "hot_words"), help)

    def check_words(self, targets: Stored, state: WrittenState, tables: Tables, findings: Findings) -> None:
        """Check that the lexicon, or the language model that stands in for one, has the words of these `targets`."""
        if searched := self._opened(state, tables).lexicon:
            with findings.scope(LEXICON if self.lexicon else LANGUAGE_MODEL):
                report_unlisted_words(targets, set(searched.words), self.search.unknown_score is None, findings)
        elif listed_words := state.vocabulary.listed_words():
            with findings.scope("tokenizer", LEXICON):
                report_unlisted_words(targets, listed_words, False, findings)

    def check_tables(self, state: WrittenState, tables: Tables) -> None:
        if tables.keys() != {key for key in self.keys_with({Role.TABLE}) if getattr(self, key)}:
            raise ValueError("it has not the lexicon and the language model that its settings name")
        if LANGUAGE_MODEL in tables:
            ngrams_from_arrays(tables[LANGUAGE_MODEL]).validate()
        if LEXICON in tables:
            WordList.from_arrays(tables[LEXICON]).validate(self.labels(state))

    def _opened(self, state: WrittenState, tables: Tables) -> SearchTables:
        unit = self.language_model.unit if self.language_model else "word"
        return SearchTables.of(state.vocabulary, self.labels(state), tables, unit)

    def _tunable(self) -> list[str]:
        counts_words = self.lexicon or (self.language_model and self.language_model.unit == "word")
        return ["lm_weight"] * bool(self.language_model) + ["word_score"] * bool(counts_words)

    def why_idle(self, key: Key) -> str | None:
        match key:
            case ("search", "hot_words"):
                return None
            case ("search", "hot_word_score"):
                return None if self.search.hot_words else "there are no `hot_words`"
            case ("search", "rescore_best" | "rescore_weight" | "rescore_word_score"):
                return None if self.rescorer else "there is no `rescorer`"
            case ("search", "tune") if self.rescorer:
                return None
            case ("search", "lm_weight" | "word_score" | "tune" | "unknown_score" | "smearing") if not self._tunable():
                return "there is no `lexicon` and no `language_model`"
            case ("search", "lm_weight") if not self.language_model:
                return "there is no `language_model`"
            case ("search", "word_score" | "unknown_score" | "smearing") if "word_score" not in self._tunable():
                return "there is no `lexicon`, so the search knows no words"
            case ("search", _) if not (self._tunable() or self.search.hot_words or self.rescorer):
                return "with no `lexicon` and no `language_model` the search is greedy, unless it is for the n best"
        return None

    def tunes(self) -> bool:
        return bool(self.search.tune and (self._tunable() or self.rescorer))

    def tuned(
        self, decoder: OutputDecoder[Any], head: Head, batches: Iterable[tuple[Indices, Encoded]], targets: Stored
    ) -> tuple[Self, str]:
        assert isinstance(decoder, TranscriptDecoder) and isinstance(head, TranscriptHead)
        emissions: list[Array] = []
        references: list[str] = []
        for indices, encoded in batches:
            emissions += head.emissions(encoded)
            references += targets.take(indices).text_list()
            frames = sum(map(len, emissions))
            if frames > _MOST_TUNING_FRAMES or frames * emissions[0].shape[1] > _MOST_TUNING_SCORES:
                break

        def errors(search: Search) -> float:
            texts = decoder.texts(emissions, head.alignment.transition_scores(), search)
            return word_error_rate(texts, references) or 0.0

        keys = self._tunable()
        search = tune(self.search, keys, errors) if keys else self.search
        if decoder.scorer:
            found = list(decoder.candidates(emissions, head.alignment.transition_scores(), search))

            def errors_after_rescoring(search: Search) -> float:
                best = [each.texts[int(each.totals(search).argmax())] for each in found]
                return word_error_rate(best, references) or 0.0

            search, keys = tune(search, _RESCORING_WEIGHTS, errors_after_rescoring), [*keys, *_RESCORING_WEIGHTS]
        weights = " and ".join(f"`{key}` {getattr(search, key):g}" for key in keys)
        outcome = f"tuned the search on {len(references):,} dev examples: {weights}"
        return self.model_copy(update={"search": search}), outcome

    def metric_set(self) -> MetricSet:
        return MetricSet({"wer": -1, "cer": -1}, select_by="wer", advice=advice_on_case)

    def score(self, values: Iterable[Any], targets: Stored, state: WrittenState, only: str | None = None) -> Metrics:
        values, references = list(values), targets.text_list()
        scores = {"wer": word_error_rate(values, references), "cer": character_error_rate(values, references)}
        details = {} if only else PLAIN.score(values, references) | word_errors(values, references)
        return scores | score_in_any_case(values, references) | details

    def signatures(self, targets: Stored, state: WrittenState) -> dict[str, str]:
        return {NORMALIZED_WER: PLAIN.rule}

    def tallies(self, targets: Stored, state: WrittenState) -> dict[str, Tally]:
        references = targets.text_list()
        return {"wer": error_tally([references]), "cer": error_tally([references], by_characters=True)}

    def details(self, values: Sequence[Any], targets: Stored, state: WrittenState) -> Iterator[Detail]:
        details = super().details(values, targets, state)
        for detail, edits in zip(details, word_edits(values, targets.text_list()), strict=True):
            yield Detail({**detail.cells, **{kind: len(own) for kind, own in edits.items()}})

    def baselines(self, split: Split, state: WrittenState) -> dict[str, Iterable[Any]]:
        texts = {"empty": "", "commonest": state.commonest} if state.commonest else {"empty": ""}
        return {name: [text] * len(split) for name, text in texts.items()}


def _clock(sources: Mapping[str, Source]) -> Clock:
    """Return where the frames lie: each around the middle of the windows that it has passed through."""
    duration, shape = next((source.step_duration, source.shape) for source in sources.values() if source.shape)
    middle, stride = 0.5, 1
    for window in shape.windows:
        # A window that only looks back answers late, not early.
        middle, stride = middle + max((window.span - 1) / 2 - window.before, 0) * stride, stride * window.stride
    return Clock((middle - stride / 2) * duration, stride * duration)
