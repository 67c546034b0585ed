"""These are the functions of the Python interface: `check`, `train` and `load`."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from seqwright.arch import is_arch
from seqwright.checks import Report, run_checks, train_checked
from seqwright.checks.arch_files import check_arch
from seqwright.checks.earlier_run import check_earlier_run
from seqwright.compat.detection import check_without_training, native_source
from seqwright.config import ConfigSource
from seqwright.findings import as_list, codes_named, log
from seqwright.inference import Model
from seqwright.layers.user_module import Given
from seqwright.ops.torch_state import forked_random_state, standard_torch_state
from seqwright.training import is_leader


@standard_torch_state(grad=True)
@forked_random_state()
def check(
    config: ConfigSource,
    *,
    overrides: Sequence[str] = (),
    allow: Collection[str] = (),
    features: int | None = None,
    labels: int | None = None,
) -> Report:
    """Find out in seconds whether a run can work. Faults are in the report; they are not raised.

    Args:
        config: a `Config`, a dict of the same shape, or the path of a YAML, flags or `.arch` file.
        overrides: settings as `KEY=VALUE`, such as `train.epochs=5`.
        allow: codes of findings to overrule.
        features: for a bare `.arch` file, its NFEAT.
        labels: for a bare `.arch` file, its NLABEL, the blank included.
    """
    codes, overrides = codes_named(allow), _listed(overrides)
    if isinstance(config, str | os.PathLike):
        if is_arch(Path(config)):
            return check_arch(Path(config), features, labels, codes)
        if report := check_without_training(Path(config), overrides, codes):
            return report
    report = run_checks(native_source(config), overrides, codes)
    if report.plan:
        report.findings += map(report.located, check_earlier_run(report.plan))
    return report


def train(
    config: ConfigSource,
    *,
    overrides: Sequence[str] = (),
    allow: Collection[str] = (),
    resume: bool = False,
    restart: bool = False,
    quiet: bool = False,
    devices: int = 1,
) -> Model:
    """Check, then train or resume, and return the best model. Raises `RefusedError` if the run cannot work.

    Args:
        resume: go on from the checkpoint even though settings other than the budget have changed.
        restart: move an earlier run aside and start again.
        quiet: show no progress on standard error.
        devices: train in so many processes on this machine, each with a GPU or with its share of the threads.
    """
    if resume and restart:
        raise ValueError("pass `resume` or `restart`, not both")
    report = run_checks(native_source(config), _listed(overrides), codes_named(allow), restart)
    if report.ok and is_leader():
        log(report.findings)
    return train_checked(report, "resume" if resume else "restart" if restart else "ask", quiet, devices)


def load(
    path: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    modules: Sequence[Given] = (),
    overrides: Sequence[str] = (),
    ensemble: Sequence[str | os.PathLike[str]] = (),
    precision: Literal["float32", "int8"] = "float32",
) -> Model:
    """Open a model file, or the best model in a run's folder, on the CPU.

    Args:
        trust_code: allow the file to import code that it names. No built-in layer names any.
        modules: your own modules, in the order of the layers: those that the file cannot import, or all.
            They are copied, and the copies get the trained weights.
        overrides: the search, the lexicon or the language model as `KEY=VALUE`, such as `output.search.beam=8`.
        ensemble: further models with the same labels, which answer together with this one.
        precision: with `int8`, linear layers multiply by weights of 8 bits, which is quicker on a CPU.
    """
    others = as_list(ensemble, "`ensemble` takes a list")
    return Model.load(path, _listed(overrides), trust_code, modules, others, precision)


def _listed(overrides: Sequence[str]) -> list[str]:
    return as_list(overrides, "`overrides` takes a list of `KEY=VALUE`")
