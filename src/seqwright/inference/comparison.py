"""A `Comparison` sets two models against each other on the same examples."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from seqwright.data import OUTPUT
from seqwright.data.examples import Indices
from seqwright.findings import Code, Finding, Location, counted, log, refusal
from seqwright.inference.bootstrap import FEWEST_UNITS, LEVEL, PairedTest, independent_units, paired_test, resampled
from seqwright.inference.example_metadata import LabelledSplit
from seqwright.inference.example_results import Results, record_of
from seqwright.model.spec import ModelSpec

_MOST_SHOWN = 10  # examples


@dataclass(frozen=True)
class Difference:
    """A `Difference` holds two models' scores by one metric."""

    a: float
    b: float
    better: str | None
    """`a` or `b`, unless they tie."""
    test: PairedTest | None
    """There is none for fewer than 10 independent examples."""

    @property
    def significant(self) -> bool:
        return self.test is not None and self.test.p_value < 1 - LEVEL

    def to_json(self) -> dict[str, Any]:
        test = asdict(self.test) if self.test else dict.fromkeys(PairedTest.__annotations__)
        scores = {"a": self.a, "b": self.b, "difference": self.b - self.a, "better": self.better}
        return scores | test | {"significant": self.significant}


@dataclass(frozen=True)
class Comparison:
    """A `Comparison` holds the scores of two models, `a` and `b`, and whether they differ by more than chance."""

    examples: int
    metrics: dict[str, Difference]
    """By name, the headline first."""
    largest_differences: list[dict[str, Any]]
    """The examples whose scores differ most, each with the details of `a` and of `b`."""

    @property
    def metric(self) -> str:
        return next(iter(self.metrics))

    def to_json(self) -> dict[str, Any]:
        """Return it as `seqwright compare --json` prints it, with the headline's figures also at the top."""
        metrics = {name: each.to_json() for name, each in self.metrics.items()}
        whole = {"examples": self.examples, "metric": self.metric, **metrics[self.metric]}
        return whole | {"metrics": metrics, "largest_differences": self.largest_differences}


def require_comparable(a: ModelSpec, b: ModelSpec) -> None:
    """Refuse two models that do not predict the same, before any data is read."""
    outputs = a.architecture.output, b.architecture.output
    if not outputs[0].metric_set().signs.keys() & outputs[1].metric_set().signs.keys():
        message = f"a `{outputs[0].kind}` output and a `{outputs[1].kind}` output have no metric in common"
    elif a.architecture.horizon != b.architecture.horizon:
        message = f"the models have horizons of {a.architecture.horizon:,} and of {b.architecture.horizon:,} rows"
    else:
        return
    raise refusal(Code.INVALID_VALUE, message, Location("models"), "compare two models that predict the same")


def shared_examples(specs: tuple[ModelSpec, ModelSpec], a: LabelledSplit, b: LabelledSplit) -> list[LabelledSplit]:
    """Return the examples that both models can answer, as each has read them."""
    most = 1 + max(int(each.rows_left.max()) for each in (a, b))
    are_windows = any(spec.architecture.windows(spec.data) for spec in specs)
    keys = [each.split[OUTPUT].sequences * most - each.rows_left * are_windows for each in (a, b)]
    _, *indices = np.intersect1d(keys[0], keys[1], return_indices=True)
    shared = [
        LabelledSplit(each.split.take(own), each.rows_left[own], each.cells)
        for each, own in zip((a, b), indices, strict=True)
    ]
    if not len(indices[0]) or not _have_same_targets(specs, shared):
        message = "the two models do not read the same targets here, so their scores cannot be paired"
        help = "name the data after the models, and check that both predict the same columns"
        raise refusal(Code.MISMATCHED_IDS, message, a.split[OUTPUT].places.whole, help)
    if left := len(a.split) + len(b.split) - 2 * len(indices[0]):
        message = f"leaving out {counted(left, 'example')} that only one of the models answers"
        log([Finding("note", Code.LEFT_OUT, message, a.split.places.whole)])
    return shared


def _have_same_targets(specs: tuple[ModelSpec, ModelSpec], data: list[LabelledSplit]) -> bool:
    a, b = (each.split[OUTPUT] for each in data)
    if a.texts is not None and b.texts is not None:
        return a.text_list() == b.text_list()
    columns = [spec.architecture.output.columns_read() for spec in specs]
    symbols = [spec.architecture.output.symbols(spec.states[OUTPUT]) for spec in specs]
    if symbols[0] != symbols[1]:  # so the same classes have other ids
        return columns[0] == columns[1] and a.places.whole == b.places.whole and np.array_equal(a.lengths, b.lengths)
    return all(np.array_equal(a[index], b[index], equal_nan=True) for index in range(len(a)))


def compare_results(a: Results, b: Results) -> Comparison:
    """Compare two models' results on the same examples, by each metric that both can take apart."""
    names = [name for name in a.tallied if name in b.tallied and a.adds_up(name) and b.adds_up(name)]
    if not names:
        message = f"`{a.metric}` is undefined on this data, or cannot be taken apart by example"
        raise refusal(Code.NOT_SUPPORTED, message, a.data.split.places.whole, "use `evaluate` on each model")
    units, metrics = independent_units(a.data.split[OUTPUT], a.are_windows), {}
    for name in names:
        first, second = a.metrics[name], b.metrics[name]
        own = [tally.score(counts.sum(0)) for tally, counts in (a.tallied[name], b.tallied[name])]
        samples = resampled([a.tallied[name], b.tallied[name]], units)
        test = None if samples is None else paired_test(own[1] - own[0], samples[1] - samples[0])
        better = None if own[0] == own[1] else "b" if a.sign(name) * (second - first) > 0 else "a"
        metrics[name] = Difference(first, second, better, test)
    if metrics[names[0]].test is None:
        message = f"this data has fewer than {FEWEST_UNITS} independent examples, too few to tell a gain from chance"
        log([Finding("note", Code.NO_EXAMPLES, message, a.data.split.places.whole, "compare the models on more")])
    chosen = _most_different(a, b, names[0])
    details = [dict(zip(sorted(chosen), map(record_of, each.details(set(chosen))), strict=True)) for each in (a, b)]
    return Comparison(len(a.data.split), metrics, [{"a": details[0][each], "b": details[1][each]} for each in chosen])


def _most_different(a: Results, b: Results, metric: str) -> list[int]:
    gaps = np.nan_to_num(np.abs(b.scores(metric) - a.scores(metric)))
    order: Indices = np.argsort(-gaps, kind="stable")[:_MOST_SHOWN]
    return list(order[gaps[order] > 0].tolist())
