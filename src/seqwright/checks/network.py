"""These checks find networks that run, but do not suit the data's lengths or cannot learn what they are meant to."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, Key, Severity, counted, refusal
from seqwright.layers import Layer, Shape, all_layers, entering_shapes
from seqwright.layers.conv_blocks import Tds
from seqwright.layers.norms import LayerNorm
from seqwright.layers.unread_steps import note_unread_steps
from seqwright.model import States
from seqwright.model.streaming import why_not_in_segments
from seqwright.outputs.capabilities import LabelsRows, OptionalProjection
from seqwright.training import Plan


def check_layers(config: Config, plan: Plan, findings: Findings) -> None:
    """Let each input and layer check itself against the lengths that reach it."""
    train = plan.train
    takes_last = isinstance(config.output, LabelsRows) and config.output.reads_last_step()
    for name, input in config.inputs.items():
        with findings.scope("inputs", name):
            input.check(train[name], plan.spec.states[name], config.layers(name), findings)
    for owner in dict.fromkeys(map(config.owner, config.encoded)):
        layers, (before, *_) = config.layers(owner), config.shapes(owner)
        # Shared layers meet the steps of every input that passes through them.
        users = [name for name in config.encoded if config.owner(name) == owner]
        lengths = np.unique(np.concatenate([config.shapes(name)[0].lengths(train[name].lengths) for name in users]))
        shapes = entering_shapes(layers, before.restarted())
        for key, layer in all_layers(layers):
            if (entering := shapes[key].lengths(lengths)).any():
                with findings.scope("inputs", owner, "layers", *key):
                    layer.check(shapes[key], entering[entering > 0], findings)
                    if most := layer.most_steps():
                        _report_longer(config, users, shapes[key], most, plan, findings)
        with findings.scope("inputs", owner, "layers"):
            note_unread_steps(layers, before, lengths, findings, takes_last=takes_last)


def _report_longer(config: Config, users: list[str], shape: Shape, most: int, plan: Plan, findings: Findings) -> None:
    """Warn of examples longer than `most` steps at a layer, to which `shape` leads from the first one."""
    fields = [(name, split[name]) for name in users for split in (plan.train, plan.dev)]
    steps = [shape.lengths(config.shapes(name)[0].lengths(field.lengths)) for name, field in fields]
    if longer := sum(int((own > most).sum()) for own in steps):
        own, (_, field) = max(zip(steps, fields, strict=True), key=lambda pair: pair[0].max())
        message = (
            f"this layer has {counted(most, 'position')}, but {longer:,} of {sum(map(len, steps)):,} examples are "
            f"longer, up to {own.max():,} steps at {field.places[int(own.argmax())]}; later steps share the last one"
        )
        findings.add("warning", Code.INPUT_TOO_LONG, message, ("length",), f"raise its length to {own.max()} or more")


def check_truncation(config: Config, states: States) -> None:
    """Refuse truncated backpropagation for a network that cannot carry its state from segment to segment."""
    if config.train.truncated_bptt and (obstacle := why_not_in_segments(config, states)):
        message = f"`truncated_bptt` cannot cut the examples into segments: {obstacle}"
        help = "remove it, or use one input, layers that read forward or within a window, and `values` or `classes`"
        raise refusal(Code.INVALID_VALUE, message, ("train", "truncated_bptt"), help)


class _Placed(NamedTuple):
    key: Key
    layer: Layer
    before: Shape  # with the context counted from here

    @property
    def own(self) -> Shape:
        return self.layer.shape(self.before)


def check_design(config: Config, states: States, findings: Findings) -> None:
    """Report the faults that no single layer can see: lost order, broken causality and a bounded output."""
    owners = list(dict.fromkeys(map(config.owner, config.encoded)))
    are_ordered = [_check_order(config, owner, findings) for owner in owners]
    if all(are_ordered):  # else one setting has usually taken the positions from both sides
        _check_decoder_order(config, findings)
    for owner in owners:
        _check_causality(config, owner, findings)
        _check_range(config, owner, states, findings)


def _leaves(config: Config, owner: str) -> Iterator[_Placed]:
    """Yield the layers that hold no others."""
    layers = config.layers(owner)
    shapes = entering_shapes(layers, config.shapes(owner)[0])
    for key, layer in all_layers(layers):
        if not layer.chains():
            yield _Placed(("inputs", owner, "layers", *key), layer, shapes[key].restarted())


def _check_order(config: Config, owner: str, findings: Findings) -> bool:
    """Return whether anything marks where a step stands, and report if not: attention alone sees a set."""
    leaves, purpose = list(_leaves(config, owner)), config.output.purpose
    if owner in config.bases or any(each.layer.knows_order(each.before) for each in leaves):
        return True
    if attending := [each for each in leaves if each.layer.positions_key]:
        first = attending[0]
        at: Key = (*first.key, first.layer.positions_key or "")
        subject, remedy = f"this `{first.layer.kind}` has no positions", f"turn on its `{at[-1]}`, or put"
    elif purpose == "attention" and config.shapes(owner)[-1].has_time:
        at, subject, remedy = ("inputs", owner, "layers"), "the decoder attends to these steps as a set", "add"
    else:
        return True
    message = f"{subject}, and no other layer tells the order of `{owner}`: `a b c` and `c b a` look alike to the model"
    help = f"{remedy} `sinusoidal_positions`, a `conv` or an `lstm` first (in an `.arch` file: `SINPOSEMB`)"
    # One answer for a sequence may rightly ignore its order.
    findings.add("note" if purpose == "summary" else "warning", Code.NO_ORDER, message, at, help)
    return False


def _check_decoder_order(config: Config, findings: Findings) -> None:
    if (decoder := config.decoder_blocks) and not decoder.has_positions:
        message = "the decoder has no positions, so it must work out the order of its own tokens from its mask alone"
        help = "turn on its `sinusoids`, or set `relative_distance`"
        findings.add("note", Code.NO_ORDER, message, (OUTPUT, "decoder", "sinusoids"), help)


def _check_causality(config: Config, owner: str, findings: Findings) -> None:
    """Report a layer that sees all later steps, which undoes the care that made the others causal."""
    purpose, leaves = config.output.purpose, list(_leaves(config, owner))
    if purpose not in ("steps", "alignment") or any(finding.code == Code.FUTURE_LEAK for finding in findings):
        return
    causal = next((each.layer.kind for each in leaves if _is_meant_causal(each)), None)
    seeing = [each for each in leaves if math.isinf(each.own.right)]
    if causal and not seeing and math.isinf(config.shapes(owner)[0].right) and owner not in config.bases:
        message = (
            f"the features are normalised over the whole recording, so the model is not causal as its `{causal}` is"
        )
        help = "if it is to run live, set `normalize: training`, or a `context` with no frames to the right"
        findings.add("note", Code.FUTURE_LEAK, message, ("inputs", owner, "features", "normalize"), help)
    if not causal or not seeing:
        return
    # A layer that reads both ways says so. A norm does not, so it is seldom meant to.
    only_norms = all(isinstance(each.layer, LayerNorm | Tds) for each in seeing)
    kind = seeing[0].layer.kind
    how = "takes its statistics over the whole sequence" if only_norms else "reads every later step"
    message = (
        f"this `{kind}` {how}, so the network is not causal although its `{causal}` is: each result depends on the "
        "last step too, and scores will be better than where the future is not known"
    )
    remedy = "normalise over each `step` (in an `.arch` file: leave time out of the axes)"
    help = remedy if only_norms else "if the model is to run live, replace it"
    severity: Severity = "warning" if only_norms and purpose == "steps" else "note"
    findings.add(severity, Code.FUTURE_LEAK, message, seeing[0].key, help)


def _is_meant_causal(placed: _Placed) -> bool:
    layer, own = placed.layer, placed.own
    is_declared = getattr(layer, "causal", False) or getattr(layer, "padding", None) == "causal"
    return is_declared or (0 < own.left < math.inf and not own.right)


def _check_range(config: Config, owner: str, states: States, findings: Findings) -> None:
    layers, shapes, output = config.layers(owner), config.shapes(owner), config.output
    if not isinstance(output, OptionalProjection):
        return
    index = max((index for index, layer in enumerate(layers) if not layer.keeps_bounds), default=None)
    if index is None or output.projects() or not (bounds := layers[index].bounds(shapes[index])):
        return
    if objection := output.objection_to(bounds, states[OUTPUT]):
        kind = layers[index].kind
        message = f"this last `{kind}` gives {bounds[0]:g} to {bounds[1]:g}, but {objection.consequence}"
        help = "end the network with a linear layer: the output applies whatever activation its loss needs"
        findings.add(objection.severity, Code.OUTPUT_RANGE, message, ("inputs", owner, "layers", index, kind), help)
