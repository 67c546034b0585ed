"""`V`, `RO` and `PD`. The first two only rename axes, unless features must change their order."""

import math

from seqwright.arch.flow import Flow
from seqwright.arch.layout import BATCH, TIME, Layout, shown
from seqwright.arch.reader import Line, spanning
from seqwright.arch.tokens import CONVOLUTIONS, SLOTS
from seqwright.findings import Code, Edit, refusal
from seqwright.layers.padding import Pad


def view(flow: Flow, line: Line, following: Line | None) -> None:
    """`following` is the next line that states its input's size, which shows what a faulty `V` was meant to do."""
    sizes = [line[slot.name] for slot in SLOTS["V"]]
    if sizes.count(-1) > 1:
        raise refusal(Code.INVALID_VALUE, "`V` can infer only one size", help="keep one -1; a 0 keeps an axis as it is")
    layout = flow.layout
    axes = layout.view(sizes)
    if axes is None:
        _report_view(flow, line, sizes, following)
        return
    viewed = Layout.of(*axes)
    if list(map(viewed.size, viewed.features)) == list(map(layout.size, layout.features)):
        flow.known = Layout(axes, viewed.features[layout.features.index(layout.inner)])
    else:
        flow.arrange(line, inner=layout.features[0])
        flow.known = viewed
    flow.reshaped_by = line


def _report_view(flow: Flow, line: Line, sizes: list[int], following: Line | None) -> None:
    layout = flow.layout
    kept = [axis for axis, size in zip(layout.axes, sizes, strict=True) if size == 0]
    code, help = Code.AXIS_LAYOUT, "keep time and the batch on axes of their own, with 0 or -1; only `RO` moves them"
    if -1 not in sizes and not (TIME in kept and BATCH in kept):
        fault = f"gives {'the batch' if TIME in kept else 'time'} a fixed size"
    elif TIME not in kept and BATCH not in kept:
        fault = "folds the batch into time"
    elif (stated := _stated_width(layout, sizes)) != layout.width:
        code, fault = Code.SIZE_MISMATCH, f"has room for {stated} features a step, not {layout.width}"
        help = f"make the sizes multiply to {layout.width}"
    else:
        fault = "mixes the steps or the examples with the features"
    message = f"this `V` {fault}: it gets {shown(layout.axes)}"

    # At the start of a file, the first convolution tells which of the two usual lines was meant.
    at_start = layout.axes == (TIME, flow.features, 1, BATCH)
    if not (at_start and following and following.token in CONVOLUTIONS and following["in"] in (1, layout.width)):
        raise refusal(code, message, help=help)
    if following["in"] == layout.width:
        numbers, flow.known = "-1 1 NFEAT 0", Layout.of(TIME, 1, layout.width, BATCH)
    else:
        numbers = "-1 NFEAT 1 0"
    fix = Edit(spanning(list(line.words.values())), numbers)
    flow.faults.add("error", code, message, line.at(), f"write `V {numbers}`", fix=fix)


def _stated_width(layout: Layout, sizes: list[int]) -> int:
    axes = (size or axis for axis, size in zip(layout.axes, sizes, strict=True))
    return abs(math.prod(axis for axis in axes if isinstance(axis, int)))


def reorder(flow: Flow, line: Line) -> None:
    count = len(line.axes)
    if sorted(line.axes) != list(range(count)):
        message = f"`RO` must name each of the axes 0 to {count - 1} once"
        raise refusal(Code.INVALID_VALUE, message, help="after convolutions, the usual line is `RO 2 0 3 1`")
    flow.known = flow.layout.reordered([*line.axes, *range(count, 4)])
    flow.reshaped_by = line


def pad(flow: Flow, line: Line) -> None:
    value = line.values["value"]
    for axis, holds in enumerate(flow.layout.axes):
        before, after = line[f"before{axis}"], line[f"after{axis}"]
        if not before + after:
            continue
        if holds == BATCH:
            message = f"`PD` pads axis {axis}, which is the batch in {flow.described()}"
            raise refusal(Code.AXIS_LAYOUT, message, line.at(f"before{axis}"), "pad only time and features")
        if holds == TIME:
            flow.emit(line, Pad(steps=(before, after), value=value))
        else:
            flow.arrange(line, inner=flow.layout.other(axis))
            channels = flow.layout.size(flow.layout.inner)
            layer = Pad(features=(before * channels, after * channels), value=value)
            flow.emit(line, layer, flow.layout.resized(axis, before + holds + after))
