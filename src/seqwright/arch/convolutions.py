"""These rules compile the lines that slide a window over axes 0 and 1: convolutions, pooling and `TDS`."""

from dataclasses import dataclass

import numpy as np

from seqwright.arch.axes import BATCH, TIME, CompilerState
from seqwright.arch.parser import Line
from seqwright.findings import Code, refusal
from seqwright.layers import Layer, Window
from seqwright.layers.conv import Conv
from seqwright.layers.conv2d import Conv2d, MaxPool2d, MeanPool2d
from seqwright.layers.conv_blocks import Tds
from seqwright.layers.padding import Padding
from seqwright.layers.pooling import MaxPool, MeanPool

_SAME = -1
_MOST_WEIGHTS = 2**40
_POOLS: dict[str, tuple[type[Layer], type[Layer], dict[str, object]]] = {
    "M": (MaxPool, MaxPool2d, {}),
    "A": (MeanPool, MeanPool2d, {"count_padding": True}),
}


@dataclass(frozen=True)
class _Slide:
    """A `_Slide` holds a line's numbers for one axis."""

    kernel: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @classmethod
    def of(cls, line: Line, axis: int) -> "_Slide":
        slots = {name: name + ("_y" if axis else "") for name in ("kernel", "stride", "padding", "dilation")}
        return cls(**{name: line[slot] for name, slot in slots.items() if slot in line.values})

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def does_nothing(self) -> bool:
        return self.kernel == self.stride == 1 and self.padding <= 0

    def band_padding(self, bands: int) -> int:
        """Return the padding on each side. The number of bands is known, so this is wav2letter's rule exactly."""
        last = bands % self.stride or self.stride
        return max(0, (self.span - last + 1) // 2) if self.padding == _SAME else self.padding

    def bands_after(self, bands: int) -> int:
        padding = self.band_padding(bands)
        return Window(self.span, self.stride, padding, padding).lengths(bands)

    def time_padding(self, future: float = 0.5) -> Padding:
        """Return the padding in time. With a stride, wav2letter's -1 depends on the batch's length; `same` gives as
        many steps and does not.
        """
        if self.padding != _SAME:
            return self.padding
        after = self.span // 2
        before = after if self.stride == 1 else (self.span - 1) // 2
        moved = _moved(future, after) if future < 0.5 else -_moved(future, before)
        sides = before + moved, after - moved
        named: dict[tuple[int, int], Padding] = {(self.span - 1, 0): "causal", ((self.span - 1) // 2, after): "same"}
        return named.get(sides, sides)


def _moved(future: float, padding: int) -> int:
    """Return how much of `padding` an `AC` moves to the other side. wav2letter holds `future` in single precision."""
    return int(abs(1 - 2 * float(np.float32(future))) * padding)


def convolution(state: CompilerState, line: Line) -> None:
    channels, out = line["in"], line["out"]
    # Time may also lie on axis 1, but that is no way to write a convolution over time alone.
    turned = line.token == "C2" and state.known is not None and state.known.fits((None, TIME, None, BATCH))
    state.expect(line, (None, TIME, channels, BATCH) if turned else (TIME, None, channels, BATCH))
    state.arrange(line, inner=2)
    band_axis = state.layout.other(2)
    time, band, bands = _Slide.of(line, 1 - band_axis), _Slide.of(line, band_axis), state.layout.size(band_axis)
    if (weights := channels * out * time.kernel * band.kernel) > _MOST_WEIGHTS:
        raise refusal(Code.INVALID_VALUE, f"this layer would have {weights:,} weights", help="check its sizes")
    future = line.values.get("future", 0.5)
    _note_crop(state, line, time, future)
    layer: Layer
    if bands == 1 and band.does_nothing:
        layer = Conv(
            channels=out,
            kernel=time.kernel,
            stride=time.stride,
            dilation=time.dilation,
            padding=time.time_padding(future),
            weight_norm=line.weight_norm,
            init="lecun",
        )
    else:
        layer = Conv2d(
            channels=out,
            kernel=(time.kernel, band.kernel),
            stride=(time.stride, band.stride),
            dilation=(time.dilation, band.dilation),
            padding=time.time_padding(future),
            band_padding=band.band_padding(bands),
            weight_norm=line.weight_norm,
            init="lecun",
            in_channels=channels,
        )
    state.emit(line, layer, state.layout.resized(2, out).resized(band_axis, band.bands_after(bands)))


def _note_crop(state: CompilerState, line: Line, time: _Slide, future: float) -> None:
    if time.stride > 1 and time.padding == _SAME and (most := 2 * _moved(future, time.span // 2)):
        message = (
            f"with a stride, wav2letter crops up to {most} frames from the {'end' if future < 0.5 else 'start'} of "
            "this layer's output, which loses speech and crashes on short clips; here no frame is lost"
        )
        help = "to get the same frames from both, set `future` to 0.5"
        state.faults.add("note", Code.DIFFERENT_BEHAVIOUR, message, line.at("future"), help, cause="crop")


def pooling(state: CompilerState, line: Line) -> None:
    slides = {axis: slide for axis in (0, 1) if not (slide := _Slide.of(line, axis)).does_nothing}
    if any(state.layout.axes[axis] == BATCH for axis in slides):
        message = f"`{line.token}` pools axes 0 and 1, which would mix the examples of {state.described()}"
        raise refusal(Code.AXIS_LAYOUT, message, help="put it among the convolutions, where time is axis 0")
    in_time, in_plane, keys = _POOLS[line.token]
    time = slides.pop(state.layout.axes.index(TIME), _Slide())
    keys = keys | {"kernel": time.kernel, "stride": time.stride, "padding": time.time_padding()}
    if not slides and not time.does_nothing:
        state.emit(line, in_time.model_validate(keys))
    for axis, band in slides.items():  # both, if time lies elsewhere; pooling is separable
        state.arrange(line, inner=state.layout.other(axis))
        bands = state.layout.size(axis)
        plane = {
            "kernel": (time.kernel, band.kernel),
            "stride": (time.stride, band.stride),
            "band_padding": band.band_padding(bands),
            "in_channels": state.layout.width // bands,
        }
        state.emit(line, in_plane.model_validate(keys | plane), state.layout.resized(axis, band.bands_after(bands)))


def require_odd_kernel(state: CompilerState, line: Line) -> None:
    if (kernel := line["kernel"]) % 2 == 0:
        message = f"an even kernel makes `{line.token}` one frame longer than the input that it is added to"
        help = f"write {kernel - 1} or {kernel + 1}"
        state.faults.add("error", Code.LENGTH_MISMATCH, message, line.at("kernel"), help, cause=(line.token, kernel))


def tds(state: CompilerState, line: Line) -> None:
    kernel, right = line["kernel"], line["right_padding"]
    padding: Padding = "same"
    if right == _SAME:
        require_odd_kernel(state, line)
    elif right < kernel:
        padding = (kernel - 1 - right, right)
    elif line.exact:
        message = f"a kernel of {kernel} cannot look {right} frames ahead"
        state.faults.add("error", Code.INVALID_VALUE, message, line.at("right_padding"), f"write {kernel - 1} at most")
    state.expect(line, (TIME, line["bands"], line["in"], BATCH))
    state.arrange(line, inner=2)
    layer = Tds(
        kernel=kernel,
        feed_forward=line["feed_forward"] or None,
        dropout=line.values["dropout"],
        padding=padding,
        norm_over="sequence" if line["norm_over_time"] else "step",
        in_channels=line["in"],
    )
    state.emit(line, layer)
