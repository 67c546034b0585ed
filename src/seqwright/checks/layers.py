"""What the layers have to say about themselves, once the lengths of the data are known."""

import numpy as np

from seqwright.config import Config
from seqwright.findings import Code, Findings, counted
from seqwright.layers import Shape, all_layers, entering_shapes
from seqwright.layers.coverage import note_unread_steps
from seqwright.training import Plan


def check_layers(config: Config, plan: Plan, findings: Findings) -> None:
    train = plan.train
    takes_last = config.output.purpose == "summary" and getattr(config.output, "pooling", None) == "last"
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
    """`shape` leads from the start of the layers to the one that has positions for at `most` so many steps."""
    fields = [(name, split[name]) for name in users for split in (plan.train, plan.dev)]
    steps = [shape.lengths(config.shapes(name)[0].lengths(field.lengths)) for name, field in fields]
    if longer := sum(int((own > most).sum()) for own in steps):
        own, (_, field) = max(zip(steps, fields, strict=True), key=lambda pair: pair[0].max())
        message = (
            f"this layer has {counted(most, 'position')}, but {longer:,} of {sum(map(len, steps)):,} examples are "
            f"longer, up to {own.max():,} steps at {field.places[int(own.argmax())]}; later steps share the last one"
        )
        findings.add("warning", Code.INPUT_TOO_LONG, message, ("length",), f"raise its length to {own.max()} or more")
