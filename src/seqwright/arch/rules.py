"""A rule for each token turns its line into native layers.

`V` and `RO` only rename axes, unless features must change their order. The rules that slide a window are in
`convolutions`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

from seqwright.arch.axes import BATCH, TIME, CompilerState, Layout, UnknownLayoutError, shown
from seqwright.arch.convolutions import convolution, pooling, require_odd_kernel, tds
from seqwright.arch.grammar import CONVOLUTIONS, ELEMENTWISE, SLOTS
from seqwright.arch.parser import Line, spanning
from seqwright.findings import Code, Edit, Location, RefusedError, refusal
from seqwright.layers import Layer, Linear, activations
from seqwright.layers.conformer import Conformer, RelativeTransformer
from seqwright.layers.conv2d import Conv2d
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.embedding import LearnedPositions, SinusoidalPositions
from seqwright.layers.norms import BatchNorm, LayerNorm
from seqwright.layers.padding import Pad
from seqwright.layers.recurrent import Gru, Lstm, Rnn


def view(state: CompilerState, line: Line, following: Line | None) -> None:
    """Compile a `V`. `following` is the next line that states its input's size, and hints at a repair."""
    sizes = [line[slot.name] for slot in SLOTS["V"]]
    if sizes.count(-1) > 1:
        raise refusal(Code.INVALID_VALUE, "`V` can infer only one size", help="keep one -1; a 0 keeps an axis as it is")
    layout = state.layout
    axes = layout.view(sizes)
    if axes is None:
        _report_view(state, line, sizes, following)
        return
    viewed = Layout.of(*axes)
    if list(map(viewed.size, viewed.features)) == list(map(layout.size, layout.features)):
        state.known = Layout(axes, viewed.features[layout.features.index(layout.inner)])
    else:
        state.arrange(line, inner=layout.features[0])
        state.known = viewed
    state.reshaped_by = line


def _report_view(state: CompilerState, line: Line, sizes: list[int], following: Line | None) -> None:
    layout = state.layout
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
    at_start = layout.axes == (TIME, state.features, 1, BATCH)
    if not (at_start and following and following.token in CONVOLUTIONS and following["in"] in (1, layout.width)):
        raise refusal(code, message, help=help)
    if following["in"] == layout.width:
        numbers, state.known = "-1 1 NFEAT 0", Layout.of(TIME, 1, layout.width, BATCH)
    else:
        numbers = "-1 NFEAT 1 0"
    fix = Edit(spanning(list(line.words.values())), numbers)
    state.faults.add("error", code, message, line.at(), f"write `V {numbers}`", fix=fix)


def _stated_width(layout: Layout, sizes: list[int]) -> int:
    axes = (size or axis for axis, size in zip(layout.axes, sizes, strict=True))
    return abs(math.prod(axis for axis in axes if isinstance(axis, int)))


def reorder(state: CompilerState, line: Line) -> None:
    count = len(line.axes)
    if sorted(line.axes) != list(range(count)):
        message = f"`RO` must name each of the axes 0 to {count - 1} once"
        raise refusal(Code.INVALID_VALUE, message, help="after convolutions, the usual line is `RO 2 0 3 1`")
    state.known = state.layout.reordered([*line.axes, *range(count, 4)])
    state.reshaped_by = line


def pad(state: CompilerState, line: Line) -> None:
    value = line.values["value"]
    for axis, holds in enumerate(state.layout.axes):
        before, after = line[f"before{axis}"], line[f"after{axis}"]
        if not before + after:
            continue
        if holds == BATCH:
            message = f"`PD` pads axis {axis}, which is the batch in {state.described()}"
            raise refusal(Code.AXIS_LAYOUT, message, line.at(f"before{axis}"), "pad only time and features")
        if holds == TIME:
            state.emit(line, Pad(steps=(before, after), value=value))
        else:
            state.arrange(line, inner=state.layout.other(axis))
            channels = state.layout.size(state.layout.inner)
            layer = Pad(features=(before * channels, after * channels), value=value)
            state.emit(line, layer, state.layout.resized(axis, before + holds + after))


PLAIN: dict[str, type[Layer]] = {
    "R": activations.Relu,
    "R6": activations.Relu6,
    "ELU": activations.Elu,
    "T": activations.Tanh,
    "HT": activations.HardTanh,
    "LG": activations.Log,
}


def plain(state: CompilerState, line: Line) -> None:
    state.emit(line, PLAIN[line.token]())


def swish(state: CompilerState, line: Line) -> None:
    beta = line.values["beta"]
    state.emit(line, activations.Silu() if beta == 1 else activations.Swish(beta=beta))


