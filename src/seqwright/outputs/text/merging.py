"""Several encoded sources can become one, before a decoder attends to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Sequences
from seqwright.findings import Code, listed, refusal
from seqwright.outputs.base import Source
from seqwright.settings import Role, Settings


class Merge(Settings):
    """This section makes one source of all, so that the decoder needs only one attention."""

    default_role = Role.NETWORK

    by: Literal["time", "concat", "sum"]
    """One after another, or step by step: side by side, or added. There, a shorter source goes on with zeros."""
    states: Literal["all", "concat", "sum"] = "all"
    """What a `bridge` gets of the encoders' last states: all in turn, or level by level side by side or added."""

    def source(self, sources: Sequence[Source]) -> Source:
        """Return the merged source, or refuse sources that do not fit together."""
        widths = [source.shape.width for source in sources if source.shape]
        if self.by != "concat" and len(set(widths)) > 1:
            message = f"sources of {listed(map(str, widths))} channels cannot be merged by `{self.by}`"
            raise refusal(Code.SIZE_MISMATCH, message, ("merge", "by"), "let their layers end equally wide")
        states = [source.state_widths for source in sources]
        if self.states != "all" and len({own if self.states == "sum" else len(own) for own in states}) > 1:
            message, help = "the encoders leave states that do not match level by level", "give them the same layers"
            raise refusal(Code.SIZE_MISMATCH, message, ("merge", "states"), help)
        merged = {"all": sum(states, ()), "concat": tuple(map(sum, zip(*states, strict=False))), "sum": states[0]}
        assert sources[0].shape
        shape = sources[0].shape.with_width(sum(widths) if self.by == "concat" else widths[0])
        return replace(sources[0], shape=shape, state_widths=merged[self.states])

    def sequences(self, sources: Sequence[Sequences]) -> Sequences:
        merged = reduce(_in_turn, sources) if self.by == "time" else self._step_by_step(sources)
        states = [source.state for source in sources]
        if self.states == "all":
            return replace(merged, state=sum(states, ()))
        return replace(merged, state=tuple(_joined(level, self.states) for level in zip(*states, strict=True)))

    def _step_by_step(self, sources: Sequence[Sequences]) -> Sequences:
        steps = reduce(torch.sym_max, (source.values.shape[1] for source in sources))
        padded = [F.pad(source.values, (0, 0, 0, steps - source.values.shape[1])) for source in sources]
        return Sequences(_joined(padded, self.by), torch.stack([source.lengths for source in sources]).amax(0))


def _joined(parts: Sequence[Tensor], how: str) -> Tensor:
    return torch.cat(list(parts), -1) if how == "concat" else reduce(torch.add, parts)


def _in_turn(first: Sequences, second: Sequences) -> Sequences:
    """Put the real steps of `second` right after those of `first`."""
    both, ends = torch.cat([first.values, second.values], 1), first.lengths[:, None]
    places = torch.arange(both.shape[1], device=both.device)
    taken = torch.where(places < ends, places, places - ends + first.values.shape[1]).clamp(max=both.shape[1] - 1)
    values = both.gather(1, taken[:, :, None].expand_as(both))
    return first.with_masked(values, first.lengths + second.lengths)
