"""How outputs without a decoder read their sources: side by side, at each step or after pooling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import torch
from torch import nn

from seqwright.data import Sequences
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.findings import Code, Findings
from seqwright.layers import Pooling, Purpose, Shape, pool
from seqwright.outputs.base import Output, Source, encoded_shapes
from seqwright.outputs.lines import csv_line


class Readout(nn.Module):
    """Joins the sources and projects them to `size`, if given. The padding of the result is not masked."""

    def __init__(self, sources: Mapping[str, Source], size: int | None, pooling: Pooling | None) -> None:
        super().__init__()
        self.pooling = pooling
        width = sum(shape.width for shape in encoded_shapes(sources))
        self.projection = nn.Identity() if size is None else nn.Linear(width, size)

    def forward(self, sources: Sequence[Sequences]) -> Sequences:
        if self.pooling:
            sources = [pool(source, self.pooling) for source in sources]
        values = torch.cat([source.values for source in sources], 2) if len(sources) > 1 else sources[0].values
        return Sequences(self.projection(values), sources[0].lengths)


def readout_shape(sources: Mapping[str, Source], size: int, pooled: bool = False) -> Shape:
    shapes = encoded_shapes(sources)
    left, right = max(shape.left for shape in shapes), max(shape.right for shape in shapes)
    shape = replace(shapes[0], features=(size,), left=left, right=right)
    return replace(shape.seeing_all(ahead=True), has_time=False) if pooled else shape


class ReadoutOutput(Output[Item, State]):
    projection: bool | None = None  # true, unless an `.arch` file has its own

    def projects(self) -> bool:
        return self.projection is not False

    def readout(self, sources: Mapping[str, Source], state: State, pooling: Pooling | None = None) -> Readout:
        return Readout(sources, self.shape(sources, state).width if self.projects() else None, pooling)


class Labelling(ReadoutOutput[Item, State]):
    """An output with one answer for each step, or one for each sequence."""

    unit = None

    per: Literal["step", "sequence"] | None = None  # `sequence` if the target never changes within one
    pooling: Pooling | None = None  # the mean, with `per: sequence`

    def with_per(self, varies: bool, findings: Findings) -> Self:
        """Fill in `per`, given whether the target `varies` within some sequence."""
        if self.per is None:
            reason = "changes within sequences, so it is predicted `per: step`"
            if not varies:
                reason = "has one value a sequence, so it is predicted `per: sequence`"
            findings.add("note", Code.INFERRED_SETTING, f"the target {reason}", help="set `per` to say otherwise")
        return self.with_defaults(per="step" if varies else "sequence")

    @property
    def per_step(self) -> bool:
        return self.per == "step"

    @property
    def purpose(self) -> Purpose:
        return "steps" if self.per_step else "summary"

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        shapes = encoded_shapes(sources)
        if self.pooling and (self.per_step or not any(shape.has_time for shape in shapes)):
            reason = "the output is per step" if self.per_step else "the layers have already pooled"
            findings.add("warning", Code.NO_EFFECT, f"`pooling` has no effect: {reason}", ("pooling",), "remove it")
        if self.per_step:
            for shape in shapes:
                shape.require_time("an output per step")
            return self.model_copy(update={"pooling": None})
        return self.with_defaults(pooling="mean")

    def table(
        self, ids: Sequence[str], id_name: str, names: Sequence[str], examples: Iterable[Iterable[Sequence[Any]]]
    ) -> Iterator[str]:
        """CSV lines for `examples`, each given as its rows of cells under `names`."""
        yield csv_line([id_name, *(["step"] if self.per_step else []), *names])
        for name, rows in zip(ids, examples, strict=True):
            for step, cells in enumerate(rows):
                yield csv_line([name, *([step] if self.per_step else []), *cells])
