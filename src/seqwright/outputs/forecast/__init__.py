"""A forecast is a `values` output with a horizon."""

from seqwright.outputs.forecast.output import Forecast

__all__ = ["Forecast"]