def dropout(state: CompilerState, line: Line) -> None:
    state.emit(line, Dropout(rate=line.values["dropout"]))


def cast(state: CompilerState, line: Line) -> None:
    message = "`PC` has no effect: all layers compute in one precision"
    state.faults.add("note", Code.NO_EFFECT, message, line.at(), "remove it", cause="cast")


def linear(state: CompilerState, line: Line) -> None:
    size, out, bias = line["in"], line["out"], bool(line["bias"])
    state.expect(line, (size, None, None, None), usual=(size, TIME, BATCH, None))
    state.arrange(line, inner=0)
    layer: Layer = Linear(size=out, bias=bias, weight_norm=line.weight_norm, init="lecun")
    if state.layout.width > size:  # the same map for each band
        layer = Conv2d(
            channels=out, kernel=(1, 1), bias=bias, weight_norm=line.weight_norm, init="lecun", in_channels=size
        )
    state.emit(line, layer, state.layout.resized(0, out))


def prelu(state: CompilerState, line: Line) -> None:
    if (slopes := line["slopes"]) > 1:
        if 0 not in state.layout.features or state.layout.size(0) % slopes:
            message = f"the {slopes} slopes of `PR` run along axis 0, but it gets {shown(state.layout.axes)}"
            help = "write `PR` alone for one slope, or bring the features to axis 0"
            state.faults.add("error", Code.SIZE_MISMATCH, message, line.at("slopes"), help)
            return
        state.arrange(line, inner=0)
    state.emit(line, activations.Prelu(slopes=slopes, initial=line.values["initial"]))


