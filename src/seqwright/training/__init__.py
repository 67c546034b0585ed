"""The one training loop, and what it needs: its settings, a plan, schedules and checkpoints."""

from seqwright.training.distributed.group import is_leader
from seqwright.training.plan import Plan
from seqwright.training.run_folder import OnChange
from seqwright.training.settings import Train
from seqwright.training.trainer import run

__all__ = ["OnChange", "Plan", "Train", "is_leader", "run"]
