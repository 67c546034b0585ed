"""`predict --plot` draws forecasts as the report does, in a page or a picture of their own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seqwright.files import write_atomically
from seqwright.outputs import Prediction
from seqwright.outputs.plot_data import first_of, forecast_curves
from seqwright.report.charts import Chart
from seqwright.report.page import curves_chart, render

PLOT_SUFFIXES = (".html", ".svg")

_MOST_SERIES = 48


class ForecastPlot:
    """A `ForecastPlot` keeps the least certain forecasts that it is shown, whose band is widest for their size."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._kept, self._count = columns, list[tuple[float, Prediction]](), 0

    def add(self, prediction: Prediction) -> Prediction:
        """Take note of a detailed prediction, and hand it on."""
        if not prediction.error:
            bands = list((prediction.quantiles or {}).values()) or [prediction.value]
            width = float((bands[-1] - bands[0]).sum() / (np.abs(prediction.value).sum() or 1))
            self._count += 1
            self._kept = sorted([*self._kept, (width, prediction)], key=lambda pair: -pair[0])[:_MOST_SERIES]
        return prediction

    def write(self, path: Path) -> None:
        """Draw them in the form that the suffix of `path` names, if there are any."""
        if not self._kept:
            return
        charts: list[Chart] = []
        for _, each in self._kept:
            title = ", ".join(filter(None, [each.id, f"from {each.times[0]}" if each.times else None]))
            charts += map(curves_chart, forecast_curves(title, each, self._columns, None))
        note = first_of(len(self._kept), self._count, "series")
        note += "The widest bands come first." * (self._count > 1 and len(self._kept[0][1].quantiles or ()) > 1)
        write_atomically(path, render(f"forecasts{path.suffix.lower()}", charts=charts, note=note))
