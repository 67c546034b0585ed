"""The bootstrap tells how far a score depends on the examples that happen to be in the data (Koehn, 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqwright.data import Array, Stored
from seqwright.data.examples import Indices
from seqwright.outputs.example_metrics import Tally

LEVEL = 0.95
FEWEST_UNITS = 10  # of fewer, the samples vary far less than new data would

_SAMPLES, _SEED = 1000, 12345  # sacreBLEU's, so that both draw the same samples
_MOST_UNITS = 20_000  # more examples are drawn in bundles, which leaves the spread of their sums as it is
_ENOUGH_SERIES = 30
_HORIZONS_PER_STRETCH = 2


@dataclass(frozen=True)
class PairedTest:
    """A `PairedTest` says whether two models' scores on the same examples differ by more than chance."""

    low: float
    """With `high`, the 95% confidence interval of the second score less the first."""
    high: float
    p_value: float
    """The chance of so large a difference, in either direction, between two equally good models."""
    sacrebleu_p_value: float
    """As sacreBLEU's `--paired-bs` reckons it from the same samples. It counts one direction, and so is about half."""


def independent_units(targets: Stored, are_windows: bool) -> Indices:
    """Number the units that are drawn: examples; or, as neighbouring windows err alike, series or stretches of them."""
    if not are_windows:
        return np.arange(len(targets)) % _MOST_UNITS
    _, series = np.unique(targets.sequences, return_inverse=True)
    if series.max() + 1 >= _ENOUGH_SERIES:
        return np.asarray(series % _MOST_UNITS)
    offsets = targets.offsets
    firsts = np.full(series.max() + 1, offsets.max())
    np.minimum.at(firsts, series, offsets)
    rows = offsets - firsts[series]
    stretch = max(_HORIZONS_PER_STRETCH * int(targets.lengths.max()), len(targets) // _ENOUGH_SERIES)
    return np.unique(series * (rows.max() + 1) + rows // stretch, return_inverse=True)[1]


def resampled(tallied: Sequence[tuple[Tally, Array]], units: Indices) -> Array | None:
    """Score each tally's counts (examples, counts) on the same samples, as (tallies, samples), if there are enough."""
    if (count := int(units.max()) + 1) < FEWEST_UNITS:
        return None
    by_unit = [np.zeros((count, counts.shape[1])) for _, counts in tallied]
    for sums, (_, counts) in zip(by_unit, tallied, strict=True):
        np.add.at(sums, units, counts)
    random, scores = np.random.default_rng(_SEED), np.zeros((len(tallied), _SAMPLES))
    for sample in range(_SAMPLES):
        times = np.bincount(random.integers(count, size=count), minlength=count).astype(np.float64)
        scores[:, sample] = [tally.score(times @ sums) for (tally, _), sums in zip(tallied, by_unit, strict=True)]
    scores = scores[:, np.isfinite(scores).all(0)]  # a sample may lack all that a metric counts
    return scores if scores.shape[1] >= _SAMPLES / 2 else None


def interval_of(samples: Array) -> tuple[float, float]:
    """Return the ends of the confidence interval."""
    low, high = np.quantile(samples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return low, high


def paired_test(difference: float, differences: Array) -> PairedTest:
    """Test the `difference` of two scores by their `differences` on the same samples."""

    def share(are_as_large: Array) -> float:
        return float((are_as_large.sum() + 1) / (len(differences) + 1))

    # Moved to a mean of 0, the samples show what chance alone does. Ties of counts are not left to rounding.
    by_chance, sizes = np.abs(differences - difference), np.abs(differences)
    margin = float(np.quantile(by_chance, LEVEL))  # so that the interval holds 0 when the test says so
    return PairedTest(
        low=difference - margin,
        high=difference + margin,
        p_value=share(by_chance >= abs(difference) * (1 - 1e-9)),
        sacrebleu_p_value=share(sizes - sizes.mean() > abs(difference)),
    )
