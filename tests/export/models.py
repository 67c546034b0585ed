"""Untrained models to export, and the programs in `examples` to run them with."""

import contextlib
import io
import runpy
import sys
from pathlib import Path
from unittest import mock

import torch

import seqwright
from seqwright.inference import Model
from seqwright.model import Network

EXAMPLES = Path(__file__).parents[2] / "examples"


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
    printed, folder = io.StringIO(), EXAMPLES / "python"
    with (
        mock.patch.multiple(sys, argv=[name, *map(str, arguments)], path=[str(folder), *sys.path]),
        contextlib.redirect_stdout(printed),
    ):
        runpy.run_path(str(folder / f"{name}.py"))
    return printed.getvalue().splitlines()
