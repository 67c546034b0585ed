"""A `Tally` takes a metric apart by example, and a `Detail` sets one answer beside its target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from seqwright.data import Array


@dataclass(frozen=True)
class Tally:
    """A `Tally` gives a metric as a function of counts that add up over examples.

    So any choice of examples can be scored without a look at them: a single one, or a bootstrap's thousand samples.
    """

    count: Callable[[int, Any], ArrayLike]  # the counts of an example, from its index and its predicted value
    score: Callable[[Array], float]  # of their sums; NaN if it is undefined


@dataclass(frozen=True)
class Detail:
    """A `Detail` holds what `evaluate --details` writes of one example, by the names of its columns."""

    cells: Mapping[str, Any]
    steps: Sequence[Mapping[str, Any]] = ()  # if it has an answer for each


def ratio(sums: Array) -> float:
    """Score a tally whose counts are a part and a whole."""
    return float(sums[0] / sums[1]) if sums[1] else float("nan")
