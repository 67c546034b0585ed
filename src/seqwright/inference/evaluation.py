"""This module runs a network over a split, for predictions, the loss, and metrics beside the baselines."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Split
from seqwright.data.batching import Batcher
from seqwright.data.examples import Indices
from seqwright.findings import Code, Finding, Location, RefusedError, log
from seqwright.inference.long_inputs import Pieces, cut_long_inputs
from seqwright.inference.piecewise import join_pieces
from seqwright.inference.zero_shot import before_training
from seqwright.model.architecture import Architecture
from seqwright.model.ensemble import Ensemble
from seqwright.model.length_checks import front_steps, long_enough
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.model.streaming import StreamingNetwork
from seqwright.ops.torch_state import standard_torch_state
from seqwright.outputs import Encoded, Metrics, OutputDecoder, Prediction, Word
from seqwright.outputs.capabilities import (
    AlignsToFrames,
    Autoregressive,
    Forecasts,
    HasClasses,
    Previewable,
    StartsFromBase,
    UsesTables,
    WritesText,
)
from seqwright.outputs.plot_data import Picture, Sample, example_names
from seqwright.tokenizers import TextField

BASE_MODEL = "base_model"  # among the baselines

_STEPS_PER_BATCH = 3000  # padded; enough to keep a processor busy, and less memory than a training step
_NUMBERS_PER_BATCH = 2**15  # of windows that pass through no layers
_EXAMPLES_TO_RANK = 1000
_EXAMPLES_PER_SHARE = 50
_NUMBERS_HELD = 2**22
_MOST_FITTED = 2**16  # windows of single columns


@dataclass(frozen=True)
class Interval:
    """An `Interval` holds the score that a model would get on much more of such data, with a confidence of 95%."""

    metric: str
    low: float
    high: float


@dataclass(frozen=True)
class Evaluation:
    """An `Evaluation` holds a model's scores on some data, in that data's own units."""

    examples: int
    metrics: Metrics
    """By name, with any detail under `columns`. What is undefined is `None`."""
    baselines: dict[str, Metrics]
    """The same for each trivial rule, and for any `base_model` as it was before training."""
    speakers: dict[str, Metrics] = field(default_factory=dict)
    """The model's scores on the recordings of each speaker, if the data names them."""
    interval: Interval | None = None
    """Of the headline metric, if there are enough examples."""
    by: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    """For each column that was asked for, the model's scores on the examples of each of its values."""
    signatures: dict[str, str] = field(default_factory=dict)
    """By metric, the settings with which sacreBLEU gives the same score, or the rule by which texts are normalised."""
    confusions: dict[str, dict[str, int]] = field(default_factory=dict)
    """Of a transcript: for each kind of edit, the commonest words and their counts."""
    details: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """Each example with its answer and its score, if they were asked for."""

    def to_json(self) -> dict[str, Any]:
        """Return it as `seqwright evaluate --json` prints it."""
        return {name: value for name, value in asdict(self).items() if value or name == "baselines"}

    def baseline_warnings(self, metric: str, sign: int, model: Location, advice: str | None = None) -> list[Finding]:
        """Warn if some baseline does as well as the model. A higher `metric` is better if `sign` is +1."""
        score, rivals = self.metrics[metric], {name: scores[metric] for name, scores in self.baselines.items()}
        unbeaten = {
            name: own
            for name, own in rivals.items()
            if own is not None and (score is None or sign * score <= sign * own)
        }
        if not unbeaten:
            return []
        better = {name: own for name, own in unbeaten.items() if score is not None and not _is_tie(score, own)}
        relation = "worse" if better else "no better"
        rules = ", ".join(f"`{name}` ({own:.4g})" for name, own in (better or unbeaten).items())
        own = "undefined" if score is None else f"{score:.4g}"
        message = f"the model's {metric} is {own}, which is {relation} than that of a trivial rule: {rules}"
        help = "try another `learning_rate` or a longer run, and check that the inputs hold what the target needs"
        if [*(better or unbeaten)] == [BASE_MODEL]:
            outcome, before = "done harm" if better else "gained nothing", unbeaten[BASE_MODEL]
            message = f"training has {outcome}: the model's {metric} is {own}, and that of its base model {before:.4g}"
            help = "use the base model as it is; or try a lower `learning_rate`, or more data"
        return [Finding("warning", Code.WORSE_THAN_BASELINE, message, model, advice or help)]


