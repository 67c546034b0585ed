"""Values and forecasts share this base. They are learnt on a standard scale, and given in the data's units."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Array, Examples, Field, Scaler, Sequences, Stored
from seqwright.data.drift import other_levels
from seqwright.data.field import DetectsDrift, channel_names
from seqwright.data.lazy import Mapped
from seqwright.data.scaler import Scaling, row_blocks
from seqwright.findings import Code, Findings, counted, listed, refusal
from seqwright.outputs.base import Metrics, MetricSet
from seqwright.outputs.capabilities import FEWEST_TO_DIFFER
from seqwright.outputs.example_metrics import Tally
from seqwright.outputs.head import DirectDecoder, Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.label_base import Labelling
from seqwright.outputs.metrics.regression import SIGNS, Errors, haversine_km, mean_tally
from seqwright.outputs.plot_data import (
    MOST_COLUMNS,
    MOST_STEPS,
    Curves,
    Line,
    Picture,
    Sample,
    first_of,
    line_of,
    plain_numbers,
)
from seqwright.outputs.prediction import Prediction
from seqwright.settings import Count, Names, Record, Role

Loss = Literal["huber", "mse", "mae", "distance"]
Anchor = tuple[str, int]  # an input's name, and one of its channels


def _summed_loss(loss: Loss, errors: Tensor, units: Tensor) -> Tensor:
    """Sum the loss of standardised `errors` (batch, steps, columns). `units` (columns,) is the targets' scale."""
    match loss:
        case "huber":
            return F.huber_loss(errors, errors.new_zeros(()).expand_as(errors), reduction="sum")
        case "mse":
            return errors.square().sum()
        case "mae":
            return errors.abs().sum()
        case "distance":  # the columns share one unit, so they keep their proportions
            return torch.sum(torch.linalg.vector_norm(errors * (units / units.norm()), dim=2)) * len(units)


class NumbersHead(Head):
    """A `NumbersHead` learns numbers on the standard scale, and gives them in the data's units."""

    def __init__(self, scaling: Scaling, loss: Loss) -> None:
        super().__init__()
        self.scaling, self.loss_name = scaling, loss

    @abstractmethod
    def scaled(self, encoded: Encoded) -> Sequences:
        """Return the values less their `origins`, on the standard scale."""

    def origins(self, encoded: Encoded) -> Tensor | float:
        return 0.0

    def forward(self, encoded: Encoded) -> Sequences:
        scaled = self.scaled(encoded)
        return scaled.with_masked(self.scaling.undo(scaled.values) + self.origins(encoded))

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        known = targets.mask() & ~targets.values.isnan()
        wanted = self.scaling(targets.values - self.origins(encoded))
        errors = (self.scaled(encoded).values - wanted).masked_fill(~known, 0)
        columns = errors.shape[2]
        return _summed_loss(self.loss_name, errors, self.scaling.divisors) / columns, known.sum() / columns


_NUMBERS_PER_BLOCK = 2**16  # so that the several passes over one stay in the cache
_MOST_SHOWN = 4  # rows, and columns
_FLAT = 0.01  # of the targets' spread


class NumbersState(Record):
    """A `NumbersState` holds the scale of the training targets, and the input channels that they start from."""

    targets: Scaler
    anchors: list[Anchor]  # one for each column, or none


State = TypeVar("State", bound=NumbersState)


