"""The four stages that come before any training: settings, shapes, data and a rehearsal."""

from seqwright.checks.dry_run import Forecast
from seqwright.checks.report import Report
from seqwright.checks.stages import run_checks, train_checked

__all__ = ["Forecast", "Report", "run_checks", "train_checked"]
