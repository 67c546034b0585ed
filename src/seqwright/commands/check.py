"""`check` shows what the stages found, and applies the fixes that are certain."""

import json
from collections.abc import Callable, Collection, Sequence

from seqwright.checks import Report, run_checks
from seqwright.checks.fixes import Fixer
from seqwright.commands import tables, terminal
from seqwright.config import ConfigSource
from seqwright.findings import Code
from seqwright.training import is_leader

_MOST_ROUNDS_OF_FIXES = 10


def check(make_report: Callable[[], Report], *, as_json: bool, fix: bool) -> int:
    """Print a report. With `fix`, edit the user's files and check them again, until nothing is left to edit."""
    report, fixer = make_report(), Fixer()
    # A repair lets the next stage run, which may find more.
    for _ in range(_MOST_ROUNDS_OF_FIXES if fix else 0):
        if not (diff := fixer.apply(report.findings)):
            break
        terminal.say(diff)
        report = make_report()
    if as_json:
        terminal.print_lines([json.dumps(report.to_json())])
    else:
        _show_report(report, stderr=False)
    return 0 if report.ok else 1


def check_first(
    config: ConfigSource, overrides: Sequence[str] = (), allow: Collection[Code] = (), restart: bool = False
) -> Report:
    """Check a config for a command whose result is something else, so the report goes to standard error."""
    report = run_checks(config, overrides, allow, restart)
    if is_leader() or not report.ok:  # under torchrun, one process talks
        _show_report(report, stderr=True)
    return report


def _show_report(report: Report, *, stderr: bool) -> None:
    show = terminal.say if stderr else terminal.show
    if report.layers:
        show(tables.layer_table(report.layers), *map(str, filter(None, [report.latency])), "")
    terminal.show_findings(report.findings)
    show(tables.conclusion(report))