def _is_tie(first: float, second: float) -> bool:
    """Tell whether two scores would look the same in a message."""
    return math.isclose(first, second, rel_tol=1e-3)


def _batches(architecture: Architecture, split: Split, skipped: Collection[int] = ()) -> Iterator[tuple[Indices, bool]]:
    """Batch the examples that are long enough. Also tell whether a batch is one example that exceeds its size."""
    usable = np.setdiff1d(np.flatnonzero(long_enough(architecture, split)), list(skipped))
    costs = np.max(list(front_steps(architecture, split).values()), axis=0)[usable]
    steps = _STEPS_PER_BATCH
    if architecture.window_forecast and not any(map(architecture.layers, architecture.inputs)):
        steps = max(steps, _NUMBERS_PER_BATCH // sum(each.shape().width for each in architecture.inputs.values()))
    for batch in Batcher([costs], steps, costs).longest_first():
        yield usable[batch], costs[batch].max() > steps


def encode_split(
    network: Network, spec: ModelSpec, split: Split, skipped: Collection[int] = ()
) -> Iterator[tuple[Indices, Encoded]]:
    """Run the encoders on the examples that are long enough, a batch at a time."""
    architecture = spec.architecture
    if network.training:  # as between the steps of a run; a trained model is never changed
        network.eval()
    for indices, long in _batches(architecture, split, skipped):
        examples = split.take(indices)
        inputs = examples.padded(network.device)
        if isinstance(network, Ensemble):
            encoded = network.encode(inputs, examples)
        elif long and (spec.config.get("train") or {}).get("truncated_bptt"):
            streaming = StreamingNetwork(architecture, network)
            chunk = _STEPS_PER_BATCH * streaming.input.shape().stride
            encoded = Encoded(streaming.whole(examples[streaming.name], chunk, network.device), inputs)
        else:
            encoded = network(inputs)
        if isinstance(input := architecture.fields[name := _first_read(architecture)], TextField):
            ends = partial(input.token_ends, state=spec.states[name])
            encoded = replace(encoded, typed_texts=split[name].take(indices).text_list, token_ends=ends)
        yield indices, replace(encoded, typed_tokens=partial(_typed_tokens, spec, split, indices))


def _first_read(architecture: Architecture) -> str:
    return next(iter(architecture.encoded), OUTPUT)


def _typed_tokens(spec: ModelSpec, split: Split, indices: Indices) -> Sequence[Sequence[str]]:
    input = spec.architecture.fields[name := _first_read(spec.architecture)]
    return input.pieces(split[name].take(indices), spec.states[name]) if isinstance(input, TextField) else []


def too_long_at_once(spec: ModelSpec, split: Split) -> list[int]:
    """Return the examples that the network can take only in pieces."""
    return [index for index, pieces in cut_long_inputs(spec, split).items() if not pieces.fits_whole]


def _answer_pieces(
    network: Network, spec: ModelSpec, split: Split, long: Mapping[int, Pieces], n_best: int = 1
) -> dict[int, Prediction]:
    """Answer the examples that were cut. A model that has learnt their markup gets to try it by itself first."""

    def decode(parts: Split, decoder: OutputDecoder[Any]) -> list[Prediction]:
        return _in_order(_decode(network, spec, parts, decoder, n_best), len(parts), spec.architecture, n_best)

    found, learnt = {}, set(spec.profile.markup.learnt)
    marked = {index: own.marked for index, own in long.items() if own.marked}
    if tried := [index for index, own in marked.items() if learnt.issuperset(item.kind for item in own.items)]:
        answers = predict_split(network, spec, split.take(np.array(tried)), n_best, protects=False)
        for index, answer in zip(tried, answers, strict=True):
            if all(marked[index].survives_in(each.value) for each in answer.alternatives or [answer]):
                found[index] = answer
    return found | join_pieces(spec, {index: long[index] for index in long if index not in found}, decode, n_best)


def _decode(
    network: Network,
    spec: ModelSpec,
    split: Split,
    decoder: OutputDecoder[Any],
    n_best: int,
    skipped: Collection[int] = (),
) -> dict[int, Prediction]:
    found: dict[int, Prediction] = {}
    for indices, encoded in encode_split(network, spec, split, skipped):
        found.update(zip(indices.tolist(), decoder.decode(network.head, encoded, n_best), strict=True))
    return {index: spanning(spec, prediction, split, index) for index, prediction in found.items()}


def spanning(spec: ModelSpec, prediction: Prediction, split: Split, index: int) -> Prediction:
    """Return the prediction for that example of `split`, with words that span all that was said of each."""
    if not isinstance(spec.architecture.output, AlignsToFrames) or not (prediction.words or prediction.alternatives):
        return prediction
    name = spec.architecture.encoded[0]
    spans = np.array([(word.start, word.end) for word in prediction.words], float).reshape(-1, 2)
    spans = spec.architecture.inputs[name].word_spans(spans, split[name][index])
    pairs = zip(prediction.words, spans.tolist(), strict=True)
    words = [Word(word.word, start, end, word.confidence) for word, (start, end) in pairs]
    alternatives = [spanning(spec, each, split, index) for each in prediction.alternatives]
    return replace(prediction, words=words, alternatives=alternatives)


def _in_order(
    found: dict[int, Prediction], count: int, architecture: Architecture, n_best: int = 1
) -> list[Prediction]:
    if len(found) < count:
        assert isinstance(architecture.output, WritesText), "examples that are too short must be left out first"
        empty = Prediction("")
        empty = replace(empty, alternatives=[empty] * n_best) if n_best > 1 else empty
        found = dict.fromkeys(range(count), empty) | found
    return [found[index] for index in range(count)]


@standard_torch_state()
def predict_split(
    network: Network, spec: ModelSpec, split: Split, n_best: int = 1, details: bool = False, protects: bool = True
) -> list[Prediction]:
    """Return a prediction for each example. With `details`, they hold all that pictures are made from."""
    long = cut_long_inputs(spec, split, protects)
    found = _decode(network, spec, split, spec.decoder.detailed() if details else spec.decoder, n_best, long)
    found |= _answer_pieces(network, spec, split, long, n_best)
    return _in_order(found, len(split), spec.architecture, n_best)


def picture_split(network: Network, spec: ModelSpec, split: Split) -> Sequence[Picture]:
    """Make the report's pictures: of the worst sequences if the output can tell, or else of the same random ones."""
    output = spec.architecture.output
    if not isinstance(output, Previewable):
        return ()
    drawn = np.random.default_rng(0).permutation(len(split))
    chosen = np.sort(drawn[: output.examples_to_picture()])
    if isinstance(output, Forecasts):
        pool = split.take(drawn := np.sort(drawn[:_EXAMPLES_TO_RANK]))
        values = [each.value for each in predict_split(network, spec, pool)]
        order = np.argsort(-output.scaled_errors(values, pool[OUTPUT], spec.states[OUTPUT]), kind="stable")
        _, worst_of_each = np.unique(pool[OUTPUT].sequences[order], return_index=True)
        repeats = ~np.isin(np.arange(len(order)), worst_of_each)
        chosen = drawn[order[np.argsort(repeats, kind="stable")]][: output.examples_to_picture()]
        pictures = picture_examples(network, spec, split, chosen)
        return [each.model_copy(update={"note": f"One of the worst forecasts. {each.note}"}) for each in pictures]
    return picture_examples(network, spec, split, chosen)


def picture_examples(network: Network, spec: ModelSpec, split: Split, chosen: Indices) -> Sequence[Picture]:
    """Make the output's pictures of the `chosen` examples."""
    if not isinstance(output := spec.architecture.output, Previewable):
        return ()
    predictions = predict_split(network, spec, part := split.take(chosen), details=True)
    names = example_names(split, chosen, are_windows=bool(spec.data.window))
    sample = Sample(part, names, predictions, _typed_tokens(spec, split, chosen))
    return output.pictures(sample, spec.states[OUTPUT])


@standard_torch_state()
def score_targets(network: Network, spec: ModelSpec, split: Split) -> list[Prediction]:
    """Return each target with its log-probability. One whose input is too short for the network has none."""
    assert isinstance(spec.architecture.output, Autoregressive)
    texts, found = split[OUTPUT].text_list(), dict[int, Prediction]()
    for indices, encoded in encode_split(network, spec, split):
        scored = spec.architecture.output.score_targets(network.head, encoded, spec.states[OUTPUT])
        found.update(zip(indices.tolist(), scored, strict=True))
    return [replace(found.get(index, Prediction(text)), value=text) for index, text in enumerate(texts)]


@standard_torch_state()
def tune_search(network: Network, spec: ModelSpec, dev: Split) -> tuple[ModelSpec, str]:
    """Return the spec with the output's search fitted to `dev`, and a line that says how."""
    architecture = spec.architecture

    def batches() -> Iterator[tuple[Indices, Encoded]]:
        """Encode a random share at a time, as batches come longest first and the output may stop early."""
        order = np.random.default_rng(0).permutation(len(dev))
        for share in np.array_split(order, math.ceil(len(dev) / _EXAMPLES_PER_SHARE)):
            part = dev.take(share)
            for indices, encoded in encode_split(network, spec, part, skipped=too_long_at_once(spec, part)):
                yield share[indices], encoded

    assert isinstance(architecture.output, UsesTables)
    output, outcome = architecture.output.tuned(spec.decoder, network.head, batches(), dev[OUTPUT])
    return spec.with_output(output), outcome


@standard_torch_state()
def fit_closed_form(network: Network, spec: ModelSpec, train: Split) -> None:
    """Fit the part of a forecast that takes no gradient, on a sample of the training windows. It needs no encoder."""
    forecast = spec.architecture.window_forecast
    assert forecast
    sample = _sampled(train, _MOST_FITTED)
    batches = (sample.take(indices).padded(network.device) for indices, _ in _batches(spec.architecture, sample))
    forecast.fit_closed_form(network.head, (Encoded([], inputs) for inputs in batches))


@standard_torch_state()
def calibrate(network: Network, spec: ModelSpec, dev: Split) -> str:
    """Fit a forecast's blend and the widths of its intervals to `dev`, and return a line that says how."""
    forecast = spec.architecture.window_forecast
    assert forecast
    sequences, horizon = len(np.unique(dev[OUTPUT].sequences)), forecast.forecast_rows()
    series, horizons = sequences * dev[OUTPUT].values.shape[1], 1 + (len(dev) / sequences - 1) / horizon
    batches = encode_split(network, spec, _sampled(dev, _NUMBERS_HELD // horizon))
    return forecast.calibrate(network.head, (encoded for _, encoded in batches), series, horizons)


@standard_torch_state()
def keep_widths(network: Network, earlier: Network, spec: ModelSpec, dev: Split) -> None:
    """Give a forecast that has learnt from `dev` intervals as wide as those of the `earlier`, calibrated one."""
    forecast = spec.architecture.window_forecast
    assert forecast
    batches = encode_split(network, spec, _sampled(dev, _MOST_FITTED))
    forecast.keep_widths(network.head, earlier.head, (encoded for _, encoded in batches))


def _sampled(split: Split, series: int) -> Split:
    """Take windows at even steps, which hold up to so many `series` with all their columns."""
    step = math.ceil(len(split) * split[OUTPUT].values.shape[1] / series)
    return split.take(np.arange(0, len(split), step))


@standard_torch_state()
def score_split(
    network: Network,
    spec: ModelSpec,
    split: Split,
    only: str | None = None,
    see: Callable[[int, Any], None] = lambda index, value: None,
) -> Metrics:
    """Return the metrics and the mean `loss`. With `only`, the work that this metric does not need is saved.

    Each predicted value is shown to `see`, with the index of its example.
    """
    architecture, output = spec.architecture, spec.architecture.output
    predicts = only not in ("loss", *output.metric_set().of_loss)
    decoder = spec.decoder.for_evaluation() if predicts else None
    losses = np.zeros(2)  # their sum, and its weight

    def values(part: Split) -> Iterator[Any]:
        long, found = cut_long_inputs(spec, part), dict[int, Prediction]()
        without_loss = [index for index, pieces in long.items() if not pieces.fits_whole]  # targets cannot be cut
        for indices, encoded in encode_split(network, spec, part, skipped=without_loss):
            if not encoded.others:  # an ensemble has no loss
                losses[:] += list(map(float, network.head.loss(encoded, encoded.inputs[OUTPUT])))
            if decoder:
                decoded = decoder.decode(network.head, encoded)
                bare = (Prediction(output.scored(each)) for each in decoded)  # far smaller
                found.update(zip(indices.tolist(), bare, strict=True))
        if not predicts:
            return iter(())
        found |= _answer_pieces(network, spec, part, long)
        return (each.value for each in _in_order(found, len(part), architecture))

    # Overlapping windows may have far more targets than their data has rows, so only a part is held at a time.
    numbers = int(split[OUTPUT].lengths.sum()) * math.prod(split[OUTPUT].values.shape[1:])
    parts = map(
        split.take, np.array_split(np.arange(len(split)), min(1 + numbers // _NUMBERS_HELD, max(len(split), 1)))
    )
    predicted = _shown(chain.from_iterable(map(values, parts)), see)
    metrics = output.score(predicted, split[OUTPUT], spec.states[OUTPUT], only) if predicts else {}
    deque(predicted, 0)  # the losses are summed as it runs, so it must reach its end
    loss = losses[0] / losses[1] if losses[1] else math.nan
    return as_json(metrics | output.metric_set().from_loss(loss) | {"loss": loss})


def _shown(values: Iterator[Any], see: Callable[[int, Any], None]) -> Iterator[Any]:
    for index, value in enumerate(values):
        see(index, value)
        yield value


def evaluate_split(network: Network, spec: ModelSpec, split: Split, only: str | None = None) -> Evaluation:
    return Evaluation(len(split), score_split(network, spec, split, only), score_baselines(spec, split, only))


def score_baselines(
    spec: ModelSpec, split: Split, only: str | None = None, *, with_base: bool = True
) -> dict[str, Metrics]:
    """Score the trivial rules and, `with_base`, the untrained base model, which takes a whole pass over `split`."""
    output, state = spec.architecture.output, spec.states[OUTPUT]
    guesses = output.baselines(split, state) | (_answers_of_base(spec, split) if with_base else {})
    baselines = {name: as_json(output.score(values, split[OUTPUT], state, only)) for name, values in guesses.items()}
    for name, loss in baseline_losses(spec, split).items():
        baselines[name] |= as_json(output.metric_set().from_loss(loss))
    return baselines


def _answers_of_base(spec: ModelSpec, split: Split) -> dict[str, Sequence[Any]]:
    """Ask the base model as it was before training, if it can answer and its files are on this machine."""
    try:
        published = before_training(spec)
    except RefusedError as refused:
        message = f"the base model's own score is left out: {refused.findings[0].message}"
        log([Finding("note", Code.BASE_MODEL, message, split.places.whole, "to get it, `evaluate` that model itself")])
        return {}
    output = spec.architecture.output
    if published is None or not isinstance(output, StartsFromBase):
        return {}
    inputs = Split({name: replace(split[name], features=None) for name in spec.architecture.inputs})
    values = list(map(output.scored, predict_split(published[1], published[0], inputs)))
    return {BASE_MODEL: output.as_answers(values, split[OUTPUT], spec.states[OUTPUT])}


def baseline_losses(spec: ModelSpec, split: Split) -> dict[str, float]:
    """Return the mean loss of those trivial rules that have one."""
    output = spec.architecture.output
    return output.baseline_losses(split[OUTPUT], spec.states[OUTPUT]) if isinstance(output, HasClasses) else {}


def as_json(metrics: Metrics) -> Metrics:
    """Return plain numbers, with `None` for those that are not finite."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return as_json(value)
        if isinstance(value, float | np.floating):
            return float(value) if math.isfinite(value) else None
        return value

    return {name: plain(value) for name, value in metrics.items()}
