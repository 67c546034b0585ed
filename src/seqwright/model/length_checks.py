"""This module follows each example's length through the network, to find those that cannot work."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from seqwright.data import OUTPUT, Array, Split
from seqwright.data.examples import Indices
from seqwright.data.faults import Faults
from seqwright.findings import Code, Finding, Findings, Key, Location, Severity, counted
from seqwright.model.architecture import Architecture
from seqwright.outputs.capabilities import WritesText

# To leave out a few examples is routine. Above this share, the data is no longer what the user meant to train on.
_MOST_LEFT_OUT = 0.1


def front_steps(architecture: Architecture, split: Split) -> dict[str, Indices]:
    """Return the lengths after each front end, and those of the targets, which the work on an example grows with."""
    steps = {name: input.shape().lengths(split[name].lengths) for name, input in architecture.inputs.items()}
    return steps | ({OUTPUT: split[OUTPUT].lengths} if OUTPUT in split.fields else {})


def encoded_steps(architecture: Architecture, split: Split) -> dict[str, Indices]:
    return {name: architecture.shapes(name)[-1].lengths(split[name].lengths) for name in architecture.encoded}


def long_enough(architecture: Architecture, split: Split) -> np.typing.NDArray[np.bool_]:
    """Mark the examples that leave every encoder at least one step."""
    has_steps = (steps > 0 for steps in encoded_steps(architecture, split).values())
    return reduce(np.logical_and, has_steps, np.ones(len(split), np.bool_))


def check_alignment(architecture: Architecture, split: Split, findings: Findings) -> None:
    """Report the examples in which what is set side by side, step for step, is not equally long."""
    if len(split.fields) == 1:
        return
    usable, front = long_enough(architecture, split), front_steps(architecture, split)
    for name in architecture.encoded:
        parts = {part: front[part] for part in architecture.parts(name)}
        _require_equal(parts, usable, split, "inputs that `join` need the same steps", findings)
    if architecture.output.purpose == "steps" and OUTPUT in split.fields:
        for name in architecture.encoded:
            _require_a_step_per_target(architecture, name, split.where(usable), findings)
    elif architecture.reads_each_step:
        help = "this output reads its inputs step by step, so their layers must leave the same steps"
        _require_equal(encoded_steps(architecture, split), usable, split, help, findings)


def _require_a_step_per_target(architecture: Architecture, name: str, split: Split, findings: Findings) -> None:
    targets, shapes = split[OUTPUT], architecture.shapes(name)
    steps = shapes[-1].lengths(split[name].lengths)
    if len(faulty := np.flatnonzero(steps != targets.lengths)):
        index = int(faulty[0])
        wanted, given, place = int(targets.lengths[index]), int(split[name].lengths[index]), targets.places[index]
        message = f"`{name}` gives {counted(int(steps[index]), 'step')} for the {counted(wanted, 'target')} at {place}"
        at: Location | Key = place
        help = "give each step of the input one target, or set `per: sequence`"
        if shapes[0].lengths(given) == wanted:
            layer = next(layer for layer, shape in enumerate(shapes[1:]) if shape.lengths(given) != wanted)
            at = architecture.layer_key(name, layer)
            help = "this layer changes the length: with a target per step, use stride 1 and `causal` or `same` padding"
        cause = at.file if isinstance(at, Location) else at
        findings.add("error", Code.LENGTH_MISMATCH, message, at, help, cause=cause, times=len(faulty))


def _require_equal(steps: Mapping[str, Indices], usable: Array, split: Split, help: str, findings: Findings) -> None:
    first, *others = steps

    def describe(name: str, faulty: Indices, occurrence: int) -> Finding:
        index = int(faulty[occurrence])
        message = (
            f"`{name}` has {counted(int(steps[name][index]), 'step')} here, but `{first}` has {steps[first][index]:,}"
        )
        return Finding("error", Code.LENGTH_MISMATCH, message, split[name].places[index], help)

    for name in others:
        if len(faulty := np.flatnonzero(usable & (steps[name] != steps[first]))):
            Faults((split[name].places.name, name), faulty, partial(describe, name, faulty)).report(findings)


def shortfall(architecture: Architecture, name: str, length: int) -> tuple[str, str]:
    """Say what is wrong with an example that is too short for the encoder of `name`, and what would do."""
    input = architecture.inputs[name]
    needed = input.describe_length(architecture.shapes(name)[-1].shortest())
    return f"has {input.describe_length(length)}, but the network needs {needed}" if length else "is empty", needed


def report_short(
    architecture: Architecture, split: Split, severity: Severity, outcome: str, findings: Findings
) -> None:
    """Name the examples that leave an encoder no step. `outcome` says what becomes of them."""
    for name, steps in encoded_steps(architecture, split).items():
        if not len(short := np.flatnonzero(steps == 0)):
            continue
        shapes = architecture.shapes(name)
        given, place = int(split[name].lengths[short[0]]), split[name].places[int(short[0])]
        fault, _ = shortfall(architecture, name, given)
        message = f"{fault}; {len(short):,} of {counted(len(split), 'example')} too short{outcome}"
        at: Location | Key = place
        subject, help = "this example", "remove such examples"
        if shapes[0].lengths(given):
            index = next(index for index, shape in enumerate(shapes[1:]) if not shape.lengths(given))
            kind, left = architecture.layers(name)[index].kind, counted(shapes[index].lengths(given), "step")
            padding = "pad the layers: `padding: same`, which is -1 in an `.arch` file"
            help = f"`{name}.{index}.{kind}` gets {left}, too few for it: {help}, or {padding}"
            if severity == "error" and len(short) == len(split):  # then the fault is the network's
                at = architecture.layer_key(name, index)
                subject, help = f"this layer gets {left}, too few for it: {place}", f"remove it, or {padding}"
        findings.add(severity, Code.INPUT_TOO_SHORT, f"{subject} {message}", at, help)


def scorable(architecture: Architecture, split: Split, findings: Findings) -> Split:
    """Return the examples to score. Those too short get an empty answer if the output has one, or are left out."""
    if isinstance(architecture.output, WritesText):
        report_short(architecture, split, "warning", ", and given an empty answer", findings)
        return split
    report_short(architecture, split, "warning", ", and left out", findings)
    return split.where(long_enough(architecture, split))


def trainable(architecture: Architecture, split: Split, findings: Findings) -> np.typing.NDArray[np.bool_]:
    """Mark the examples that the network can learn from, and report the others."""
    usable = long_enough(architecture, split)
    report_short(architecture, split, _severity(~usable), ", and left out", findings)

    if not architecture.inputs:
        return usable
    name, targets = architecture.encoded[0], split[OUTPUT]
    steps, needed = encoded_steps(architecture, split)[name], architecture.steps_needed(targets)
    cramped = usable & (steps < needed)
    if cramped.any():
        index = int(cramped.argmax())
        stride = architecture.shapes(name)[-1].stride // architecture.inputs[name].shape().stride
        message = (
            f"this target needs {needed[index]:,} steps, but the network gives {steps[index]:,}"
            f"{f' at a stride of {stride:,}' * (stride > 1)}; "
            f"{cramped.sum():,} of {counted(len(split), 'target')} too long, and left out"
        )
        fitting = int((front_steps(architecture, split)[name] // np.maximum(needed, 1))[cramped].min())
        help = "check that the text belongs to this input, or use longer tokens such as words"
        if 0 < fitting < stride:
            help = f"lower the layers' total stride from {stride} to {fitting}, or use longer tokens such as words"
        help = architecture.inputs[name].help_for_stride(stride) or help
        findings.add(_severity(cramped), Code.TARGET_TOO_LONG, message, targets.places[index], help)
    return usable & ~cramped & _within_context(architecture, split, findings)


def _within_context(architecture: Architecture, split: Split, findings: Findings) -> np.typing.NDArray[np.bool_]:
    """Mark the examples that a base model has positions for, and report the others."""
    limits = {name: input.longest_input() for name, input in architecture.inputs.items()}
    kept = np.ones(len(split), np.bool_)
    for name, most in (limits | {OUTPUT: architecture.output.longest_target()}).items():
        if most and (beyond := split[name].lengths > most).any():
            input, index = architecture.inputs.get(name), int(beyond.argmax())
            limit = input.describe_length(most) if input else counted(most, "token")
            message = (
                f"this {'example' if input else 'target'} is longer than the {limit} that the base model takes; "
                f"{beyond.sum():,} of {len(split):,} are, and are left out"
            )
            help = "cut them into shorter examples: a recording by `offset` and `duration`, a text into sentences"
            findings.add(_severity(beyond), Code.INPUT_TOO_LONG, message, split[name].places[index], help)
            kept &= ~beyond
    return kept


def _severity(left_out: np.typing.NDArray[np.bool_]) -> Severity:
    return "error" if left_out.sum() > _MOST_LEFT_OUT * len(left_out) else "warning"
