"""Untrained models to export, and the manual's programs to run them with."""

import contextlib
import io
import re
import sys
import types
from pathlib import Path
from unittest import mock

import torch

import seqwright
from seqwright.inference import Model
from seqwright.model import Network

PAGE = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
PROGRAMS = {name: code for code, name in re.findall(r"```python\n(# (\w+)\.py.*?)```", PAGE, re.DOTALL)}


def untrained(config, noise=0.3):
    """With noise on every weight, so that none is idle and the answers vary."""
    with mock.patch.multiple("seqwright.checks.stages", dry_run_training=mock.DEFAULT, check_budget=mock.DEFAULT):
        report = seqwright.check(config)
    assert report.ok, report.findings
    spec = report.plan.spec
    torch.manual_seed(0)
    network = Network(spec.architecture, spec.states).eval()
    with torch.no_grad():
        for weight in network.parameters():
            weight += noise * torch.randn_like(weight)
    return Model(spec, network)


def run_program(name, *arguments):
    """The lines that it prints."""
    modules, printed = {each: types.ModuleType(each) for each in ("texts", "inputs")}, io.StringIO()
    sys.modules.update(modules)
    try:
        with mock.patch("sys.argv", [name, *map(str, arguments)]), contextlib.redirect_stdout(printed):
            for own, module in (modules | {name: types.ModuleType(name)}).items():
                exec(PROGRAMS[own], vars(module))
    finally:
        for own in modules:
            del sys.modules[own]
    return printed.getvalue().splitlines()
