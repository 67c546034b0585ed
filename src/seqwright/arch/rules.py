"""Which rule compiles each token, and how a compilation goes on after a line has failed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

from seqwright.arch import reshaping, sequential, sliding, stepwise
from seqwright.arch.flow import Flow, LostError
from seqwright.arch.reader import Line
from seqwright.arch.tokens import CONVOLUTIONS, ELEMENTWISE
from seqwright.findings import Code, Location, RefusedError

RULES: dict[str, Callable[[Flow, Line], None]] = {
    "RO": reshaping.reorder,
    "PD": reshaping.pad,
    **dict.fromkeys(CONVOLUTIONS, sliding.convolution),
    "M": sliding.pooling,
    "A": sliding.pooling,
    "TDS": sliding.tds,
    "L": stepwise.linear,
    **dict.fromkeys(stepwise.PLAIN, stepwise.plain),
    "SH": stepwise.swish,
    "PR": stepwise.prelu,
    "GLU": stepwise.glu,
    "LSM": stepwise.log_softmax,
    "DO": stepwise.dropout,
    "LN": stepwise.layer_norm,
    "BN": stepwise.batch_norm,
    "SAUG": stepwise.spec_augment,
    "PC": stepwise.cast,
    **dict.fromkeys(sequential.RECURRENT, sequential.recurrent),
    "POSEMB": sequential.learned_positions,
    "SINPOSEMB": sequential.sinusoidal_positions,
    "TR": sequential.transformer,
    "CFR": sequential.conformer,
}

# Whatever is wrong with one of these, the lines after it can still be judged.
_KEEP_THE_LAYOUT = (*ELEMENTWISE, "PR", "LSM", "LN", "BN", "SAUG")


def compile_line(flow: Flow, line: Line, rest: Sequence[Line] = ()) -> None:
    """`rest` are the lines that follow it."""
    with judging(flow, line):
        if not line.readable:
            raise LostError
        if line.token == "V":
            reshaping.view(flow, line, next((each for each in rest if each.readable and "in" in each.values), None))
        else:
            RULES[line.token](flow, line)
    if line.token not in ("V", "RO", *ELEMENTWISE):
        flow.reshaped_by = None


@contextmanager
def judging(flow: Flow, line: Line) -> Iterator[None]:
    """Report at `line` whatever a rule or a native layer refuses."""
    try:
        yield
        return
    except LostError:
        pass
    except RefusedError as refused:
        for fault in refused.findings:
            at = fault.at if isinstance(fault.at, Location) else line.at()
            flow.faults.add("error", fault.code, fault.message, at, fault.help)
    except ValidationError as error:
        first = error.errors()[0]
        help = first.get("ctx", {}).get("help", "check this line's numbers")
        if line.exact:
            flow.faults.add("error", Code.INVALID_VALUE, first["msg"], line.at(), help)
    if line.token not in _KEEP_THE_LAYOUT:
        flow.known = flow.reshaped_by = None
