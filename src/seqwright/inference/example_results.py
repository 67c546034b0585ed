"""`Results` hold a model's answers example by example: for an interval, a breakdown, the details and the worst ones."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Array
from seqwright.data.examples import Indices
from seqwright.findings import codes_named, log, natural_order, overruled
from seqwright.inference.bootstrap import independent_units, interval_of, resampled
from seqwright.inference.evaluation import Evaluation, Interval, as_json, score_baselines, score_split
from seqwright.inference.example_metadata import SPEAKER, TIME, LabelledSplit
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Metrics
from seqwright.outputs.capabilities import WritesText
from seqwright.outputs.example_metrics import Detail, Tally
from seqwright.outputs.plot_data import example_names


@dataclass(frozen=True)
class Results:
    """`Results` are what one pass over the data leaves, from which all else follows without the network."""

    spec: ModelSpec
    data: LabelledSplit
    metrics: Metrics
    tallied: Mapping[str, tuple[Tally, Array]]  # by metric, with the counts of each example; the leading one first
    values: Sequence[Any]  # predicted, if they were to be kept
    by: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        network: Network,
        spec: ModelSpec,
        data: LabelledSplit,
        by: Sequence[str] = (),
        *,
        keep_values: bool = False,
        all_tallies: bool = False,
    ) -> "Results":
        """Score the `data`. Overlapping windows' values may be many times its size, so they are kept only if needed."""
        output, state = spec.architecture.output, spec.states[OUTPUT]
        tallies = output.tallies(data.split[OUTPUT], state)
        leading = headline if (headline := output.headline(state)[0]) in tallies else next(iter(tallies))
        counts: dict[str, list[Any]] = {name: [] for name in (leading, *(tallies if all_tallies else ()))}
        values: list[Any] = []
        for column in by:
            data.groups(column, spec)  # refuses now what it would refuse after the pass

        def see(index: int, value: Any) -> None:
            for name, own in counts.items():
                own.append(np.asarray(tallies[name].count(index, value), np.float64))
            if keep_values or by or SPEAKER in data.cells:
                values.append(value)

        metrics = score_split(network, spec, data.split, see=see)
        return cls(spec, data, metrics, {name: (tallies[name], np.array(counts[name])) for name in counts}, values, by)

    @property
    def metric(self) -> str:
        """Return the metric that single examples are scored by."""
        return next(iter(self.tallied))

    def sign(self, metric: str) -> int:
        return self.spec.architecture.output.metric_set().signs[metric]

    @property
    def are_windows(self) -> bool:
        return bool(self.spec.data.window)

    def adds_up(self, metric: str) -> bool:
        """Tell whether the examples' counts give the metric, which those of `Output`'s own default tally need not."""
        (tally, counts), whole = self.tallied[metric], self.metrics[metric]
        return whole is not None and math.isclose(tally.score(counts.sum(0)), whole, rel_tol=1e-4, abs_tol=1e-9)

    def evaluation(self, allow: Collection[str] = ()) -> Evaluation:
        """Return the scores with their interval and breakdowns, and warn if a baseline does as well."""
        split, interval = self.data.split, None
        units = independent_units(split[OUTPUT], self.are_windows)
        if self.adds_up(self.metric) and (samples := resampled([self.tallied[self.metric]], units)) is not None:
            interval = Interval(self.metric, *interval_of(samples[0]))
        speakers = self._breakdown(self.data.groups(SPEAKER, self.spec)) if SPEAKER in self.data.cells else {}
        by = {column: self._breakdown(groups) for column, groups in self._groups.items()}
        output, baselines = self.spec.architecture.output, score_baselines(self.spec, split)
        signatures = (
            output.signatures(split[OUTPUT], self.spec.states[OUTPUT]) if isinstance(output, WritesText) else {}
        )
        metrics = dict(self.metrics)
        confusions, *_ = [each.pop("confusions", {}) for each in (metrics, *baselines.values())]
        evaluation = Evaluation(len(split), metrics, baselines, speakers, interval, by, signatures, confusions)
        headline, advice = output.headline(self.spec.states[OUTPUT]), output.metric_set().advice(self.metrics)
        headline = headline if self.metrics[headline[0]] is not None else (self.metric, self.sign(self.metric))
        warnings = evaluation.baseline_warnings(*headline, split.places.whole, advice)
        log([overruled(each, codes_named(allow)) for each in warnings])
        return evaluation

    @cached_property
    def _groups(self) -> dict[str, Array]:
        return {column: self.data.groups(column, self.spec) for column in self.by}

    def _breakdown(self, groups: Array) -> dict[str, Metrics]:
        output, members, scores = self.spec.architecture.output, defaultdict[str, list[int]](list), {}
        for index, group in enumerate(groups):
            members[group].append(index)
        for group in sorted(members, key=natural_order):
            values, targets = [self.values[index] for index in members[group]], self.data.split[OUTPUT]
            metrics = as_json(output.score(values, targets.take(np.array(members[group])), self.spec.states[OUTPUT]))
            numbers = {name: value for name, value in metrics.items() if not isinstance(value, dict)}
            scores[group] = {"examples": len(values)} | numbers
        return scores

    def scores(self, metric: str) -> Array:
        """Return the `metric` of each example, or NaN where one has none."""
        tally, counts = self.tallied[metric]
        return np.array(list(map(tally.score, counts)))

    def worst_first(self) -> Indices:
        return np.argsort(self.sign(self.metric) * self.scores(self.metric), kind="stable")  # NaN goes last

    def details(self, only: Collection[int] | None = None) -> Iterator[Detail]:
        """Yield each example, or `only` those, in the order of the data: its name, input, target, answer and score."""
        split, output = self.data.split, self.spec.architecture.output
        names, scores = example_names(split, np.arange(len(split)), self.are_windows), self.scores(self.metric)
        texts = {name: field.texts for name, field in split.fields.items() if name != OUTPUT and field.texts}
        sequences, times = split[OUTPUT].sequences.tolist(), self.data.cells.get(TIME)
        times_of = lru_cache(1)(times.items.__getitem__) if times else None
        for index, detail in enumerate(output.details(self.values, split[OUTPUT], self.spec.states[OUTPUT])):
            if only is not None and index not in only:
                continue
            cells: dict[str, Any] = {"source" if len(texts) == 1 else name: own[index] for name, own in texts.items()}
            if detail.steps and len(words := cells.get("source", "").split()) == len(detail.steps):
                detail = replace(
                    detail, steps=[{"word": word, **own} for word, own in zip(words, detail.steps, strict=True)]
                )
            if times_of and (detail.steps or self.are_windows):
                rows = times_of(sequences[index])
                first = len(rows) - int(self.data.rows_left[index])
                if first >= 0 and detail.steps:
                    steps = [{"time": rows[first + step], **own} for step, own in enumerate(detail.steps)]
                    detail = replace(detail, steps=steps)
                elif first >= 0:
                    cells["time"] = rows[first]
            cells |= {**detail.cells, self.metric: scores[index]}
            taken = {"id", "time", "steps", *cells}
            groups = {f"by_{name}" if name in taken else name: own[index] for name, own in self._groups.items()}
            cells = {"id": names[index], **groups, **cells}
            yield Detail(as_json(cells), [as_json(dict(step)) for step in detail.steps])


def record_of(detail: Detail) -> dict[str, Any]:
    """Return an example's details as JSON holds them."""
    return dict(detail.cells) | ({"steps": list(map(dict, detail.steps))} if detail.steps else {})
