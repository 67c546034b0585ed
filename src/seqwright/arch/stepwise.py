"""Linear maps, activations, norms and augmentation: the lines that leave time as it is."""

from seqwright.arch.flow import Flow
from seqwright.arch.layout import BATCH, TIME, shown
from seqwright.arch.reader import Line
from seqwright.findings import Code, Edit, refusal
from seqwright.layers import Layer, Linear, activations
from seqwright.layers.bands import Conv2d
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.norms import BatchNorm, LayerNorm

PLAIN: dict[str, type[Layer]] = {
    "R": activations.Relu,
    "R6": activations.Relu6,
    "ELU": activations.Elu,
    "T": activations.Tanh,
    "HT": activations.HardTanh,
    "LG": activations.Log,
}


def plain(flow: Flow, line: Line) -> None:
    flow.emit(line, PLAIN[line.token]())


def swish(flow: Flow, line: Line) -> None:
    beta = line.values["beta"]
    flow.emit(line, activations.Silu() if beta == 1 else activations.Swish(beta=beta))


def dropout(flow: Flow, line: Line) -> None:
    flow.emit(line, Dropout(rate=line.values["dropout"]))


def cast(flow: Flow, line: Line) -> None:
    message = "`PC` has no effect: all layers compute in one precision"
    flow.faults.add("note", Code.NO_EFFECT, message, line.at(), "remove it", cause="cast")


def linear(flow: Flow, line: Line) -> None:
    size, out, bias = line["in"], line["out"], bool(line["bias"])
    flow.expect(line, (size, None, None, None), usual=(size, TIME, BATCH, None))
    flow.arrange(line, inner=0)
    layer: Layer = Linear(size=out, bias=bias, weight_norm=line.weight_norm, init="lecun")
    if flow.layout.width > size:  # the same map for each band
        layer = Conv2d(
            channels=out, kernel=(1, 1), bias=bias, weight_norm=line.weight_norm, init="lecun", in_channels=size
        )
    flow.emit(line, layer, flow.layout.resized(0, out))


def prelu(flow: Flow, line: Line) -> None:
    if (slopes := line["slopes"]) > 1:
        if 0 not in flow.layout.features or flow.layout.size(0) % slopes:
            message = f"the {slopes} slopes of `PR` run along axis 0, but it gets {shown(flow.layout.axes)}"
            help = "write `PR` alone for one slope, or bring the features to axis 0"
            flow.faults.add("error", Code.SIZE_MISMATCH, message, line.at("slopes"), help)
            return
        flow.arrange(line, inner=0)
    flow.emit(line, activations.Prelu(slopes=slopes, initial=line.values["initial"]))


def glu(flow: Flow, line: Line) -> None:
    axis = line["axis"]
    if (size := flow.features_on(line, axis)) % 2:
        message = f"`GLU` halves axis {axis}, which has an odd size in {shown(flow.layout.axes)}"
        raise refusal(Code.SIZE_MISMATCH, message, line.at("axis"), "name the features' axis, and make its size even")
    flow.arrange(line, inner=axis)
    flow.emit(line, activations.Glu(in_channels=size), flow.layout.resized(axis, size // 2))


def log_softmax(flow: Flow, line: Line) -> None:
    flow.features_on(line, line["axis"])
    flow.emit(line, activations.LogSoftmax(group=_group(flow, line, line.axes)))


def _group(flow: Flow, line: Line, axes: list[int]) -> int | None:
    """Store the features on `axes` side by side, and give their number unless they are all."""
    layout = flow.layout
    chosen = [axis for axis in layout.features if axis in axes]
    if len(chosen) == 1:
        flow.arrange(line, inner=chosen[0])
    group = (1, flow.layout.size(flow.layout.inner), layout.width)[len(chosen)]
    return None if group == layout.width else group


def layer_norm(flow: Flow, line: Line) -> None:
    axes = line.axes
    if axes == [3]:
        message = "`LN 3` is read as `LN 0 1 2`, which it meant in early wav2letter; later versions refuse it"
        axes, fix = [0, 1, 2], Edit(line.at("axis"), "0 1 2")
        flow.faults.add("note", Code.DIFFERENT_BEHAVIOUR, message, line.at(), "write `LN 0 1 2`", fix=fix, cause="LN 3")
    held = [flow.layout.axes[axis] for axis in axes]
    if BATCH in held:
        message = f"this `LN` covers the batch in {flow.described()}, so each example would depend on the others"
        raise refusal(Code.AXIS_LAYOUT, message, help=f"leave out axis {flow.layout.axes.index(BATCH)}")
    group = _group(flow, line, axes)
    flow.emit(line, LayerNorm(over="sequence" if TIME in held else "step", gain="scalar", group=group))


def batch_norm(flow: Flow, line: Line) -> None:
    for axis in line.axes:
        flow.features_on(line, axis)
    if (size := _group(flow, line, line.axes) or flow.layout.width) != line["size"]:
        message = f"`BN` expects {line['size']} features on its axes, but gets {shown(flow.layout.axes)}"
        raise refusal(Code.SIZE_MISMATCH, message, line.at("size"), f"write {size} here, or name other axes")
    flow.emit(line, BatchNorm(init="uniform", in_channels=size))


def spec_augment(flow: Flow, line: Line) -> None:
    layout, widest = flow.layout, line["frequency_width"]
    help = "make `SAUG` the first line"
    if not layout.fits((TIME, layout.width, None, None)):
        message = f"`SAUG` reads time on axis 0 and all frequencies on axis 1, but gets {flow.described()}"
        flow.faults.add("error", Code.AXIS_LAYOUT, message, line.at(), help)
    elif layout.width < widest:
        message = f"`SAUG` masks up to {widest} frequencies, but there are only {layout.width}"
        help = "lower this number, or use more filters"
        flow.faults.add("error", Code.SIZE_MISMATCH, message, line.at("frequency_width"), help)
    else:
        flow.emit(line, SpecAugment.model_validate({slot: line.values[slot] for slot in line.values if slot != "warp"}))
