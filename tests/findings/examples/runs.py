"""These examples go wrong while training, on resuming, or with a finished model."""

import itertools
import shutil
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from unittest import mock

import seqwright
from seqwright.model.file import read_without_code, write_model_file
from seqwright.training.run_folder import RunFolder
from seqwright.training.state import Evaluator
from tests.devices.fake import fake_gpu
from tests.findings.actions import RUN, check, listen, load, request, restart, resume, train
from tests.findings.edits import append, both, content, swap
from tests.findings.example import Example
from tests.findings.setups import learning, module, series, spelled, text, tracks

# What differs between machines.
FREE = r"[\d,.]+ [GM]B(?= are free)|[\d,]+(?= parameters would fit)"
LOSSES = r"(?:(?<=by step )|(?<=risen from )|(?<=\d to )|(?<=loss of )|(?<=weights have ))[\d.,e+-]*\d"
SCORES = r"(?:(?<=rmse is )|(?<=accuracy is ))[\d.e+-]+"
RATES = r"(?<=the rate is now )[\d.]+"


def stop_a_forecast_as_it_ends():
    append("train: {steps: 2}\n")()
    with mock.patch("seqwright.training.refit.calibrate", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        train()


@contextmanager
def slow_evaluations():
    """By the run's clock, each takes 5 s, and a step next to nothing."""
    ticks = itertools.count()
    with mock.patch.object(Evaluator, "score", autospec=True, side_effect=Evaluator.score) as score:
        clock = SimpleNamespace(monotonic=lambda: 5 * score.call_count + next(ticks) / 20)
        with mock.patch("seqwright.training.health_warnings.time", clock):
            yield


@contextmanager
def gpus_without_nccl():
    """This is the first of two processes under torchrun. It is refused before it looks for the other."""
    torchrun = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    no_nccl = mock.patch("torch.distributed.is_nccl_available", return_value=False)
    with fake_gpu("cuda"), no_nccl, mock.patch.dict("os.environ", torchrun):
        yield


def spoil_the_checkpoint():
    saved = read_without_code(RUN / "checkpoint.safetensors")
    for weight in saved.weights.values():
        weight.copy_(-weight if weight.ndim == 2 and len(weight) == 4 else weight)
    write_model_file(RUN / "checkpoint.safetensors", saved)


def cut_the_model():
    (RUN / "model.safetensors").write_bytes((RUN / "model.safetensors").read_bytes()[:-9])


def nothing():
    pass


rename_a_class = both(swap("odd", "uneven", "train.csv"), swap("odd", "uneven", "dev.csv"))

EXAMPLES = {
    "port in use": Example(
        tracks,
        content("port", b"taken"),
        ["error cannot-listen --host 127.0.0.1"],
        call=listen,
        needs="fastapi",
        varying=r"(?<=port )\d+",
    ),
    "misspelt parameter": Example(
        tracks,
        content("request", b'{"exampels": [[[1, 2]]]}'),
        ["error bad-request request"],
        call=request,
        needs="fastapi",
    ),
    "too many examples": Example(
        tracks,
        content("request", b'{"examples": [1, 2, 3]}'),
        ["error over-limit request"],
        call=request,
        needs="fastapi",
    ),
    "too large": Example(tracks, swap("relu", "lstm: 9000000"), ["error out-of-memory run.yaml:10"], varying=FREE),
    "batch too large": Example(
        learning,
        swap("linear: 4", "linear: 9999}, {linear: 4"),
        ["error out-of-memory run.yaml:5"],
        during=lambda: mock.patch("seqwright.checks.memory.room_for_batches", return_value=2_000_000),
    ),
    "small disk": Example(
        learning,
        swap("linear: 4", "linear: 9999"),
        ["error out-of-disk runs/run"],
        during=lambda: mock.patch("seqwright.checks.dry_run.free_disk", return_value=500_000),
    ),
    "root of a negative number": Example(
        module, swap("(values)\n", "(values).sqrt()\n", "net.py"), ["error non-finite-loss run.yaml:3"], train
    ),
    "inputs that say nothing": Example(
        module,
        both(
            swap("steps: 12", "steps: 100\n  evaluate_every: 100"),
            swap("(values)\n", "((values - 500).relu())\n", "net.py"),
        ),
        ["warning constant-output run.yaml:8", "warning worse-than-baseline runs/run/model.safetensors"],
        train,
        about="constant-output",
    ),
    "module that ignores its input": Example(
        module, swap("(values)\n", "(0 * values)\n", "net.py"), ["error constant-output net.py:10"]
    ),
    "slow evaluations": Example(
        learning,
        append("  evaluate_every: 2\n"),
        ["note slow-run run.yaml:8"],
        train,
        during=slow_evaluations,
        varying=r"(?<=s on `)[^`]+",
    ),
    "budget meant as more": Example(
        learning,
        both(train, swap("steps: 12", "steps: 5")),
        ["warning budget-spent run.yaml:6"],
        train,
        repair=swap("steps: 5", "steps: 17"),
    ),
    "spoilt checkpoint": Example(
        learning,
        both(train, spoil_the_checkpoint, swap("steps: 12", "steps: 13")),
        ["warning worse-than-guessing runs/run"],
        train,
        then=restart,
        varying=LOSSES,
    ),
    "changed rate": Example(
        learning,
        both(train, swap("0.05", "0.04"), swap("steps: 12", "steps: 13")),
        ["error run-exists run.yaml:7"],
        train,
        then=resume,
    ),
    "second run": Example(
        learning,
        nothing,
        ["error run-locked runs/run"],
        train,
        during=lambda: RunFolder(seqwright.check("run.yaml").plan).locked(),
    ),
    "process that dies at once": Example(
        learning,
        nothing,
        ["error process-lost run.yaml:1"],
        partial(train, devices=2),
        during=lambda: mock.patch("sys.executable", shutil.which("false")),
        then=train,
    ),
    "torch without NCCL": Example(
        learning,
        nothing,
        ["error nccl-failed run.yaml:1"],
        train,
        during=gpus_without_nccl,
        then=train,
    ),
    "resuming with another class": Example(
        learning,
        both(train, rename_a_class),
        ["error checkpoint-mismatch runs/run/checkpoint.safetensors"],
        resume,
        then=restart,
    ),
    "targets out of reach": Example(
        learning,
        both(swap("odd", "x", "dev.csv"), swap("even", "odd", "dev.csv"), swap("x", "even", "dev.csv")),
        ["warning worse-than-baseline runs/run/model.safetensors"],
        train,
    ),
    "stopped forecast": Example(
        series,
        stop_a_forecast_as_it_ends,
        ["warning not-calibrated runs/run/model.safetensors"],
        load,
        repair=train,
    ),
    "folder for a report": Example(
        learning,
        lambda: (RUN / "report.html").mkdir(parents=True),
        ["warning report-failed runs/run/report.html"],
        train,
    ),
    "cut model": Example(
        learning,
        both(train, cut_the_model),
        ["error bad-model-file runs/run/model.safetensors"],
        load,
        repair=restart,
        varying=r"(?<=whole model file: ).*",
    ),
    "gru for ctranslate2": Example(
        text, append("export: {to: ctranslate2}\n"), ["error not-exportable run.yaml:8"], needs="ctranslate2"
    ),
    "module that exports otherwise": Example(
        module,
        both(
            swap("(values)\n", "(values) + torch.compiler.is_exporting()\n", "net.py"), append("export: {to: onnx}\n")
        ),
        ["error export-differs run.yaml:3"],
        train,
        repair=swap(" + torch.compiler.is_exporting()", "", "net.py"),
        then=check,
        varying=r"(?<=off by )[\d.e-]+",
        needs="onnxruntime",
    ),
    "starting with another token": Example(
        spelled,
        both(
            partial(train, overrides=["train.steps=1"]),
            append("z\n", "tokens.txt"),
            append("train: {start_from: runs/run}\nrun_dir: runs/next\n"),
        ),
        ["note changed-vocabulary run.yaml:13"],
        repair=swap("z\n", "", "tokens.txt"),
    ),
    "rate far too high": Example(
        tracks,
        swap("epochs: 2", "steps: 60\n  learning_rate: 99\n  optimizer: adam\n  evaluate_every: 60"),
        [
            "warning learning-rate run.yaml:17",
            "warning diverging run.yaml:17",
            "warning worse-than-baseline runs/run/model.safetensors",
        ],
        train,
        about="diverging",
        repair=swap("99", "0.03"),
        then=restart,
        varying="|".join([LOSSES, SCORES, RATES]),
    ),
}
