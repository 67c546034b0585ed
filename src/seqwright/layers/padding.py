"""The `padding` setting of layers that slide a window."""

from typing import Annotated, Any, Literal, get_args

from pydantic import PlainValidator

from seqwright.findings import certain_match, nearest, quoted
from seqwright.layers.shape import Window
from seqwright.settings import invalid

_Named = Literal["same", "causal", "valid"]
_Padding = _Named | int | tuple[int, int]


def _read(given: Any) -> Any:
    names = get_args(_Named)
    sides = list(given) if isinstance(given, list | tuple) else [given, given]
    if len(sides) == 2 and all(type(side) is int and 0 <= side < 2**31 for side in sides):
        return given if isinstance(given, int) else tuple(sides)
    if given in names:
        return str(given)
    near = nearest(str(given), names)
    help = f"did you mean `{near}`?" if near else "write `same`, `causal`, `valid`, a number, or `[before, after]`"
    raise invalid(f"`padding` cannot be {quoted(given)}", help, new_value=certain_match(str(given), names))


Padding = Annotated[_Padding, PlainValidator(_read)]


def padded_window(span: int, stride: int, padding: _Padding) -> Window:
    """`same` and `causal` give ceil(steps / stride). Neither depends on the length, so neither depends on the batch."""
    if isinstance(padding, str):
        before, after = {"same": ((span - 1) // 2, span // 2), "causal": (span - 1, 0), "valid": (0, 0)}[padding]
    else:
        before, after = (padding, padding) if isinstance(padding, int) else padding
    return Window(span, stride, before, after)
