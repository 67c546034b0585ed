"""This package finds out whether a run can work, in four stages: settings, shapes, data and a dry run."""

from seqwright.checks.dry_run import RunEstimate
from seqwright.checks.report import Report
from seqwright.checks.stages import run_checks, train_checked

__all__ = ["Report", "RunEstimate", "run_checks", "train_checked"]
