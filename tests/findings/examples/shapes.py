"""These examples have layers that do not fit together, or faults in users' own modules."""

from tests.findings.actions import load, load_trusting, train
from tests.findings.edits import both, swap
from tests.findings.example import Example
from tests.findings.setups import (
    arch,
    classes,
    module,
    text,
    tracks,
)


def returning(result):
    return swap("return self.linear(values)", f"return {result}", "net.py")


EXAMPLES = {
    "arch without reorder": Example(
        arch, swap("RO 2 0 3 1\nL 8", "C 8 NLABEL 1 1\n#", "net.arch"), ["error axis-layout net.arch:4"]
    ),
    "arch of other labels": Example(
        arch,
        both(swap("NLABEL", "30", "net.arch"), swap("transcript}", "transcript, projection: false}")),
        ["error size-mismatch net.arch:5"],
    ),
    "layer after an arch": Example(
        arch, swap("net.arch", "net.arch\n      - conv: {channels: 9, groups: 9}"), ["error size-mismatch run.yaml:8"]
    ),
    "heads": Example(text, swap("depth: 1", "heads: 3"), ["error size-mismatch run.yaml:11"]),
    "pooled too early": Example(tracks, swap("relu", "pool"), ["error no-time-axis run.yaml:10"]),
    "unbounded lstm": Example(
        tracks,
        swap("relu", "lstm: {size: 4, cell_activation: softplus, output_activation: softplus}"),
        ["warning unbounded-state run.yaml:10"],
        repair=swap("size: 4", "size: 4, cell_clip: 10"),
    ),
    "stride beyond the kernel": Example(
        classes,
        swap("linear: 4", "conv: {channels: 4, kernel: 1, stride: 3}"),
        ["note unread-steps run.yaml:3"],
        repair=swap("kernel: 1", "kernel: 5"),
    ),
    "fixed batch size": Example(
        module, returning("self.linear(values.view(32, -1, 2))"), ["error module-failed net.py:11"]
    ),
    "mean over the batch": Example(
        module, returning("self.linear(values - values.mean(0))"), ["error mixes-examples net.py:10"]
    ),
    "mean over the padding": Example(
        module,
        returning("self.linear(values.mean(1))"),
        ["error depends-on-padding net.py:10"],
        repair=swap("mean(1)", "sum(1) / lengths[:, None]", "net.py"),
    ),
    "detached weights": Example(module, returning("self.linear(values).detach()"), ["warning no-gradient net.py:10"]),
    "model with code": Example(
        module, train, ["error untrusted-code runs/run/model.safetensors"], load, then=load_trusting
    ),
    "attention without positions": Example(
        text,
        swap("gru: 8", "transformer: {size: 8, depth: 1, sinusoids: false}"),
        ["warning no-order run.yaml:8"],
        repair=swap(", sinusoids: false", ""),
    ),
    "sigmoid before numbers": Example(
        tracks,
        both(swap("relu", "linear: 1\n      - sigmoid"), swap("per: step", "per: step\n  projection: false")),
        ["error output-range run.yaml:11"],
        repair=swap("\n      - sigmoid", ""),
    ),
    "too few positions": Example(
        tracks,
        swap("relu", "learned_positions: {length: 6}"),
        ["warning input-too-long run.yaml:10"],
        repair=swap("length: 6", "length: 8"),
    ),
}
