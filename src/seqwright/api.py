"""The Python interface: check, train and load."""

import os
from collections.abc import Collection, Sequence

from seqwright.checks import Report, run_checks
from seqwright.config import ConfigSource
from seqwright.findings import Code, RefusedError, log
from seqwright.model import Model
from seqwright.training import OnChange, run


def check(config: ConfigSource, *, overrides: Sequence[str] = (), allow: Collection[str] = ()) -> Report:
    """Find out in seconds whether a run can work. Faults are in the report; they are not raised.

    Args:
        config: the path of a YAML file, a `Config`, or a dict of the same shape.
        overrides: settings as `KEY=VALUE`, such as `train.epochs=5`.
        allow: codes of findings to overrule.
    """
    return run_checks(config, overrides, [Code(code) for code in allow])


def train(
    config: ConfigSource,
    *,
    overrides: Sequence[str] = (),
    allow: Collection[str] = (),
    resume: bool = False,
    restart: bool = False,
    quiet: bool = False,
) -> Model:
    """Check, then train or resume, and return the best model. Raises `RefusedError` if the run cannot work.

    Args:
        resume: go on from the checkpoint even though settings other than the budget have changed.
        restart: move an earlier run aside and start again.
        quiet: show no progress on standard error.
    """
    if resume and restart:
        raise ValueError("pass `resume` or `restart`, not both")
    report = check(config, overrides=overrides, allow=allow)
    if report.ok:
        log(report.findings)
    return train_checked(report, "resume" if resume else "restart" if restart else "ask", quiet)


def train_checked(report: Report, on_change: OnChange, quiet: bool = False) -> Model:
    if not report.ok:
        raise RefusedError(report.findings)
    assert report.plan and report.origins
    try:
        return run(report.plan, on_change, quiet)
    except RefusedError as refused:
        raise RefusedError(map(report.origins.locate, refused.findings)) from None


def load(path: str | os.PathLike[str], *, trust_code: bool = False, overrides: Sequence[str] = ()) -> Model:
    """Open a model file, or the best model in a run's folder, on the CPU.

    Args:
        trust_code: allow the file to import code that it names. No built-in layer names any.
        overrides: settings of the search as `KEY=VALUE`, such as `output.search.beam=8`.
    """
    return Model.load(path, overrides)
