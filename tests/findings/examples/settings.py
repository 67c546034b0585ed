"""These examples have faults that the settings alone show."""

from functools import partial

from tests.findings.actions import install
from tests.findings.edits import append, both, content, swap
from tests.findings.example import Example
from tests.findings.setups import (
    arch,
    flags,
    speech,
    spelled,
    text,
    tracks,
)

EXAMPLES = {
    "misspelt key": Example(tracks, swap("epochs", "epocs"), ["error unknown-key run.yaml:16"]),
    "misspelt required key": Example(tracks, swap("channels", "chanels"), ["error unknown-key run.yaml:9"]),
    "misspelt section": Example(tracks, swap("output:", "ouput:"), ["error unknown-key run.yaml:11"]),
    "misspelt type key": Example(tracks, swap("type: series", "tpye: series"), ["error unknown-key run.yaml:6"]),
    "misspelt type": Example(tracks, swap("series", "seires"), ["error invalid-value run.yaml:6"]),
    "misspelt layer": Example(tracks, swap("relu", "rleu"), ["error invalid-value run.yaml:10"]),
    "misspelt choice": Example(tracks, swap("per: step", "per: steps"), ["error invalid-value run.yaml:14"]),
    "misspelt field": Example(text, swap("{source: dev", "{sorce: dev"), ["error unknown-key run.yaml:3"]),
    "missing field": Example(text, swap(", output: dev.tgt", ""), ["error missing-key run.yaml:3"]),
    "missing key": Example(tracks, swap("channels: 8, ", ""), ["error missing-key run.yaml:9"]),
    "repeated key": Example(tracks, swap("epochs: 2", "epochs: 2\n  epochs: 3"), ["error repeated-key run.yaml:17"]),
    "out of range": Example(tracks, swap("kernel: 3", "kernel: 0"), ["error invalid-value run.yaml:9"]),
    "boolean for a count": Example(tracks, swap("epochs: 2", "epochs: true"), ["error invalid-value run.yaml:16"]),
    "unclosed bracket": Example(tracks, swap("[a, b]", "[a, b"), ["error invalid-yaml run.yaml:7"]),
    "tab": Example(tracks, swap("  per", "\tper"), ["error invalid-yaml run.yaml:14"]),
    "empty config": Example(tracks, content("run.yaml", b""), ["error invalid-yaml run.yaml:1"]),
    "independent faults": Example(
        tracks,
        both(swap("train.csv", "gone.csv"), swap("kernel", "kernal"), swap("epochs: 2", "epochs: many")),
        ["error missing-file run.yaml:2", "error unknown-key run.yaml:9", "error invalid-value run.yaml:16"],
        repair=partial(install, tracks),
    ),
    "unknown metric": Example(tracks, swap("epochs: 2", "select_by: wer"), ["error invalid-value run.yaml:16"]),
    "no tokens to count": Example(tracks, swap("epochs: 2", "batch_unit: tokens"), ["error invalid-value run.yaml:16"]),
    "huge rate": Example(tracks, swap("epochs: 2", "learning_rate: 2"), ["warning learning-rate run.yaml:16"]),
    "only warm-up": Example(
        tracks, swap("epochs: 2", "epochs: 2\n  warmup: 4000"), ["warning short-budget run.yaml:17"]
    ),
    "idle pooling": Example(tracks, swap("per: step", "per: step\n  pooling: max"), ["warning no-effect run.yaml:15"]),
    "idle grouping": Example(speech, swap("lst}", "lst, group_by: id}"), ["warning no-effect run.yaml:1"]),
    "no separator": Example(spelled, swap("|\n", "", "tokens.txt"), ["error invalid-value run.yaml:10"]),
    "weight without a model": Example(
        speech, swap("transcript}", "transcript, search: {lm_weight: 2}}"), ["warning no-effect run.yaml:7"]
    ),
    "no frequencies": Example(
        speech, swap("audio", "audio\n    features: {high_hz: 8000}"), ["error invalid-value run.yaml:5"]
    ),
    "no groups": Example(tracks, swap("  group_by: id\n", ""), ["error missing-key run.yaml:4"]),
    "manifest": Example(speech, content("train.lst", b"path,text\n0.wav,no"), ["error missing-key run.yaml:3"]),
    "too few pieces": Example(text, swap("space", "{size: 4}"), ["error invalid-value run.yaml:7"]),
    "few updates": Example(
        flags,
        swap("5000", "25", "run.cfg"),
        ["warning epochs-or-updates run.cfg:8"],
        repair=append("--schedule_unit=epochs\n", "run.cfg"),
    ),
    "misspelt flag": Example(flags, append("--batchsze=4\n", "run.cfg"), ["warning unknown-key run.cfg:10"]),
    "early layer norm": Example(arch, swap("\nR\n", "\nLN 3\n", "net.arch"), ["note different-behaviour net.arch:3"]),
    "steps of a large corpus": Example(
        tracks,
        swap("epochs: 2", "steps: 500000"),
        ["note long-budget run.yaml:16"],
        varying=r"(?<=will take about ).*",
        repair=swap("500000", "400"),
    ),
}
