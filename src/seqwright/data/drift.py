"""This module tells whether examples are unlike the training ones, by far more than chance or a slow drift."""

from collections.abc import Sequence

import numpy as np

from seqwright.data.lazy import evenly_spaced
from seqwright.data.prepared_examples import Array, Stored
from seqwright.data.scaler import Scaler
from seqwright.findings import quoted

_MOST_EXAMPLES = 1000
_MOST_NUMBERS = 2**21
_FEWEST = 20  # rows, tokens or labels

_SHIFT = 3  # training deviations
_SPREAD = 10  # times as wide or as narrow
_DISTANCE = 0.4  # the share of the symbols that would have to change, beyond what chance explains


def sample_of(field: Stored, most: int = _MOST_EXAMPLES) -> list[Array]:
    """Return examples from all over `field`, cut short where they would be too many numbers."""
    chosen = evenly_spaced(len(field), most)
    rows = max(1, _MOST_NUMBERS // max(len(chosen), 1) // max(int(np.prod(field.values.shape[1:])), 1))
    spans = zip(field.starts[chosen].tolist(), np.minimum(field.lengths[chosen], rows).tolist(), strict=True)
    return [field.values.read(start, start + length) for start, length in spans]


def other_levels(columns: Sequence[str], train: Scaler, other: Stored) -> str | None:
    """Say how the mean or the spread of the first channels, which `columns` names, differs from training's."""
    sample = sample_of(other)
    if not columns or sum(map(len, sample)) < _FEWEST:
        return None
    own, width = Scaler.fit(sample, len(train.mean)), len(columns)
    (mean, deviation), (own_mean, own_deviation) = (
        np.array([each.mean, each.deviation])[:, :width] for each in (train, own)
    )
    shifts = np.abs(own_mean - mean) / np.where(deviation > 0, deviation, np.inf) / _SHIFT
    # A sample of a rare event may hold none of it, or one that outweighs all else.
    is_common = (deviation > 0) & (own_deviation > 0) & (np.array(train.occupancy[:width]) > 0.5)
    ratios = np.divide(own_deviation, deviation, out=np.ones(width), where=is_common)
    excess = np.maximum(shifts, np.maximum(ratios, 1 / ratios / _SPREAD) / _SPREAD)
    if excess.max() <= 1:
        return None
    worst, count = int(excess.argmax()), int((excess > 1).sum())
    others = f"; {count:,} of {width:,} columns differ so" if count > 1 else ""
    return (
        f"{quoted(columns[worst])} is {own_mean[worst]:.4g} ± {own_deviation[worst]:.4g} here, but "
        f"{mean[worst]:.4g} ± {deviation[worst]:.4g} in training{others}"
    )


def other_frequencies(names: Sequence[str], noun: str, train: Stored, other: Stored) -> str | None:
    """Say which of the `names` is far commoner than in training, for a field that stores their ids."""

    def counts(field: Stored) -> Array:
        ids = np.concatenate([np.zeros(0, np.int64), *sample_of(field)])
        return np.bincount(ids[(ids >= 0) & (ids < len(names))], minlength=len(names))

    known, own = counts(train), counts(other)
    if min(len(train), len(other), known.sum(), own.sum()) < _FEWEST:
        return None
    shares, own_shares = known / known.sum(), own / own.sum()
    by_chance = np.random.default_rng(0).multinomial(own.sum(), shares) / own.sum()
    # A symbol that the sample of the training data lacks may only be rare, and unknown ones have their own finding.
    distance, chance = (np.maximum(each - shares, 0)[known > 0].sum() for each in (own_shares, by_chance))
    if distance - chance <= _DISTANCE:
        return None
    worst = int((own_shares - shares).argmax())
    return (
        f"the {noun} {quoted(names[worst])} makes up {own_shares[worst]:.0%} here, but {shares[worst]:.0%} in training"
    )