def glu(state: CompilerState, line: Line) -> None:
    axis = line["axis"]
    if (size := state.features_on(line, axis)) % 2:
        message = f"`GLU` halves axis {axis}, which has an odd size in {shown(state.layout.axes)}"
        raise refusal(Code.SIZE_MISMATCH, message, line.at("axis"), "name the features' axis, and make its size even")
    state.arrange(line, inner=axis)
    state.emit(line, activations.Glu(in_channels=size), state.layout.resized(axis, size // 2))


def log_softmax(state: CompilerState, line: Line) -> None:
    state.features_on(line, line["axis"])
    state.emit(line, activations.LogSoftmax(group=_group(state, line, line.axes)))


def _group(state: CompilerState, line: Line, axes: list[int]) -> int | None:
    """Store the features on `axes` side by side, and give their number unless they are all."""
    layout = state.layout
    chosen = [axis for axis in layout.features if axis in axes]
    if len(chosen) == 1:
        state.arrange(line, inner=chosen[0])
    group = (1, state.layout.size(state.layout.inner), layout.width)[len(chosen)]
    return None if group == layout.width else group


def layer_norm(state: CompilerState, line: Line) -> None:
    axes = line.axes
    if axes == [3]:
        message = "`LN 3` is read as `LN 0 1 2`, which it meant in early wav2letter; later versions refuse it"
        axes, fix = [0, 1, 2], Edit(line.at("axis"), "0 1 2")
        state.faults.add(
            "note", Code.DIFFERENT_BEHAVIOUR, message, line.at(), "write `LN 0 1 2`", fix=fix, cause="LN 3"
        )
    held = [state.layout.axes[axis] for axis in axes]
    if BATCH in held:
        message = f"this `LN` covers the batch in {state.described()}, so each example would depend on the others"
        raise refusal(Code.AXIS_LAYOUT, message, help=f"leave out axis {state.layout.axes.index(BATCH)}")
    group = _group(state, line, axes)
    state.emit(line, LayerNorm(over="sequence" if TIME in held else "step", gain="scalar", group=group))


def batch_norm(state: CompilerState, line: Line) -> None:
    for axis in line.axes:
        state.features_on(line, axis)
    if (size := _group(state, line, line.axes) or state.layout.width) != line["size"]:
        message = f"`BN` expects {line['size']} features on its axes, but gets {shown(state.layout.axes)}"
        raise refusal(Code.SIZE_MISMATCH, message, line.at("size"), f"write {size} here, or name other axes")
    state.emit(line, BatchNorm(init="uniform", in_channels=size))


def spec_augment(state: CompilerState, line: Line) -> None:
    layout, widest = state.layout, line["frequency_width"]
    help = "make `SAUG` the first line"
    if not layout.fits((TIME, layout.width, None, None)):
        message = f"`SAUG` reads time on axis 0 and all frequencies on axis 1, but gets {state.described()}"
        state.faults.add("error", Code.AXIS_LAYOUT, message, line.at(), help)
    elif layout.width < widest:
        message = f"`SAUG` masks up to {widest} frequencies, but there are only {layout.width}"
        help = "lower this number, or use more filters"
        state.faults.add("error", Code.SIZE_MISMATCH, message, line.at("frequency_width"), help)
    else:
        state.emit(
            line, SpecAugment.model_validate({slot: line.values[slot] for slot in line.values if slot != "warp"})
        )


RECURRENT: dict[str, type[Rnn | Gru | Lstm]] = {"RNN": Rnn, "GRU": Gru, "LSTM": Lstm}


def recurrent(state: CompilerState, line: Line) -> None:
    state.expect(line, (line["in"], BATCH, TIME, 1))
    size, both, dropout = line["out"], line["bidirectional"] > 0, line.values["dropout"]
    if dropout and line["levels"] == 1:
        if line.exact:
            message = f"the dropout of `{line.token}` has no effect: it acts between the levels, and there is only one"
            state.faults.add("note", Code.NO_EFFECT, message, line.at("dropout"), "use a `DO` line instead")
        dropout = 0
    layer = RECURRENT[line.token](size=size, depth=line["levels"], bidirectional=both, dropout=dropout)
    state.emit(line, layer, state.layout.resized(0, size * (1 + both)))


def learned_positions(state: CompilerState, line: Line) -> None:
    _keeping_the_width(state, line, LearnedPositions(length=line["length"], dropout=line.values["dropout"]))


def sinusoidal_positions(state: CompilerState, line: Line) -> None:
    _keeping_the_width(state, line, SinusoidalPositions(scale=line.values["scale"]))


def transformer(state: CompilerState, line: Line) -> None:
    own = {"norm": "branch" if line["pre_norm"] else "post", "causal": bool(line["causal"])}
    _keeping_the_width(state, line, RelativeTransformer.model_validate(_attention(line) | own))


def conformer(state: CompilerState, line: Line) -> None:
    require_odd_kernel(state, line)
    _keeping_the_width(state, line, Conformer.model_validate(_attention(line) | {"kernel": line["kernel"]}))


def _attention(line: Line) -> dict[str, object]:
    return {slot: line.values[slot] for slot in ("heads", "feed_forward", "context", "dropout", "layer_drop")}


def _keeping_the_width(state: CompilerState, line: Line, layer: Layer) -> None:
    state.expect(line, (line["in"], TIME, BATCH, 1))
    state.emit(line, layer)


RULES: dict[str, Callable[[CompilerState, Line], None]] = {
    "RO": reorder,
    "PD": pad,
    **dict.fromkeys(CONVOLUTIONS, convolution),
    "M": pooling,
    "A": pooling,
    "TDS": tds,
    "L": linear,
    **dict.fromkeys(PLAIN, plain),
    "SH": swish,
    "PR": prelu,
    "GLU": glu,
    "LSM": log_softmax,
    "DO": dropout,
    "LN": layer_norm,
    "BN": batch_norm,
    "SAUG": spec_augment,
    "PC": cast,
    **dict.fromkeys(RECURRENT, recurrent),
    "POSEMB": learned_positions,
    "SINPOSEMB": sinusoidal_positions,
    "TR": transformer,
    "CFR": conformer,
}

# Whatever is wrong with one of these, the lines after it can still be judged.
_KEEP_THE_LAYOUT = (*ELEMENTWISE, "PR", "LSM", "LN", "BN", "SAUG")


def compile_line(state: CompilerState, line: Line, rest: Sequence[Line] = ()) -> None:
    """Add the layers of `line` to `state`, or report its fault. `rest` are the lines that follow it."""
    with reporting_at(state, line):
        if not line.readable:
            raise UnknownLayoutError
        if line.token == "V":
            view(state, line, next((each for each in rest if each.readable and "in" in each.values), None))
        else:
            RULES[line.token](state, line)
    if line.token not in ("V", "RO", *ELEMENTWISE):
        state.reshaped_by = None


@contextmanager
def reporting_at(state: CompilerState, line: Line) -> Iterator[None]:
    """Report at `line` whatever a rule or a native layer refuses."""
    try:
        yield
        return
    except UnknownLayoutError:
        pass
    except RefusedError as refused:
        for fault in refused.findings:
            at = fault.at if isinstance(fault.at, Location) else line.at()
            state.faults.add("error", fault.code, fault.message, at, fault.help)
    except ValidationError as error:
        first = error.errors()[0]
        help = first.get("ctx", {}).get("help", "check this line's numbers")
        if line.exact:
            state.faults.add("error", Code.INVALID_VALUE, first["msg"], line.at(), help)
    if line.token not in _KEEP_THE_LAYOUT:
        state.known = state.reshaped_by = None
