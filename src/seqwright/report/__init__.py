"""A run is reported as one HTML page, and as TensorBoard logs."""

from seqwright.report.page import write_report
from seqwright.report.reporter import Reporter
from seqwright.report.tensorboard import TensorBoardLogger, check_tensorboard

__all__ = ["Reporter", "TensorBoardLogger", "check_tensorboard", "write_report"]
