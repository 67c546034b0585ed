"""One training loop serves every model. This package holds it, with its settings, callbacks and checkpoints."""

from seqwright.training.callbacks import Callback
from seqwright.training.distributed.group import is_leader
from seqwright.training.plan import Plan
from seqwright.training.run_folder import OnChange
from seqwright.training.runner import run
from seqwright.training.settings import Train

__all__ = ["Callback", "OnChange", "Plan", "Train", "is_leader", "run"]