class Numbers(Labelling[Array, State], DetectsDrift):
    """`Numbers` is the base of `Values` and `Forecast`."""

    kind = "values"
    by_symbol = False

    columns: Annotated[Names | None, Role.DATA] = None
    """What to predict. By default, every numeric column in a file of the output's own, or the numbers in a list's
    transcripts; with a `horizon`, the first input's columns.
    """
    horizon: Annotated[Count | None, Role.ENCODING] = None
    """Forecasts so many rows after the input. With it come `quantiles` and the other keys of a forecast."""
    loss: Annotated[Loss, Role.OBJECTIVE] = "huber"
    """On standardised targets. `distance` is the Euclidean one, for columns of one unit."""
    metrics: Annotated[list[Literal["haversine_km", "scaled_mse", "scaled_mae"]], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)
    """Extras. `haversine_km` takes a latitude and then a longitude; the scaled ones are in standard deviations of the
    training targets.
    """

    def reads_table(self) -> bool:
        return True

    def columns_read(self) -> Sequence[str]:
        return self.columns or ()

    def symbols(self, state: State) -> Sequence[str]:
        return self.columns_read()

    def export_metadata(self, state: State) -> dict[str, Any]:
        return {"columns": self.columns_read(), "per": self.per, "horizon": self.horizon}

    def padded(self, item: Array, before: int, after: int) -> Array:
        return np.pad(item, ((before, after), (0, 0)), constant_values=np.nan)

    def encode(self, examples: Examples[Array], state: State, findings: Findings) -> Iterator[Array]:
        return iter(examples.items)

    def require_metrics_fit(self, columns: Sequence[str]) -> None:
        if "haversine_km" in self.metrics and len(columns) != 2:
            message = f"`haversine_km` needs a latitude and a longitude, not {counted(len(columns), 'column')}"
            raise refusal(Code.SIZE_MISMATCH, message, ("metrics",), "remove it, or predict those two, in this order")

    def fit_targets(self, train: Examples[Array], findings: Findings) -> Scaler:
        targets = Scaler.fit(train.items, width := len(self.columns_read()))
        if not any(targets.deviation):
            message = f"{listed(self.columns_read())} never change{'s' * (width == 1)}, so there is nothing to learn"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, "check the output's `columns`")
        return targets

    def build_decoder(self, state: State, tables: Tables) -> OutputDecoder[Any]:
        rows = 0 if self.per == "sequence" else slice(None)
        return DirectDecoder(lambda values: Prediction(values.numpy()[rows].copy()))

    def metric_set(self) -> MetricSet:
        signs = dict.fromkeys(self.metrics, -1) | SIGNS
        return MetricSet(signs, select_by=next(iter(signs)))

    def score(self, values: Iterable[Any], targets: Stored, state: State, only: str | None = None) -> Metrics:
        width = len(self.columns_read())
        errors, distances = Errors(width), [np.zeros(0)]
        pairs = (np.hstack([np.atleast_2d(value), targets[index]]) for index, value in enumerate(values))
        for block in row_blocks(pairs, _NUMBERS_PER_BLOCK):
            errors.add(block[:, :width], block[:, width:])
            if "haversine_km" in self.metrics:
                distances.append(haversine_km(block[:, :width], block[:, width:])[~np.isnan(block[:, width:]).any(1)])
        every = np.concatenate(distances)
        extras = errors.scaled(state.targets.divisors) | {"haversine_km": every.mean() if len(every) else None}
        return {name: extras[name] for name in self.metrics} | errors.metrics(self.columns_read())

    def tallies(self, targets: Stored, state: State) -> dict[str, Tally]:
        width, divisors = len(self.columns_read()), np.array(state.targets.divisors)

        def paired(index: int, value: Any) -> tuple[Array, Array]:
            actual = targets[index].astype(np.float64)
            return np.atleast_2d(value)[: len(actual), :width].astype(np.float64), actual

        def of_errors(power: int, root: int = 1, units: Array | int = 1) -> Tally:
            return mean_tally(lambda index, value: np.abs(np.subtract(*paired(index, value)) / units) ** power, root)

        known = {
            "haversine_km": mean_tally(lambda index, value: haversine_km(*paired(index, value))[:, None]),
            "scaled_mse": of_errors(2, units=divisors),
            "scaled_mae": of_errors(1, units=divisors),
        }
        return {name: known[name] for name in self.metrics} | {"rmse": of_errors(2, root=2), "mae": of_errors(1)}

    def difference(self, train: Stored, other: Stored, state: State) -> str | None:
        return other_levels(self.columns_read(), state.targets, other)

    def true_values(self, targets: Stored, state: State) -> list[Any]:
        return [targets[index] for index in range(len(targets))]

    def in_brief(self, value: Any) -> str:
        rows = np.atleast_2d(value)[:_MOST_SHOWN, :_MOST_SHOWN]
        shown = "; ".join(", ".join(f"{number:.5g}" for number in row) for row in rows)
        return super().in_brief(shown + " …" * (rows.size < np.size(value)))

    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        width = len(self.columns_read())
        said, true = (Scaler.fit(map(np.atleast_2d, each), width) for each in (values, truths))
        is_flat = np.less_equal(said.deviation, _FLAT * np.array(true.deviation)).all() and any(true.deviation)
        enough = sum(map(len, truths)) >= FEWEST_TO_DIFFER
        return f"always about {self.in_brief(said.mean)}" if is_flat and enough else None

    def cell_names(self) -> Sequence[str]:
        return self.columns_read()

    def cells(self, value: Any) -> Iterable[Sequence[Any]]:
        return map(list, np.atleast_2d(value))


def channels_of(inputs: Mapping[str, Field[Any, Any]]) -> dict[str, Anchor]:
    """Return the inputs' numeric channels by name. Of two inputs that have one, the first counts."""
    fields = reversed(list(inputs.items()))
    return {channel: (name, index) for name, field in fields for index, channel in enumerate(channel_names(field))}


def filled(arrays: Sequence[Array]) -> Sequence[Array]:
    """Return an input's training examples as it will store them."""
    return Mapped(Scaler.fit(arrays, arrays[0].shape[1]).filled, arrays)


def scatters(sample: Sample, columns: Sequence[str]) -> list[Picture]:
    """Picture one value a sequence against the truth."""
    predicted, actual = np.stack([each.value for each in sample.predictions]), sample.targets.rows()
    pictures: list[Picture] = []
    for column, name in enumerate(shown := columns[: 2 * MOST_COLUMNS]):
        truths = plain_numbers(actual[:, column])
        known = sorted(value for value in truths if value is not None)
        ends: list[float | None] = [*known[:1], *known[-1:]]
        lines = [
            Line(name="perfect", role="context", x=ends, y=ends),
            Line(name="model", role="model", x=truths, y=plain_numbers(predicted[:, column]), joined=False),
        ]
        note = f"{counted(len(known), 'example')}. {first_of(len(shown), len(columns), 'columns')}"
        pictures.append(Curves(title=f"{name}: predicted against true", note=note, x_name="true value", lines=lines))
    return pictures


def courses(sample: Sample, columns: Sequence[str]) -> list[Picture]:
    """Picture values at each step."""
    pictures: list[Picture] = []
    shown = columns[:MOST_COLUMNS]
    for (column, name), (index, prediction) in product(enumerate(shown), enumerate(sample.predictions)):
        truth = sample.targets[index][:MOST_STEPS, column]
        lines = [
            line_of("truth", "truth", truth, 0),
            line_of("model", "model", prediction.value[:MOST_STEPS, column], 0),
        ]
        note = first_of(len(truth), len(prediction.value), "steps") + first_of(len(shown), len(columns), "columns")
        pictures.append(Curves(title=f"{name}: {sample.names[index]}", note=note, x_name="step", lines=lines))
    return pictures
