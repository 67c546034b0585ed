"""The four stages that come before any training: settings, shapes, data and a rehearsal."""

from seqwright.checks.rehearsal import Forecast
from seqwright.checks.report import Report
from seqwright.checks.stages import run_checks

__all__ = ["Forecast", "Report", "run_checks"]
