"""Runs of the small table in the `tracks` fixture."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import seqwright
from seqwright.training.resuming import read_checkpoint
from seqwright.training.state import TrainerState

RUN = Path("runs/run")


def train(*overrides, **options):
    return seqwright.train("run.yaml", overrides=overrides, quiet=True, **options)


def log(kind, run=RUN):
    records = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return {record["step"]: record[kind] | {"seconds": record["seconds"]} for record in records if kind in record}


def read_state(run=RUN):
    return TrainerState.model_validate_json(read_checkpoint(Path(run, "checkpoint.safetensors")).trainer_state)


def refusal_code(*overrides, **options):
    with pytest.raises(seqwright.RefusedError) as refused:
        train(*overrides, **options)
    [finding] = refused.value.findings
    assert finding.file
    return finding.code


def assert_same_run(first, second):
    """Bit for bit: the model, the checkpoint, the snapshots and every score."""

    def contents(run):
        files = [Path(run, "model.safetensors"), Path(run, "checkpoint.safetensors"), *Path(run).glob("snapshots/s*")]
        return {file.name: safetensors.torch.load_file(file) for file in files}

    def scores(run):
        records = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
        return [(record["step"], record.get("dev"), record.get("mean")) for record in records]

    torch.testing.assert_close(contents(first), contents(second), atol=0, rtol=0)
    assert scores(first) == scores(second)
