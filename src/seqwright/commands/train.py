"""`train` checks a config, trains or resumes, and prints the path of the model."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext

from seqwright.checks import train_checked
from seqwright.commands import terminal
from seqwright.commands.check import check_first
from seqwright.config import ConfigSource
from seqwright.findings import Code, Location
from seqwright.model import MODEL_FILE
from seqwright.training import OnChange, Plan, is_leader


def train(
    config: ConfigSource,
    overrides: Sequence[str] = (),
    allow: Collection[Code] = (),
    on_change: OnChange = "ask",
    devices: int = 1,
    around: Callable[[Plan], AbstractContextManager[object]] = nullcontext,
) -> int:
    """Check and train. A run that passes trains inside `around(plan)`, where a tool keeps files of its own."""
    report = check_first(config, overrides, allow, restart=on_change == "restart")
    if not report.ok or not report.plan:
        return 1
    with around(report.plan):
        train_checked(report, on_change, devices=devices)
    if is_leader():
        terminal.print_lines([str(Location.of(report.plan.run_dir / MODEL_FILE))])
    return 0
