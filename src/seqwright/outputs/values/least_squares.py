"""The linear baseline: ridge regression on a few rows of the numeric inputs."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from seqwright.data import Array, Scaler
from seqwright.settings import Record

_HISTORY = 4  # rows
_WIDEST = 1024  # features; beyond this, fewer rows keep the fit quick
_PENALTY = 1.0  # on the weights of standardised features


class LeastSquares(Record):
    inputs: list[str]
    history: int | None  # the rows up to each step; none for one answer a sequence
    weights: list[list[float]]  # (features + 1, columns), the intercept last

    @classmethod
    def fit(cls, inputs: dict[str, Sequence[Array]], targets: Sequence[Array], per_step: bool) -> Self:
        channels = sum(arrays[0].shape[1] for arrays in inputs.values())
        history = min(_HISTORY, max(1, _WIDEST // channels)) if per_step else None

        def features() -> Iterator[Array]:
            return (_features(example, history) for example in zip(*inputs.values(), strict=True))

        width = next(features()).shape[1]
        scaler, intercept = Scaler.fit(features(), width), np.array(Scaler.fit(targets, targets[0].shape[1]).mean)
        mean, divisors = np.array(scaler.mean), np.array(scaler.divisors)
        gram, moments = _PENALTY * np.eye(width), np.zeros((width, len(intercept)))
        for rows, target in zip(features(), targets, strict=True):
            standardised = (rows - mean) / divisors
            gram += standardised.T @ standardised
            moments += standardised.T @ (target - intercept)
        weights = np.linalg.solve(gram, moments) / divisors[:, None]
        return cls(
            inputs=list(inputs), history=history, weights=np.vstack([weights, intercept - mean @ weights]).tolist()
        )

    def predict(self, inputs: Sequence[Sequence[Array]]) -> list[Array]:
        weights = np.array(self.weights)
        return [_features(example, self.history) @ weights[:-1] + weights[-1] for example in zip(*inputs, strict=True)]


def _features(example: Sequence[Array], history: int | None) -> Array:
    """(answers, features), from one example's array for each input. The first row stands in for earlier ones."""
    if history is None:
        return np.concatenate([part for rows in example for part in (rows.mean(0), rows[-1])], dtype=np.float64)[None]
    recent = (np.arange(len(example[0]))[:, None] - np.arange(history)).clip(min=0)
    return np.concatenate([rows[recent].reshape(len(recent), -1) for rows in example], 1, dtype=np.float64)
