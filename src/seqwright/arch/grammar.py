"""The grammar of an `.arch` file lists its tokens, and the numbers that each takes."""

from dataclasses import dataclass, replace
from typing import Self

LARGEST = 2**20  # of any size: far beyond a real network, and small enough that products stay within 64 bits


@dataclass(frozen=True)
class Slot:
    """A `Slot` is one argument of a token.

    If it does not bear on the layout, a faulty value gives way to `spare`, and the check goes on.
    """

    name: str
    low: float = 1
    high: float = LARGEST
    whole: bool = True
    default: float | None = None  # none if it is required
    spare: float | None = None

    def optional(self, default: float) -> Self:
        return replace(self, default=default, spare=default)

    @property
    def allowed(self) -> str:
        low, high = (f"{bound:,}" if isinstance(bound, int) else f"{bound:g}" for bound in (self.low, self.high))
        return f"{'a whole number' if self.whole else 'a number'} from {low} to {high}"


def _number(name: str) -> Slot:
    return Slot(name, -LARGEST, whole=False, spare=1)


def _rate(name: str) -> Slot:
    return Slot(name, 0, 0.999, whole=False, spare=0)


def _switch(name: str, default: int) -> Slot:
    return Slot(name, -LARGEST).optional(default)


def _axes(most: int) -> tuple[Slot, ...]:
    """Return the slots for one axis or more."""
    return tuple(Slot(f"axis{index or ''}", 0, 3, default=-1 if index else None) for index in range(most))


_IN_OUT = Slot("in"), Slot("out")
_KERNEL, _STRIDE = Slot("kernel", spare=1), Slot("stride", spare=1)
_PADDING, _DILATION, _DROPOUT = Slot("padding", -1).optional(0), Slot("dilation").optional(1), _rate("dropout")
_PLANE = _KERNEL, Slot("kernel_y"), _STRIDE, Slot("stride_y"), _PADDING, Slot("padding_y", -1, default=0)
_CONV = *_IN_OUT, _KERNEL, _STRIDE, _PADDING, _DILATION
_ATTENTION = Slot("in"), Slot("feed_forward", spare=1), Slot("heads", spare=1), Slot("context", 0, spare=0)
_RECURRENT = *_IN_OUT, Slot("levels", 1, 100).optional(1), Slot("bidirectional", -LARGEST, default=0)
_SKIP = Slot("from", 0), Slot("to")

# `WN` wraps another line, and `PC` takes a name: the reader sees to both.
SLOTS: dict[str, tuple[Slot, ...]] = {
    "V": tuple(Slot(f"size{index or ''}", -1, default=1 if index else None) for index in range(4)),
    "RO": _axes(4),
    "PD": (
        _number("value"),
        *(Slot(f"{side}{axis}", 0, default=0 if axis else None) for axis in range(4) for side in ("before", "after")),
    ),
    "C": _CONV,
    "C1": _CONV,
    "C2": (*_IN_OUT, *_PLANE, _DILATION, Slot("dilation_y").optional(1)),
    "AC": (*_CONV[:4], replace(_PADDING, high=0), Slot("future", 0, 1, False, default=1, spare=0.5), _DILATION),
    "L": (*_IN_OUT, _switch("bias", 1)),
    "WN": (Slot("dim", -LARGEST),),
    "LN": _axes(3),
    "BN": (Slot("size"), *_axes(3)),
    "DO": (_DROPOUT,),
    "M": _PLANE,
    "A": _PLANE,
    "GLU": _axes(1),
    "LSM": _axes(1),
    **dict.fromkeys(("R", "R6", "ELU", "T", "HT", "LG"), ()),
    "PR": (Slot("slopes").optional(1), _number("initial").optional(0.25)),
    "SH": (_number("beta").optional(1),),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), (*_RECURRENT, _DROPOUT.optional(0))),
    "POSEMB": (Slot("in"), Slot("length", spare=1), _DROPOUT.optional(0)),
    "SINPOSEMB": (Slot("in"), _number("scale").optional(1)),
    "SAUG": (
        *(Slot(name, 0, spare=0) for name in ("warp", "frequency_width")),
        Slot("frequency_masks", 0, 1000, spare=0),
        Slot("time_width", 0, spare=0),
        Slot("time_share", 0, 1, whole=False, spare=1),
        Slot("time_masks", 0, 1000, spare=0),
    ),
    "PC": (),
    "RES": (Slot("layers", 0), Slot("shortcuts", 0), Slot("repeats", spare=1)),
    "SKIP": (*_SKIP, _number("scale").optional(1)),
    "SKIPL": (*_SKIP, Slot("lines", 0), _number("scale").optional(1)),
    "TDS": (
        Slot("in"),
        _KERNEL,
        Slot("bands"),
        _DROPOUT.optional(0),
        Slot("feed_forward", 0).optional(0),
        Slot("right_padding", -1).optional(-1),
        _switch("norm_over_time", 1),
    ),
    "TR": (*_ATTENTION, _DROPOUT, _rate("layer_drop").optional(0), _switch("pre_norm", 0), _switch("causal", 0)),
    "CFR": (*_ATTENTION, _KERNEL, _DROPOUT, _rate("layer_drop").optional(0)),
}

EMBEDDINGS = ("E", "ADAPTIVEE")
NOT_PUBLIC = ("SL2P", "LC", "LPF", "WF")
CONVOLUTIONS = ("C", "C1", "C2", "AC")
# These work on any layout and leave it as it is.
ELEMENTWISE = ("DO", "R", "R6", "ELU", "T", "HT", "LG", "SH", "PC")
TYPES = ("f16", "f32", "f64", "b8", "s16", "s32", "s64", "u8", "u16", "u32", "u64")

# What people write who know the layer but not its token.
SPELLED_OUT = {
    "VIEW": "V",
    "REORDER": "RO",
    "CONV": "C",
    "LINEAR": "L",
    "DROPOUT": "DO",
    "RELU": "R",
    "RELU6": "R6",
    "PRELU": "PR",
    "TANH": "T",
    "HARDTANH": "HT",
    "SWISH": "SH",
}


def usage(token: str) -> str:
    """Return how a line of this `token` is written, for a finding's help."""
    names = (slot.name if slot.default is None else f"[{slot.name}]" for slot in SLOTS[token])
    return " ".join([token, *names])
